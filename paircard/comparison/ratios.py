"""compare.json: results side by side, their ratios to the first, and whether any has regressed."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import ENDPOINT, JUDGED, ComparedFigures, Measured, Measurements, Setup
from paircard.comparison.matching import CellMatch, ConditionGap, cell_matches, condition_gaps, conditions
from paircard.comparison.statistics import margin
from paircard.verdict import ALPHA, Interval, fisher_test

# Beyond a factor of e to this power, a bound says nothing.
_WIDEST_MARGIN = 50
NOT_COMPARABLE = "not comparable"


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


class RegressionGate(msgspec.Struct, frozen=True):
    outcome: Literal["pass", "regression", "cannot tell"]
    tolerance: float
    regressions: list[str]
    obstacles: list[str]
    # Worse by more than the tolerance, but within the noise.
    doubts: list[str]


class Comparison(msgspec.Struct, frozen=True):
    results: list[Compared]
    rows: list[Row]
    gate: RegressionGate | None


class Contender(msgspec.Struct, frozen=True):
    name: str
    file: str
    source: Measurements
    price: float | None = None


def compare(entries: Sequence[Contender], tolerance: float | None = None) -> Comparison:
    """The first entry is the reference. With a tolerance, the gate is judged."""
    first, *others = entries
    found = [(entry, match) for entry in others for match in cell_matches(first.source, entry.source)]
    rows = []
    for ours in first.source.cells:
        rows.append(_row(first, ours))
        rows += [_row(entry, match.other, match) for entry, match in found if match.reference is ours]
    for entry in others:
        matched = {id(match.other) for own, match in found if own is entry}
        rows += [_row(entry, cell, lone=True) for cell in entry.source.cells if id(cell) not in matched]
    results = [_compared(first, entry) for entry in entries]
    return Comparison(results, rows, None if tolerance is None else _gate(entries, found, tolerance))


def _compared(first: Contender, entry: Contender) -> Compared:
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
    speed, gpus = measured.figures.tokens_per_s, entry.source.setup.gpu_count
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
        ratios={name: _ratio(match, name, ALPHA / 2) if match else Interval() for name in JUDGED},
        tokens_per_s_per_gpu=speed / gpus if speed and gpus else None,
        cost_per_million_output_tokens=entry.price / (speed * 3600) * 1e6 if speed and entry.price else None,
        marks=_marks(match) if match else [*measured.marks, *(["not in the reference"] if lone else [])],
    )


def _marks(match: CellMatch) -> list[str]:
    differs = any(condition.status == "differs" for condition in conditions(match))
    theirs = [f"reference {mark}" for mark in match.reference.marks if mark not in match.other.marks]
    return [*([NOT_COMPARABLE] if differs else []), *match.other.marks, *theirs]


def _ratio(match: CellMatch, name: str, alpha: float) -> Interval:
    ours, theirs = (getattr(side.figures, name) for side in match)
    if not ours or not theirs:
        return Interval()
    ratio, (one, other) = theirs / ours, (side.noise.get(name) for side in match)
    if one is None or other is None or not (width := margin(one, other, alpha)) < _WIDEST_MARGIN:
        return Interval(ratio)
    return Interval(ratio, ratio * math.exp(-width), ratio * math.exp(width))


def _gate(
    entries: Sequence[Contender], found: Sequence[tuple[Contender, CellMatch]], tolerance: float
) -> RegressionGate:
    gated = [(entry, match) for entry, match in found if match.gated]
    # Bonferroni over every test: each cell's figures, and its failures.
    alpha = ALPHA / max(1, len(gated) * (len(JUDGED) + 1))
    regressions, doubts = list[str](), list[str]()
    obstacles = list(_gaps(entries, gated))
    for entry, match in gated:
        where = f"{entry.name}, {match.reference.load}, {match.other.arm}"
        if marks := _marks(match):
            obstacles.append(f"{where}: {', '.join(marks)}.")
            continue
        if _new_errors(*match, alpha):
            ours, theirs = (f"{side.failed} of {side.requests}" for side in match)
            kinds = ", ".join(match.other.errors)
            regressions.append(f"{where}: {theirs} requests failed ({kinds}); in the reference {ours}.")
        unbounded = []
        for name, title in JUDGED.items():
            ratio = _ratio(match, name, alpha)
            if ratio.value is None or ratio.low is None or ratio.high is None:
                unbounded.append(title)
                continue
            more_is_better = name == "tokens_per_s"
            if (1 - ratio.value if more_is_better else ratio.value - 1) > tolerance:
                clear = ratio.high < 1 if more_is_better else ratio.low > 1
                (regressions if clear else doubts).append(
                    f"{where}: {title} is {ratio.value:.2f}x the reference's "
                    f"(corrected interval {ratio.low:.2f} to {ratio.high:.2f})."
                )
        if unbounded:
            obstacles.append(f"{where}: no interval for {', '.join(unbounded)}.")
    if regressions:
        return RegressionGate("regression", tolerance, regressions, obstacles, doubts)
    return RegressionGate("cannot tell" if obstacles else "pass", tolerance, [], obstacles, doubts)


def _gaps(entries: Sequence[Contender], gated: Sequence[tuple[Contender, CellMatch]]) -> Iterator[str]:
    first, *others = entries
    if not others:
        yield "There is only the reference. Name a result to hold against it."
    for entry in others:
        covered = {(match.reference.cell, match.reference.arm) for own, match in gated if own is entry}
        arms = ("baseline", ENDPOINT, *(["candidate"] if entry.source.setup.kind == "pair" else []))
        missing = [m.load for m in first.source.cells if m.arm in arms and (m.cell, m.arm) not in covered]
        if not covered:
            yield f"{entry.name} has no cell in common with the reference."
        elif missing:
            yield f"{entry.name} lacks {', '.join(dict.fromkeys(missing))}."


def _new_errors(ours: Measured, theirs: Measured, alpha: float) -> bool:
    if not theirs.failed:
        return False
    if theirs.errors.keys() - ours.errors.keys():
        return True
    return fisher_test(theirs.failed, theirs.requests, ours.failed, ours.requests) < alpha
