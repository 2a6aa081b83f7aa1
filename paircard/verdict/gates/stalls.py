"""Gates on the mean latency, which a few very slow requests can carry without widening any interval."""

from collections.abc import Iterator
from statistics import fmean

from paircard.evidence import Finding, finding_of
from paircard.figures import CellData, latency_of
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, poisson_bound
from paircard_loadgen import Record

# Fewer requests than this miss a stall that hits 1% of them too often, so a win is not yet taken.
FEWEST_REQUESTS_TO_WIN = 400


def missable_stall_share(requests: int) -> float | None:
    """A stall that hits this share of requests still escapes so many of them one time in twenty."""
    return 1 - ALPHA ** (1 / requests) if requests else None


def stalls_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A run that drew fewer stalls than usual looks both fast and sure of it. So their number is bounded."""
    if not judge.wins(data.rounds):
        return
    baseline, candidate = (latency_of(pair[side] for pair in data.replies).mean or 0 for side in (0, 1))
    stalled = {theirs.request: theirs for ours, theirs in data.replies if _excess(ours, theirs) > baseline}
    if candidate * min(1, judge.criteria.min_latency_speedup) > baseline:
        yield finding_of("inconclusive", "mean_worse", baseline=baseline, candidate=candidate)
    elif stalled:
        smooth = data.paired(keep=lambda pair: pair[0].request not in stalled)
        cost = fmean(record.latency_ms or 0 for record in stalled.values()) - candidate
        most = poisson_bound(len(stalled), judge.alpha) / len(data.replies)
        worst = [
            p._replace(candidate=p.candidate._replace(latency_ms=p.candidate.latency_ms + most * cost))
            for p in smooth
        ]
        facts = {
            "stalled": len(stalled),
            "replies": len(data.replies),
            "cost_ms": cost,
            "most": min(1.0, most),
        }
        yield finding_of("note" if judge.wins(worst) else "inconclusive", "stalls", **facts)
    seen = sum(len(load.records) for load in data.evidence.counted_loads() if load.place.arm == "candidate")
    if seen < FEWEST_REQUESTS_TO_WIN:
        yield finding_of("note", "few_requests", requests=seen, share=missable_stall_share(seen))


def _excess(ours: Record, theirs: Record) -> float:
    """Over what the baseline would have taken for as many tokens."""
    longer = max(1.0, (theirs.output_tokens or 1) / (ours.output_tokens or 1))
    return (theirs.latency_ms or 0) - (ours.latency_ms or 0) * longer
