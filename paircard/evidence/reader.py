"""Reading a folder's evidence, and later whatever was appended to it."""

from collections.abc import Sequence
from typing import cast

from paircard.evidence.files import JOURNALS, RECORDS, REQUESTS, DamagedError, Files, arm_folder
from paircard.evidence.header import RunHeader
from paircard.evidence.lines import JsonLines
from paircard.evidence.rows import RecordFile, RequestFile
from paircard.evidence.selections import joined, ordered
from paircard.evidence.types import (
    ArmLaunch,
    ConfigFile,
    Evidence,
    JournalEntry,
    MinimalFile,
    Place,
    Ready,
    TokensCounted,
)
from paircard.evidence.upgrades import format_1_engine, upgraded_journal_line
from paircard_loadgen import Record


class EvidenceReader:
    def __init__(self, files: Files, header: RunHeader) -> None:
        self._files = files
        self._header = header
        self._journal_files: dict[str, JsonLines] = {}
        self._record_files: dict[str, RecordFile] = {}
        # None until the first request was saved.
        self._requests: RequestFile | None = None
        self._records: dict[Place, Sequence[Record]] = {}
        self._journal: list[JournalEntry] = []
        self._arms: list[ArmLaunch] = []
        # By load and request, the output tokens that a tokenizer counted.
        self._counted_tokens: dict[Place, dict[int, int]] = {}

    def read(self) -> Evidence:
        """All that the folder holds. Only what was appended since the last call is read."""
        # A run saves a request, then its record, and then the journal's entry. They are read in the
        # opposite order, so that nothing is missing if the run is still going.
        self._read_journals()
        new_loads = [load for name in self._files.names(RECORDS) for load in self._read_records(name)]
        self._read_requests()
        for place, new_records in new_loads:
            records = joined([self._records.get(place, []), new_records])
            self._records[place] = ordered(records, self._checked_request_id)
        return Evidence(
            self._header, self._requests or {}, list(self._journal), self._records, list(self._arms)
        )

    def _read_journals(self) -> None:
        # By length first, so that launch 100 follows launch 99.
        for name in sorted(self._files.names(JOURNALS), key=lambda name: (len(name), name)):
            if name not in self._journal_files:
                self._journal_files[name] = JsonLines(self._files, name)
            lines = self._journal_files[name]
            for _, line in lines.read_new():
                entry_type = cast(type[JournalEntry], JournalEntry)
                self._add_entry(lines.decode_new(upgraded_journal_line(line), entry_type))

    def _add_entry(self, entry: JournalEntry) -> None:
        self._journal.append(entry)
        if isinstance(entry, Ready):
            self._arms.append(self._arm_launch(entry))
        elif isinstance(entry, TokensCounted):
            for place in (entry.place, *entry.place.padding_places):
                self._counted_tokens[place] = entry.tokens

    def _arm_launch(self, ready: Ready) -> ArmLaunch:
        folder = arm_folder(ready.arm, ready.launch)
        saved = self._files.json(f"{folder}/config.json", ConfigFile)
        exchanges = self._files.json(f"{folder}/minimal.json", MinimalFile).exchanges
        engine = saved.engine
        if engine is None:
            arm = self._header.study.arms[ready.arm]
            engine = format_1_engine(ready.engine_version, saved.config, arm, self._header.pins)
        return ArmLaunch(ready, saved.config, exchanges, engine)

    def _read_records(self, name: str) -> list[tuple[Place, Sequence[Record]]]:
        if name not in self._record_files:
            self._record_files[name] = RecordFile(JsonLines(self._files, name))
        record_file = self._record_files[name]
        record_file.use_counted_tokens(self._counted_tokens)
        return list(record_file.read_new().items())

    def _read_requests(self) -> None:
        if self._requests is None and self._files.has(REQUESTS):
            self._requests = RequestFile(JsonLines(self._files, REQUESTS))
        if self._requests is not None:
            self._requests.read_new()

    def _checked_request_id(self, record: Record) -> int:
        if self._requests is None or record.request not in self._requests:
            raise DamagedError(f"{self._files.path / REQUESTS} lacks request {record.request}. Restore it.")
        return record.request
