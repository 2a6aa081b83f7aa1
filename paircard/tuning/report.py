"""A tuning in words: what was tried, what was confirmed, and last the answer."""

from dataclasses import dataclass
from typing import Self

import msgspec

from paircard.evidence import CONFIRM, HEADER, Folder, upgraded_tuning
from paircard.plan import Cell
from paircard.report import (
    SIMULATED,
    TO_DEPLOY,
    Block,
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Table,
    figure,
    interval_text,
    to_html,
    to_markdown,
)
from paircard.result import Derived
from paircard.tuning.answer import TUNING, Tuning, describe
from paircard.tuning.model import Outlook
from paircard.verdict import Interval


def _answer(tuning: Tuning) -> str:
    if tuning.outcome == "deploy" and tuning.winner:
        loads = ", ".join(tuning.holds_at)
        text = (
            f"Deploy {describe(tuning.winner)}. It holds at {'' if '/s' in loads else 'concurrency '}{loads}"
        )
        if all(cell.verdict == "accept" for cell in tuning.confirmation if cell.decisive):
            return f"{text}."
        way = (
            "with the schedule below, which turns drafts off above"
            if tuning.command
            else "on servers that stay there"
        )
        return f"{text}, and not at heavier loads. So deploy it only {way}."
    if tuning.outcome == "off":
        why = "the winner's gain was not there on fresh prompts" if tuning.winner else "no setting pays"
        return f"Leave speculation off: {why}."
    if tuning.winner:
        unproven = f"{describe(tuning.winner)} was not confirmed"
        return f"Leave speculation off for now: {unproven}. {CONFIRM}/card.md says what would decide it."
    return "Leave speculation off for now: the search ended before it found a setting that pays."


def _row(outlook: Outlook, cells: int) -> list[str]:
    hoped = "" if outlook.status == "measured" else "up to "
    speedups = [f"{hoped}{cell.latency_speedup:.2f}" for cell in outlook.cells] or [""] * cells
    score = "" if outlook.score is None else hoped + figure(outlook.score, ".2f")
    return [describe(outlook.speculation), outlook.status.replace("_", " "), score, *speedups]


def tuning_document(tuning: Tuning) -> Document:
    names = [str(Cell.of(cell)) for cell in max((outlook.cells for outlook in tuning.settings), key=len)]
    gpus = tuning.hardware.gpus
    machine = f"{len(gpus)} x {gpus[0]}" if gpus else tuning.hardware.cpu or "hardware that was not observed"
    blocks: list[Block] = [Paragraph(SIMULATED, strong=True)] if tuning.simulated else []
    blocks += [
        Paragraph(f"On {machine}. This holds for the tested workloads, settings and hardware only."),
        Heading("Search"),
        Paragraph(
            "Latency speed-ups from two rounds against one shared baseline. They choose a winner and prove "
            "nothing. 'Up to' is predicted from other draft lengths. A load adds to the score only if every "
            f"workload gains at it. With the confirmation, {tuning.requests:,} requests were sent. The "
            f"plan's least rounds on every setting would take about {tuning.grid_requests:,}."
        ),
        Table(["Setting", "Status", "Score", *names], [_row(one, len(names)) for one in tuning.settings]),
    ]
    if failures := [f"{describe(one.speculation)}: {one.failure}" for one in tuning.settings if one.failure]:
        blocks.append(Bullets(failures))
    if untried := sum(outlook.status == "not_tried" for outlook in tuning.settings):
        blocks.append(
            Paragraph(f"{untried} settings that might be better were not tried. Go on with --resume.")
        )
    if len(tuning.by_load) > 1:
        rows = [
            [
                Cell("", one.concurrency, one.rate).level,
                str(one.num_speculative_tokens or "off"),
                figure(one.latency_speedup or 1.0, ".2f"),
            ]
            for one in tuning.by_load
        ]
        blocks += [
            Heading("Draft length by load"),
            Paragraph("The best that the search measured, for the winner's method and draft."),
            Table(["Load", "Draft tokens", "Latency speed-up"], rows),
        ]
    if tuning.confirmation:
        rows = [
            [str(Cell.of(c)), c.verdict, interval_text(Interval(*c.latency_speedup))]
            for c in tuning.confirmation
        ]
        blocks += [
            Heading("Confirmation"),
            Paragraph(f"A whole pair run on prompts that the search did not use. Its card is in {CONFIRM}/."),
            Table(["Cell", "Verdict", "Latency speed-up"], rows),
        ]
    blocks += [Heading("Answer"), Paragraph(_answer(tuning), strong=True)]
    blocks += [Paragraph(TO_DEPLOY), Code(tuning.command)] if tuning.command else []
    return Document(f"{'SIMULATED tuning' if tuning.simulated else 'Tuning'} of {tuning.model}", blocks)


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
        return [confirm] if (confirm := folder.within(CONFIRM)).has(HEADER) else []

    def files(self) -> dict[str, msgspec.Struct]:
        return {TUNING: self.tuning}

    def outcome(self) -> str:
        return f"{'SIMULATED, ' * self.tuning.simulated}tuning, {self.tuning.outcome}"

    def document(self, brief: bool = False, charts: bool = False) -> Document:
        return tuning_document(self.tuning)

    def renderings(self) -> dict[str, bytes]:
        document = self.document()
        return {"tune.md": to_markdown(document).encode(), "report.html": to_html(document).encode()}
