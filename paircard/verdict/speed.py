"""A cell's criteria on speed, judged on its paired rounds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from paircard.evidence import Finding, Status, Verdict, verdict_of_statuses
from paircard.figures import CellData, Paired, Ratio, pooled, pooled_without_each, throughput_ratio
from paircard.plan import Criteria
from paircard.verdict.criteria import (
    BetweenLooks,
    CorrectedReading,
    Criterion,
    NotCleared,
    Reading,
    TooFewRounds,
    criteria_on_speed,
    no_worse,
)
from paircard.verdict.luck import PromptLuck
from paircard.verdict.statistics import Estimate, InterimAnalyses, Interval, jackknife_pseudovalues

# Two figures whose logarithms are this close are the same for a verdict.
_SAME = 0.01
# Bounds that are this many times apart cannot show that a figure lies near its limit.
_WIDE = 1.3


@dataclass(frozen=True)
class Judge:
    """The rules by which a cell's speed is judged at one look."""

    criteria: Criteria
    alpha: float
    decisive_cells: int
    # The claim is then about two running servers, so one launch needs no allowance.
    attached: bool
    # Whether the plan spreads its rounds over launches. Otherwise a second launch is only a resumed run.
    by_launch: bool = False
    # The number of the round that completed its look. Later ones can withhold a verdict, not give one.
    until_round: float = math.inf
    goodput_ttft_ms: float | None = None
    # Where the heavy load tells how lucky the cell's prompts were.
    luck: PromptLuck | None = None
    # An arm that holds a steady rate delivers what is offered, so no launch can move its throughput.
    at_steady_rate: bool = False

    @classmethod
    def of(cls, data: CellData, analyses: InterimAnalyses, round_numbers: Sequence[int]) -> Self:
        """At the latest look, or at the earlier one that the cell won."""
        study = data.evidence.pair
        look = analyses.latest_look(len(round_numbers))
        latest = cls(
            criteria=no_worse(study.criteria) if data.need_not_gain else study.criteria,
            alpha=analyses.alpha(len(round_numbers)),
            decisive_cells=sum(map(study.traffic.is_decisive, study.traffic.cells)),
            attached=study.attached,
            by_launch=bool(analyses.per_launch),
            until_round=round_numbers[look - 1] if look else 0,
            goodput_ttft_ms=study.traffic.goodput.median_ttft_ms if study.traffic.goodput else None,
            luck=PromptLuck.of(data),
            at_steady_rate=bool(data.cell.rate and study.traffic.load.steady),
        )
        earlier = (
            replace(latest, alpha=analyses.alpha(look), until_round=round_numbers[look - 1])
            for look in analyses.looks_that_stand(len(round_numbers))
        )
        return next((judge for judge in earlier if judge.wins(data.rounds)), latest)

    @property
    def _criteria(self) -> list[Criterion]:
        return list(criteria_on_speed(self.criteria, self.goodput_ttft_ms))

    @property
    def family(self) -> int:
        """How many bounds could each reject the pair."""
        return self.decisive_cells * len(self._criteria)

    def without_luck(self, rounds: Sequence[Paired]) -> Sequence[Paired]:
        """The rounds as its estimates have them."""
        luck = self._luck_of(rounds)
        return luck.removed_from(rounds) if luck else rounds

    def _luck_of(self, rounds: Sequence[Paired]) -> PromptLuck | None:
        return self.luck if rounds and all(paired.work for paired in rounds) else None

    def estimate(self, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        estimate = self._of_figure(ratio)._jackknifed(self.without_luck(rounds), ratio)
        luck = self._luck_of(rounds)
        return luck.with_error(estimate, rounds, ratio) if luck else estimate

    def headroom(self, rounds: Sequence[Paired], criterion: Criterion) -> Estimate:
        return self._of_figure(criterion.figure).estimate(rounds, criterion.headroom)

    def _of_figure(self, figure: Ratio) -> Self:
        """This judge, without the allowance for a launch where the figure needs none."""
        return replace(self, attached=True) if self.at_steady_rate and figure is throughput_ratio else self

    def _jackknifed(self, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        """The log-ratio of the pooled figures. Its spread is the jackknife's, with the round as the unit."""
        baseline = [paired.baseline for paired in rounds]
        candidate = [paired.candidate for paired in rounds]
        log_ratio = math.log(ratio(pooled(baseline), pooled(candidate)))
        values = [log_ratio]
        if len(rounds) > 1:
            ratios = map(ratio, pooled_without_each(baseline), pooled_without_each(candidate))
            values = jackknife_pseudovalues(log_ratio, list(map(math.log, ratios)))
        as_one_launch = Estimate.of(values, launches=[0] * len(rounds), allowance=0.0)
        if self.attached:
            return as_one_launch
        launches = [paired.launch for paired in rounds]
        allowance = self.criteria.launch_allowance
        by_launch = Estimate.of(values, launches, allowance)
        sizes = Counter(launches).values()
        if len(sizes) == 1:
            return by_launch
        # Launches of unequal size count as fewer. This is Kish's effective sample size.
        effective_launches = len(rounds) ** 2 / sum(size**2 for size in sizes)
        if self.by_launch:
            return replace(by_launch, mean=log_ratio, units=effective_launches)
        variance_from_rounds = as_one_launch.deviation**2 * fmean(1 / size for size in sizes)
        variance_between = max(allowance**2, by_launch.deviation**2 - variance_from_rounds)
        return replace(as_one_launch, allowance=math.sqrt(variance_between / effective_launches))

    def interval(self, rounds: Sequence[Paired], ratio: Ratio) -> Interval:
        return self.estimate(rounds, ratio).interval(self.alpha) if rounds else Interval()

    def status(self, rounds: Sequence[Paired], criterion: Criterion) -> Status:
        """A criterion is decided only if the rounds up to its look decide it the same way."""
        status = self._status_by_bounds(rounds, criterion)
        looked_at = [paired for paired in rounds if paired.round <= self.until_round]
        if len(looked_at) < len(rounds) and self._status_by_bounds(looked_at, criterion) != status:
            return "inconclusive"
        return status

    def _status_by_bounds(self, rounds: Sequence[Paired], criterion: Criterion) -> Status:
        if len(rounds) < 2:
            return "inconclusive"
        headroom = self.headroom(rounds, criterion)
        if headroom.mean > headroom.margin(self.alpha):
            return "pass"
        # It takes a wider bound to reject than to pass, since any of several criteria and cells can reject.
        return "reject" if -headroom.mean > headroom.margin(self.alpha, self.family) else "inconclusive"

    def verdict(self, rounds: Sequence[Paired]) -> Verdict:
        return verdict_of_statuses(self.status(rounds, criterion) for criterion in self._criteria)

    def wins(self, rounds: Sequence[Paired]) -> bool:
        return self.verdict(rounds) == "accept"

    def reading(self, rounds: Sequence[Paired], criterion: Criterion) -> Reading | CorrectedReading:
        """It has the wider interval too, where the usual one would seem to reject."""
        figure = self.estimate(rounds, criterion.figure)
        reading = criterion.reading(figure.interval(self.alpha))
        headroom = self.headroom(rounds, criterion)
        if headroom.margin(self.alpha) < -headroom.mean <= headroom.margin(self.alpha, self.family):
            return CorrectedReading(reading, figure.interval(self.alpha, self.family), self.family)
        return reading

    def findings(self, rounds: Sequence[Paired], more_rounds: int | None) -> list[Finding]:
        """One for each criterion. An undecided one passes on `more_rounds` as its remedy."""
        if len(rounds) < 2:
            return [TooFewRounds().finding("inconclusive")]
        return [self._finding(rounds, criterion, more_rounds) for criterion in self._criteria]

    def _finding(self, rounds: Sequence[Paired], criterion: Criterion, more_rounds: int | None) -> Finding:
        reading = self.reading(rounds, criterion)
        status = self.status(rounds, criterion)
        if status != "inconclusive":
            return criterion.judged(reading).finding(status)
        if self._status_by_bounds(rounds, criterion) != "inconclusive":
            return BetweenLooks(reading).finding(status)
        if more_rounds:
            return NotCleared(reading, more_rounds, case="more").finding(status)
        return NotCleared(reading, None, case="noisy" if _is_wide(reading.figure) else "near").finding(status)

    def leans_on(self, rounds: Sequence[Paired], without: Sequence[Paired]) -> bool:
        """Whether the verdict on `rounds` needs something that `without` leaves out.

        Fewer requests give wider bounds. That alone is no sign of a bias, so the figures must move too.
        """
        if self.verdict(rounds) in ("inconclusive", self.verdict(without)):
            return False
        if len(without) < 2:
            return True
        for criterion in self._criteria:
            if self._status_by_bounds(rounds, criterion) != self._status_by_bounds(without, criterion):
                before = self.headroom(rounds, criterion)
                after = self.headroom(without, criterion)
                if abs(before.mean - after.mean) > _SAME:
                    return True
        return False

    def more_rounds(self, rounds: Sequence[Paired]) -> int | None:
        """About how many would settle an undecided cell: by one criterion failing, or by all passing."""
        headrooms = [self.headroom(rounds, criterion) for criterion in self._criteria]
        not_passed = [headroom for headroom in headrooms if headroom.mean <= headroom.margin(self.alpha)]
        to_fail = [headroom.rounds_to_decide(self.family) for headroom in not_passed if headroom.mean <= 0]
        if to_fail:
            return min(filter(None, to_fail), default=None)
        to_pass = [headroom.rounds_to_decide(self.family) for headroom in not_passed]
        return None if None in to_pass else max(filter(None, to_pass), default=None)

    def is_too_near(self, rounds: Sequence[Paired], analyses: InterimAnalyses) -> bool:
        """Whether even the last look is likely to give no verdict, so that the cell may stop for futility."""
        if analyses.earlier or analyses.per_launch or self.criteria.min_part_speedup:
            return False  # Further rounds were asked for, or the forecast below does not cover the design.
        maximum = analyses.maximum
        if not (2 < len(rounds) < maximum and analyses.may_stop(len(rounds))):
            return False
        last_alpha = analyses.alpha(maximum)
        all_may_pass = True
        for criterion in self._criteria:
            headroom = self.headroom(rounds, criterion)
            at_last_look = headroom.after(maximum - headroom.units)
            shift = headroom.likely_shift(maximum)
            if shift - headroom.mean > at_last_look.margin(last_alpha, self.family):
                return False  # This criterion may yet reject.
            all_may_pass &= headroom.mean + shift > at_last_look.margin(last_alpha)
        return not all_may_pass


def _is_wide(interval: Interval) -> bool:
    return not (interval.low and interval.high) or interval.high > _WIDE * interval.low


def with_candidate(
    paired: Paired, latency_ms: float | None = None, throughput: float | None = None
) -> Paired:
    """The round as it would be if the candidate's figures were these."""
    candidate = paired.candidate
    if latency_ms is not None:
        candidate = candidate._replace(latency_ms=latency_ms)
    if throughput is not None:
        candidate = candidate._replace(throughput=throughput)
    return paired._replace(candidate=candidate)
