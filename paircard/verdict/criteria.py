"""A plan's criteria on speed, and the facts of a criterion that passed, failed or is undecided."""

from collections.abc import Iterator
from typing import ClassVar, Literal, NamedTuple

import msgspec

from paircard.evidence import Facts, Status, Wording
from paircard.figures import (
    PairFigure,
    Ratio,
    RoundFigures,
    latency_speedup,
    latency_tail,
    throughput_ratio,
    ttft_ratio,
    ttft_tail,
)
from paircard.plan import DEFAULT_TOLERANCE, Criteria
from paircard.verdict.phrases import KEEP_THE_BASELINE, RESUME, interval_text
from paircard.verdict.statistics import Interval

# A limit that follows from a tolerance is no round number.
_LIMIT_DIGITS = 3
_NO_WORSE = 1 - DEFAULT_TOLERANCE
_KEEP_OR_WAIT = (
    f"{KEEP_THE_BASELINE} If your users can wait that long, the command rejudge applies another limit."
)


class Reading(msgspec.Struct, omit_defaults=True):
    """A criterion's figure beside its limit."""

    # The criterion's code, or "ttft_within" for a TTFT that has an absolute limit in place of a slack.
    case: str
    figure: Interval
    limit: float
    slack_ms: float | None = None
    within_ms: float | None = None

    def sentence(self) -> str:
        judged = _JUDGED_BY_CODE[self.case.removesuffix("_within")]
        bound = "at most" if judged.figure.lower_is_better else "at least"
        limit = round(self.limit, _LIMIT_DIGITS) or self.limit
        text = f"{judged.subject} is {interval_text(self.figure)}; the plan asks for {bound} {limit:g}"
        if self.slack_ms is not None:
            return f"{text}, or a rise under {self.slack_ms:g} ms."
        if self.within_ms is not None:
            return f"{text}, or a TTFT under {self.within_ms:g} ms."
        return f"{text}."


class CorrectedReading(msgspec.Struct):
    """A reading whose interval lies wholly on the bad side, beside the wider one that a rejection needs."""

    criterion: Reading
    wide: Interval
    family: int
    case: Literal["corrected"] = "corrected"

    @property
    def figure(self) -> Interval:
        return self.criterion.figure

    def sentence(self) -> str:
        return (
            f"{self.criterion.sentence()} A rejection needs the wider interval {interval_text(self.wide)}, "
            f"which allows for {self.family} chances to reject."
        )


class CriterionJudged(Facts):
    """A criterion passed or failed. Each subclass is one criterion."""

    category = "speed"
    figure: ClassVar[PairFigure]
    subject: ClassVar[str]
    remedy: ClassVar[str]
    criterion: Reading | CorrectedReading

    def wording(self, status: Status) -> Wording:
        return Wording(self.criterion.sentence(), self.remedy if status == "reject" else None)


class LatencyJudged(CriterionJudged):
    code = "latency"
    figure = latency_speedup
    subject = "Latency speed-up"
    remedy = KEEP_THE_BASELINE


class TtftJudged(CriterionJudged):
    code = "ttft"
    figure = ttft_ratio
    subject = "TTFT ratio"
    remedy = _KEEP_OR_WAIT


class ThroughputJudged(CriterionJudged):
    code = "throughput"
    figure = throughput_ratio
    subject = "Throughput ratio"
    remedy = KEEP_THE_BASELINE


class LatencyTailJudged(CriterionJudged):
    code = "p99_latency"
    figure = latency_tail
    subject = "The candidate's p99 latency in ms"
    remedy = _KEEP_OR_WAIT


class TtftTailJudged(CriterionJudged):
    code = "p99_ttft"
    figure = ttft_tail
    subject = "The candidate's p99 TTFT in ms"
    remedy = _KEEP_OR_WAIT


_JUDGED_BY_CODE = {judged.code: judged for judged in CriterionJudged.__subclasses__()}


class Undecided(Facts):
    code = "undecided"
    category = "speed"


class TooFewRounds(Undecided):
    case: Literal["few"] = "few"

    def wording(self, status: Status) -> Wording:
        return Wording("Fewer than two usable rounds.", "Raise load.rounds and load.max_rounds.")


class BetweenLooks(Undecided):
    criterion: Reading | CorrectedReading
    case: Literal["between"] = "between"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.criterion.sentence()} That is not yet a verdict: only planned looks decide.", RESUME
        )


class NotCleared(Undecided):
    """The interval holds the limit."""

    criterion: Reading | CorrectedReading
    # About how many more rounds would decide the cell.
    more: int | None
    case: Literal["more", "noisy", "near"]

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "more":
                remedy = (
                    f"More rounds would decide it (about {self.more}): raise load.max_rounds, and --resume."
                )
            case "noisy":
                remedy = (
                    "The measurements differ too much to tell. Raise workload.requests, and check for stalls "
                    "or other work on the machine."
                )
            case "near":
                remedy = (
                    "It is too near the limit for more rounds to decide; for launched servers, more "
                    "load.launches may. If the figure is good enough for you, the command rejudge applies "
                    "another limit."
                )
        return Wording(self.criterion.sentence(), remedy)


class Criterion(NamedTuple):
    """One of a plan's limits on a figure."""

    judged: type[CriterionJudged]
    limit: float
    # A TTFT above its ratio still passes if it rises by less than the slack, or stays within the time.
    slack_ms: float | None = None
    within_ms: float | None = None

    @property
    def figure(self) -> Ratio:
        return self.judged.figure

    def headroom(self, baseline: RoundFigures, candidate: RoundFigures) -> float:
        """A ratio that is above 1 on the good side of the limit."""
        if self.judged is TtftJudged:
            allowed_ms = (self.within_ms or 0) if self.slack_ms is None else baseline.ttft_ms + self.slack_ms
            return max(baseline.ttft_ms * self.limit, allowed_ms) / candidate.ttft_ms
        value = self.figure(baseline, candidate)
        return self.limit / value if self.judged.figure.lower_is_better else value / self.limit

    def reading(self, figure: Interval) -> Reading:
        case = self.judged.code if self.within_ms is None else f"{self.judged.code}_within"
        return Reading(case, figure, self.limit, self.slack_ms, self.within_ms)


def criteria_on_speed(criteria: Criteria, goodput_ttft_ms: float | None) -> Iterator[Criterion]:
    yield Criterion(LatencyJudged, criteria.min_latency_speedup)
    if criteria.max_ttft_ratio and criteria.ttft_slack_ms is None:
        yield Criterion(TtftJudged, criteria.max_ttft_ratio, within_ms=goodput_ttft_ms or 0)
    elif criteria.max_ttft_ratio:
        yield Criterion(TtftJudged, criteria.max_ttft_ratio, slack_ms=criteria.ttft_slack_ms)
    yield Criterion(ThroughputJudged, criteria.min_throughput_ratio)
    if criteria.max_p99_latency_ms:
        yield Criterion(LatencyTailJudged, criteria.max_p99_latency_ms)
    if criteria.max_p99_ttft_ms:
        yield Criterion(TtftTailJudged, criteria.max_p99_ttft_ms)


def no_worse(criteria: Criteria) -> Criteria:
    """The criteria where a schedule drafts as the baseline does. A higher limit on throughput still holds."""
    throughput = criteria.min_throughput_ratio
    if throughput <= Criteria().min_throughput_ratio:
        throughput = min(throughput, _NO_WORSE)
    return msgspec.structs.replace(
        criteria,
        min_latency_speedup=min(criteria.min_latency_speedup, _NO_WORSE),
        min_throughput_ratio=throughput,
        min_part_speedup=criteria.min_part_speedup and min(criteria.min_part_speedup, _NO_WORSE),
    )
