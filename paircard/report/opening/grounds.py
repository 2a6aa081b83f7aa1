"""Which of a card's cells and capacities its opening may rest on."""

import math
from typing import NamedTuple

from paircard.figures import ARMS, Size
from paircard.report.charts.data import failed_gates
from paircard.verdict import (
    REASONS,
    Card,
    CellResult,
    RanShortOfWithheldKv,
    ScheduledLikeBaseline,
    SwitchPoint,
)


def decided(card: Card, verdict: str) -> list[CellResult]:
    return [cell for cell in card.cells if cell.decisive and cell.verdict == verdict]


def sound_cells(card: Card) -> list[CellResult]:
    """Those whose speed means something. A candidate with a fault has none: its speed is no gain."""
    if any(cell.has_fault for cell in decided(card, "reject")):
        return []
    return [cell for cell in card.cells if cell.rounds and not failed_gates(card, cell)]


def served_cells(card: Card) -> list[CellResult]:
    """The sound cells that a server would meet with the change, if it switches as far as that pays."""
    point = card.pays_up_to
    return [cell for cell in sound_cells(card) if point is None or _is_within(cell, point)]


def _is_within(cell: CellResult, point: SwitchPoint) -> bool:
    if not cell.rate:
        return (cell.concurrency or 0) <= point.concurrency
    return cell.rate <= point.rate if point.rate else cell.verdict == "accept"


def gaining_cells(card: Card) -> list[CellResult]:
    """The served cells that won. One in which a schedule changes nothing counts only if all are such."""
    won = [cell for cell in served_cells(card) if cell.decisive and cell.verdict == "accept"]
    return [cell for cell in won if not cell.has(ScheduledLikeBaseline.code)] or won


def speedup_of(cell: CellResult) -> float:
    """For ordering cells. One with no figure comes last."""
    return cell.latency_speedup.value or math.inf


class Sizes(NamedTuple):
    """One workload's capacity in each arm."""

    baseline: Size
    candidate: Size

    @property
    def ratio(self) -> float:
        """The candidate's capacity over the baseline's, for each GPU. A bound stands in for a value."""
        if self.candidate.limited_by == "no_load":
            return 0
        before, after = (
            (size.rate.value or size.rate.low or size.rate.high or 0) / (size.gpus_per_replica or 1)
            for size in self
        )
        return after / before if before else math.inf


def capacities_are_sound(card: Card) -> bool:
    """A fault, someone else's load, or less KV cache than in service would make them mislead."""
    codes = [finding.code for cell in card.cells for finding in cell.findings if finding.blocks]
    is_hampered = any(
        REASONS.get(code) == "disturbance" or code == RanShortOfWithheldKv.code for code in codes
    )
    is_blocked = any(finding.blocks for finding in (*card.endings, *card.findings))
    return not (is_hampered or is_blocked or any(cell.has_fault for cell in card.cells))


def least_gaining_sizes(card: Card) -> Sizes | None:
    """A first screen has room for one workload's capacities, so it takes the least favourable."""
    by_arm = ({size.workload: size for size in card.sizing if size.arm == arm} for arm in ARMS)
    baselines, candidates = by_arm
    pairs = [Sizes(size, candidates[name]) for name, size in baselines.items() if name in candidates]
    return min(pairs, key=lambda sizes: sizes.ratio) if pairs and capacities_are_sound(card) else None
