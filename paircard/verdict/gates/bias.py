"""Things other than speculation that move a cell's speed. They block only a verdict that leans on them."""

from collections.abc import Iterator
from typing import Any

from paircard.evidence import CountedLoad, Finding, Status, ends_in_loop, finding_of
from paircard.figures import (
    CellData,
    Paired,
    counted_less,
    counted_more,
    latency_of,
    latency_speedup,
    length_ratio,
    ttft_of,
)
from paircard.verdict.speed import Judge


def self_comparison_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    if not data.evidence.pair.candidate.speculates:
        yield finding_of("inconclusive" if judge.wins(data.rounds) else "note", "no_speculation", case="any")


def shorter_answers_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Answers within the allowed difference can still be shorter by as much as the gain."""

    def per_token(paired: Paired) -> Paired:
        latency = paired.candidate.latency_ms / length_ratio(paired.baseline, paired.candidate)
        return paired._replace(candidate=paired.candidate._replace(latency_ms=latency))

    if judge.wins(data.rounds) and judge.leans_on(data.rounds, scaled := list(map(per_token, data.rounds))):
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
    if looping and judge.wins(data.rounds) and judge.leans_on(data.rounds, clean):
        facts["curable"] = len(clean) > 1 and judge.verdict(clean) == "inconclusive"
        yield finding_of("inconclusive", "looping", **facts, speedup=judge.interval(clean, latency_speedup))
    else:
        yield finding_of("note" if looping else "pass", "looping", **facts)


def _troubles(data: CellData, load: CountedLoad) -> Iterator[tuple[str, dict[str, Any]]]:
    """The code of each thing that disturbed a load, and what it was."""
    assert load.played is not None
    arm, played, rises = load.place.arm, load.played, load.played.counter_rises or {}
    if played.compilations:
        yield "compilation", {"arm": arm, "kernel": played.compilations[0]}
    if played.gpu and played.gpu.strangers:
        yield "gpu_shared", {}
    if arm == "baseline" and rises.get("preemptions"):
        yield "preemptions", {}
    # Counters that lag count too little in one load, and too much in the next.
    if counted_more(load) and not any(
        counted_less(one) for one in data.evidence.counted_loads() if one.place.arm == arm
    ):
        yield "other_traffic", {"arm": arm}


def disturbance_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    hit: dict[str, set[int]] = {}
    first: dict[str, dict[str, Any]] = {}
    for load in (*data.loads("baseline"), *data.loads("candidate")):
        for code, facts in _troubles(data, load):
            hit.setdefault(code, set()).add(load.place.round)
            first.setdefault(code, facts)
    calm = [paired for paired in data.rounds if not any(paired.round in rounds for rounds in hit.values())]
    status: Status = "inconclusive" if hit and judge.leans_on(data.rounds, calm) else "note"
    for code, facts in first.items():
        counts = {"hit": len(hit[code]), "rounds": len(data.plays("baseline"))}
        yield finding_of(status, code, **facts, **counts, curable=len(calm) > 1)
    # The candidate's own preemptions are a real cost of the cache that the draft took.
    if count := sum((played.counter_rises or {}).get("preemptions", 0) for played in data.plays("candidate")):
        yield finding_of("note", "candidate_preemptions", count=count)
    elif not hit:
        yield finding_of("pass", "undisturbed")
