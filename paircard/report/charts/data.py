"""What the charts need beyond the summary and the card: distributions, and which cells to doubt."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from paircard.evidence import Evidence
from paircard.figures import WAITS, CellSummary, PerReply, Sample, Timeline, succeeded
from paircard.plan import Cell, Located
from paircard.verdict import Card, CellResult, is_about_speed

# Fewer requests give no quartiles worth drawing.
FEWEST_FOR_BOX = 20
# A p99 needs a request in the last hundredth.
FEWEST_FOR_P99 = 100
Member = TypeVar("Member", bound=Located)


class Box(NamedTuple):
    least: float
    p25: float
    p50: float
    p75: float
    most: float
    p99: float | None


# By arm, cell and the key of a measure.
Boxes = dict[tuple[str, Cell, str], Box]


def boxes(evidence: Evidence) -> Boxes:
    """The times that users waited. Under a rate they count from the due time, to hide no queue."""
    times: dict[tuple[str, Cell, str], array[float]] = {}
    for load in evidence.counted_loads():
        sample = Sample(succeeded(load.records), from_due=True)
        for measure in WAITS:
            assert isinstance(measure.formula, PerReply)
            known = (value for value in measure.formula.values(sample) if value is not None)
            times.setdefault((load.place.arm, load.place.cell, measure.key), array("d")).extend(known)
    return {key: _box(values) for key, values in times.items() if len(values) >= FEWEST_FOR_BOX}


def timelines(evidence: Evidence) -> list[Timeline]:
    """One for each load of a bench. A pair's are too many, and each is short."""
    loads = evidence.counted_loads() if evidence.header.bench else []
    valid = (load for load in loads if not (load.played and load.played.timing.lost_workers))
    return [Timeline.of(load) for load in valid if len(succeeded(load.all_records)) >= FEWEST_FOR_BOX]


def _box(values: Sequence[float]) -> Box:
    least, p25, p50, p75, most, p99 = map(float, np.percentile(values, (0, 25, 50, 75, 100, 99)))
    return Box(least, p25, p50, p75, most, p99 if len(values) >= FEWEST_FOR_P99 else None)


def sweeps(members: Iterable[Member]) -> dict[str, list[Member]]:
    """The cells that lie on one axis, from the lightest load up, by the title of their chart."""
    groups: dict[str, list[Member]] = {}
    for member in members:
        cell = Cell.of(member)
        cap = f", capped at {cell.concurrency}" if cell.concurrency else ""
        groups.setdefault(cell.workload + (f" by rate{cap}" if cell.rate else ""), []).append(member)
    return {title: sorted(group, key=lambda member: Cell.of(member).size) for title, group in groups.items()}


def load_axis(member: Located) -> str:
    return "Rate (requests/s)" if member.rate else "Concurrency (requests)"


def failed_gates(card: Card, cell: CellResult) -> list[str]:
    """The codes that keep a cell's speed from meaning anything, an unfinished run's among them."""
    findings = (*card.endings, *card.findings, *cell.findings)
    return list(
        dict.fromkeys(finding.code for finding in findings if finding.blocks and not is_about_speed(finding))
    )


def bench_doubts(cell: CellSummary) -> list[str]:
    """The reasons why a bench's figures at a load cannot be taken at face value."""
    doubts = [
        (cell.client_bound, "the client was a bottleneck"),
        (cell.overloaded, "the server was overloaded"),
        (cell.flaws.get("prompt_cut"), "prompts were cut short"),
        (cell.flaws.get("empty"), "replies were empty"),
        (cell.client is None, "stopped before its end"),
        (cell.failed, f"{cell.failed} of {cell.requests} requests failed"),
        (cell.load_not_reached, "that concurrency was never reached"),
    ]
    return [text for holds, text in doubts if holds]
