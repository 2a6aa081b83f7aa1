"""The search for a capacity: its interval so far, which load comes next, and when it is enough."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from paircard.figures.capacity.load_trial import LEAST_VARIABILITY, LoadTrial
from paircard.figures.capacity.rate_interval import (
    DEVIATIONS,
    RateInterval,
    RateOutcome,
    likeliest_rate,
    luck_of_one,
    rate_interval,
    telling_rate,
)
from paircard.figures.capacity.wander import cost_of_slow_spells, sensitivity_of, wander_of
from paircard.figures.sweep import stopped_scaling
from paircard.plan import HIGHEST_SWEPT, SWEEP_STEP, Cell, Limits, LoadTable

Ending = Literal["limits", "search_max", "not_judged", "no_load", "unfinished"]
# A rate gets enough requests to bring its luck down to this share of the wanted precision, unless they take
# more than this share of the search's time. It always lasts so many latencies, and allows so many misses.
_LUCK = 0.55
_SHARE_OF_TIME = 1 / 8
_LATENCIES = 6
_ALLOWED_MISSES = 3
# No finite load shows that every request keeps a limit, so an attainment of 1 allows this share.
_ALLOWED_OF_ALL = 1 / 400
# How far off the first guess is, as a share: from closed loops, and from a rate that the user names.
_DOUBT_OF_CLOSED_LOOPS = 0.1
_DOUBT_OF_A_START = 2.0
# Further loads make up for a wander whose own margin is at most this share of the precision.
_WANDER_SHARE = 0.6
# A rate is at most this many times higher or lower than all before it.
_WIDEST_STEP = 2.0
# A search that lacks a bound plays so many rates even if its time is spent. None plays more than the most.
_FEWEST_RATES = 6
_MOST_RATES = 40
# With fewer requests in flight than this, they all but never meet, and a lower rate would change nothing.
_ALONE = 0.02
# Lone requests rule out every load if so many misses have less than this chance at the allowed share.
_CHANCE = 0.001
# Closed loops that only find where to begin have so many requests for each slot, and at least so many.
_SCOUTS_PER_SLOT = 1
_FEWEST_SCOUTS = 8


def _allowed(share: float) -> float:
    return 1 - share or _ALLOWED_OF_ALL


@dataclass(frozen=True)
class RateSearch:
    """One arm's search on one workload. It is a function of the loads so far, so it can stop and go on."""

    limits: Limits
    load: LoadTable
    workload: str
    # A closed loop has one for all its rounds. Each load at a rate has its own, in the order of play.
    trials: Sequence[LoadTrial]
    # The most requests that the server works on at once, if that is known.
    batch_limit: int | None = None

    @cached_property
    def _closed_loops(self) -> list[LoadTrial]:
        closed = (trial for trial in self.trials if not trial.cell.rate and trial.usable)
        return sorted(closed, key=lambda trial: trial.cell.size)

    @cached_property
    def rates(self) -> list[LoadTrial]:
        return [trial for trial in self.trials if trial.cell.rate and trial.usable]

    @cached_property
    def _variability(self) -> float:
        """Of the gaps between requests, and of their lengths in all loads together."""
        gaps = {"constant": 0.0, "poisson": 1.0, "bursty": 1 / self.load.burstiness}[self.load.arrival]
        weights = [trial.requests if trial.shares else 0 for trial in self.trials]
        if not any(weights):
            return gaps + LEAST_VARIABILITY
        return gaps + float(np.average([trial.variability for trial in self.trials], weights=weights))

    @cached_property
    def _outcomes(self) -> list[RateOutcome]:
        """Each rate counts by the objective that it came nearest to missing."""
        allowed = [_allowed(objective.share) for objective in self.limits.objectives]
        outcomes = []
        for trial in self.rates:
            of_objectives = (
                RateOutcome(
                    rate=trial.cell.size,
                    requests=trial.requests,
                    misses=round((1 - share) * trial.requests),
                    allowed=allowance,
                    variability=self._variability,
                    overloaded=trial.overloaded,
                )
                for share, allowance in zip(trial.shares or [0.0] * len(allowed), allowed, strict=True)
            )
            outcomes.append(max(of_objectives, key=lambda each: (each.misses / each.allowed, -each.allowed)))
        return outcomes

    @cached_property
    def _steady_interval(self) -> RateInterval:
        """As if the server's speed never changed."""
        return RateInterval() if self.misses_alone else rate_interval(self._outcomes)

    @property
    def _deviation(self) -> float:
        """The standard deviation by which the wander moves the capacity, as a logarithm."""
        return self.wander * self.sensitivity

    @cached_property
    def _widened_interval(self) -> RateInterval:
        return self._steady_interval.widened(self._deviation)

    @cached_property
    def interval(self) -> RateInterval:
        return self._widened_interval.lowered(cost_of_slow_spells(self._deviation))

    @cached_property
    def _held_rates(self) -> list[LoadTrial]:
        """Those whose queue did not grow."""
        return [trial for trial in self.rates if not trial.overloaded]

    @cached_property
    def wander(self) -> float:
        light = [stretch for trial in self._closed_loops[:1] for stretch in trial.stretches]
        return wander_of(light, [trial.stretches for trial in self._held_rates])

    @cached_property
    def sensitivity(self) -> float:
        """By the limit that is missed first. It is 1 where only a growing queue ends the capacity."""
        capacity = self._steady_interval.value or self._steady_interval.high
        held = (*self._closed_loops[:1], *self._held_rates)
        loads = sorted((trial for trial in held if trial.latency_s), key=lambda trial: trial.served_per_s)
        missed = next((trial for trial in loads if trial.cell.rate and not trial.meets(self.limits)), None)
        if not (capacity and missed):
            return 1.0
        limit = missed.strains.index(missed.strain)
        return sensitivity_of(loads[0].strains[limit], loads[0].served_per_s / capacity)

    @property
    def _is_sharp(self) -> bool:
        """Within the precision, or kept from it by a wander, which more loads do not average out."""
        wanted = math.log(1 + self.limits.precision)
        by_wander = DEVIATIONS * self._deviation
        interval = self._steady_interval if by_wander > _WANDER_SHARE * wanted else self._widened_interval
        return interval.margin <= wanted

    @cached_property
    def misses_alone(self) -> LoadTrial | None:
        """The load of one request at a time, if even that clearly misses the limits and no rate met them."""
        from scipy.special import bdtrc  # It is slow to load.

        lone = next((trial for trial in self._closed_loops if trial.cell.size == 1), None)
        if not lone or any(trial.meets(self.limits) for trial in self.rates):
            return None
        for share, objective in zip(lone.shares, self.limits.objectives, strict=True):
            misses = round((1 - share) * lone.requests)
            if misses and bdtrc(misses - 1, lone.requests, _allowed(objective.share)) < _CHANCE:
                return lone
        return None

    @cached_property
    def ending(self) -> Ending:
        value, low, high = self._steady_interval
        searched = [trial for trial in self.trials if trial.spent_s]
        if self.misses_alone:
            return "no_load"
        if sum(not trial.usable for trial in searched) > 1:  # One may have been an accident.
            return "not_judged"
        if self._is_sharp:
            return "limits"
        if not self.rates:
            return "unfinished"
        lightest = min(self.rates, key=lambda trial: trial.cell.size)
        if not low and lightest.cell.size * lightest.latency_s < _ALONE and not lightest.overloaded:
            return "limits"
        at_most = [trial for trial in self.rates if trial.cell.size >= self.limits.search_max]
        if low and not high and at_most and at_most[-1].meets(self.limits):
            return "search_max"
        rates = sum(bool(trial.cell.rate) for trial in searched)
        out_of_time = sum(trial.spent_s for trial in searched) >= self.limits.search_seconds
        is_enough = rates >= _MOST_RATES or (out_of_time and (value or rates >= _FEWEST_RATES))
        return "limits" if is_enough else "unfinished"

    def next_load(self, start: Cell | None = None) -> tuple[Cell, int] | None:
        """A load and its number of requests. `start` is a rate to begin at, in place of closed loops."""
        if self.ending != "unfinished":
            return None
        if slots := self._next_closed_loop(start):
            return Cell(self.workload, slots), max(_FEWEST_SCOUTS, _SCOUTS_PER_SLOT * slots)
        guess = start.size if start else self._guess()
        if self.rates:
            # The guess counts for less with each rate, so that a wrong one does not hold the search back.
            doubt = (_DOUBT_OF_A_START if start else _DOUBT_OF_CLOSED_LOOPS) * len(self.rates) ** 2
            guess = likeliest_rate(self._outcomes, guess, doubt)
            guess = telling_rate(guess, self._outcomes[-1].luck)
            played = [trial.cell.size for trial in self.rates]
            guess = min(max(guess, min(played) / _WIDEST_STEP), max(played) * _WIDEST_STEP)
        rate = min(float(f"{guess:.3g}"), self.limits.search_max)
        return Cell(self.workload, start and start.concurrency, rate), self._requests(rate)

    def _next_closed_loop(self, start: Cell | None) -> int | None:
        """Closed loops cannot overload, and so are quick. They climb until one misses or fills up."""
        closed = self._closed_loops
        # A closed loop is one trial however often it is played, so one that is unusable would stay so.
        played = {trial.cell.size for trial in self.trials if not trial.cell.rate}
        tried = [*closed, *self.rates]
        if 1 not in played and (tried or not start) and not any(trial.meets(self.limits) for trial in tried):
            return 1
        if start or self.rates:
            return None
        if not closed:
            return None if SWEEP_STEP in played else SWEEP_STEP
        top = closed[-1]
        curve = [(trial.cell.size, trial.served_per_s) for trial in closed[-2:] if trial.latency_s]
        is_full = len(curve) == 2 and stopped_scaling(*curve)
        if top.strain > 1 or is_full or top.served_per_s >= self.limits.search_max:
            return None
        slots = min(SWEEP_STEP * int(top.cell.size), self.batch_limit or HIGHEST_SWEPT, HIGHEST_SWEPT)
        return slots if slots > top.cell.size and slots not in played else None

    def _guess(self) -> float:
        """The rate whose peaks have as many requests in flight as the closed loop that just keeps the limits.

        Between two closed loops, a request's times are taken to rise in a line with the slots.
        """
        answered = [trial for trial in self._closed_loops if trial.latency_s]
        if not answered:
            return min(trial.cell.size for trial in self.rates) if self.rates else 1.0
        sizes = [trial.cell.size for trial in answered]
        slots = sizes[0]
        for lighter, heavier in itertools.pairwise(answered):
            if lighter.strain <= 1:
                room = 1 if heavier.strain <= 1 else (1 - lighter.strain) / (heavier.strain - lighter.strain)
                slots = lighter.cell.size + room * (heavier.cell.size - lighter.cell.size)
        # Under a rate the number in flight varies by its square root. This solves mean + sqrt(mean) = slots.
        in_flight = (math.sqrt(slots + 0.25) - 0.5) ** 2
        return in_flight / float(np.interp(in_flight, sizes, [trial.latency_s for trial in answered]))

    def _requests(self, rate: float) -> int:
        allowed = min(_allowed(objective.share) for objective in self.limits.objectives)
        wanted = (luck_of_one(allowed, self._variability) / (_LUCK * self.limits.precision)) ** 2
        affordable = rate * _SHARE_OF_TIME * self.limits.search_seconds
        fewest = max(rate * _LATENCIES * self._latency_s(rate), _ALLOWED_MISSES / allowed)
        return math.ceil(round(max(fewest, min(wanted, affordable)), 6))

    def _latency_s(self, rate: float) -> float:
        """That of the load which served the nearest rate within the limits."""

        def distance(trial: LoadTrial) -> float:
            return abs(math.log(trial.served_per_s / rate))

        met = (trial for trial in (*self._closed_loops, *self.rates) if trial.meets(self.limits))
        nearest = min(met, key=distance, default=None)
        return nearest.latency_s if nearest else 0.0
