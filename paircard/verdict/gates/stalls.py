"""Gates on the mean latency, which a few very slow requests can carry without widening any interval."""

import math
from collections.abc import Iterator
from statistics import fmean

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import CellData, latency_of
from paircard.plan import FEWEST_REQUESTS_TO_WIN
from paircard.verdict.phrases import EQUAL_LENGTHS
from paircard.verdict.speed import Judge, with_candidate
from paircard.verdict.statistics import ALPHA, poisson_bound
from paircard_loadgen import Record


class MeanWorse(Facts):
    code = "mean_worse"
    category = "curable"
    baseline: float
    candidate: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"As measured, the candidate's mean latency is {self.candidate:,.0f} ms against "
            f"{self.baseline:,.0f} ms; it is faster only at equal lengths.",
            EQUAL_LENGTHS,
        )


class RequestsStalled(Facts):
    code = "stalls"
    category = "curable"
    worth_knowing = True
    stalled: int
    replies: int
    cost_ms: float
    # The upper bound on the share of requests that stall.
    most: float

    def wording(self, status: Status) -> Wording:
        observation = (
            f"{self.stalled} of the candidate's {self.replies} requests stalled, for {self.cost_ms:,.0f} ms "
            "on average."
        )
        if status == "note":
            return Wording(
                f"{observation} They are in its figures, and the gain would hold if {self.most:.1%} did."
            )
        return Wording(
            f"{observation} Up to {self.most:.1%} may, and that would undo the gain.",
            "Find the cause in the server's log, or send more requests.",
        )


class FewRequests(Facts):
    code = "few_requests"
    worth_knowing = True
    requests: int
    share: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"With {self.requests} judged requests in all, a stall that hits up to {self.share:.1%} of them "
            "may have been missed."
        )


def missable_stall_share(requests: int) -> float:
    """The share p of stalls that so many requests miss one time in twenty: (1 - p)^requests = ALPHA."""
    return 1 - math.pow(ALPHA, 1 / requests)


def stalls_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A run that drew fewer stalls than usual looks both fast and sure of it. So their number is bounded."""
    if not judge.wins(data.rounds):
        return
    baseline_ms = latency_of(pair[0] for pair in data.replies).mean or 0
    candidate_ms = latency_of(pair[1] for pair in data.replies).mean or 0
    stalled = [
        candidate for baseline, candidate in data.replies if _excess_ms(baseline, candidate) > baseline_ms
    ]
    if candidate_ms * min(1, judge.criteria.min_latency_speedup) > baseline_ms:
        yield MeanWorse(baseline_ms, candidate_ms).finding("inconclusive")
    elif stalled:
        yield _judge_stalls(data, judge, stalled, candidate_ms)
    loads = (load for load in data.evidence.counted_loads() if load.place.arm == "candidate")
    requests = sum(len(load.records) for load in loads)
    if requests < FEWEST_REQUESTS_TO_WIN:
        yield FewRequests(requests, missable_stall_share(requests)).finding("note")


def _judge_stalls(data: CellData, judge: Judge, stalled: list[Record], mean_ms: float) -> Finding:
    """The win must also hold with as many stalls as their Poisson bound allows."""
    by_request = {reply.request: reply for reply in stalled}
    cost_ms = fmean(reply.latency_ms or 0 for reply in by_request.values()) - mean_ms
    most_share = poisson_bound(len(by_request), judge.alpha) / len(data.replies)
    worst_case = [
        with_candidate(paired, latency_ms=paired.candidate.latency_ms + most_share * cost_ms)
        for paired in data.paired(keep=lambda pair: pair[0].request not in by_request)
    ]
    facts = RequestsStalled(len(by_request), len(data.replies), cost_ms, most=min(1.0, most_share))
    return facts.finding("note" if judge.wins(worst_case) else "inconclusive")


def _excess_ms(baseline: Record, candidate: Record) -> float:
    """The candidate's latency beyond what the baseline would have taken for as many tokens."""
    times_longer = max(1.0, (candidate.output_tokens or 1) / (baseline.output_tokens or 1))
    return (candidate.latency_ms or 0) - (baseline.latency_ms or 0) * times_longer
