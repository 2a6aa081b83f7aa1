"""Things other than speculation that move a cell's speed. They block only a verdict that leans on them."""

from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding, Played, Status, ends_in_loop, finding_of
from paircard.figures import (
    CellData,
    Paired,
    latency_of,
    latency_speedup,
    length_ratio,
    total_tokens,
    ttft_of,
)
from paircard.verdict.speed import Judge

# Speculation may generate a few tokens past a stop; beyond this, someone else is using the server.
_TRAFFIC_RATIO, _TRAFFIC_PER_REQUEST = 1.2, 16


def self_comparison_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    if not data.evidence.plan.speculates:
        yield finding_of("inconclusive" if judge.wins(data.rounds) else "note", "no_speculation", case="any")


def shorter_answers_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Answers within the allowed difference can still be shorter by as much as the gain."""

    def per_token(paired: Paired) -> Paired:
        latency = paired.candidate.latency_ms / length_ratio(paired.baseline, paired.candidate)
        return paired._replace(candidate=paired.candidate._replace(latency_ms=latency))

    if judge.wins(data.rounds) and not judge.wins(scaled := list(map(per_token, data.rounds))):
        yield finding_of("inconclusive", "length_advantage", speedup=judge.interval(scaled, latency_speedup))


def pooled_tails_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A small round's p99 is only its maximum, and a rare slow request barely moves the mean of those."""
    records, criteria = data.records("candidate"), judge.criteria
    for measure, p99, limit in (
        ("latency", latency_of(records).p99, criteria.max_p99_latency_ms),
        ("ttft", ttft_of(records).p99, criteria.max_p99_ttft_ms),
    ):
        if limit and p99 and p99 > limit and judge.wins(data.rounds):
            yield finding_of("inconclusive", "tail_undecided", measure=measure, p99=p99, limit=limit)


def looping_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    looping = {pair[0].request for pair in data.replies if any(map(ends_in_loop, pair))}
    facts = {"looping": len(looping), "replies": len(data.replies)}
    clean = data.paired(keep=lambda pair: pair[0].request not in looping)
    if looping and judge.wins(data.rounds) and not judge.wins(clean):
        yield finding_of("inconclusive", "looping", **facts, speedup=judge.interval(clean, latency_speedup))
    else:
        yield finding_of("note" if looping else "pass", "looping", **facts)


def _troubles(data: CellData, played: Played) -> Iterator[tuple[str, dict[str, Any]]]:
    """The code of each thing that disturbed a load, and what it was."""
    arm, rises, records = played.place.arm, played.counter_rises or {}, data.evidence.records_of(played)
    if played.compilations:
        yield "compilation", {"arm": arm, "kernel": played.compilations[0]}
    if played.gpu and played.gpu.strangers:
        yield "gpu_shared", {}
    if arm == "baseline" and rises.get("preemptions"):
        yield "preemptions", {}
    ours = total_tokens(records)
    if ours and rises.get("generated", 0) > ours * _TRAFFIC_RATIO + _TRAFFIC_PER_REQUEST * len(records):
        yield "other_traffic", {"arm": arm}


def disturbance_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    hit: dict[str, set[int]] = {}
    first: dict[str, dict[str, Any]] = {}
    for played in (*data.plays("baseline"), *data.plays("candidate")):
        for code, facts in _troubles(data, played):
            hit.setdefault(code, set()).add(played.place.round)
            first.setdefault(code, facts)
    calm = [paired for paired in data.rounds if not any(paired.round in rounds for rounds in hit.values())]
    status: Status = (
        "note" if judge.verdict(data.rounds) in ("inconclusive", judge.verdict(calm)) else "inconclusive"
    )
    for code, facts in first.items():
        yield finding_of(status, code, **facts, hit=len(hit[code]), rounds=len(data.plays("baseline")))
    # The candidate's own preemptions are a real cost of the cache that the draft took.
    if count := sum((played.counter_rises or {}).get("preemptions", 0) for played in data.plays("candidate")):
        yield finding_of("note", "candidate_preemptions", count=count)
    elif not hit:
        yield finding_of("pass", "undisturbed")
