"""A result folder on disk, read back as evidence."""

import hashlib
import itertools
from typing import Any

from paircard.evidence.files import CONFIRM, HEADER, PLAN, REQUESTS, SEARCH, DamagedError, Files
from paircard.evidence.header import RunHeader
from paircard.evidence.reader import EvidenceReader
from paircard.evidence.types import Evidence
from paircard.evidence.upgrades import upgraded_header
from paircard.evidence.versions import FORMAT, METHOD
from paircard.plan import parse_tables
from paircard_loadgen import InputError

# So many requests with their records take about 180 MB.
_MOST_HELD = 100_000


class Folder(Files):
    @property
    def is_tuning(self) -> bool:
        return not self.has(HEADER) and self.has(f"{SEARCH}/{HEADER}")

    @property
    def recorded(self) -> "Folder":
        """The folder that holds its evidence."""
        return self.within(SEARCH) if self.is_tuning else self

    def within(self, name: str) -> "Folder":
        if (self.path / name).is_symlink():
            raise DamagedError(f"{self.path / name} is a link, not a part of this folder. Restore it.")
        return Folder(self.path / name)

    def header(self) -> RunHeader:
        if self.is_tuning:
            raise InputError(f"{self.path} holds a tuning. Its winner's card is in {self.path / CONFIRM}.")
        if not self.has(HEADER):
            raise InputError(
                f"{self.path} is not a result folder: it has no {HEADER}. Name what --out wrote."
            )
        versions = self.json(HEADER, dict[str, Any])
        if versions.get("format") not in range(1, FORMAT + 1) or versions.get("method") not in range(
            1, METHOD + 1
        ):
            raise InputError(
                f"{self.path} has format {versions.get('format')} and method {versions.get('method')}; "
                f"this paircard reads formats up to {FORMAT} and methods up to {METHOD}. Upgrade paircard."
            )
        header = self.json(HEADER, RunHeader, lambda saved: upgraded_header(saved, self._written_plan))
        if (header.pair is None) == (header.bench is None):
            raise DamagedError(f"{self.path / HEADER} needs a plan or a bench. Restore it from a copy.")
        return header

    def _written_plan(self) -> dict[str, Any]:
        """Empty for a tuning's search, whose plan lies in the folder above."""
        return parse_tables(self.read(PLAN)) if self.has(PLAN) else {}

    def evidence(self) -> Evidence:
        return EvidenceReader(self, self.header()).read()

    def evidence_to_summarise(self) -> Evidence:
        """That of a very large bench stays on disk, which is slower."""
        header, files = self.header(), self.names("records/")
        if header.bench and len(files) == 1:
            lines = itertools.accumulate(block.count(b"\n") for block in self.blocks(files[0]))
            if any(count > _MOST_HELD for count in lines):
                return EvidenceReader(self, header).index(files[0])
        return self.evidence()

    def evidence_sha256(self) -> str:
        """One hash of everything that was recorded, the same whether or not it is compressed."""
        digest = hashlib.sha256()
        for name in self.names((HEADER, PLAN, REQUESTS, "records/", "evidence/")):
            digest.update(f"{self.sha256(name)}  {name}\n".encode())
        return digest.hexdigest()
