"""A cell's speed criteria, judged on its paired rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple, Self

from paircard.evidence import Finding, Verdict, finding_of, verdict_of
from paircard.figures import Paired, Ratio, RoundFigures, latency_speedup, throughput_ratio, ttft_ratio
from paircard.plan import Criteria, Plan
from paircard.verdict.statistics import Estimate, Interval, Looks


class _Criterion(NamedTuple):
    code: str
    figure: Ratio
    limit: float
    # Above 1 on the good side of the limit.
    headroom: Ratio


def _criteria(c: Criteria) -> Iterator[_Criterion]:
    def ttft_headroom(baseline: RoundFigures, candidate: RoundFigures) -> float:
        return (
            max(baseline.ttft_ms * c.max_ttft_ratio, baseline.ttft_ms + c.ttft_slack_ms) / candidate.ttft_ms
        )

    yield _floor("latency", latency_speedup, c.min_latency_speedup)
    yield _Criterion("ttft", ttft_ratio, c.max_ttft_ratio, ttft_headroom)
    yield _floor("throughput", throughput_ratio, c.min_throughput_ratio)
    if c.max_p99_latency_ms:
        yield _ceiling("p99_latency", lambda _, candidate: candidate.p99_latency_ms, c.max_p99_latency_ms)
    if c.max_p99_ttft_ms:
        yield _ceiling("p99_ttft", lambda _, candidate: candidate.p99_ttft_ms, c.max_p99_ttft_ms)


def _floor(code: str, figure: Ratio, limit: float) -> _Criterion:
    return _Criterion(code, figure, limit, lambda baseline, candidate: figure(baseline, candidate) / limit)


def _ceiling(code: str, figure: Ratio, limit: float) -> _Criterion:
    return _Criterion(code, figure, limit, lambda baseline, candidate: limit / figure(baseline, candidate))


@dataclass(frozen=True)
class Judge:
    """The rules at one look."""

    criteria: Criteria
    alpha: float
    decisive_cells: int
    # The claim is about two running servers, so one launch needs no allowance.
    attached: bool

    @classmethod
    def of(cls, plan: Plan, looks: Looks, rounds: int) -> Self:
        return cls(plan.criteria, looks.alpha(rounds), sum(map(plan.is_decisive, plan.cells)), plan.attached)

    @property
    def family(self) -> int:
        return self.decisive_cells * len(list(_criteria(self.criteria)))

    def estimate(self, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        launches = [paired.launch for paired in rounds]
        allowance = 0.0 if self.attached and len(set(launches)) == 1 else self.criteria.launch_allowance
        return Estimate.of([log(ratio(p.baseline, p.candidate)) for p in rounds], launches, allowance)

    def interval(self, rounds: Sequence[Paired], ratio: Ratio) -> Interval:
        return self.estimate(rounds, ratio).interval(self.alpha) if rounds else Interval()

    def verdict(self, rounds: Sequence[Paired]) -> Verdict:
        return verdict_of(self.findings(rounds))

    def wins(self, rounds: Sequence[Paired]) -> bool:
        return self.verdict(rounds) == "accept"

    def findings(self, rounds: Sequence[Paired]) -> list[Finding]:
        if len(rounds) < 2:
            return [finding_of("inconclusive", "undecided", case="few")]
        return [self._judge(rounds, criterion) for criterion in _criteria(self.criteria)]

    def more_rounds(self, rounds: Sequence[Paired]) -> int | None:
        """About how many would settle an undecided cell: by one criterion failing, or by all passing."""
        estimates = [self.estimate(rounds, criterion.headroom) for criterion in _criteria(self.criteria)]
        needs = {e: e.rounds_to_decide(self.family) for e in estimates if e.mean <= e.margin(self.alpha)}
        if failing := [need for estimate, need in needs.items() if estimate.mean <= 0]:
            return min(filter(None, failing), default=None)
        return None if None in needs.values() else max(filter(None, needs.values()), default=None)

    def _judge(self, rounds: Sequence[Paired], criterion: _Criterion) -> Finding:
        headroom = self.estimate(rounds, criterion.headroom)
        seen = {
            "case": criterion.code,
            "figure": self.interval(rounds, criterion.figure),
            "limit": criterion.limit,
        }
        seen |= {"slack_ms": self.criteria.ttft_slack_ms} if criterion.code == "ttft" else {}
        if headroom.mean > headroom.margin(self.alpha):
            return finding_of("pass", criterion.code, criterion=seen)
        if -headroom.mean > headroom.margin(self.alpha, self.family):
            return finding_of("reject", criterion.code, criterion=seen)
        return finding_of("inconclusive", "undecided", criterion=seen)
