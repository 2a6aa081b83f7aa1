"""Reading a trace of arrivals: Mooncake's, Azure's or BurstGPT's. It is streamed into arrays, not held."""

import csv
import functools
import gzip
import hashlib
import io
import itertools
import json
import math
import re
import zlib
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import rules
from paircard_workloads.files.json_file import parse_json
from paircard_workloads.files.notes import Notes, quoted

# By the name of the prompt's length: that of the answer's, and the seconds in one unit of the timestamp.
_LAYOUTS = {
    "inputlength": ("outputlength", 1e-3),
    "contexttokens": ("generatedtokens", 1.0),
    "requesttokens": ("responsetokens", 1.0),
}
_EXPECTED = (
    "A trace has a timestamp, with input_length and output_length, ContextTokens and GeneratedTokens, or "
    "Request tokens and Response tokens."
)
_MOST_TOKENS, _TITLE_LINES = 10**7, 20


@dataclass
class Trace:
    name: str
    # From the first arrival.
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    prompt_tokens: "array[int]" = field(default_factory=lambda: array("I"))
    output_tokens: "array[int]" = field(default_factory=lambda: array("I"))
    # Each row's block ids follow those of the row before.
    _block_ends: "array[int]" = field(default_factory=lambda: array("Q", [0]))
    _blocks: "array[int]" = field(default_factory=lambda: array("I"))
    sha256: str = ""
    notes: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.seconds)

    def blocks(self, row: int) -> Sequence[int]:
        return self._blocks[self._block_ends[row] : self._block_ends[row + 1]]

    def add(self, seconds: float, prompt: int, output: int, blocks: Sequence[int]) -> None:
        self.seconds.append(seconds)
        self.prompt_tokens.append(prompt)
        self.output_tokens.append(output)
        self._blocks.extend(blocks)
        self._block_ends.append(len(self._blocks))

    def finish(self) -> None:
        first, digest = self.seconds[0], hashlib.sha256()
        self.seconds = array("d", (round(at - first, 6) for at in self.seconds))
        for column in (self.seconds, self.prompt_tokens, self.output_tokens, self._block_ends, self._blocks):
            digest.update(column)
        self.sha256 = digest.hexdigest()


def read_trace(path: Path, start_s: float, length_s: float | None, most_rows: int | None) -> Trace:
    """The stretch that begins so long after the file's first row."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("this is a folder, a pipe or a device. Name one trace file.")
        return _stretch(path, path.stat().st_mtime_ns, start_s, start_s + (length_s or math.inf), most_rows)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except (OSError, zlib.error, EOFError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it: {cause}. Check the path, or get the file again.") from None


@functools.lru_cache(maxsize=4)
def _stretch(path: Path, _changed: int, start_s: float, end_s: float, most_rows: int | None) -> Trace:
    trace, notes, first, last, empty = Trace(path.name), Notes(), None, -math.inf, 0
    for place, row in _rows(path):
        try:
            seconds, prompt, output, blocks = _arrival(row, notes)
            if seconds < last:
                raise InputError("it is earlier than the row before it. Sort the rows by their time.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        first, last = seconds if first is None else first, seconds
        if seconds - first >= end_s or len(trace) == most_rows:
            break
        if seconds - first >= start_s:
            empty += not (prompt and output)
            if prompt and output:
                trace.add(seconds, prompt, output, blocks)
            rules.check_limit(len(trace), rules.TRACE_ROWS, "rows in its stretch")
    if len(trace) < 2 or trace.seconds[0] == trace.seconds[-1]:
        read = "" if first is None else f" It was read up to {last - first:g} s after its first row."
        raise InputError(f"the stretch has no two arrivals at different times.{read} Choose a longer one.")
    trace.finish()
    trace.notes = [f"{empty:,} rows with no tokens were skipped."] * bool(empty) + notes.sentences()
    return trace


def _rows(path: Path) -> Iterator[tuple[str, Any]]:
    with path.open("rb") as raw, gzip.open(raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw as data:
        text = io.TextIOWrapper(data, json.detect_encoding(data.peek(4)[:4]))
        lines = iter(lambda: text.readline(rules.ROW_CHARACTERS), "")
        filled = (
            (f"line {at}", bare) for at, line in enumerate(lines, 1) if (bare := line.strip("\ufeff \n"))
        )
        head = list(itertools.islice(filled, _TITLE_LINES))
        if head and head[0][1].startswith("["):
            rows = parse_json("\n".join(line for _, line in itertools.chain(head, filled)))
            yield from ((f"item {at}", row) for at, row in enumerate(rows, 1))
        elif head and head[0][1].startswith("{"):
            yield from ((place, parse_json(line, place)) for place, line in itertools.chain(head, filled))
        else:
            yield from _table(itertools.chain(head, filled))


def _table(lines: Iterator[tuple[str, str]]) -> Iterator[tuple[str, dict[str, str]]]:
    for _, header in itertools.islice(lines, _TITLE_LINES):
        separator = max(",;\t|", key=header.count)
        names = next(csv.reader([header], delimiter=separator))
        if _LAYOUTS.keys() & map(_letters, names):
            break
    else:
        raise InputError(f"it is neither JSON nor a table with a trace's header. {_EXPECTED}")
    width = len(names) - len(list(itertools.takewhile(lambda name: not name, reversed(names))))
    for place, line in lines:
        cells = next(csv.reader([line], delimiter=separator))
        if any(cells) and (len(cells) < width or any(cells[width:])):
            raise InputError(
                f"{place} has {len(cells)} cell(s), the header {width}. Give each column a cell."
            )
        if any(cells) and cells != names:
            yield place, dict(zip(names[:width], cells, strict=False))


@functools.lru_cache(maxsize=256)
def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def _arrival(row: Any, notes: Notes) -> tuple[float, int, int, list[int]]:
    fields = {_letters(key): value for key, value in row.items()} if isinstance(row, dict) else {}
    prompt = next((name for name in _LAYOUTS if name in fields), "inputlength")
    output, unit = _LAYOUTS[prompt]
    if not {prompt, output, "timestamp"} <= fields.keys():
        remedy = " Conversations are played with sessions instead." if "sessionid" in fields else ""
        raise InputError(f"it has {quoted(*row) if fields else quoted(row)}. {_EXPECTED}{remedy}")
    if len(fields) > 3 + ("hashids" in fields):
        notes.ignored.update(k for k in row if _letters(k) not in (prompt, output, "timestamp", "hashids"))
    time = _value(fields["timestamp"], "a number or YYYY-MM-DD hh:mm:ss", lambda value: _seconds(value, unit))
    lengths = [_value(fields[name], f"0 to {_MOST_TOKENS} tokens", _tokens) for name in (prompt, output)]
    return time, lengths[0], lengths[1], _value(fields.get("hashids") or [], "a list of whole numbers", _ids)


def _value(value: Any, expected: str, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(value)
    except (ValueError, TypeError, OverflowError):
        raise InputError(f"{quoted(value)} stands where {expected} should. Correct it.") from None


def _seconds(value: Any, unit: float) -> float:
    if isinstance(value, str) and ":" in value:
        moment = datetime.fromisoformat(value.strip())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    if isinstance(value, str) and re.fullmatch(r"\s*[1-9]\d{0,2},\d{3}\s*", value):
        raise ValueError  # A thousand in some countries, and one in others.
    if not math.isfinite(number := float(value.replace(",", ".") if isinstance(value, str) else value)):
        raise ValueError
    return number * unit


def _tokens(value: Any) -> int:
    if not 0 <= (count := _whole(value)) <= _MOST_TOKENS:
        raise ValueError
    return count


def _whole(value: Any) -> int:
    """64, 64.0 or 6.4E+01, but not 1.000."""
    if type(value) is int:
        return value
    text = str(value).strip()
    if re.fullmatch(r"\d(\.\d+)?[eE]\+?\d\d?", text) and float(text).is_integer():
        return int(float(text))
    return int(re.sub(r"[.,]00?$", "", text))


def _ids(value: Any) -> list[int]:
    """Folded to 32 bits. Two that then meet would also need all their earlier blocks in common to matter."""
    ids = json.loads(value) if isinstance(value, str) else value
    if not isinstance(ids, list):
        raise ValueError
    return [_whole(one) % (2**32 - 5) for one in ids]
