"""A cell's speed criteria, judged on its paired rounds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log
from typing import NamedTuple, Self

from paircard.evidence import Finding, Verdict, verdict_of
from paircard.figures import Paired, Ratio, RoundFigures, latency_speedup, throughput_ratio, ttft_ratio
from paircard.plan import Criteria, Plan
from paircard.verdict.statistics import Estimate, Interval, Looks


class _Criterion(NamedTuple):
    code: str
    subject: str
    figure: Ratio
    limit: str
    # Above 1 on the good side of the limit.
    headroom: Ratio


def _criteria(c: Criteria) -> Iterator[_Criterion]:
    yield _Criterion(
        "latency",
        "Latency speed-up",
        latency_speedup,
        f"at least {c.min_latency_speedup:g}",
        lambda base, cand: latency_speedup(base, cand) / c.min_latency_speedup,
    )
    yield _Criterion(
        "ttft",
        "TTFT ratio",
        ttft_ratio,
        f"at most {c.max_ttft_ratio:g}, or a rise under {c.ttft_slack_ms:g} ms",
        lambda base, cand: (
            max(base.ttft_ms * c.max_ttft_ratio, base.ttft_ms + c.ttft_slack_ms) / cand.ttft_ms
        ),
    )
    yield _Criterion(
        "throughput",
        "Throughput ratio",
        throughput_ratio,
        f"at least {c.min_throughput_ratio:g}",
        lambda base, cand: throughput_ratio(base, cand) / c.min_throughput_ratio,
    )
    if c.max_p99_latency_ms:
        yield _ceiling("p99_latency", "The candidate's p99 latency in ms", c.max_p99_latency_ms)
    if c.max_p99_ttft_ms:
        yield _ceiling("p99_ttft", "The candidate's p99 TTFT in ms", c.max_p99_ttft_ms)


def _ceiling(code: str, subject: str, limit: float) -> _Criterion:
    def figure(_: RoundFigures, candidate: RoundFigures) -> float:
        return float(getattr(candidate, f"{code}_ms"))

    return _Criterion(
        code, subject, figure, f"at most {limit:g}", lambda base, cand: limit / figure(base, cand)
    )


def interval_text(interval: Interval) -> str:
    if interval.value is None:
        return "unknown"
    bounds = "" if interval.low is None else f" ({interval.low:.2f} to {interval.high:.2f})"
    return f"{interval.value:.2f}{bounds}"


@dataclass(frozen=True)
class Judge:
    """The rules at one look."""

    criteria: Criteria
    alpha: float
    decisive_cells: int
    # The claim is about two running servers, so one launch needs no allowance.
    attached: bool

    @classmethod
    def of(cls, plan: Plan, schedule: Looks, rounds: int) -> Self:
        return cls(
            plan.criteria, schedule.alpha(rounds), sum(map(plan.is_decisive, plan.cells)), plan.attached
        )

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

    def findings(self, rounds: Sequence[Paired]) -> list[Finding]:
        if len(rounds) < 2:
            return [
                Finding("inconclusive", "undecided", "Fewer than two usable rounds.", "Raise load.rounds.")
            ]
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
        figure = interval_text(self.interval(rounds, criterion.figure))
        message = f"{criterion.subject} is {figure}; the plan asks for {criterion.limit}."
        if headroom.mean > headroom.margin(self.alpha):
            return Finding("pass", criterion.code, message)
        if -headroom.mean > headroom.margin(self.alpha, self.family):
            return Finding(
                "reject", criterion.code, message, "Leave speculation off here; see the diagnosis."
            )
        return Finding("inconclusive", "undecided", message)
