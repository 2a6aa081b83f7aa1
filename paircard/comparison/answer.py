"""compare.json, and the sentences with which a comparison opens."""

from collections.abc import Iterator, Sequence

import msgspec

from paircard.comparison.data import Contender
from paircard.comparison.gate import RegressionGate, regression_gate
from paircard.comparison.ranking import BestLoad, GainGap, Ranking, best_loads, gain_gaps, rankings
from paircard.comparison.ratios import Compared, Row, compared, rows_of
from paircard.plan import Limits

_BUSY = 0.8
_OPENINGS = {"baseline": "Without speculation, ", "candidate": "With speculation, "}


class Comparison(msgspec.Struct, frozen=True):
    results: list[Compared]
    rows: list[Row]
    gate: RegressionGate | None
    # The rankings in words, which a later release may change.
    answer: list[str] = []
    rankings: list[Ranking] = []
    gains: list[GainGap] = []
    limits: Limits | None = None
    within_limits: list[BestLoad] = []


def compare(
    entries: Sequence[Contender], tolerance: float | None = None, rehearsal: bool = False
) -> Comparison:
    """The first entry is the reference. With a tolerance, the gate is judged."""
    results, limits = [compared(entries[0], entry) for entry in entries], entries[0].source.limits
    ranked, gains = rankings(entries), list(gain_gaps(entries))
    return Comparison(
        results=results,
        rows=rows_of(entries),
        gate=None if tolerance is None else regression_gate(entries, tolerance, rehearsal),
        answer=list(_answer(results, ranked, gains)),
        rankings=ranked,
        gains=gains,
        limits=limits,
        within_limits=list(best_loads(entries, limits)) if limits else [],
    )


def _answer(results: list[Compared], ranked: list[Ranking], gains: list[GainGap]) -> Iterator[str]:
    first, *others = results
    if not others:
        yield "There is one result, so nothing is compared."
    for result in others:
        own = [one for one in ranked if one.result == result.name]
        if judged := [one for one in own if one.faster or one.slower or one.undecided]:
            said = [_ranking(one, first.name, len(own) > 1) for one in judged]
            yield from filter(None, [*said, *(_gain(gap) for gap in gains if gap.result == result.name)])
        else:
            why = "they were not measured alike" if result.comparable == "no" else "no load can be judged"
            yield f"It cannot be told whether {result.name} or {first.name} is faster: {why}."
    idle = [r.name for r in results if r.setup.gpu_utilisation and r.setup.gpu_utilisation < _BUSY]
    if idle and others:
        yield (
            f"This does not rank the GPUs: in {' and '.join(idle)} they were busy for under {_BUSY:.0%} of "
            "the time, so the host may have set the pace."
        )


def _loads(some: list[str], total: int) -> str:
    if len(some) == total > 1:
        return "both loads" if total == 2 else f"all {total} loads"
    return " and ".join(some) if len(some) <= 2 else f"{len(some)} of {total} loads"


def _ranking(one: Ranking, reference: str, name_arm: bool) -> str:
    total = sum(map(len, (one.faster, one.slower, one.undecided, one.not_judged)))
    name, ratios = one.result, one.latency_ratios
    if one.faster and one.slower:
        said = (
            f"{name} is faster than {reference} at {_loads(one.faster, total)}, and slower at "
            f"{_loads(one.slower, total)}."
        )
    elif one.faster or one.slower:
        winner, loser = (name, reference) if one.faster else (reference, name)
        said = f"{winner} is faster than {loser} at {_loads(one.faster or one.slower, total)}."
        if one.undecided:  # Its bounds are then wider than those in the table.
            said += f" Within the noise, allowing for {total} loads: {_loads(one.undecided, total)}."
    else:
        said = f"{'n' if name_arm else 'N'}either {name} nor {reference} is shown to be faster."
    if ratios:
        span = " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(ratios), max(ratios))))
        said += f" The mean latency of {name} is {span} times the reference's"
        said += f", with no interval at {one.unbounded} of those loads." if one.unbounded else "."
    said += f" Not judged: {_loads(one.not_judged, total)}." if one.not_judged else ""
    return (_OPENINGS[one.arm] if name_arm else "") + said


def _gain(gap: GainGap) -> str:
    total = sum(map(len, (gap.larger, gap.smaller, gap.alike, gap.not_judged)))
    sides = {"larger": gap.larger, "smaller": gap.smaller}
    if differs := " and ".join(f"{side} at {_loads(loads, total)}" for side, loads in sides.items() if loads):
        return f"The speed-up from speculation in {gap.result}, against that in {gap.against}, is {differs}."
    if gap.alike:
        return f"The speed-ups from speculation agree within their intervals at {_loads(gap.alike, total)}."
    return ""
