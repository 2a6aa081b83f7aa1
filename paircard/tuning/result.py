"""A tuning as a kind of result, which is sealed, verified and rendered like any other."""

from dataclasses import dataclass
from typing import Self

import msgspec

from paircard.evidence import CONFIRM, HEADER, Folder, RunHeader, upgraded_tuning
from paircard.report import Document, to_html, to_markdown
from paircard.result import Analysis, Derived
from paircard.tuning.answer import TUNING, Tuning
from paircard.tuning.report import Confirmation, tuning_document, tuning_summary


@dataclass(frozen=True)
class TuningResult(Derived):
    tuning: Tuning
    # The report takes the sampling from the search's header, and its figures from the confirmation.
    search: RunHeader
    confirmation: Confirmation | None

    @classmethod
    def of(cls, folder: Folder) -> Self:
        return cls._around(Tuning.of(folder), folder)

    @classmethod
    def saved(cls, folder: Folder) -> Self:
        method = folder.recorded.header().method
        return cls._around(folder.json(TUNING, Tuning, lambda saved: upgraded_tuning(saved, method)), folder)

    @classmethod
    def _around(cls, tuning: Tuning, folder: Folder) -> Self:
        pair = Analysis.saved(folder.within(CONFIRM)) if tuning.confirmation else None
        confirmation = Confirmation(pair.card, pair.summary) if pair and pair.card else None
        return cls(tuning, folder.recorded.header(), confirmation)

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
        return tuning_document(self.tuning, self.search, self.confirmation, with_grid=charts)

    def summary_document(self) -> Document:
        return tuning_summary(self.tuning, self.search, self.confirmation)

    def renderings(self) -> dict[str, bytes]:
        texts = {"tune.md": to_markdown(self.document()), "report.html": to_html(self.document(charts=True))}
        return {name: text.encode() for name, text in texts.items()}
