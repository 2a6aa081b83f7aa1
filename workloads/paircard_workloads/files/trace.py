"""Reading a trace of arrivals: Mooncake's, Bailian's, Azure's or BurstGPT's. It is streamed into arrays."""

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
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import numbers, rules
from paircard_workloads.files.json_file import parse_json
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.trace_units import (
    MOONCAKE_BLOCK,
    UNITS,
    Arrival,
    Layout,
    block_tokens,
    time_unit,
)

# By the name of the prompt's length: that of the answer's, and whose names they are.
_LAYOUTS: dict[str, tuple[str, Layout]] = {
    "inputlength": ("outputlength", "mooncake"),
    "contexttokens": ("generatedtokens", "azure"),
    "requesttokens": ("responsetokens", "burstgpt"),
}
_EXPECTED = (
    "A trace has a timestamp, with input_length and output_length, ContextTokens and GeneratedTokens, or "
    "Request tokens and Response tokens."
)
_MOST_TOKENS, _TITLE_LINES = 10**7, 20
# The unit and the block size are told from this many rows, whichever stretch is played.
_SAMPLE_ROWS = 1000
# Beyond any clock's count of ns.
_LATEST_TIME = 1e19


@dataclass
class Trace:
    name: str
    block_tokens: int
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
        if self._blocks and self.block_tokens != MOONCAKE_BLOCK:
            digest.update(str(self.block_tokens).encode())
        self.sha256 = digest.hexdigest()


def read_trace(
    path: Path,
    start_s: float,
    length_s: float | None,
    most_rows: int | None,
    unit: str | None = None,
    block: int | None = None,
) -> Trace:
    """The stretch that begins so long after the file's first row. The rows tell a unit or block not given."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("this is a folder, a pipe or a device. Name one trace file.")
        end_s = start_s + (length_s or math.inf)
        return _stretch(path, path.stat().st_mtime_ns, start_s, end_s, most_rows, unit, block)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeError:
        raise InputError(f"{path}: it is not UTF-8 or UTF-16 text. Save it as UTF-8.") from None
    except (OSError, zlib.error, EOFError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{path}: cannot read it: {cause}. Check the path, or get the file again.") from None


@functools.lru_cache(maxsize=4)
def _stretch(
    path: Path,
    _changed: int,
    start_s: float,
    end_s: float,
    most_rows: int | None,
    unit: str | None,
    block: int | None,
) -> Trace:
    notes = Notes()
    arrivals = _arrivals(path, notes)
    if not (sample := list(itertools.islice(arrivals, _SAMPLE_ROWS))):
        raise InputError(f"it has no rows. {_EXPECTED}")
    if sample[0].time == sample[-1].time:  # The unit shows only in a gap.
        later = (row for row in _arrivals(path, Notes()) if row.time > sample[0].time)
        spread = [*sample, *itertools.islice(later, 1)]
    else:
        spread = sample
    block = block or block_tokens(sample)
    unit = "s" if sample[0].is_date else unit or time_unit(spread, block)
    trace = Trace(path.name, block or MOONCAKE_BLOCK)
    first, last, empty = sample[0].time * UNITS[unit], 0.0, 0
    for time, _, prompt, output, blocks, _ in itertools.chain(sample, arrivals):
        last = seconds = time * UNITS[unit]
        if seconds - first >= end_s or len(trace) == most_rows:
            break
        if seconds - first >= start_s:
            empty += not (prompt and output)
            if prompt and output:
                trace.add(seconds, prompt, output, blocks)
            rules.check_limit(len(trace), rules.TRACE_ROWS, "rows in its stretch")
    if len(trace) < 2 or trace.seconds[0] == trace.seconds[-1]:
        read = f"It was read up to {last - first:g} s after its first row."
        raise InputError(f"the stretch has no two arrivals at different times. {read} Choose a longer one.")
    trace.finish()
    trace.notes = [f"{empty:,} rows with no tokens were skipped."] * bool(empty) + notes.sentences()
    if sample[0].layout != "burstgpt" and not sample[0].is_date:
        blocks_read = f", and its blocks as {block} tokens" if block else ""
        trace.notes.append(f"Its times were read as {unit}{blocks_read}.")
    return trace


def _arrivals(path: Path, notes: Notes) -> Iterator[Arrival]:
    previous = None
    for place, row in _rows(path):
        try:
            arrival = _arrival(row, notes)
            if previous and arrival.is_date != previous.is_date:
                raise InputError("its time and the one before it are a date and a number. Write all alike.")
            if previous and arrival.time < previous.time:
                raise InputError("it is earlier than the row before it. Sort the rows by their time.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        yield arrival
        previous = arrival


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
        if _LAYOUTS.keys() & map(_letters, names) and not header.startswith("{"):
            break
    else:
        raise InputError(f"it is neither JSON from its first line on, nor a table with a header. {_EXPECTED}")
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


def _arrival(row: Any, notes: Notes) -> Arrival:
    fields = {_letters(key): value for key, value in row.items()} if isinstance(row, dict) else {}
    prompt = next((name for name in _LAYOUTS if name in fields), "inputlength")
    output, layout = _LAYOUTS[prompt]
    if not {prompt, output, "timestamp"} <= fields.keys():
        remedy = " Conversations are played with sessions instead." if "sessionid" in fields else ""
        raise InputError(f"it has {quoted(*row) if fields else quoted(row)}. {_EXPECTED}{remedy}")
    if len(fields) > 3 + ("hashids" in fields):
        notes.ignored.update(k for k in row if _letters(k) not in (prompt, output, "timestamp", "hashids"))
    time = _value(fields["timestamp"], "a number or YYYY-MM-DD hh:mm:ss", _time)
    lengths = [_value(fields[name], f"0 to {_MOST_TOKENS} tokens", _tokens) for name in (prompt, output)]
    blocks = _value(fields.get("hashids") or [], "a list of whole numbers", _ids)
    if "parentchatid" in fields:
        layout = "bailian"
    return Arrival(time, numbers.is_date(fields["timestamp"]), lengths[0], lengths[1], blocks, layout)


def _value(value: Any, expected: str, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(value)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{quoted(value)} stands where {expected} should. Correct it.") from None


def _time(value: Any) -> float:
    if numbers.is_date(value):
        return numbers.epoch_seconds(value)
    # Times in seconds often have three decimals, so only the comma is doubted.
    if numbers.may_be_thousands(value) and "," in value:
        raise ValueError
    if (
        not abs(time := float(value if type(value) in (int, float) else numbers.decimal(value)))
        < _LATEST_TIME
    ):
        raise ValueError
    return time


def _tokens(value: Any) -> int:
    if not 0 <= (count := numbers.whole(value)) <= _MOST_TOKENS:
        raise ValueError
    return count


def _ids(value: Any) -> list[int]:
    """Folded to 32 bits. Two that then meet would also need all their earlier blocks in common to matter."""
    ids = json.loads(value) if isinstance(value, str) else value
    if not isinstance(ids, list):
        raise ValueError
    return [numbers.whole(one) % (2**32 - 5) for one in ids]
