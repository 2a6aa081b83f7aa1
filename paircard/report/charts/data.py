"""What the charts need beyond the summary and the card: distributions, and which cells to doubt."""

from array import array
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from paircard.evidence import Evidence
from paircard.figures import CellSummary, Timeline, succeeded
from paircard.plan import Cell, Located
from paircard.verdict import Card, CellResult, is_about_speed

# Fewer requests give no quartiles worth drawing; a p99 needs a request in the last hundredth.
FEWEST_FOR_BOX, FEWEST_FOR_P99 = 20, 100
Member = TypeVar("Member", bound=Located)


class Box(NamedTuple):
    least: float
    p25: float
    p50: float
    p75: float
    most: float
    p99: float | None


# By arm, cell and measure: "TTFT" or "Latency".
Boxes = dict[tuple[str, Cell, str], Box]


def boxes(evidence: Evidence) -> Boxes:
    """Of the requests that the summary counts. Under a rate, from the due time, to hide no queue."""
    times: dict[tuple[str, Cell, str], array[float]] = {}
    for place, records, *_ in evidence.counted_loads():
        for measure, name in (("TTFT", "ttft_ms"), ("Latency", "latency_ms")):
            taken = (record.from_due(getattr(record, name)) for record in succeeded(records))
            times.setdefault((place.arm, place.cell, measure), array("d")).extend(
                ms for ms in taken if ms is not None
            )
    return {key: _box(values) for key, values in times.items() if len(values) >= FEWEST_FOR_BOX}


def timelines(evidence: Evidence) -> list[Timeline]:
    """Of a bench's loads. A pair's are too many, and each is short."""
    loads = evidence.counted_loads() if evidence.header.bench else []
    whole = (load for load in loads if not (load.played and load.played.timing.lost_workers))
    return [Timeline.of(load) for load in whole if len(succeeded(load.all_records)) >= FEWEST_FOR_BOX]


def _box(values: Sequence[float]) -> Box:
    least, p25, p50, p75, most, p99 = map(float, np.percentile(values, (0, 25, 50, 75, 100, 99)))
    return Box(least, p25, p50, p75, most, p99 if len(values) >= FEWEST_FOR_P99 else None)


def sweeps(members: Iterable[Member]) -> dict[str, list[Member]]:
    """By a title: the cells that lie on one axis, from the lightest load up."""
    found: dict[str, list[Member]] = {}
    for member in members:
        cell = Cell.of(member)
        cap = f", capped at {cell.concurrency}" if cell.concurrency else ""
        found.setdefault(cell.workload + (f" by rate{cap}" if cell.rate else ""), []).append(member)
    return {title: sorted(group, key=lambda member: Cell.of(member).size) for title, group in found.items()}


def load_axis(member: Located) -> str:
    return "Rate (requests/s)" if member.rate else "Concurrency (requests)"


def failed_gates(card: Card, cell: CellResult) -> list[str]:
    """The codes that keep a cell's speed from meaning anything, an unfinished run's among them."""
    findings = (*(reason for reason in card.reasons if not reason.workload), *card.findings, *cell.findings)
    return list(dict.fromkeys(f.code for f in findings if f.blocks and not is_about_speed(f)))


def bench_doubts(cell: CellSummary) -> list[str]:
    doubts = {
        "the client was a bottleneck": cell.client and cell.client.bound,
        "the server was overloaded": cell.overloaded,
        "prompts were cut short": cell.flaws.get("prompt_cut"),
        "replies were empty": cell.flaws.get("empty"),
        "stopped before its end": cell.client is None,
        f"{cell.failed} of {cell.requests} requests failed": cell.failed,
        "that concurrency was never reached": cell.load_not_reached,
    }
    return [text for text, holds in doubts.items() if holds]
