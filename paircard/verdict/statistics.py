"""Bounds on a ratio between the arms, and when to look at them. docs/method.md has the reasons."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import msgspec

from paircard.evidence import Evidence, MoreRounds
from paircard.plan import PairStudy

ALPHA = 0.05
# Looks before the last share this much of ALPHA. A clear cell needs little; the rest keeps the last sharp.
_EARLY_SHARE = 0.25
# How many launches' worth of belief the declared allowance gets while the launches agree with it.
_ALLOWANCE_DF = 4
# Where every turn of an arm costs a start, a turn has this many rounds if the plan's maximum allows.
_ROUNDS_FOR_A_START = 3


class Interval(msgspec.Struct, frozen=True):
    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Looks:
    """How many rounds a cell plays, and at which of them it may stop."""

    minimum: int
    maximum: int
    # None: all rounds in one launch.
    per_launch: int | None
    # The maxima that a resumed run has gone beyond.
    earlier: tuple[int, ...] = ()

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        looks = cls.planned(evidence.pair, evidence.header.placement)
        for more in evidence.entries(MoreRounds):
            size = looks.per_launch or 1
            maximum = max(looks.maximum + size, more.max_rounds // size * size)
            looks = replace(looks, maximum=maximum, earlier=(*looks.earlier, looks.maximum))
        return looks

    @classmethod
    def planned(cls, study: PairStudy, placement: str | None) -> Self:
        load = study.traffic.load
        maximum = load.max_rounds or load.rounds
        if load.launches == 1 and placement != "alternate":
            return cls(load.rounds, maximum, None)
        # Arms that never run side by side need two launches, so that each goes first once.
        launches = load.launches if load.launches > 1 else min(2, load.rounds)
        size = math.ceil(load.rounds / launches)
        if load.launches == 1:
            size = max(size, min(_ROUNDS_FOR_A_START, maximum // launches))
        return cls(size * launches, size * max(launches, maximum // size), size)

    @property
    def _step(self) -> int:
        return self.per_launch or 2  # In twos, so that each arm went first equally often.

    @functools.cached_property
    def _alphas(self) -> dict[int, float]:
        """By look. The plan's add up to ALPHA, and each extension's to half of the one before."""
        alphas, first = dict[int, float](), self.minimum
        for extension, last in enumerate((*self.earlier, self.maximum)):
            early, budget = range(first, last, self._step), ALPHA / 2**extension
            # The first looks have the fewest rounds to go on and the most time to save, so they get more.
            weights = {look: 1 / nth for nth, look in enumerate(early, 1)}
            whole = sum(weights.values())
            alphas |= {look: budget * _EARLY_SHARE * weight / whole for look, weight in weights.items()}
            alphas[last], first = budget * (1 - _EARLY_SHARE if early else 1), last + self._step
        return alphas

    @property
    def error_rate(self) -> float:
        return ALPHA * (2 - 0.5 ** len(self.earlier))

    def may_stop(self, rounds: int) -> bool:
        return rounds >= self.maximum or rounds in self._alphas

    def last(self, rounds: int) -> int:
        """The latest look that so many rounds have reached; 0 before the first."""
        return max((look for look in self._alphas if look <= rounds), default=0)

    def alpha(self, rounds: int) -> float:
        """The error rate spent on the latest look."""
        return self._alphas[self.last(rounds) or self.minimum]


@functools.cache
def _quantile(alpha: float, df: float) -> float:
    from scipy import special

    return -float(special.ndtri(alpha) if math.isinf(df) else special.stdtrit(df, alpha))


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _squares(values: Sequence[float]) -> float:
    mean = _mean(values)
    return math.fsum((value - mean) ** 2 for value in values)


@dataclass(frozen=True)
class Estimate:
    mean: float
    # Of one unit: a round if there was one launch, else a launch.
    deviation: float
    units: float
    df: float
    # A launch's offset that the units cannot show, as a standard deviation.
    allowance: float
    rounds_per_unit: float = 1

    @classmethod
    def of(cls, values: Sequence[float], launches: Sequence[int], allowance: float) -> Self:
        groups: dict[int, list[float]] = {}
        for value, launch in zip(values, launches, strict=True):
            groups.setdefault(launch, []).append(value)
        within_df = len(values) - len(groups)
        within = math.fsum(map(_squares, groups.values())) / within_df if within_df else 0.0
        if len(groups) == 1:
            return cls(_mean(values), math.sqrt(within), len(values), within_df, allowance)
        means = [_mean(group) for group in groups.values()]
        seen = _squares(means) / (len(means) - 1)
        # A few launches can agree by luck, so their spread is never taken to be below the expected one.
        # In return the expected one lends degrees of freedom, fewer the more the launches contradict it.
        expected = allowance**2 + within * _mean([1 / len(group) for group in groups.values()])
        lent = _ALLOWANCE_DF * (min(1.0, expected / seen) if seen else 1.0)
        df = len(means) - 1 + math.floor(lent * 10) / 10
        return cls(
            _mean(means), math.sqrt(max(seen, expected)), len(means), df, 0.0, len(values) / len(means)
        )

    def margin(self, alpha: float, family: int = 1) -> float:
        """Distance from the mean to a one-sided bound, corrected for `family` such bounds."""
        if not self.df:
            return math.inf
        noise = _quantile(alpha / family, self.df) * self.deviation / math.sqrt(self.units)
        # The offset is the same at every look, so it is not charged for each.
        offset = _quantile(ALPHA * (1 - _EARLY_SHARE) / family, math.inf) * self.allowance
        return math.hypot(noise, offset)

    def interval(self, alpha: float, family: int = 1) -> Interval:
        """As ratios."""
        margin = self.margin(alpha, family)
        if margin > 50:
            return Interval(math.exp(self.mean))
        return Interval(*(math.exp(self.mean + shift) for shift in (0, -margin, margin)))

    def reach(self, rounds: int) -> float:
        """How far the mean is likely to move by the time that one launch has played so many rounds."""
        return _quantile(ALPHA, self.df) * self.deviation * math.sqrt(1 / self.units - 1 / rounds)

    def rounds_to_decide(self, family: int) -> int | None:
        """Further rounds until a bound clears zero, if mean and spread hold. None if hundreds would not."""
        alpha = ALPHA * (1 - _EARLY_SHARE)
        for more in range(1, 500 if self.df else 0):
            later = replace(self, units=self.units + more, df=self.df + more)
            if later.margin(alpha, 1 if self.mean > 0 else family) < abs(self.mean):
                return math.ceil(more * self.rounds_per_unit)
        return None


def sign_test(ours: int, theirs: int) -> float:
    """How likely `theirs` or more of the disagreements fall to one side, if neither side is apter."""
    from scipy import special

    return float(special.bdtrc(theirs - 1, ours + theirs, 0.5)) if theirs else 1.0


def poisson_bound(seen: int, alpha: float) -> float:
    """The highest expected count under which so few events are still seen with chance `alpha`."""
    from scipy import special

    return float(special.pdtri(seen, alpha))


def fisher_test(hits: int, tries: int, hits_before: int, tries_before: int) -> float:
    """How likely so many hits are, if they come as often as they did before."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(hits - 1, tries + tries_before, hits + hits_before, tries))
