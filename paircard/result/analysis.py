"""What is derived from a folder's evidence: its JSON files and its renderings."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import msgspec

from paircard.evidence import CARD, SUMMARY, Evidence, Folder
from paircard.figures import Summary, Timeline, make_summary
from paircard.report import (
    Boxes,
    Document,
    advised,
    bench_document,
    boxes,
    card_document,
    summary_csv,
    timelines,
    to_html,
    to_markdown,
)
from paircard.result.methods import METHODS, Method
from paircard.verdict import Card, make_card


class Derived(Protocol):
    """One kind of result. It is a pure function of its folder, which is what lets `verify` recompute it."""

    method: Method

    @classmethod
    def of(cls, folder: Folder) -> Self: ...

    def files(self) -> dict[str, msgspec.Struct]:
        """Its JSON files, by name."""

    def document(self, brief: bool = False, charts: bool = False) -> Document: ...

    def renderings(self) -> dict[str, bytes]: ...

    def outcome(self) -> str:
        """In a few words."""

    @staticmethod
    def inner_results(folder: Folder) -> list[Folder]:
        """Pairs within the folder that are results of their own."""
        return []


@dataclass(frozen=True)
class Analysis(Derived):
    """The result of a pair or of a bench."""

    method: Method
    summary: Summary
    # None for a bench.
    card: Card | None
    # Kept in place of the records, which can be millions.
    boxes: Boxes = field(default_factory=dict, repr=False)
    timelines: list[Timeline] = field(default_factory=list, repr=False)

    @classmethod
    def of(cls, folder: Folder) -> Self:
        return cls.of_evidence(folder.evidence_to_summarise(), folder.evidence_sha256())

    @classmethod
    def of_evidence(cls, evidence: Evidence, digest: str) -> Self:
        method, stopped = METHODS[evidence.header.method], evidence.stopped
        card = (
            advised(method.word(make_card(evidence, digest, method.rules))) if evidence.header.plan else None
        )
        complete = card.complete if card else stopped is not None and stopped.outcome == "finished"
        return cls(
            method, make_summary(evidence, digest, complete), card, boxes(evidence), timelines(evidence)
        )

    def files(self) -> dict[str, msgspec.Struct]:
        return {SUMMARY: self.summary, CARD: self.card} if self.card else {SUMMARY: self.summary}

    def outcome(self) -> str:
        return "SIMULATED, " * self.summary.simulated + (
            f"verdict {self.card.verdict}" if self.card else "bench"
        )

    def document(self, brief: bool = False, charts: bool = False) -> Document:
        drawn = self.boxes if charts else None
        return (
            card_document(self.card, self.summary, brief, drawn)
            if self.card
            else bench_document(self.summary, brief, drawn, self.timelines)
        )

    def renderings(self) -> dict[str, bytes]:
        texts = {"report.html": to_html(self.document(charts=True)), "summary.csv": summary_csv(self.summary)}
        texts |= {"card.md": to_markdown(self.document())} if self.card else {}
        return {name: text.encode() for name, text in texts.items()}
