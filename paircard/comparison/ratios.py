"""Results side by side, and their ratios to the first."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import JUDGED, SIMULATED_MARK, ComparedFigures, Contender, Measured, Setup
from paircard.comparison.matching import CellMatch, ConditionGap, cell_matches, condition_gaps, conditions
from paircard.comparison.statistics import margin
from paircard.verdict import ALPHA, Interval

# Beyond a factor of e to this power, a bound says nothing.
_WIDEST_MARGIN = 50
NOT_COMPARABLE, _LONE, _OF_REFERENCE = "not comparable", "not in the reference", "reference "


class Compared(msgspec.Struct, frozen=True):
    name: str
    source: str
    setup: Setup
    price_per_hour: float | None
    # None for the reference. "unconfirmed": nothing recorded differs, but not everything is recorded.
    comparable: Literal["yes", "unconfirmed", "no"] | None
    differences: list[ConditionGap]
    # The servers' effective settings that differ: the reference's value and this result's.
    settings: dict[str, tuple[str, str]]


class Row(msgspec.Struct, frozen=True):
    result: str
    load: str
    workload: str | None
    concurrency: int | None
    rate: float | None
    arm: str
    # The reference's arm that the ratios are to.
    against: str | None
    requests: int
    failed: int
    figures: ComparedFigures
    # This result over the reference, with two-sided 95% intervals.
    ratios: dict[str, Interval]
    tokens_per_s_per_gpu: float | None
    cost_per_million_output_tokens: float | None
    marks: list[str]

    @property
    def doubts(self) -> list[str]:
        """Why its own figures may not be the server's at that load, whatever the reference is like."""
        others = (SIMULATED_MARK, NOT_COMPARABLE, _LONE, _OF_REFERENCE)
        own = [mark for mark in self.marks if not mark.startswith(others)]
        return [*own, f"{self.failed} failed"] if self.failed else own


def rows_of(entries: Sequence[Contender]) -> list[Row]:
    """The first entry is the reference."""
    first, *others = entries
    found = [(entry, match) for entry in others for match in cell_matches(first.source, entry.source)]
    rows = []
    for ours in first.source.cells:
        rows.append(_row(first, ours))
        rows += [_row(entry, match.other, match) for entry, match in found if match.reference is ours]
    for entry in others:
        matched = {id(match.other) for own, match in found if own is entry}
        rows += [_row(entry, cell, lone=True) for cell in entry.source.cells if id(cell) not in matched]
    return rows


def compared(first: Contender, entry: Contender) -> Compared:
    if entry is first:
        return Compared(entry.name, entry.file, entry.source.setup, entry.price, None, [], {})
    found, ours, theirs = condition_gaps(first.source, entry.source), first.source.config, entry.source.config
    statuses = {difference.status for difference in found}
    return Compared(
        name=entry.name,
        source=entry.file,
        setup=entry.source.setup,
        price_per_hour=entry.price,
        comparable="no" if "differs" in statuses else "unconfirmed" if "unrecorded" in statuses else "yes",
        differences=found,
        settings={
            key: (value, theirs[key]) for key, value in ours.items() if theirs.get(key, value) != value
        },
    )


def _row(entry: Contender, measured: Measured, match: CellMatch | None = None, lone: bool = False) -> Row:
    return Row(
        result=entry.name,
        load=measured.load,
        workload=measured.cell.workload or None,
        concurrency=measured.cell.concurrency,
        rate=measured.cell.rate,
        arm=measured.arm,
        against=match.reference.arm if match else None,
        requests=measured.requests,
        failed=measured.failed,
        figures=measured.figures,
        ratios={name: ratio_of(match, name, ALPHA / 2) if match else Interval() for name in JUDGED},
        tokens_per_s_per_gpu=entry.per_gpu(measured.figures.tokens_per_s),
        cost_per_million_output_tokens=entry.cost(measured.figures.tokens_per_s),
        marks=marks_of(match) if match else [*measured.marks, *([_LONE] if lone else [])],
    )


def marks_of(match: CellMatch) -> list[str]:
    differs = any(condition.status == "differs" for condition in conditions(match))
    theirs = [_OF_REFERENCE + mark for mark in match.reference.marks if mark not in match.other.marks]
    return [*([NOT_COMPARABLE] if differs else []), *match.other.marks, *theirs]


def ratio_of(match: CellMatch, name: str, alpha: float) -> Interval:
    ours, theirs = (getattr(side.figures, name) for side in match)
    if not ours or not theirs:
        return Interval()
    ratio, (one, other) = theirs / ours, (side.noise.get(name) for side in match)
    if one is None or other is None or not (width := margin(one, other, alpha)) < _WIDEST_MARGIN:
        return Interval(ratio)
    return Interval(ratio, ratio * math.exp(-width), ratio * math.exp(width))
