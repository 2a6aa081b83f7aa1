"""Which result is faster, which gains more from speculation, and how much each gives within limits."""

from collections.abc import Iterator, Sequence

import msgspec

from paircard.comparison.data import SHOWN_ARMS, SIMULATED_MARK, Contender, Measured, OwnVerdict, Tried
from paircard.comparison.matching import CellMatch, cell_matches
from paircard.comparison.ratios import marks_of, ratio_of
from paircard.plan import Limits
from paircard.verdict import ALPHA


class Ranking(msgspec.Struct, frozen=True):
    """One arm of a result against the reference, by the names of their loads."""

    result: str
    arm: str
    faster: list[str]
    slower: list[str]
    undecided: list[str]
    # Not comparable, marked, or with no latency.
    not_judged: list[str]
    # Of the mean latency, this result over the reference, at each load that was judged.
    latency_ratios: list[float]
    # How many of those have no interval.
    unbounded: int


def rankings(entries: Sequence[Contender]) -> list[Ranking]:
    groups: dict[tuple[str, str], list[CellMatch]] = {}
    for entry in entries[1:]:
        for match in cell_matches(entries[0].source, entry.source):
            if match.gated:
                groups.setdefault((entry.name, match.other.arm), []).append(match)
    found = []
    for (name, arm), matches in groups.items():
        # A claim about every load needs no correction. One about some of them gets Bonferroni's.
        unanimous = {_side(match, ALPHA / 2) for match in matches} - {"not_judged"} in (
            {"faster"},
            {"slower"},
        )
        alpha = ALPHA / 2 / (1 if unanimous else len(matches))
        sides: dict[str, list[str]] = {side: [] for side in ("faster", "slower", "undecided", "not_judged")}
        ratios, unbounded = [], 0
        for match in matches:
            sides[side := _side(match, alpha)].append(match.reference.load)
            if side != "not_judged" and (ratio := ratio_of(match, "latency_mean_ms", alpha)).value:
                ratios.append(ratio.value)
                unbounded += ratio.low is None
        found.append(Ranking(name, arm, **sides, latency_ratios=ratios, unbounded=unbounded))
    return found


def _side(match: CellMatch, alpha: float) -> str:
    ours, theirs = match
    marks = set(marks_of(match)) - {SIMULATED_MARK, f"reference {SIMULATED_MARK}"}
    if ours.marked(SIMULATED_MARK) != theirs.marked(SIMULATED_MARK):
        return "not_judged"
    for loser, winner, side in ((theirs, ours, "slower"), (ours, theirs, "faster")):
        if len(marks) == 1 and loser.marked("overloaded") and not winner.doubts:
            return "not_judged" if winner.failed else side
    if marks or not (ratio := ratio_of(match, "latency_mean_ms", alpha)).value:
        return "not_judged"
    if ratio.low is None or ratio.high is None:
        return "undecided"
    # A lead must also hold for each output token, and must not come from failing more requests.
    one, other = (side.figures.mean_output_tokens for side in match)
    lengths = other / one if one and other else 1
    more_failed = theirs.failed / theirs.requests - ours.failed / ours.requests
    if ratio.high < min(1, lengths) and more_failed <= 0:
        return "faster"
    return "slower" if ratio.low > max(1, lengths) and more_failed >= 0 else "undecided"


class GainGap(msgspec.Struct, frozen=True):
    """A pair's speed-up against that of the first pair, by the names of their loads."""

    result: str
    against: str
    larger: list[str]
    smaller: list[str]
    # The cards' intervals overlap.
    alike: list[str]
    not_judged: list[str]


def gain_gaps(entries: Sequence[Contender]) -> Iterator[GainGap]:
    pairs = [entry for entry in entries if entry.source.setup.verdict]
    for entry in pairs[1:]:
        unfit = {m.reference.load for m in cell_matches(pairs[0].source, entry.source) if _is_unfit(m)}
        theirs = {own.load: own for own in entry.source.setup.verdicts}
        sides: dict[str, list[str]] = {side: [] for side in ("larger", "smaller", "alike", "not_judged")}
        for ours in (own for own in pairs[0].source.setup.verdicts if own.load in theirs):
            side = "not_judged" if ours.load in unfit else _gain_side(ours, theirs[ours.load])
            sides[side].append(ours.load)
        yield GainGap(entry.name, pairs[0].name, **sides)


def _is_unfit(match: CellMatch) -> bool:
    return match.gated and bool(set(marks_of(match)) - {SIMULATED_MARK})


def _gain_side(ours: OwnVerdict, theirs: OwnVerdict) -> str:
    one, other = ours.latency_speedup, theirs.latency_speedup
    if {*ours.marks, *theirs.marks} - {SIMULATED_MARK}:
        return "not_judged"
    if not (one.low and one.high and other.low and other.high):
        return "not_judged"
    return "larger" if other.low > one.high else "smaller" if other.high < one.low else "alike"


class BestLoad(msgspec.Struct, frozen=True):
    """The capacity that a search found, or else the tested load with the most tokens/s within the limits."""

    result: str
    arm: str
    workload: str
    # None if no load did.
    load: str | None
    tokens_per_s: float | None
    tokens_per_s_per_gpu: float | None
    cost_per_million_output_tokens: float | None
    # The next heavier load that missed them. If there is none, the server may give more.
    missed_at: str | None
    # Loads that are marked, or whose single requests are not known.
    not_judged: int


def best_loads(entries: Sequence[Contender], limits: Limits) -> Iterator[BestLoad]:
    for entry in entries:
        groups: dict[tuple[str, str], list[Tried]] = {}
        for cell in (cell for cell in entry.source.cells if cell.arm in SHOWN_ARMS):
            tried = Tried(cell.cell, _meets(cell, limits), cell.figures.tokens_per_s)
            groups.setdefault((cell.arm, cell.cell.workload), []).append(tried)
        for search in entry.source.searches:
            others = [] if search.is_capacity else groups.get((search.arm, search.workload), [])
            groups[search.arm, search.workload] = [*others, *search.loads]
        yield from (_best_load(entry, arm, workload, loads) for (arm, workload), loads in groups.items())


def _meets(cell: Measured, limits: Limits) -> bool | None:
    if cell.doubts == ["overloaded"]:
        return False
    return None if cell.doubts or cell.within_limits is None else cell.within_limits >= limits.attainment


def _best_load(entry: Contender, arm: str, workload: str, loads: list[Tried]) -> BestLoad:
    missed = [load.cell for load in loads if load.meets is False]
    good = (load for load in loads if load.meets and load.tokens_per_s and load.cell not in missed)
    best = max(good, key=lambda load: load.tokens_per_s or 0, default=None)
    if best:
        missed = [c for c in missed if bool(c.rate) == bool(best.cell.rate) and c.size > best.cell.size]
    speed = best.tokens_per_s if best else None
    return BestLoad(
        result=entry.name,
        arm=arm,
        workload=workload,
        load=best.cell.level if best else None,
        tokens_per_s=speed,
        tokens_per_s_per_gpu=entry.per_gpu(speed),
        cost_per_million_output_tokens=entry.cost(speed),
        missed_at=min(missed, key=lambda cell: cell.size).level if missed else None,
        not_judged=sum(load.meets is None for load in loads),
    )
