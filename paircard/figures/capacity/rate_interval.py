"""The rate at which a server begins to miss a limit, with its interval. These are functions of numbers.

Near that rate, the log-odds that a request misses rise along a line in the logarithm of the rate:

    logit(share that miss) = logit(share allowed) + slope * (log(rate) + luck - log(capacity))

`luck` is how much heavier than its rate a load happened to be, in its bursts and in its requests' lengths.
Misses come in runs, so their own spread would understate it, most of all in a load that met none. Queueing
theory gives its size instead: a constant over the square root of the load's requests, however slowly the
server forgets. The interval holds the capacities that the likelihood-ratio test does not reject, with the
slope and a short load's flattery integrated out. How often it is right is measured by
benchmarks/studies/capacities.py.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]
# From a limit that the load hardly affects, to a queue that suddenly runs away.
_SLOPES = 2.0 ** np.arange(-2, 9)
# The line holds only near the limit. Of log-odds further from it than this, only the side counts.
_NEAR = 1.5
# A percentile of a queue's smooth history varies by this share of one from independent samples.
_SMOOTHNESS = 0.6
# A short load meets too few of the rare long queues, and hides one that grows slowly. So it seems lighter
# than it is, by one of these many standard deviations of its luck.
_FLATTERIES = np.array([0.4, 1.0, 1.6])
# Requests that share a batch miss together, so a count varies more than a binomial one, by this factor.
_OVERDISPERSION = 2.0
# However long a load is, its rate is off by about this share. wander.py has what all loads have in common.
_LEAST_LUCK = 0.01
# A 95% interval's bounds lie this many standard deviations from its value.
DEVIATIONS = 1.96
# Half of the chi-squared value that one degree of freedom exceeds with probability 5%.
_LOG_LIKELIHOOD_DROP = 1.92
# Capacities are tried in steps of this share, up to this factor beyond the rates that were played.
_STEP = 0.005
_BEYOND = 4.0


class RateOutcome(NamedTuple):
    """What one steady rate showed of one objective."""

    rate: float
    requests: int
    misses: int
    # The share of requests that may miss.
    allowed: float
    # The sum of the squared coefficients of variation of the gaps between requests, and of their work.
    variability: float
    # Its queue kept growing, so in the end every request would have missed.
    overloaded: bool = False

    @property
    def luck(self) -> float:
        """Its standard deviation, as a share of the rate."""
        return luck_of_one(self.allowed, self.variability) / math.sqrt(self.requests)

    @property
    def log_odds(self) -> tuple[float, float]:
        """The range of the misses' log-odds, less those of the allowed share."""
        if self.overloaded:
            return 0.0, math.inf
        low, high = (
            _logit((self.misses + half) / self.requests) - _logit(self.allowed) for half in (-0.5, 0.5)
        )
        if low >= _NEAR or high == math.inf:
            return min(low, _NEAR), math.inf
        if high <= -_NEAR or low == -math.inf:
            return -math.inf, max(high, -_NEAR)
        return low, high


class RateInterval(NamedTuple):
    """An end that the loads do not bound is None, and then so is the value."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @property
    def margin(self) -> float:
        """From the value to the further bound, as a logarithm."""
        value, low, high = self
        return math.log(max(high / value, value / low)) if value and low and high else math.inf

    def widened(self, deviation: float) -> "RateInterval":
        """By a further error, whose logarithm has this standard deviation."""
        value, low, high = self
        further = DEVIATIONS * deviation
        if not (value and low and high):
            return RateInterval(None, low and low * math.exp(-further), high and high * math.exp(further))
        below, above = (math.hypot(math.log(end / value), further) for end in (low, high))
        return RateInterval(value, value * math.exp(-below), value * math.exp(above))

    def lowered(self, by: float) -> "RateInterval":
        """With that much taken off the logarithm of its lower bound."""
        return self._replace(low=self.low and self.low * math.exp(-by))


def luck_of_one(allowed: float, variability: float) -> float:
    """A load's luck times the square root of its requests.

    Independent samples give the p-th percentile an error of sqrt(p * (1 - p)) / density.
    """
    normal = NormalDist()
    error = math.sqrt(allowed * (1 - allowed)) / normal.pdf(normal.inv_cdf(allowed))
    return _SMOOTHNESS * error * math.sqrt(variability)


def rate_interval(outcomes: Sequence[RateOutcome]) -> RateInterval:
    """A two-sided 95% interval."""
    if not outcomes:
        return RateInterval()
    log_rates, likelihood = _likelihood(outcomes)
    plausible = np.flatnonzero(likelihood >= math.exp(-_LOG_LIKELIHOOD_DROP))
    first, last = plausible[[0, -1]]
    low = math.exp(log_rates[first] - _STEP) if first else None
    high = math.exp(log_rates[last] + _STEP) if last < len(log_rates) - 1 else None
    if not (low and high):
        return RateInterval(None, low, high)
    return RateInterval(_median(log_rates[plausible], likelihood[plausible]), low, high)


def likeliest_rate(outcomes: Sequence[RateOutcome], guess: float, doubt: float) -> float:
    """The capacity's median, given a guess that is off by about `doubt`."""
    log_rates, likelihood = _likelihood(outcomes)
    cauchy = 1 / (1 + ((log_rates - math.log(guess)) / doubt) ** 2)
    return _median(log_rates, likelihood * cauchy)


def telling_rate(capacity: float, luck: float) -> float:
    """The rate at which a load with that much luck is as likely to pass as to miss, and so tells most."""
    return capacity * math.exp(luck * float(_FLATTERIES.min()))


def _likelihood(outcomes: Sequence[RateOutcome]) -> tuple[_Floats, _Floats]:
    """Logarithms of capacities, each with its likelihood as a share of the greatest."""
    rates = [outcome.rate for outcome in outcomes]
    log_rates = np.arange(math.log(min(rates) / _BEYOND), math.log(max(rates) * _BEYOND), _STEP)
    slopes = _SLOPES[:, None, None]
    total = np.zeros((len(_SLOPES), len(_FLATTERIES), len(log_rates)))
    for outcome in outcomes:
        seeming = math.log(outcome.rate) - outcome.luck * _FLATTERIES[:, None]
        expected = slopes * (seeming - log_rates)
        counting_variance = _OVERDISPERSION / (outcome.requests * outcome.allowed * (1 - outcome.allowed))
        variance = slopes**2 * (outcome.luck**2 + _LEAST_LUCK**2)
        if not outcome.overloaded:
            variance = variance + counting_variance
        # The logistic distribution's tails are heavier than the normal's, so one odd load cannot rule.
        scale = np.sqrt(3 * variance) / math.pi
        low, high = ((end - expected) / scale for end in outcome.log_odds)
        total += np.log1p(-np.exp(low - high)) - np.logaddexp(0, low) - np.logaddexp(0, -high)
    likelihood = np.exp(total - total.max()).sum(axis=(0, 1))
    return log_rates, likelihood / likelihood.max()


def _median(log_rates: _Floats, weights: _Floats) -> float:
    cumulative = weights.cumsum()
    return math.exp(log_rates[cumulative.searchsorted(cumulative[-1] / 2)])


def _logit(share: float) -> float:
    if not 0 < share < 1:
        return math.copysign(math.inf, share - 0.5)
    return math.log(share / (1 - share))
