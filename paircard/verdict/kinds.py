"""A cell by kind of request. In a mix the kinds are its parts, and a plan may set a floor for them."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec

from paircard.evidence import Finding, finding_of
from paircard.figures import CellData, ReplyPair, latency_speedup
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


class ByKind:
    def __init__(self, data: CellData) -> None:
        def kind_of(match: ReplyPair) -> str:
            return data.evidence.requests[match[0].request].kind

        self._rounds = data.paired_by(kind_of)
        # The candidate's.
        self.replies: dict[str, list[Record]] = {}
        for match in sorted(data.replies, key=kind_of):
            self.replies.setdefault(kind_of(match), []).append(match[1])

    def results(self, judge: Judge) -> list[KindResult]:
        return [self._result(kind, replace(judge, alpha=ALPHA)) for kind in self.replies]

    def _result(self, kind: str, judge: Judge) -> KindResult:
        replies = self.replies[kind]
        counted = [r for r in replies if r.first_chunk_tokens is not None and r.later_chunks]
        chunks = sum(record.later_chunks for record in counted)
        tokens = sum(record.tokens_after_first_chunk or 0 for record in counted)
        drafted = sum(record.draft_tokens or 0 for record in replies)
        accepted = sum(record.accepted_tokens or 0 for record in replies) / drafted if drafted else None
        speedup = judge.interval(self._rounds.get(kind, []), latency_speedup)
        return KindResult(kind, len(replies), speedup, tokens / chunks if chunks else None, accepted)

    def floor_findings(self, judge: Judge) -> Iterator[Finding]:
        """Each kind is judged as the cell's latency is. Any can reject, so that takes wider bounds."""
        if (floor := judge.criteria.min_part_speedup) is None or not self.replies:
            return
        criteria = msgspec.structs.replace(judge.criteria, min_latency_speedup=floor)
        own = replace(judge, criteria=criteria, decisive_cells=judge.decisive_cells * len(self.replies))
        missed = []
        for kind in self.replies:
            found = own.findings(self._rounds.get(kind, []))[0]
            facts = {"kind": kind, "criterion": found.facts.get("criterion", {"case": "few_rounds"})}
            if found.status == "reject":
                missed.append(finding_of("reject", "part_speedup", **facts))
            elif found.status != "pass":
                missed.append(finding_of("inconclusive", "undecided", **facts, case="part"))
        yield from missed or [finding_of("pass", "part_speedup", parts=len(self.replies), limit=floor)]
