"""What is derived from a folder's evidence: its JSON files and its renderings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, Self

import msgspec

from paircard.evidence import CARD, SUMMARY, Evidence, Folder, upgraded_card, upgraded_summary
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
from paircard.verdict import Card, make_card


class Derived(Protocol):
    """One kind of result. It is a pure function of its folder, which is what lets `verify` recompute it."""

    @classmethod
    def of(cls, folder: Folder) -> Self:
        """Computes the result from the evidence, by today's method."""

    @classmethod
    def saved(cls, folder: Folder) -> Self:
        """Reads the result as it was sealed, by whichever method."""

    @property
    def method(self) -> int: ...

    @property
    def evidence_sha256(self) -> str: ...

    def files(self) -> dict[str, msgspec.Struct]:
        """Its JSON files, by name."""

    def document(self, brief: bool = False, charts: bool = False) -> Document: ...

    def summary_document(self) -> Document:
        """What `--summary` is cut from."""
        return self.document(brief=True)

    def renderings(self) -> dict[str, bytes]: ...

    def outcome(self) -> str:
        """What the result says, in a few words."""

    @staticmethod
    def inner_results(folder: Folder) -> list[Folder]:
        """Pairs within the folder that are results of their own."""
        return []


class ChartData(NamedTuple):
    """What the charts need of the records, which can be millions."""

    boxes: Boxes
    timelines: list[Timeline]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        return cls(boxes(evidence), timelines(evidence))


@dataclass(frozen=True)
class Analysis(Derived):
    """The result of a pair or of a bench."""

    summary: Summary
    # A bench has no card.
    card: Card | None
    # A saved result reads its records only when it is drawn.
    chart_data: Callable[[], ChartData] = field(repr=False, compare=False)

    @classmethod
    def of(cls, folder: Folder) -> Self:
        return cls.of_evidence(folder.evidence(), folder.evidence_sha256())

    @classmethod
    def of_evidence(cls, evidence: Evidence, digest: str) -> Self:
        card = None
        if evidence.header.pair:
            card = advised(make_card(evidence, digest))
        if card:
            complete = card.complete
        else:
            complete = evidence.stopped is not None and evidence.stopped.outcome == "finished"
        summary = make_summary(evidence, digest, complete)
        chart_data = ChartData.of(evidence)
        return cls(summary, card, lambda: chart_data)

    @classmethod
    def saved(cls, folder: Folder) -> Self:
        saved_card = folder.json(CARD, dict) if folder.header().pair else {}
        summary = folder.json(SUMMARY, Summary, lambda old: upgraded_summary(old, saved_card))
        card = folder.json(CARD, Card, upgraded_card) if saved_card else None
        chart_data = functools.cache(lambda: ChartData.of(folder.evidence()))
        return cls(summary, card, chart_data)

    @property
    def method(self) -> int:
        return self.summary.method

    @property
    def evidence_sha256(self) -> str:
        return self.summary.evidence_sha256

    def files(self) -> dict[str, msgspec.Struct]:
        return {SUMMARY: self.summary, CARD: self.card} if self.card else {SUMMARY: self.summary}

    def outcome(self) -> str:
        outcome = f"verdict {self.card.verdict}" if self.card else "bench"
        return f"SIMULATED, {outcome}" if self.summary.simulated else outcome

    def document(self, brief: bool = False, charts: bool = False) -> Document:
        box_plots, loads_over_time = self.chart_data() if charts else (None, [])
        if self.card:
            return card_document(self.card, self.summary, brief, box_plots)
        return bench_document(self.summary, brief, box_plots, loads_over_time)

    def renderings(self) -> dict[str, bytes]:
        texts = {"report.html": to_html(self.document(charts=True)), "summary.csv": summary_csv(self.summary)}
        if self.card:
            texts["card.md"] = to_markdown(self.document())
        return {name: text.encode() for name, text in texts.items()}
