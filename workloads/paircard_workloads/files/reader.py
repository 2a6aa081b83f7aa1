"""Reading a prompt file into requests."""

import hashlib
import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.json import encode

from paircard_loadgen import InputError, Request
from paircard_workloads.files import limits
from paircard_workloads.files.fields import ReadContext
from paircard_workloads.files.formats.choice import check_file_size, prompt_rows
from paircard_workloads.files.logs.reading import LogFile, log_requests
from paircard_workloads.files.notes import Notes, refusals_at
from paircard_workloads.files.row import row_requests
from paircard_workloads.files.sessions import STAND_IN_NOTE, session_requests


@dataclass(frozen=True)
class PromptFile:
    rows: list[Request]
    # The place of each row in the file, such as "line 12" or "item 3".
    places: list[str]
    # SHA-256 of the requests, which is the same however the file was saved.
    sha256: str
    notes: list[str]
    # The rows that loads are measured on: all of them, or those of a log's stretches.
    played: range
    # How many of those are sent otherwise than the file says, by the phrase that tells how.
    changes: dict[str, int]
    is_log: bool
    # How many of a log's answered calls are left out for want of their prompts.
    without_prompt: int

    @property
    def has_stand_ins(self) -> bool:
        """Whether made-up text stands in for any answer in its conversations."""
        return any(note.startswith(STAND_IN_NOTE) for note in self.notes)


def read_prompt_file(
    path: Path,
    sessions: bool = False,
    row_sampling: bool = True,
    field_paths: Mapping[str, str] | None = None,
) -> PromptFile:
    """With `sessions`, the result's rows are the turns of one conversation after another.

    Without `row_sampling`, the rows' sampling fields and seeds are ignored.
    """
    with refusals_at(path):
        check_file_size(path)
        context = ReadContext(sessions=sessions, row_sampling=row_sampling)
        log = LogFile.at(path, field_paths)
        is_log = log.has_known_layout()
        if is_log and not sessions:
            limits.check(
                sum(1 for _ in itertools.islice(log.calls(Notes()), limits.ROWS + 1)), limits.ROWS, "rows"
            )
            return collect(log_requests(log, context), context.notes, is_log=True)
        if is_log and log.is_an_export():
            raise InputError("it is a log, in which each request has its own history. Leave out sessions.")
        _check_row_count(path, sessions)
        to_requests = session_requests if sessions else row_requests
        return collect(to_requests(prompt_rows(path, context), context), context.notes)


def _check_row_count(path: Path, sessions: bool) -> None:
    """This first pass keeps nothing, so too many rows are refused before they take time and memory."""
    rows = prompt_rows(path, ReadContext(sessions=sessions))
    limits.check(sum(1 for _ in itertools.islice(rows, limits.ROWS + 1)), limits.ROWS, "rows")


def collect(
    requests: Iterator[tuple[str, Request]], notes: Notes, is_log: bool = False, played: range | None = None
) -> PromptFile:
    rows = []
    places = []
    prompt_hashes = set()
    file_hash = hashlib.sha256()
    for place, row in requests:
        prompt_hash = hashlib.sha256(encode([row.prompt, row.messages, row.extra], order="sorted")).digest()
        if prompt_hash in prompt_hashes:
            notes.add("A duplicate of an earlier prompt is kept", place)
        if row.prompt != row.prompt.strip(" "):
            notes.add("Spaces before or after a prompt are sent with it", place)
        prompt_hashes.add(prompt_hash)
        # Results hold this hash, so a field may enter it only for the rows that state the field.
        file_hash.update(prompt_hash + encode([row.kind, row.max_tokens, row.stop]))
        if row.turn or row.sampling:
            file_hash.update(encode([row.turn, row.think_s, row.sampling]))
        if row.seed is not None:
            file_hash.update(encode({"seed": row.seed}))
        if row.model:
            file_hash.update(encode({"model": row.model}))
        rows.append(row)
        places.append(place)
    if not rows:
        raise InputError(" ".join(["it has no usable rows.", *notes.sentences(), "Add at least one prompt."]))
    played = played or range(len(rows))
    return PromptFile(
        rows=rows,
        places=places,
        sha256=file_hash.hexdigest(),
        notes=notes.sentences(),
        played=played,
        changes=notes.count_changes(places[row] for row in played),
        is_log=is_log,
        without_prompt=notes.without_prompt,
    )
