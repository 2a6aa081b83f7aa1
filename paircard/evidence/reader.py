"""Reading a folder's evidence, and later whatever was appended to it."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

from paircard.evidence.files import REQUESTS, DamagedError, Files
from paircard.evidence.header import RunHeader
from paircard.evidence.indexed import IndexedRecords, IndexedRequests, LineIndex
from paircard.evidence.journal import arm_launch, journal_entry
from paircard.evidence.on_disk import OpenFile, left_on_disk
from paircard.evidence.types import ArmLaunch, Evidence, JournalEntry, Place, Ready, TokensCounted
from paircard.evidence.upgrades import upgraded_request
from paircard_loadgen import Record, Request

_Saved = TypeVar("_Saved", Request, Record)


@dataclass
class _Bookmark:
    source: OpenFile
    offset: int = 0
    line: int = 0


def _count(record: Record, tokens: dict[int, int]) -> Record:
    """Gives it the output tokens that a tokenizer counted for its request, if one did."""
    record.output_tokens = tokens.get(record.request, record.output_tokens)
    return record


class EvidenceReader:
    def __init__(self, files: Files, header: RunHeader) -> None:
        self._files, self._header, self._marks = files, header, dict[str, _Bookmark]()
        self._requests, self._records = dict[int, Request](), dict[Place, list[Record]]()
        self._journal, self._arms = list[JournalEntry](), list[ArmLaunch]()

    def read(self) -> Evidence:
        """Its requests and records are shared with what earlier calls gave."""
        names = self._files.names(("records/", "evidence/journal-"))
        self._read_requests()
        self._read_journals(names)
        grown = set[Place]()
        for name in (name for name in names if name.startswith("records/")):
            for line, mark, (place, record) in self._new_lines(name, Place, Record):
                if record.request not in self._requests:  # A run that is still going may have added it.
                    self._read_requests()
                self._require_request(record, self._requests)
                self._records.setdefault(place, []).append(
                    left_on_disk(record, line, mark.source, mark.offset)
                )
                grown.add(place)
        for place in grown:
            self._records[place].sort(key=lambda record: record.request)
        evidence = Evidence(
            self._header, self._requests, list(self._journal), self._records, list(self._arms)
        )
        for entry in evidence.entries(TokensCounted):
            for record in evidence.load_at(entry.place).all_records:
                _count(record, entry.tokens)
        return evidence

    def _read_requests(self) -> None:
        for line, mark, (request,) in self._new_lines(REQUESTS, Request) if self._files.has(REQUESTS) else ():
            request = upgraded_request(request, line)
            self._requests[request.id] = left_on_disk(request, line, mark.source, mark.offset)

    def index(self, records_file: str) -> Evidence:
        """In place of `read`, once, for a folder that has all its records in that file."""
        requested, placed, failed = LineIndex(), defaultdict[Place, LineIndex](LineIndex), array("q")
        for _, mark, (request,) in self._new_lines(REQUESTS, Request):
            requested.add(request.id, mark.offset)
        requests = IndexedRequests(self._fetcher(REQUESTS, Request), requested)
        del requested
        self._read_journals(self._files.names("evidence/journal-"))
        for _, mark, (place, record) in self._new_lines(records_file, Place, Record):
            self._require_request(record, requests)
            placed[place].add(record.request, mark.offset)
            if record.error is not None:
                failed.append(mark.offset)
        as_saved, counts = self._fetcher(records_file, Record), dict[int, int]()
        for entry in self._journal:
            counts |= entry.tokens if isinstance(entry, TokensCounted) else {}
        fetch = (lambda offset: _count(as_saved(offset), counts)) if counts else as_saved
        failures = np.array(failed)
        records = {place: IndexedRecords(fetch, own.in_order()[1], failures) for place, own in placed.items()}
        return Evidence(self._header, requests, self._journal, records, self._arms)

    def _fetcher(self, name: str, kind: type[_Saved]) -> Callable[[int], _Saved]:
        """Gives the line at an offset of a file that has been read through."""
        source, decode = self._marks[name].source, msgspec.json.Decoder(kind).decode

        def fetch(offset: int) -> _Saved:
            source.file.seek(offset)
            return decode(source.file.readline())

        return fetch

    def _require_request(self, record: Record, requests: Container[int]) -> None:
        if record.request not in requests:
            raise DamagedError(f"{self._files.path / REQUESTS} lacks request {record.request}. Restore it.")

    def _read_journals(self, names: list[str]) -> None:
        journals = (name for name in names if name.startswith("evidence/"))
        for name in sorted(journals, key=lambda name: (len(name), name)):
            for line, mark, _ in self._new_lines(name):
                entry = journal_entry(self._files, line, f"{name}, line {mark.line},")
                self._journal.append(entry)
                if isinstance(entry, Ready):
                    self._arms.append(arm_launch(self._files, self._header, entry))

    def _new_lines(self, name: str, *kinds: Any) -> Iterator[tuple[bytes, _Bookmark, list[Any]]]:
        """Each with its place, and decoded as each of `kinds`. A last line with no end was cut by a kill."""
        if name not in self._marks:
            self._marks[name] = _Bookmark(OpenFile(self._files.seekable(name)))
        mark = self._marks[name]
        mark.source.file.seek(mark.offset)
        for line in mark.source.file:
            if not line.endswith(b"\n"):
                return
            mark.line += 1
            yield line, mark, [self._files.decode(line, kind, f"{name}, line {mark.line},") for kind in kinds]
            mark.offset += len(line)
