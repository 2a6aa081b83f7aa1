"""Gates on whether the loads were steady: an arm that cannot hold a rate, and slots that do not add up."""

import dataclasses
import math
from collections.abc import Iterator

from paircard.evidence import Finding, finding_of
from paircard.figures import (
    ARMS,
    CellData,
    RoundFigures,
    latency_of,
    latency_speedup,
    length_ratio,
    throughput_ratio,
    ttft_of,
)
from paircard.verdict.speed import Judge

# Throughput and latency may part by this much, as a log-ratio, beyond what chance explains.
_APART = math.log(1.1)


def overload_finding(data: CellData) -> Finding | None:
    """In place of the speed criteria, where an arm was overloaded in most rounds and so has no latency."""
    rounds = len(data.loads("candidate"))
    baseline, candidate = (sum(load.overloaded for load in data.loads(arm)) for arm in ARMS)
    if rounds < 2 or 2 * max(baseline, candidate) <= rounds:
        return None
    facts = {"baseline": baseline, "candidate": candidate, "rounds": rounds}
    if not baseline:
        return finding_of("reject", "overloaded", **facts)
    criteria, records = data.evidence.pair.criteria, data.records("candidate")
    limits = (
        (latency_of(records).p99, criteria.max_p99_latency_ms),
        (ttft_of(records).p99, criteria.max_p99_ttft_ms),
    )
    if (
        candidate
        or not data.evidence.pair.candidate.speculates
        or any(limit and (p99 or 0) > limit for p99, limit in limits)
    ):
        return finding_of("inconclusive", "overloaded", **facts)
    return finding_of("pass", "overloaded", **facts)


def overloaded_rounds_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Such a round has no figures, and leaving it out flatters the arm that was overloaded."""
    baseline, candidate = (sum(load.overloaded for load in data.loads(arm)) for arm in ARMS)
    if (baseline or candidate) and overload_finding(data) is None:
        flattered = judge.verdict(data.rounds) == ("accept" if candidate > baseline else "reject")
        facts = {"baseline": baseline, "candidate": candidate, "rounds": len(data.loads("candidate"))}
        yield finding_of("inconclusive" if flattered else "note", "overloaded_rounds", **facts)


def littles_law_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """With every slot busy, requests a second times their mean latency is the same in both arms."""

    def apart(baseline: RoundFigures, candidate: RoundFigures) -> float:
        expected = latency_speedup(baseline, candidate) * length_ratio(baseline, candidate)
        return throughput_ratio(baseline, candidate) / expected

    rounds = data.rounds_as_measured
    if data.cell.rate or len(rounds) < 2 or not all(load.padding for load in data.loads("baseline")):
        return
    if any(data.evidence.requests[record.request].think_s for record in data.records("baseline")):
        return  # A slot is idle while its user thinks.
    found = dataclasses.replace(judge, attached=True).estimate(rounds, apart)
    if abs(found.mean) - found.margin(judge.alpha) <= _APART:
        yield finding_of("pass", "steady")
        return
    # Either figure may be the true one. The verdict stands if it would by each of them.
    factor, verdict = math.exp(found.mean), judge.verdict(data.rounds)
    readings = (
        [
            p._replace(candidate=p.candidate._replace(latency_ms=p.candidate.latency_ms / factor))
            for p in data.rounds
        ],
        [
            p._replace(candidate=p.candidate._replace(throughput=p.candidate.throughput / factor))
            for p in data.rounds
        ],
    )
    holds = verdict == "inconclusive" or all(judge.verdict(reading) == verdict for reading in readings)
    yield finding_of("note" if holds else "inconclusive", "not_steady", apart=factor - 1)
