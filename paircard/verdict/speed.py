"""A cell's speed criteria, judged on its paired rounds."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import log
from statistics import fmean
from typing import NamedTuple, Self

import msgspec

from paircard.evidence import Finding, Verdict, finding_of, verdict_of
from paircard.figures import (
    CellData,
    Paired,
    PairFigure,
    Ratio,
    RoundFigures,
    latency_speedup,
    latency_tail,
    pooled,
    pooled_without_each,
    throughput_ratio,
    ttft_ratio,
    ttft_tail,
)
from paircard.plan import Criteria
from paircard.verdict.statistics import Estimate, Interval, Looks

# Figures this close are the same for a verdict.
_SAME = 0.01
# Equal servers cannot be shown to lie much closer than this, given the allowance for launches.
_NO_WORSE = 0.9


class _Criterion(NamedTuple):
    code: str
    figure: Ratio
    limit: float
    # It is above 1 on the good side of the limit.
    headroom: Ratio


def _limited(code: str, figure: PairFigure, limit: float) -> _Criterion:
    """The limit is a ceiling if lower is better, and else a floor."""

    def headroom(baseline: RoundFigures, candidate: RoundFigures) -> float:
        value = figure(baseline, candidate)
        return limit / value if figure.lower_is_better else value / limit

    return _Criterion(code, figure, limit, headroom)


def _criteria(criteria: Criteria, goodput_ttft_ms: float | None) -> Iterator[_Criterion]:
    def ttft_headroom(baseline: RoundFigures, candidate: RoundFigures) -> float:
        by_ratio = baseline.ttft_ms * (criteria.max_ttft_ratio or 0)
        slack_ms = criteria.ttft_slack_ms
        by_slack = (goodput_ttft_ms or 0) if slack_ms is None else baseline.ttft_ms + slack_ms
        return max(by_ratio, by_slack) / candidate.ttft_ms

    yield _limited("latency", latency_speedup, criteria.min_latency_speedup)
    if criteria.max_ttft_ratio:
        yield _Criterion("ttft", ttft_ratio, criteria.max_ttft_ratio, ttft_headroom)
    yield _limited("throughput", throughput_ratio, criteria.min_throughput_ratio)
    if criteria.max_p99_latency_ms:
        yield _limited("p99_latency", latency_tail, criteria.max_p99_latency_ms)
    if criteria.max_p99_ttft_ms:
        yield _limited("p99_ttft", ttft_tail, criteria.max_p99_ttft_ms)


def _no_worse(criteria: Criteria) -> Criteria:
    """For a load at which a schedule turns drafts off. A throughput limit above the default still holds."""
    throughput = criteria.min_throughput_ratio
    return msgspec.structs.replace(
        criteria,
        min_latency_speedup=min(criteria.min_latency_speedup, _NO_WORSE),
        min_throughput_ratio=throughput
        if throughput > Criteria().min_throughput_ratio
        else min(throughput, _NO_WORSE),
        min_part_speedup=criteria.min_part_speedup and min(criteria.min_part_speedup, _NO_WORSE),
    )


@dataclass(frozen=True)
class Judge:
    """The rules at one look."""

    criteria: Criteria
    alpha: float
    decisive_cells: int
    # The claim is about two running servers, so one launch needs no allowance.
    attached: bool
    # Whether the plan spreads its rounds over launches. Otherwise a second launch is only a resumed run.
    by_launch: bool = False
    # The number of the round that completed the latest look. Later ones can withhold a verdict, not give one.
    until_round: float = math.inf
    goodput_ttft_ms: float | None = None

    @classmethod
    def of(cls, data: CellData, looks: Looks, numbers: Sequence[int]) -> Self:
        """`numbers` are those of the cell's rounds."""
        study, look = data.evidence.pair, looks.last(len(numbers))
        return cls(
            criteria=_no_worse(study.criteria) if data.need_not_gain else study.criteria,
            alpha=looks.alpha(len(numbers)),
            decisive_cells=sum(map(study.traffic.is_decisive, study.traffic.cells)),
            attached=study.attached,
            by_launch=bool(looks.per_launch),
            until_round=numbers[look - 1] if look else 0,
            goodput_ttft_ms=study.traffic.goodput.ttft_ms if study.traffic.goodput else None,
        )

    @property
    def _criteria(self) -> list[_Criterion]:
        return list(_criteria(self.criteria, self.goodput_ttft_ms))

    @property
    def family(self) -> int:
        return self.decisive_cells * len(self._criteria)

    def estimate(self, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        """Of the ratio of the pooled figures. Its spread is the jackknife's, with the round as the unit."""
        sides, count = ([p.baseline for p in rounds], [p.candidate for p in rounds]), len(rounds)
        whole = log(ratio(*map(pooled, sides)))
        without = list(map(log, map(ratio, *map(pooled_without_each, sides)))) if count > 1 else [whole]
        middle = fmean(without)
        values = [whole + (count - 1) * (middle - one) for one in without]
        if self.attached:
            return Estimate.of(values, [0] * count, 0.0)
        launches, allowance = [paired.launch for paired in rounds], self.criteria.launch_allowance
        found, sizes = Estimate.of(values, launches, allowance), Counter(launches).values()
        # Launches of unequal size count as fewer.
        effective = count**2 / sum(size**2 for size in sizes)
        if len(sizes) == 1:
            return found
        if self.by_launch:
            return replace(found, mean=whole, units=effective)
        together = Estimate.of(values, [0] * count, 0.0)
        between = max(
            allowance**2, found.deviation**2 - together.deviation**2 * fmean(1 / size for size in sizes)
        )
        return replace(together, allowance=math.sqrt(between / effective))

    def interval(self, rounds: Sequence[Paired], ratio: Ratio) -> Interval:
        return self.estimate(rounds, ratio).interval(self.alpha) if rounds else Interval()

    def verdict(self, rounds: Sequence[Paired]) -> Verdict:
        return verdict_of(self.findings(rounds))

    def wins(self, rounds: Sequence[Paired]) -> bool:
        return self.verdict(rounds) == "accept"

    def findings(self, rounds: Sequence[Paired]) -> list[Finding]:
        if len(rounds) < 2:
            return [finding_of("inconclusive", "undecided", case="few")]
        found = [self._judge(rounds, criterion) for criterion in self._criteria]
        looked_at = [paired for paired in rounds if paired.round <= self.until_round]
        if len(looked_at) == len(rounds):
            return found
        then = {finding.code: finding.status for finding in self.findings(looked_at)}
        return [
            one
            if one.code == "undecided" or then.get(one.code) == one.status
            else finding_of("inconclusive", "undecided", **one.facts, case="between")
            for one in found
        ]

    def leans_on(self, rounds: Sequence[Paired], without: Sequence[Paired]) -> bool:
        """Whether the verdict on `rounds` needs something that `without` leaves out.

        Fewer requests give wider bounds. That alone is no sign of a bias, so the figures must move too.
        """
        if self.verdict(rounds) in ("inconclusive", self.verdict(without)):
            return False
        return len(without) < 2 or any(
            abs(self.estimate(rounds, c.headroom).mean - self.estimate(without, c.headroom).mean) > _SAME
            for c in self._criteria
            if self._judge(rounds, c).status != self._judge(without, c).status
        )

    def more_rounds(self, rounds: Sequence[Paired]) -> int | None:
        """About how many would settle an undecided cell: by one criterion failing, or by all passing."""
        estimates = [self.estimate(rounds, criterion.headroom) for criterion in self._criteria]
        needs = {e: e.rounds_to_decide(self.family) for e in estimates if e.mean <= e.margin(self.alpha)}
        if failing := [need for estimate, need in needs.items() if estimate.mean <= 0]:
            return min(filter(None, failing), default=None)
        return None if None in needs.values() else max(filter(None, needs.values()), default=None)

    def is_too_near(self, rounds: Sequence[Paired], looks: Looks) -> bool:
        """Whether even the last look is likely to give no verdict. Rounds that were asked for are played."""
        simple = not (looks.earlier or looks.per_launch or self.criteria.min_part_speedup)
        if not (simple and 2 < len(rounds) < looks.maximum and looks.may_stop(len(rounds))):
            return False
        alpha, may_pass = looks.alpha(looks.maximum), True
        for now in (self.estimate(rounds, criterion.headroom) for criterion in self._criteria):
            last, reach = replace(now, units=looks.maximum, df=looks.maximum - 1), now.reach(looks.maximum)
            if reach - now.mean > last.margin(alpha, self.family):
                return False
            may_pass &= now.mean + reach > last.margin(alpha)
        return not may_pass

    def _judge(self, rounds: Sequence[Paired], criterion: _Criterion) -> Finding:
        headroom = self.estimate(rounds, criterion.headroom)
        seen = {
            "case": criterion.code,
            "figure": self.interval(rounds, criterion.figure),
            "limit": criterion.limit,
        }
        if criterion.code == "ttft" and self.criteria.ttft_slack_ms is not None:
            seen["slack_ms"] = self.criteria.ttft_slack_ms
        elif criterion.code == "ttft":
            seen |= {"case": "ttft_within", "within_ms": self.goodput_ttft_ms or 0}
        if headroom.mean > headroom.margin(self.alpha):
            return finding_of("pass", criterion.code, criterion=seen)
        if -headroom.mean > headroom.margin(self.alpha, self.family):
            return finding_of("reject", criterion.code, criterion=seen)
        # It takes a wider bound to reject than the one shown, since any of several criteria and cells can.
        if -headroom.mean > headroom.margin(self.alpha):
            wide = self.estimate(rounds, criterion.figure).interval(self.alpha, self.family)
            seen = {"case": "corrected", "criterion": seen, "wide": wide, "family": self.family}
        return finding_of("inconclusive", "undecided", criterion=seen)
