"""Reading a user's prompt file, in whichever format it turns out to be."""

import functools
import gzip
import hashlib
import itertools
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TextIO

import msgspec

from paircard_loadgen import InputError, Request
from paircard_workloads.files import limits
from paircard_workloads.files.fields import field
from paircard_workloads.files.json_file import json_rows
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.row import to_request
from paircard_workloads.files.table import find_header, table_rows
from paircard_workloads.files.text import decoded, lines, peek, unpacked

_Rows = Iterator[tuple[str, Any]]
_JSON = (".json", ".jsonl", ".ndjson")
_TABLE = (".csv", ".tsv", ".tab")
_OTHER = (".parquet", ".xlsx", ".xls", ".yaml", ".yml", ".toml", ".xml", ".html")
_OPENS_JSON = re.compile(r"""[\s\ufeff]*(\[\s*)*(\{\s*["'}]|\[\s*("|\]\s*$))""")
_HEAD_LINES = 20
_HEAD_CHARACTERS = 2**20


@dataclass(frozen=True)
class PromptFile:
    rows: list[Request]
    # Where each row is, for messages: "line 12" or "item 3".
    places: list[str]
    # Of the rows as read, so the same however the file was saved.
    sha256: str
    notes: list[str]


def read_prompt_file(path: Path) -> PromptFile:
    notes = Notes()
    try:
        with unpacked(path) as stream:
            return _collect(_rows(stream, Path(path.name.lower().removesuffix(".gz")).suffix, notes), notes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError):
        raise InputError(
            f"{path}: this gzip file is damaged or cut off. Download or pack it again."
        ) from None
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it: {error.strerror}. Check the path and its rights."
        ) from None


def _rows(stream: IO[bytes], extension: str, notes: Notes) -> _Rows:
    if re.match(rb"PAR1[\0-\x1f]", peek(stream, 5)):
        # pyarrow takes longer to import than most files take to read.
        from paircard_workloads.files.parquet import parquet_rows

        yield from parquet_rows(stream, notes)
        return
    text = decoded(stream)
    read = _reader(text, extension, notes)
    # A first pass keeps nothing, so a file past the limits is refused before it fills the memory.
    count = sum(1 for _ in itertools.islice(read(notes=Notes()), limits.ROWS + 1))
    limits.check_count(count, limits.ROWS, "rows")
    yield from read(notes=notes)


def _reader(text: TextIO, extension: str, notes: Notes) -> Callable[..., _Rows]:
    """The content decides. The extension only settles what the content leaves open."""
    start = text.read(_HEAD_CHARACTERS)
    filled = ((at, line) for at, line in enumerate(start.split("\n"), 1) if line.strip().strip("\ufeff"))
    head = list(itertools.islice(filled, _HEAD_LINES))
    if _OPENS_JSON.match(start):
        return functools.partial(json_rows, text)
    if header := find_header(head, expected=extension in _TABLE):
        if extension not in _TABLE:
            notes.add("The file was read as a table, since it has a header", f"line {header.line}")
        return functools.partial(table_rows, text, header)
    # JSON Lines with a damaged first line must not pass for plain text.
    objects = sum(line.startswith('{"') for _, line in head)
    if extension in _JSON or (objects and objects * 2 >= len(head)):
        if head and not objects and head[0][1].lstrip()[:1] not in '{["':
            raise InputError(f"line {head[0][0]} is not JSON. If each line is a prompt, name the file .txt.")
        return functools.partial(json_rows, text)
    if head and extension in (*_TABLE, *_OTHER):
        raise InputError(
            f"line {head[0][0]} is not a header with a 'prompt' or 'messages' column, nor JSON. "
            "Add a header, or if each line is a prompt, name the file .txt."
        )
    if (len(head) > 1 and all("\t" in line for _, line in head)) or any(field(line) for _, line in head):
        notes.add(
            "This may be a table, but it has no header, so each whole line is a prompt", f"line {head[0][0]}"
        )
    return functools.partial(_plain_rows, text)


def _plain_rows(text: TextIO, notes: Notes) -> _Rows:
    for number, line in lines(text):
        if line.strip():
            yield f"line {number}", line.removesuffix("\n")


def _collect(found: _Rows, notes: Notes) -> PromptFile:
    rows: list[Request] = []
    places, seen, digest = [], set(), hashlib.sha256()
    encode = msgspec.json.Encoder(order="sorted").encode
    for place, value in found:
        row = to_request(value, len(rows), place, notes)
        if row is None:
            notes.add("A row with an empty prompt or no user turn was skipped", place)
            continue
        prompt = hashlib.sha256(encode([row.prompt, row.messages, row.extra])).digest()
        if prompt in seen:
            notes.add(
                "A duplicate of an earlier prompt is kept, and may hit the server's prefix cache", place
            )
        seen.add(prompt)
        if row.prompt != row.prompt.strip(" "):
            notes.add("Spaces before or after a prompt are sent with it", place)
        digest.update(prompt + encode([row.kind, row.max_tokens, row.stop]))
        rows.append(row)
        places.append(place)
    if not rows:
        raise InputError(" ".join(["it has no usable rows.", *notes.sentences(), "Add at least one prompt."]))
    return PromptFile(rows, places, digest.hexdigest(), notes.sentences())
