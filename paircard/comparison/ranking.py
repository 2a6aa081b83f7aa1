"""Which result is faster, and which gains more from its candidate."""

from collections.abc import Iterator, Sequence
from typing import Literal, get_args

import msgspec

from paircard.comparison.data import CellVerdict, Contender, Mark, MeasuredCell
from paircard.comparison.matching import CellMatch, cell_matches
from paircard.comparison.ratios import matches_with_reference, ratio_of
from paircard.figures import LATENCY, OUTPUT_LENGTH
from paircard.verdict import ALPHA

_Rank = Literal["faster", "slower", "undecided", "not_judged"]
_Gain = Literal["larger", "smaller", "alike", "not_judged"]


class Ranking(msgspec.Struct, frozen=True):
    """One arm of a result against the reference, by the names of their loads."""

    result: str
    arm: str
    faster: list[str]
    slower: list[str]
    undecided: list[str]
    # Loads that are not comparable, are marked, or have no latency.
    not_judged: list[str]
    # This result's mean latency over the reference's, at each load that was judged.
    latency_ratios: list[float]
    # How many of those ratios have no interval.
    unbounded: int

    @property
    def loads(self) -> int:
        return sum(map(len, (self.faster, self.slower, self.undecided, self.not_judged)))

    @property
    def judged(self) -> bool:
        return bool(self.faster or self.slower or self.undecided)


def rankings(entries: Sequence[Contender]) -> list[Ranking]:
    groups: dict[tuple[str, str], list[CellMatch]] = {}
    for entry, match in matches_with_reference(entries):
        if match.gated:
            groups.setdefault((entry.name, match.other.arm), []).append(match)
    return [_ranking(name, arm, matches) for (name, arm), matches in groups.items()]


def _ranking(name: str, arm: str, matches: list[CellMatch]) -> Ranking:
    # A claim about every load needs no correction. One about some of them gets Bonferroni's.
    alpha = ALPHA / 2
    ranks = [_rank(match, alpha) for match in matches]
    if set(ranks) - {"not_judged"} not in ({"faster"}, {"slower"}):
        alpha /= len(matches)
        ranks = [_rank(match, alpha) for match in matches]
    loads: dict[str, list[str]] = {rank: [] for rank in get_args(_Rank)}
    ratios = []
    for match, rank in zip(matches, ranks, strict=True):
        loads[rank].append(match.reference.load)
        if rank != "not_judged":
            ratios.append(ratio_of(match, LATENCY, alpha))
    return Ranking(
        result=name,
        arm=arm,
        **loads,
        latency_ratios=[ratio.value for ratio in ratios if ratio.value],
        unbounded=sum(ratio.low is None for ratio in ratios if ratio.value),
    )


def _only_one_holds_the_rate(holder: MeasuredCell, overloaded: MeasuredCell) -> bool:
    return overloaded.doubts == [Mark.OVERLOADED] and not holder.doubts


def _rank(match: CellMatch, alpha: float) -> _Rank:
    reference, other = match
    if (Mark.SIMULATED in reference.marks) != (Mark.SIMULATED in other.marks):
        return "not_judged"
    marks = set(match.marks) - {Mark.SIMULATED}
    if Mark.NOT_COMPARABLE in marks:
        return "not_judged"
    if _only_one_holds_the_rate(reference, overloaded=other):
        return "not_judged" if reference.failed else "slower"
    if _only_one_holds_the_rate(other, overloaded=reference):
        return "not_judged" if other.failed else "faster"
    ratio = ratio_of(match, LATENCY, alpha)
    if marks or not ratio.value:
        return "not_judged"
    if ratio.low is None or ratio.high is None:
        return "undecided"
    # A lead must also hold for each output token, and must not come from failing more requests.
    length_ratio = ratio_of(match, OUTPUT_LENGTH, alpha).value or 1
    more_failed = other.failed / other.requests - reference.failed / reference.requests
    if ratio.high < min(1, length_ratio) and more_failed <= 0:
        return "faster"
    return "slower" if ratio.low > max(1, length_ratio) and more_failed >= 0 else "undecided"


class GainGap(msgspec.Struct, frozen=True):
    """A pair's speed-up against that of the first pair, by the names of their loads."""

    result: str
    against: str
    larger: list[str]
    smaller: list[str]
    # Loads at which the cards' intervals overlap.
    alike: list[str]
    not_judged: list[str]


def gain_gaps(entries: Sequence[Contender]) -> Iterator[GainGap]:
    pairs = [entry for entry in entries if entry.source.setup.verdict]
    for entry in pairs[1:]:
        first = pairs[0]
        marked = {
            match.reference.load
            for match in cell_matches(first.source, entry.source)
            if match.gated and set(match.marks) - {Mark.SIMULATED}
        }
        verdicts = {verdict.load: verdict for verdict in entry.source.setup.verdicts}
        loads: dict[str, list[str]] = {gain: [] for gain in get_args(_Gain)}
        for verdict in first.source.setup.verdicts:
            if verdict.load in verdicts:
                gain = "not_judged" if verdict.load in marked else _gain(verdict, verdicts[verdict.load])
                loads[gain].append(verdict.load)
        yield GainGap(result=entry.name, against=first.name, **loads)


def _gain(first: CellVerdict, other: CellVerdict) -> _Gain:
    before = first.latency_speedup
    after = other.latency_speedup
    if first.doubts or other.doubts or not (before.low and before.high and after.low and after.high):
        return "not_judged"
    return "larger" if after.low > before.high else "smaller" if after.high < before.low else "alike"
