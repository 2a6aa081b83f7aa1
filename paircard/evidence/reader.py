"""Reading a folder's evidence, and later whatever was appended to it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from paircard.evidence.files import REQUESTS, DamagedError, Files, arm_folder
from paircard.evidence.header import RunHeader
from paircard.evidence.on_disk import OpenFile, left_on_disk
from paircard.evidence.types import Arm, ConfigFile, Evidence, JournalEntry, MinimalFile, Place, Ready
from paircard_loadgen import Record, Request


@dataclass
class _Bookmark:
    source: OpenFile
    offset: int = 0
    line: int = 0


class EvidenceReader:
    def __init__(self, files: Files, header: RunHeader) -> None:
        self._files, self._header, self._marks = files, header, dict[str, _Bookmark]()
        self._requests, self._records = dict[int, Request](), dict[Place, list[Record]]()
        self._journal, self._arms = list[JournalEntry](), list[Arm]()

    def read(self) -> Evidence:
        """Its requests and records are shared with what earlier calls gave."""
        files, names = self._files, self._files.names((REQUESTS, "records/", "evidence/journal-"))
        for line, mark, (request,) in self._new_lines(REQUESTS, Request) if REQUESTS in names else ():
            self._requests[request.id] = left_on_disk(request, line, mark.source, mark.offset)
        journals = (name for name in names if name.startswith("evidence/"))
        for name in sorted(journals, key=lambda name: (len(name), name)):
            for *_, (entry,) in self._new_lines(name, JournalEntry):
                self._journal.append(entry)
                self._arms += [self._arm(entry)] if isinstance(entry, Ready) else []
        grown = set[Place]()
        for name in (name for name in names if name.startswith("records/")):
            for line, mark, (place, record) in self._new_lines(name, Place, Record):
                if record.request not in self._requests:
                    raise DamagedError(f"{files.path / REQUESTS} lacks request {record.request}. Restore it.")
                self._records.setdefault(place, []).append(
                    left_on_disk(record, line, mark.source, mark.offset)
                )
                grown.add(place)
        for place in grown:
            self._records[place].sort(key=lambda record: record.request)
        return Evidence(self._header, self._requests, list(self._journal), self._records, list(self._arms))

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

    def _arm(self, ready: Ready) -> Arm:
        home = arm_folder(ready.arm, ready.launch)
        config = self._files.json(f"{home}/config.json", ConfigFile).config
        return Arm(ready, config, self._files.json(f"{home}/minimal.json", MinimalFile).exchanges)
