"""Confidence bounds, sequential testing and significance tests, as functions of numbers.

docs/method.md has the reasons. scipy is imported where it is used, because it is slow to load.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import linear_regression, pvariance
from typing import Self

import msgspec

# The one-sided error rate of a verdict.
ALPHA = 0.05
# The looks before the last share this much of ALPHA. A clear cell needs little, and the last stays sharp.
_EARLY_SHARE = 0.25
_LAST_LOOK_ALPHA = ALPHA * (1 - _EARLY_SHARE)
# The declared allowance for launches counts as this many degrees of freedom while the launches agree with it.
_ALLOWANCE_DF = 4
# A margin above this, as a logarithm, bounds nothing.
_WIDEST_MARGIN = 50
_MOST_FURTHER_UNITS = 500
# A cell that has won may play so many rounds beyond the fewest, to sharpen its figures.
_SHARPENING_ROUNDS = 4


class Interval(msgspec.Struct, frozen=True):
    value: float | None = None
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class InterimAnalyses:
    """A group-sequential test with alpha spending: after which rounds a cell may stop, and at what alpha.

    Each such analysis is a *look*. Every look is a chance to be wrong, so they share the error rate. Of a
    budget B, the last look spends 3/4 B. The k-th of n earlier ones spends
    B/4 * (1/k^2) / (1 + 1/4 + ... + 1/n^2). B is ALPHA for the planned rounds, and ALPHA / 2^e for
    extension e. After opening rounds the first look takes half of ALPHA, and the other half is the budget.
    """

    # The fewest and the most rounds that a cell plays.
    minimum: int
    maximum: int
    # The rounds in one launch. It is None if one launch plays them all.
    per_launch: int | None
    # The maxima that a resumed run has gone beyond.
    earlier: tuple[int, ...] = ()
    # So many rounds at the start are smaller, to end a plain win sooner.
    opening_rounds: int = 0

    def extended_to(self, max_rounds: int) -> Self:
        """With a higher maximum, which is rounded down to whole launches and adds at least one."""
        size = self.per_launch or 1
        maximum = max(self.maximum + size, max_rounds // size * size)
        return replace(self, maximum=maximum, earlier=(*self.earlier, self.maximum))

    @functools.cached_property
    def _alpha_by_look(self) -> dict[int, float]:
        step = self.per_launch or 2  # After every two rounds, each arm has gone first equally often.
        alphas: dict[int, float] = {}
        first = self.minimum
        for extension, last in enumerate((*self.earlier, self.maximum)):
            budget = ALPHA / 2**extension
            if self.opening_rounds and not extension and first < last:
                budget /= 2
                alphas[first] = budget
                first += step
            # The first looks have the fewest rounds to go on and the most time to save, so they get more.
            weights = {look: 1 / nth**2 for nth, look in enumerate(range(first, last, step), 1)}
            total = sum(weights.values())
            alphas |= {look: budget * _EARLY_SHARE * weight / total for look, weight in weights.items()}
            alphas[last] = budget * (1 - _EARLY_SHARE) if weights else budget
            first = last + step
        return alphas

    @property
    def error_rate(self) -> float:
        """The sum of all budgets: ALPHA * (1 + 1/2 + ... + 1/2^e) after e extensions."""
        return ALPHA * (2 - 0.5 ** len(self.earlier))

    def may_stop(self, rounds: int) -> bool:
        return rounds >= self.maximum or rounds in self._alpha_by_look

    def latest_look(self, rounds: int) -> int:
        """The latest look that so many rounds have reached, or 0 before the first."""
        return max((look for look in self._alpha_by_look if look <= rounds), default=0)

    def alpha(self, rounds: int) -> float:
        """The error rate that the latest look spends."""
        return self._alpha_by_look[self.latest_look(rounds) or self.minimum]

    def is_opening(self, rounds_done: int) -> bool:
        """Whether the next round is a smaller one."""
        return rounds_done < self.opening_rounds

    @property
    def last_sharpening_round(self) -> int:
        further = _SHARPENING_ROUNDS + self.opening_rounds // 2  # Two opening rounds count as one.
        return 0 if self.per_launch else min(self.maximum, self.minimum + further)

    def looks_that_stand(self, rounds: int) -> list[int]:
        """The earlier looks whose win still counts after so many rounds.

        Rounds that only sharpen a won cell are no new chance to win, so they need no stricter look.
        """
        if rounds > self.last_sharpening_round:
            return []
        looks = self._alpha_by_look.items()
        return [look for look, alpha in looks if look < rounds and alpha > self.alpha(rounds)]


@functools.cache
def _critical_value(alpha: float, df: float) -> float:
    """The value that Student's t exceeds with probability alpha. With infinite df it is the normal one."""
    from scipy import special

    return -float(special.ndtri(alpha) if math.isinf(df) else special.stdtrit(df, alpha))


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)


def _sum_of_squares(values: Sequence[float]) -> float:
    mean = _mean(values)
    return math.fsum((value - mean) ** 2 for value in values)


def jackknife_pseudovalues(estimate: float, without_each: Sequence[float]) -> list[float]:
    """Values whose mean is the estimate, and whose standard error is the jackknife's.

    With n leave-one-out estimates e_i, each is estimate + (n - 1) * (mean(e) - e_i).
    """
    mean = _mean(without_each)
    return [estimate + (len(without_each) - 1) * (mean - value) for value in without_each]


@dataclass(frozen=True)
class Estimate:
    """A log-ratio with its uncertainty. A *unit* is a launch if there are several, and else a round."""

    mean: float
    # The standard deviation of one unit.
    deviation: float
    units: float
    # The degrees of freedom of that deviation.
    df: float
    # The standard deviation of a launch's offset, where the units cannot show it.
    allowance: float
    rounds_per_unit: float = 1
    # A further standard deviation of one unit, which single requests tell, and its degrees of freedom.
    luck: float = 0.0
    luck_df: float = math.inf

    @classmethod
    def of(cls, values: Sequence[float], launches: Sequence[int], allowance: float) -> Self:
        """From one value for each round, and the number of that round's launch."""
        by_launch: dict[int, list[float]] = {}
        for value, launch in zip(values, launches, strict=True):
            by_launch.setdefault(launch, []).append(value)
        groups = list(by_launch.values())
        within_df = len(values) - len(groups)
        within_variance = math.fsum(map(_sum_of_squares, groups)) / within_df if within_df else 0.0
        if len(groups) == 1:
            return cls(_mean(values), math.sqrt(within_variance), len(values), within_df, allowance)
        means = [_mean(group) for group in groups]
        seen_variance = _sum_of_squares(means) / (len(means) - 1)
        # A few launches can agree by luck, so their variance is never taken to be below the expected one.
        # In return the expected one lends degrees of freedom, fewer the more the launches contradict it.
        expected_variance = allowance**2 + within_variance * _mean([1 / len(group) for group in groups])
        agreement = min(1.0, expected_variance / seen_variance) if seen_variance else 1.0
        lent_df = math.floor(_ALLOWANCE_DF * agreement * 10) / 10
        return cls(
            mean=_mean(means),
            deviation=math.sqrt(max(seen_variance, expected_variance)),
            units=len(means),
            df=len(means) - 1 + lent_df,
            allowance=0.0,
            rounds_per_unit=len(values) / len(means),
        )

    def margin(self, alpha: float, family: int = 1) -> float:
        """The distance from the mean to a one-sided bound, Bonferroni-corrected for `family` such bounds.

        margin^2 = ((t * deviation)^2 + (t' * luck)^2) / units + (z * allowance)^2
        """
        if not self.df:
            return math.inf
        noise = self._unit_margin(alpha / family) / math.sqrt(self.units)
        # A launch's offset is the same at every look, so it is charged only once, at the last look's alpha.
        offset = _critical_value(_LAST_LOOK_ALPHA / family, math.inf) * self.allowance
        return math.hypot(noise, offset)

    def _unit_margin(self, alpha: float) -> float:
        return math.hypot(
            _critical_value(alpha, self.df) * self.deviation, _critical_value(alpha, self.luck_df) * self.luck
        )

    def interval(self, alpha: float, family: int = 1) -> Interval:
        """The ratio and its bounds: exp(mean) and exp(mean -/+ margin)."""
        margin = self.margin(alpha, family)
        if margin > _WIDEST_MARGIN:
            return Interval(math.exp(self.mean))
        return Interval(math.exp(self.mean), math.exp(self.mean - margin), math.exp(self.mean + margin))

    def likely_shift(self, rounds: int) -> float:
        """How far the mean may still move until one launch has played so many rounds.

        shift = t * deviation * sqrt(1 / units - 1 / rounds)
        """
        return self._unit_margin(ALPHA) * math.sqrt(1 / self.units - 1 / rounds)

    def after(self, further: float) -> Self:
        """As it would be after so many further units, if mean and spread hold."""
        return replace(self, units=self.units + further, df=self.df + further, luck_df=self.luck_df + further)

    def rounds_to_decide(self, family: int) -> int | None:
        """Further rounds until a bound clears zero, if mean and spread hold. None if hundreds would not."""
        if not self.df:
            return None
        for further in range(1, _MOST_FURTHER_UNITS):
            if self.after(further).margin(_LAST_LOOK_ALPHA, 1 if self.mean > 0 else family) < abs(self.mean):
                return math.ceil(further * self.rounds_per_unit)
        return None


def sign_test(against: int, in_favour: int) -> float:
    """The one-sided p-value P(X >= in_favour), for X ~ Binomial(against + in_favour, 1/2)."""
    from scipy import special

    return float(special.bdtrc(in_favour - 1, against + in_favour, 0.5)) if in_favour else 1.0


def poisson_bound(events: int, alpha: float) -> float:
    """The upper bound on an expected count: the mean m at which P(Poisson(m) <= events) = alpha."""
    from scipy import special

    return float(special.pdtri(events, alpha))


def fisher_test(hits: int, tries: int, hits_before: int, tries_before: int) -> float:
    """Fisher's exact one-sided p-value: the chance of so many hits, if they come as often as before."""
    from scipy.stats import hypergeom

    return float(hypergeom.sf(hits - 1, tries + tries_before, hits + hits_before, tries))


def slopes_down(xs: Sequence[float], ys: Sequence[float], alpha: float) -> bool:
    """A one-sided t test that the slope of the least-squares line is below zero."""
    count = len(xs)
    if count < 4 or len(set(xs)) < 2:
        return False
    slope, intercept = linear_regression(xs, ys)
    residual_squares = math.fsum((y - intercept - slope * x) ** 2 for x, y in zip(xs, ys, strict=True))
    standard_error = math.sqrt(residual_squares / (count - 2) / (count * pvariance(xs)))
    return slope < -_critical_value(alpha, count - 2) * standard_error - 1e-9
