"""Drift: how far an answer's tokens lie below the baseline's best choices, in nats a token.

These are functions of scores alone. benchmarks/README.md has the measurements behind each number.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self

from paircard.evidence import AnswerScore, ScoredPair
from paircard.verdict.statistics import ALPHA, Estimate, Interval

# In nats a token. "same" allows the control's drift once more, and this much. Sound pairs added 0.0002.
SAME_MARGIN = 0.002
# On long answers FP8 added 0.012 to bfloat16's drift, and a lossy sampler 0.046.
DEFAULT_MAX_DRIFT = 0.02
# The traffic of one load may drift more than the whole does, but not by more than so many margins.
MARGINS_FOR_A_LOAD = 2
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

    def surely_exceeds(self, margin: float, family: int = 1) -> bool:
        return self.excess.mean - self.excess.margin(_REJECTING_ALPHA, family) > margin


class Judgement(NamedTuple):
    drift: Drift
    # The most excess that is allowed, in nats a token, and the worst stretch, in nats.
    margin: float
    stretch_limit: float
    # How many of the candidate's answers have a worse one.
    damaged: int
    # The loads that by themselves drift beyond MARGINS_FOR_A_LOAD, by their names.
    drifting_loads: dict[str, Drift]

    @classmethod
    def of(cls, loads: Mapping[str, Sequence[ScoredPair]], max_drift: float | None) -> Self:
        """Without `max_drift` the answers are to be the same."""
        pairs = [pair for of_load in loads.values() for pair in of_load]
        drift = Drift.of(pairs)
        margin = max_drift or SAME_MARGIN + drift.control
        stretch_limit = max(
            _STRETCH_PER_ROOT_OF_DRIFT * math.sqrt(drift.control + margin),
            _TIMES_THE_CONTROL * max(worst_stretch(pair.control) for pair in pairs),
        )
        damaged = sum(worst_stretch(pair.candidate) > stretch_limit for pair in pairs)
        drifting_loads = {
            name: of_load
            for name, of_load in zip(loads, map(Drift.of, loads.values()), strict=True)
            if of_load.surely_exceeds(MARGINS_FOR_A_LOAD * margin, family=len(loads))
        }
        return cls(drift, margin, stretch_limit, damaged, drifting_loads)

    @property
    def status(self) -> Literal["pass", "inconclusive", "reject"]:
        if self.damaged or self.drifting_loads or self.drift.surely_exceeds(self.margin):
            return "reject"
        high = self.drift.interval.high
        return "pass" if high is not None and high <= self.margin else "inconclusive"
