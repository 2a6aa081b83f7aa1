"""Results side by side, and their ratios to the reference."""

import math
from collections.abc import Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import Contender, Mark, MeasuredCell, Setup
from paircard.comparison.matching import OF_REFERENCE, CellMatch, ConditionGap, cell_matches, condition_gaps
from paircard.comparison.statistics import margin
from paircard.figures import JUDGED, THROUGHPUT, Measure
from paircard.verdict import ALPHA, Interval

# Beyond a factor of e to this power, a bound says nothing.
_WIDEST_MARGIN = 50


class Compared(msgspec.Struct, frozen=True):
    """One result, and how it differs from the reference."""

    name: str
    source: str
    setup: Setup
    price_per_hour: float | None
    # None for the reference. "unconfirmed": nothing recorded differs, but not everything is recorded.
    comparable: Literal["yes", "unconfirmed", "no"] | None
    differences: list[ConditionGap]
    # The servers' effective settings that differ: the reference's value and this result's.
    settings: dict[str, tuple[str, str]]
    # What sentences and pages call it, such as "H100". `name` is its label, or else its file.
    shown_as: str | None = None
    # Whether the requests of its rates were spaced like the reference's.
    same_arrivals: bool = False
    gpu_price_per_hour: float | None = None


class Row(msgspec.Struct, frozen=True):
    """One arm of one result at one load."""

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
    # By FIGURE_KEYS. A comparison that was saved before a measure existed lacks its figure and its ratio.
    figures: dict[str, float | None]
    # This result over the reference, with two-sided 95% intervals.
    ratios: dict[str, Interval]
    tokens_per_s_per_gpu: float | None
    cost_per_million_output_tokens: float | None
    marks: list[str]

    def figure(self, measure: Measure) -> float | None:
        return self.figures.get(measure.main_key)

    def ratio(self, measure: Measure) -> Interval:
        return self.ratios.get(measure.main_key, Interval())

    @property
    def doubts(self) -> list[str]:
        """Why its own figures may not be the server's at that load, whatever the reference is like."""
        harmless = (Mark.SIMULATED, Mark.NOT_COMPARABLE, Mark.UNMATCHED)
        doubts = [mark for mark in self.marks if mark not in harmless and not mark.startswith(OF_REFERENCE)]
        return [*doubts, f"{self.failed} failed"] if self.failed else doubts


def matches_with_reference(entries: Sequence[Contender]) -> list[tuple[Contender, CellMatch]]:
    """The first entry is the reference."""
    reference, *others = entries
    return [(entry, match) for entry in others for match in cell_matches(reference.source, entry.source)]


def rows_of(entries: Sequence[Contender]) -> list[Row]:
    """Each of the reference's cells is followed by its matches. Cells with no match come last."""
    reference, *others = entries
    matches = matches_with_reference(entries)
    rows = []
    for cell in reference.source.cells:
        rows.append(_row(reference, cell, list(cell.marks)))
        rows += [
            _row(entry, match.other, match.marks, match)
            for entry, match in matches
            if match.reference is cell
        ]
    matched = {id(match.other) for _, match in matches}
    for entry in others:
        unmatched = (cell for cell in entry.source.cells if id(cell) not in matched)
        rows += [_row(entry, cell, [*cell.marks, Mark.UNMATCHED]) for cell in unmatched]
    return rows


def _row(entry: Contender, measured: MeasuredCell, marks: list[str], match: CellMatch | None = None) -> Row:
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
        ratios={
            measure.main_key: ratio_of(match, measure, ALPHA / 2) if match else Interval()
            for measure in JUDGED
        },
        tokens_per_s_per_gpu=entry.per_gpu(measured.arm, measured.figure(THROUGHPUT)),
        cost_per_million_output_tokens=entry.cost(measured.arm, measured.figure(THROUGHPUT)),
        marks=marks,
    )


def compared(reference: Contender, entry: Contender) -> Compared:
    result = Compared(
        entry.name,
        entry.file,
        entry.source.setup,
        entry.price,
        comparable=None,
        differences=[],
        settings={},
        shown_as=entry.name,
        gpu_price_per_hour=None if entry.price else entry.gpu_price,
        same_arrivals=entry.source.arrivals == reference.source.arrivals,
    )
    if entry is reference:
        return result
    gaps = condition_gaps(reference.source, entry.source)
    statuses = {gap.status for gap in gaps}
    config = entry.source.config
    return msgspec.structs.replace(
        result,
        comparable="no" if "differs" in statuses else "unconfirmed" if "unrecorded" in statuses else "yes",
        differences=gaps,
        settings={
            key: (value, config[key])
            for key, value in reference.source.config.items()
            if key in config and config[key] != value
        },
    )


def ratio_of(match: CellMatch, measure: Measure, alpha: float) -> Interval:
    return ratio_by_key(match, measure.main_key, alpha)


def ratio_by_key(match: CellMatch, key: str, alpha: float) -> Interval:
    """The other's figure over the reference's. `alpha` is the error rate of each bound."""
    reference = match.reference.figures[key]
    other = match.other.figures[key]
    if not reference or not other:
        return Interval()
    ratio = other / reference
    reference_noise = match.reference.noise.get(key)
    other_noise = match.other.noise.get(key)
    width = margin(reference_noise, other_noise, alpha) if reference_noise and other_noise else math.inf
    if width < _WIDEST_MARGIN:
        return Interval(ratio, low=ratio * math.exp(-width), high=ratio * math.exp(width))
    return Interval(ratio)
