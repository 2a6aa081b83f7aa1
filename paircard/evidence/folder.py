"""A result folder on disk, read back as evidence."""

import hashlib
from typing import Any

from paircard.evidence.files import CONFIRM, HEADER, PLAN, RECORDS, REQUESTS, SEARCH, DamagedError, Files
from paircard.evidence.header import RunHeader
from paircard.evidence.reader import EvidenceReader
from paircard.evidence.types import Evidence
from paircard.evidence.upgrades import upgraded_header
from paircard.evidence.versions import FORMAT, METHOD
from paircard.plan import parse_tables
from paircard_loadgen import InputError


class Folder(Files):
    @property
    def is_tuning(self) -> bool:
        return not self.has(HEADER) and self.has(f"{SEARCH}/{HEADER}")

    @property
    def recorded(self) -> "Folder":
        """The folder that holds the evidence: a tuning's search, or else this one."""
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
        saved = self.json(HEADER, dict[str, Any])
        saved_format = saved.get("format")
        saved_method = saved.get("method")
        if saved_format not in range(1, FORMAT + 1) or saved_method not in range(1, METHOD + 1):
            raise InputError(
                f"{self.path} has format {saved_format} and method {saved_method}; "
                f"this paircard reads formats up to {FORMAT} and methods up to {METHOD}. Upgrade paircard."
            )
        header = self.json(HEADER, RunHeader, lambda old: upgraded_header(old, self._written_plan))
        if (header.pair is None) == (header.bench is None):
            raise DamagedError(f"{self.path / HEADER} needs a plan or a bench. Restore it from a copy.")
        return header

    def _written_plan(self) -> dict[str, Any]:
        """The tables of plan.toml. A tuning's search has none, since its plan lies in the folder above."""
        return parse_tables(self.read(PLAN)) if self.has(PLAN) else {}

    def evidence(self) -> Evidence:
        return EvidenceReader(self, self.header()).read()

    def evidence_sha256(self) -> str:
        """One hash of everything that was recorded, the same whether or not it is compressed."""
        digest = hashlib.sha256()
        for name in self.names((HEADER, PLAN, REQUESTS, RECORDS, "evidence/")):
            digest.update(f"{self.sha256(name)}  {name}\n".encode())
        return digest.hexdigest()
