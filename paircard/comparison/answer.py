"""compare.json, and the sentences with which a comparison opens."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import msgspec
from msgspec.structs import replace

from paircard.comparison.best_loads import BestLoad, best_loads
from paircard.comparison.data import Contender
from paircard.comparison.history.series import History
from paircard.comparison.ranking import GainGap, Ranking, gain_gaps, rankings
from paircard.comparison.ratios import Compared, Row, compared, rows_of
from paircard.comparison.regression.gate import RegressionGate, regression_gate
from paircard.comparison.regression.replies import ReplyCheck, reply_checks
from paircard.comparison.sizing import ResultSize, sizes_of, sizing_answer
from paircard.comparison.wording import in_arm, ratio_span, some_loads
from paircard.plan import Limits

# A GPU that was busy for less than this share of the time may not have set the pace.
_BUSY = 0.8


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
    replies: list[ReplyCheck] = []
    demand: float | None = None
    sizing: list[ResultSize] = []
    # With it, `results` are in the order of their dates, and each one's differences are from the last.
    history: History | None = None
    # Where the prices come from, in the user's words.
    price_note: str | None = None

    def as_shown(self) -> Self:
        """With the names that pages give the results, in place of those that programs know them by."""
        return self.renamed({result.name: result.shown_as or result.name for result in self.results})

    def renamed(self, names: Mapping[str, str]) -> Self:
        def new(name: str) -> str:
            return names.get(name, name)

        return replace(
            self,
            results=[replace(result, name=new(result.name)) for result in self.results],
            rows=[replace(row, result=new(row.result)) for row in self.rows],
            rankings=[replace(ranking, result=new(ranking.result)) for ranking in self.rankings],
            gains=[replace(gap, result=new(gap.result), against=new(gap.against)) for gap in self.gains],
            within_limits=[replace(best, result=new(best.result)) for best in self.within_limits],
            gate=self.gate and self.gate.renamed(names),
            replies=[replace(check, result=new(check.result)) for check in self.replies],
            sizing=[replace(size, result=new(size.result)) for size in self.sizing],
        )


def compare(
    entries: Sequence[Contender],
    tolerance: float | None = None,
    rehearsal: bool = False,
    demand: float | None = None,
) -> Comparison:
    """The first entry is the reference. With a tolerance, the gate is judged."""
    reference = entries[0]
    limits = reference.source.limits
    results = [compared(reference, entry) for entry in entries]
    ranked = rankings(entries)
    gains = list(gain_gaps(entries))
    sizes = list(sizes_of(entries, demand))
    replies = list(reply_checks(entries))
    comparison = Comparison(
        replies=replies,
        results=results,
        rows=rows_of(entries),
        gate=None if tolerance is None else regression_gate(entries, replies, tolerance, rehearsal),
        answer=[*sizing_answer(entries, results, sizes, demand), *_answer(results, ranked, gains)],
        demand=demand,
        sizing=sizes,
        rankings=ranked,
        gains=gains,
        limits=limits,
        within_limits=list(best_loads(entries, limits)) if limits else [],
    )
    return comparison.renamed({entry.name: entry.key or entry.name for entry in entries})


def _answer(results: list[Compared], ranked: list[Ranking], gains: list[GainGap]) -> Iterator[str]:
    reference, *others = results
    if not others:
        yield "There is one result, so nothing is compared."
        return
    for result in others:
        arms = [ranking for ranking in ranked if ranking.result == result.name]
        judged = [ranking for ranking in arms if ranking.judged]
        if judged:
            for ranking in judged:
                opening = f"{in_arm(ranking.arm, results).capitalize()}, " if len(arms) > 1 else ""
                yield _ranking(ranking, reference.name, opening)
            yield from filter(None, (_gain(gap) for gap in gains if gap.result == result.name))
        else:
            why = "they were not measured alike" if result.comparable == "no" else "no load can be judged"
            yield f"It cannot be told whether {result.name} or {reference.name} is faster: {why}."
    if idle := idle_gpus(results):
        yield (
            f"This does not rank the GPUs: in {' and '.join(idle)} they were busy for under {_BUSY:.0%} of "
            "the time, so the host may have set the pace."
        )


def idle_gpus(results: Sequence[Compared]) -> list[str]:
    """The names of the results whose GPUs may not have set the pace."""
    return [result.name for result in results if 0 < (result.setup.gpu_utilisation or 0) < _BUSY]


def _ranking(ranking: Ranking, reference: str, opening: str) -> str:
    total = ranking.loads
    name = ranking.result
    faster_at = some_loads(ranking.faster, total)
    slower_at = some_loads(ranking.slower, total)
    text = opening
    if ranking.faster and ranking.slower:
        text += f"{name} is faster than {reference} at {faster_at}, and slower at {slower_at}."
    elif ranking.faster:
        text += f"{name} is faster than {reference} at {faster_at}."
    elif ranking.slower:
        text += f"{reference} is faster than {name} at {slower_at}."
    else:
        text += f"{'neither' if opening else 'Neither'} {name} nor {reference} is shown to be faster."
    if ranking.undecided and bool(ranking.faster) != bool(ranking.slower):
        # The bounds behind this are wider than those in the table.
        text += f" Within the noise, allowing for {total} loads: {some_loads(ranking.undecided, total)}."
    if ratios := ranking.latency_ratios:
        span = ratio_span(ratios)
        text += f" The mean latency of {name} is {span} times the reference's"
        text += f", with no interval at {ranking.unbounded} of those loads." if ranking.unbounded else "."
    if ranking.not_judged:
        text += f" Not judged: {some_loads(ranking.not_judged, total)}."
    return text


def _gain(gap: GainGap) -> str | None:
    total = sum(map(len, (gap.larger, gap.smaller, gap.alike, gap.not_judged)))
    sides = (("larger", gap.larger), ("smaller", gap.smaller))
    differs = " and ".join(f"{side} at {some_loads(loads, total)}" for side, loads in sides if loads)
    if differs:
        return f"The candidate's speed-up in {gap.result}, against that in {gap.against}, is {differs}."
    if gap.alike:
        return f"The candidates' speed-ups agree within their intervals at {some_loads(gap.alike, total)}."
    return None
