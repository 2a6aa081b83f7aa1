"""A cell's whole rounds, gathered from the evidence and paired."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from paircard.evidence import Evidence, Played
from paircard.figures.measures import latency_of, succeeded, throughput_of, total_tokens, ttft_of
from paircard.plan import Cell
from paircard_loadgen import Record

# The two arms that a verdict compares.
ARMS = ("baseline", "candidate")
# One request's reply from each of two arms.
ReplyPair = tuple[Record, Record]


class RoundFigures(NamedTuple):
    """One arm in one round."""

    latency_ms: float
    ttft_ms: float
    throughput: float
    tokens: int
    p99_latency_ms: float
    p99_ttft_ms: float


class Paired(NamedTuple):
    round: int
    launch: int
    baseline: RoundFigures
    candidate: RoundFigures


Ratio = Callable[[RoundFigures, RoundFigures], float]


def latency_speedup(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return baseline.latency_ms / candidate.latency_ms


def ttft_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.ttft_ms / baseline.ttft_ms


def throughput_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.throughput / baseline.throughput


def length_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.tokens / baseline.tokens


def reply_pairs(one: Iterable[Record], other: Iterable[Record]) -> list[ReplyPair]:
    """The requests that succeeded in both arms, so that a failure cannot flatter a mean."""
    others = {record.request: record for record in succeeded(other)}
    return [(record, others[record.request]) for record in succeeded(one) if record.request in others]


def _reported(records: Sequence[Record]) -> Counter[str] | None:
    """Counters from what each reply said of itself; unknown if any said nothing."""
    if not records or any(record.draft_tokens is None for record in records):
        return None
    total = Counter(
        draft_tokens=sum(record.draft_tokens or 0 for record in records),
        accepted=sum(record.accepted_tokens or 0 for record in records),
    )
    if all(record.cached_tokens is not None and record.prompt_tokens for record in records):
        total["cache_hits"] = sum(record.cached_tokens or 0 for record in records)
        total["cache_queries"] = sum(record.prompt_tokens or 0 for record in records)
    return total


@dataclass(frozen=True)
class CellData:
    evidence: Evidence
    cell: Cell

    @cached_property
    def _plays(self) -> list[Played]:
        return [
            load.played
            for load in self.evidence.counted_loads()
            if load.played and load.place.cell == self.cell
        ]

    def plays(self, arm: str) -> list[Played]:
        return [played for played in self._plays if played.place.arm == arm]

    def records(self, arm: str) -> list[Record]:
        return [record for played in self.plays(arm) for record in self.evidence.records_of(played)]

    @cached_property
    def replies(self) -> list[ReplyPair]:
        return reply_pairs(*map(self.records, ARMS))

    def counters(self, arm: str) -> Counter[str] | None:
        """Summed over the rounds; unknown if any round's are."""
        if not self._counts_drafts(arm) and (reported := _reported(succeeded(self.records(arm)))):
            return reported
        total: Counter[str] = Counter()
        for played in self.plays(arm):
            if (counted := played.counter_rises) is None:
                return None
            total.update(counted)
        return total

    def shows_drafts(self, arm: str) -> bool:
        """Whether a count of no drafts means that there were none."""
        return self._counts_drafts(arm) or _reported(succeeded(self.records(arm))) is not None

    def _counts_drafts(self, arm: str) -> bool:
        return all(played.after and played.after.counts_drafts for played in self.plays(arm))

    @cached_property
    def rounds(self) -> list[Paired]:
        return self.paired()

    def paired(
        self,
        first: str = "baseline",
        second: str = "candidate",
        keep: Callable[[ReplyPair], bool] | None = None,
    ) -> list[Paired]:
        """Rounds with usable figures. `keep` narrows latency, TTFT and lengths, but not throughput."""
        seconds = {played.place.round: played for played in self.plays(second)}
        rounds = []
        for one in self.plays(first):
            if (other := seconds.get(one.place.round)) is None:
                continue
            both = reply_pairs(self.evidence.records_of(one), self.evidence.records_of(other))
            kept = [match for match in both if keep is None or keep(match)]
            left, right = self._figures(one, [m[0] for m in kept]), self._figures(other, [m[1] for m in kept])
            if left and right:
                rounds.append(Paired(one.place.round, one.place.launch, left, right))
        return rounds

    def _figures(self, played: Played, records: list[Record]) -> RoundFigures | None:
        latency, ttft, tokens = latency_of(records), ttft_of(records), total_tokens(records)
        throughput = throughput_of(self.evidence.records_of(played), played.timing.wall_s)
        if not (latency.mean and latency.p99 and ttft.p50 and ttft.p99 and throughput and tokens):
            return None
        return RoundFigures(latency.mean, ttft.p50, throughput, tokens, latency.p99, ttft.p99)
