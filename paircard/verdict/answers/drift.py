"""Drift: how far an answer's tokens lie below the baseline's best choices, in nats a token.

These are functions of scores alone. benchmarks/README.md has the measurements behind each number.
"""

import math
from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple, Self

from paircard.evidence import AnswerScore, ScoredPair
from paircard.verdict.statistics import ALPHA, Estimate, Interval

# In nats a token. "same" allows the control's drift once more, and this much. Sound pairs added 0.0002.
SAME_MARGIN = 0.002
# On long answers FP8 added 0.012 to bfloat16's drift, and a lossy sampler 0.046.
DEFAULT_MAX_DRIFT = 0.02
# The gate is met at every look and its rejection is final, so it is given little room for error.
_REJECTING_ALPHA = 0.0005
# Within a stretch of an answer, each token makes up for this many nats. Rounding's gaps are too rare to add.
_NATS_FORGIVEN = 0.25
# Noise of size s in the logits gives a drift that grows as s^2, and gaps that grow as s. So the worst stretch
# that a drift explains is a multiple of its root.
_STRETCH_PER_ROOT_OF_DRIFT = 60
# Nor is a stretch blamed unless it is so many times the control's worst.
_TIMES_THE_CONTROL = 2
# An answer goes wrong at the first gap of this size within its worst stretch, or else at its largest.
_WRONG_NATS = 3.0
_Status = Literal["pass", "inconclusive", "reject"]


def _worst_stretch(score: AnswerScore) -> tuple[float, range]:
    """The run of tokens with the largest sum of (gap - _NATS_FORGIVEN): a CUSUM."""
    worst = (0.0, range(0))
    total = 0.0
    start = 0
    previous = -1
    for position, gap in sorted(score.gaps.items()):
        total -= _NATS_FORGIVEN * (position - previous - 1)
        if total <= 0:
            total = 0.0
            start = position
        total += gap - _NATS_FORGIVEN
        previous = position
        if total > worst[0]:
            worst = (total, range(start, position + 1))
    return worst


def worst_stretch(score: AnswerScore) -> float:
    """In nats. It is infinite for an answer that went on after its end token."""
    return math.inf if score.end == "overrun" else _worst_stretch(score)[0]


def first_wrong_token(score: AnswerScore) -> int:
    """Its position, in an answer that has a worst stretch."""
    if score.end == "overrun":
        return score.tokens
    gaps = {position: score.gaps.get(position, 0) for position in _worst_stretch(score)[1]}
    wrong = min(_WRONG_NATS, max(gaps.values()))
    return next(position for position, gap in gaps.items() if gap >= wrong)


def drift_of(scores: Sequence[AnswerScore]) -> float:
    return sum(score.nats for score in scores) / sum(score.tokens for score in scores)


class Drift(NamedTuple):
    """Of some pairs of answers."""

    answers: int
    candidate: float
    control: float
    # The first less the second.
    excess: Estimate

    @classmethod
    def of(cls, pairs: Sequence[ScoredPair]) -> Self:
        """An answer's tokens are correlated, so the pair is the unit. Its error is the delta method's."""
        candidate = drift_of([pair.candidate for pair in pairs])
        control = drift_of([pair.control for pair in pairs])
        candidate_tokens = sum(pair.candidate.tokens for pair in pairs) / len(pairs)
        control_tokens = sum(pair.control.tokens for pair in pairs) / len(pairs)
        values = [
            (candidate - control)
            + (pair.candidate.nats - candidate * pair.candidate.tokens) / candidate_tokens
            - (pair.control.nats - control * pair.control.tokens) / control_tokens
            for pair in pairs
        ]
        return cls(
            len(pairs), candidate, control, Estimate.of(values, launches=[1] * len(values), allowance=0)
        )

    @property
    def interval(self) -> Interval:
        """Of the excess, with one-sided bounds at 95%."""
        excess = self.candidate - self.control
        margin = self.excess.margin(ALPHA)
        return Interval(excess, excess - margin, excess + margin) if margin < math.inf else Interval(excess)

    def margin(self, max_drift: float | None) -> float:
        """The most excess that is allowed. Without `max_drift` the answers are to be the same."""
        return max_drift or SAME_MARGIN + self.control


class JudgedDrift(NamedTuple):
    """Of one workload, or of one of its loads or parts."""

    name: str
    drift: Drift
    margin: float
    status: _Status

    @classmethod
    def of_workload(cls, name: str, drift: Drift, margin: float, family: int) -> Self:
        """It must be shown to lie within the margin. `family` is the number of such drifts."""
        high = drift.interval.high
        status: _Status = "pass" if high is not None and high <= margin else "inconclusive"
        return cls(
            name, drift, margin, "reject" if _exceeds(drift, margin, _REJECTING_ALPHA, family) else status
        )

    @classmethod
    def of_load(cls, name: str, drift: Drift, margin: float, family: int) -> Self:
        """It may have too few answers to show that, so it must only not be shown to lie beyond it."""
        status: _Status = "inconclusive" if _exceeds(drift, margin, ALPHA, family) else "pass"
        return cls(
            name, drift, margin, "reject" if _exceeds(drift, margin, _REJECTING_ALPHA, family) else status
        )


def _exceeds(drift: Drift, margin: float, alpha: float, family: int) -> bool:
    return drift.excess.mean - drift.excess.margin(alpha, family) > margin


class Judgement(NamedTuple):
    """Each workload is judged by itself: trivial answers hardly drift, and would dilute the others."""

    workloads: list[JudgedDrift]
    # The loads of the workloads that have several, and the parts of a mix.
    loads: list[JudgedDrift]
    # The worst stretch that is allowed, in nats, and how many of the candidate's answers have a worse one.
    stretch_limit: float
    damaged: int

    @classmethod
    def of(
        cls,
        scores: Mapping[str, Mapping[str, Sequence[ScoredPair]]],
        max_drift: float | None,
        barely_scored: Container[str] = (),
        parts: Mapping[str, Sequence[ScoredPair]] | None = None,
    ) -> Self:
        """`scores` are by workload and load. Other tests answer for the workloads in `barely_scored`.

        `parts` are a mix's answers once more, by the workload that each came from.
        """
        part_drifts = {name: Drift.of(pairs) for name, pairs in (parts or {}).items()}
        family = sum(map(len, scores.values())) + len(part_drifts)
        workloads = []
        loads = [
            JudgedDrift.of_load(name, drift, drift.margin(max_drift), family)
            for name, drift in part_drifts.items()
        ]
        for workload, by_load in scores.items():
            drift = Drift.of([pair for of_load in by_load.values() for pair in of_load])
            margin = drift.margin(max_drift)
            judged = JudgedDrift.of_workload(workload, drift, margin, len(scores))
            if judged.status == "reject" or workload not in barely_scored:
                workloads.append(judged)
            if len(by_load) > 1:
                loads += [
                    JudgedDrift.of_load(name, of_load, max(margin, of_load.margin(max_drift)), family)
                    for name, of_load in zip(by_load, map(Drift.of, by_load.values()), strict=True)
                ]
        pairs = [pair for by_load in scores.values() for of_load in by_load.values() for pair in of_load]
        whole = Drift.of(pairs)
        stretch_limit = max(
            _STRETCH_PER_ROOT_OF_DRIFT * math.sqrt(whole.control + whole.margin(max_drift)),
            _TIMES_THE_CONTROL * max(worst_stretch(pair.control) for pair in pairs),
        )
        damaged = sum(worst_stretch(pair.candidate) > stretch_limit for pair in pairs)
        return cls(workloads, loads, stretch_limit, damaged)

    def with_status(self, status: _Status) -> list[JudgedDrift]:
        """The workloads that have it, or else the loads. The one that takes most of its margin is first."""
        workloads, loads = (
            [each for each in judged if each.status == status] for judged in (self.workloads, self.loads)
        )
        return sorted(workloads or loads, key=lambda each: -each.drift.excess.mean / each.margin)

    @property
    def status(self) -> _Status:
        if self.damaged or self.with_status("reject"):
            return "reject"
        return "inconclusive" if self.with_status("inconclusive") else "pass"

    @property
    def worst(self) -> JudgedDrift | None:
        """The drift that decides. None if other tests answer for every workload."""
        passed = self.with_status("pass") if self.workloads else []
        return next(iter(self.with_status("reject") or self.with_status("inconclusive") or passed), None)
