"""Reading a user's prompt file, in whichever format it turns out to be."""

import hashlib
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.json import encode

from paircard_loadgen import InputError, Request
from paircard_workloads.files import json_file, rules, table
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.row import to_request
from paircard_workloads.files.sessions import STAND_IN, session_requests
from paircard_workloads.files.text import decoded_text, numbered_lines, unpacked_bytes
from paircard_workloads.files.turns import SESSION_FIELDS, TURN_SOURCES

_TABLE = (".csv", ".tsv", ".tab")
_NOT_PLAIN = (*_TABLE, ".parquet", ".xlsx", ".xls", ".yaml", ".yml", ".toml", ".xml", ".html")
_FOREIGN = re.compile(r"(?i)\s*(version https://git-lfs|<!doctype html>?\s*[\n<]|%PDF-|\{\\rtf|```\w*\n)")
_OPENS_JSON = re.compile(r"""[\s\[]*(\{\s*["'}]|\[\s*("|\]\s*$))""")
# A list of texts that is over within the first line is only a prompt if words or more lines follow.
_LIST_AS_PROMPT = re.compile(r'\s*\[+ *(".*[^\s,"\[{] *\n\s*\S|("([^"\\\n]|\\.)*+"[, ]*)++\]+[ ,:]*[^\W\d])')


@dataclass(frozen=True)
class PromptFile:
    rows: list[Request]
    # Where each row is, for messages: "line 12" or "item 3".
    places: list[str]
    # Of the rows as read, so the same however the file was saved.
    sha256: str
    notes: list[str]

    @property
    def has_stand_ins(self) -> bool:
        return any(note.startswith(STAND_IN) for note in self.notes)


def read_prompt_file(path: Path, sessions: bool = False, own_sampling: bool = True) -> PromptFile:
    """With `sessions`, its rows are the turns of one conversation after another."""
    notes = Notes(SESSION_FIELDS if sessions else "", () if own_sampling else rules.SAMPLING)
    try:
        # A first pass keeps nothing, so that too many rows are refused before they take time and memory.
        count = sum(1 for _ in itertools.islice(_rows(path, Notes(notes.wanted)), rules.ROWS + 1))
        rules.check_limit(count, rules.ROWS, "rows")
        return _collect((session_requests if sessions else _requests)(_rows(path, notes), notes), notes)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _rows(path: Path, notes: Notes) -> Iterator[tuple[str, Any]]:
    """The content decides the format. The extension only settles what the content leaves open."""
    if re.match(rb"PAR1[\0-\x1f]", data := unpacked_bytes(path)):
        # pyarrow takes longer to import than most files take to read.
        from paircard_workloads.files.parquet import parquet_rows

        return parquet_rows(data, notes)
    text, extension = decoded_text(data), Path(path.name.lower().removesuffix(".gz")).suffix
    if _FOREIGN.match(text):
        raise InputError("it is a Git LFS pointer, HTML, PDF, RTF or a Markdown fence. Save the bare data.")
    if _OPENS_JSON.match(text) and not _LIST_AS_PROMPT.match(text):
        return json_file.json_rows(text, notes)
    head = dict(itertools.islice(((at, line) for at, line in numbered_lines(text) if line.strip()), 20))
    if header := table.find_header(head, extension in _TABLE, TURN_SOURCES if notes.wanted else ""):
        if extension not in _TABLE:
            notes.add("The file was read as a table, since it has a header", f"line {header.line}")
        return table.table_rows(text, header, notes)
    # JSON Lines with a damaged first line must not pass for plain text.
    objects = sum(line.startswith('{"') for line in head.values())
    if head and (objects * 2 >= len(head) or ("json" in extension and re.match(r'\s*[\[{"]', text))):
        return json_file.json_rows(text, notes)
    if head and (extension in _NOT_PLAIN or "json" in extension):
        remedy = "Add a header, or if each line is a prompt, name the file .txt."
        raise InputError(f"line {min(head)} is not a header with a 'prompt' column, nor JSON. {remedy}")
    if any("\t" in line or any(map(rules.field, re.split("[,;|]", line[:1000]))) for line in head.values()):
        notes.add("This may be a table, but with no header each whole line is a prompt", f"line {min(head)}")
    return ((f"line {at}", line) for at, line in numbered_lines(text) if line.strip())


def _requests(found: Iterator[tuple[str, Any]], notes: Notes) -> Iterator[tuple[str, Request]]:
    count = 0
    for notes.place, value in found:
        try:
            row = to_request(value, count, notes)
        except InputError as error:
            raise InputError(f"{notes.place}: {error}") from None
        if row is None:
            notes.add("A row with an empty prompt or no user turn was skipped")
        else:
            count += 1
            yield notes.place, row


def _collect(requests: Iterator[tuple[str, Request]], notes: Notes) -> PromptFile:
    rows: list[Request] = []
    places, seen, digest = [], set(), hashlib.sha256()
    for notes.place, row in requests:
        prompt = hashlib.sha256(encode([row.prompt, row.messages, row.extra], order="sorted")).digest()
        if prompt in seen:
            notes.add("A duplicate of an earlier prompt is kept")
        if row.prompt != row.prompt.strip(" "):
            notes.add("Spaces before or after a prompt are sent with it")
        seen.add(prompt)
        digest.update(prompt + encode([row.kind, row.max_tokens, row.stop]))
        if row.turn or row.sampling:
            digest.update(encode([row.turn, row.think_s, row.sampling]))
        if row.seed is not None:
            digest.update(encode({"seed": row.seed}))
        rows.append(row)
        places.append(notes.place)
    if not rows:
        raise InputError(" ".join(["it has no usable rows.", *notes.sentences(), "Add at least one prompt."]))
    return PromptFile(rows, places, digest.hexdigest(), notes.sentences())
