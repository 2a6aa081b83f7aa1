"""A tuning as a kind of result, which is sealed, verified and rendered like any other."""

from dataclasses import dataclass
from typing import Self

import msgspec

from paircard.evidence import CONFIRM, HEADER, Folder, upgraded_tuning
from paircard.report import Document, to_html, to_markdown
from paircard.result import Derived
from paircard.tuning.answer import TUNING, Tuning
from paircard.tuning.report import tuning_document, tuning_summary


@dataclass(frozen=True)
class TuningResult(Derived):
    tuning: Tuning

    @classmethod
    def of(cls, folder: Folder) -> Self:
        return cls(Tuning.of(folder))

    @classmethod
    def saved(cls, folder: Folder) -> Self:
        method = folder.recorded.header().method
        return cls(folder.json(TUNING, Tuning, lambda saved: upgraded_tuning(saved, method)))

    @property
    def method(self) -> int:
        return self.tuning.method

    @property
    def evidence_sha256(self) -> str:
        return self.tuning.evidence_sha256

    @staticmethod
    def inner_results(folder: Folder) -> list[Folder]:
        confirm = folder.within(CONFIRM)
        return [confirm] if confirm.has(HEADER) else []

    def files(self) -> dict[str, msgspec.Struct]:
        return {TUNING: self.tuning}

    def outcome(self) -> str:
        outcome = f"tuning, {self.tuning.outcome}"
        return f"SIMULATED, {outcome}" if self.tuning.simulated else outcome

    def document(self, brief: bool = False, charts: bool = False) -> Document:
        return tuning_document(self.tuning)

    def summary_document(self) -> Document:
        return tuning_summary(self.tuning)

    def renderings(self) -> dict[str, bytes]:
        document = self.document()
        return {"tune.md": to_markdown(document).encode(), "report.html": to_html(document).encode()}
