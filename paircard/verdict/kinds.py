"""A cell by kind of request. In a mix the kinds are its parts, and a plan may set a floor for them."""

from dataclasses import replace
from typing import Literal

import msgspec

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import CellData, ReplyPair, latency_speedup
from paircard.verdict.criteria import CorrectedReading, Criterion, LatencyJudged, Reading, Undecided
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Interval
from paircard_loadgen import Record


class KindResult(msgspec.Struct, frozen=True):
    kind: str
    requests: int
    latency_speedup: Interval
    # The candidate's, after the first chunk. It stands in where replies do not tell their own acceptance.
    tokens_per_chunk: float | None
    acceptance_rate: float | None


class PartsAboveFloor(Facts):
    code = "part_speedup"
    category = "speed"
    parts: int
    limit: float

    def wording(self, status: Status) -> Wording:
        return Wording(f"Each of the {self.parts} parts has a latency speed-up of at least {self.limit:g}.")


class PartBelowFloor(Facts):
    code = "part_speedup"
    category = "speed"
    kind: str
    criterion: Reading | CorrectedReading

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The part {self.kind!r} is below its floor. {self.criterion.sentence()}",
            "Keep the baseline here, or serve that part apart.",
        )


class NoReading(msgspec.Struct):
    case: Literal["few_rounds"] = "few_rounds"

    def sentence(self) -> str:
        return "It came in fewer than two rounds."


class PartUndecided(Undecided):
    kind: str
    criterion: Reading | CorrectedReading | NoReading
    case: Literal["part"] = "part"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The part {self.kind!r} has not cleared its floor. {self.criterion.sentence()}",
            "Raise workload.requests, or load.max_rounds.",
        )


class ByKind:
    def __init__(self, data: CellData) -> None:
        def kind_of(pair: ReplyPair) -> str:
            return data.evidence.requests[pair[0].request].kind

        self._rounds = data.paired_by(kind_of)
        self.candidate_replies: dict[str, list[Record]] = {}
        for pair in sorted(data.replies, key=kind_of):
            self.candidate_replies.setdefault(kind_of(pair), []).append(pair[1])

    def results(self, judge: Judge) -> list[KindResult]:
        single_look = replace(judge, alpha=ALPHA)  # Nothing stops on these intervals.
        return [self._result(kind, single_look) for kind in self.candidate_replies]

    def _result(self, kind: str, judge: Judge) -> KindResult:
        replies = self.candidate_replies[kind]
        counted = [reply for reply in replies if reply.first_chunk_tokens is not None and reply.later_chunks]
        chunks = sum(reply.later_chunks for reply in counted)
        tokens = sum(reply.tokens_after_first_chunk or 0 for reply in counted)
        drafted = sum(reply.draft_tokens or 0 for reply in replies)
        accepted = sum(reply.accepted_tokens or 0 for reply in replies)
        return KindResult(
            kind=kind,
            requests=len(replies),
            latency_speedup=judge.interval(self._rounds.get(kind, []), latency_speedup),
            tokens_per_chunk=tokens / chunks if chunks else None,
            acceptance_rate=accepted / drafted if drafted else None,
        )

    def floor_findings(self, judge: Judge) -> list[Finding]:
        """Each kind is judged as the cell's latency is. Any can reject, so that takes wider bounds."""
        floor = judge.criteria.min_part_speedup
        parts = len(self.candidate_replies)
        if floor is None or not parts:
            return []
        criterion = Criterion(LatencyJudged, floor)
        part_judge = replace(judge, decisive_cells=judge.decisive_cells * parts)
        misses = []
        for kind in self.candidate_replies:
            rounds = self._rounds.get(kind, [])
            status = part_judge.status(rounds, criterion)
            if status == "reject":
                misses.append(PartBelowFloor(kind, part_judge.reading(rounds, criterion)).finding(status))
            elif status == "inconclusive":
                reading = part_judge.reading(rounds, criterion) if len(rounds) > 1 else NoReading()
                misses.append(PartUndecided(kind, reading).finding(status))
        return misses or [PartsAboveFloor(parts, floor).finding("pass")]
