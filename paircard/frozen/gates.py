"""The gates of methods 1 and 2 that later methods have replaced."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

from paircard.evidence import Evidence, Finding, Played, Status, ends_in_loop, finding_of
from paircard.figures import ARMS, CellData, Paired, client_load, latency_speedup, length_ratio, total_tokens
from paircard.verdict import Estimate, Judge, baseline_finding, client_facts, greedy_answers_gate, setup_gate
from paircard_servers import model_identity

_TRAFFIC_RATIO, _TRAFFIC_PER_REQUEST = 1.2, 16


def setup_gate_2(evidence: Evidence) -> list[Finding]:
    def last_part(name: str) -> str:
        return PurePosixPath(model_identity(name)[0]).name.lower()

    return setup_gate(evidence, lambda one, other: last_part(one) == last_part(other))


def answers_gate_2(evidence: Evidence) -> Iterator[Finding]:
    yield from greedy_answers_gate(evidence)
    if evidence.whole("timed") and evidence.plan.sampling.temperature > 0:
        yield finding_of("note", "answers_not_tested")


def baseline_gate_1(data: CellData, _: Judge) -> Iterator[Finding]:
    """Method 1 takes any readable /metrics without drafts for proof."""
    yield baseline_finding(data.counters("baseline"))


def baseline_gate_2(data: CellData, _: Judge) -> Iterator[Finding]:
    counters = data.counters("baseline")
    yield baseline_finding(counters if data.shows_drafts("baseline") else None)


def speculation_gate_2(data: CellData, _: Judge) -> Iterator[Finding]:
    if not data.evidence.plan.speculates:
        return
    counters = data.counters("candidate")
    if counters is None or not data.shows_drafts("candidate"):
        yield finding_of("inconclusive", "speculation_unobserved")
    elif counters["draft_tokens"]:
        yield finding_of("pass", "speculated")
    else:
        told = "drafts" not in counters and any(r.draft_tokens == 0 for r in data.records("candidate"))
        yield finding_of("reject", "speculation_inactive", case="replies" if told else "counters")


def errors_gate_2(data: CellData, judge: Judge) -> Iterator[Finding]:
    limit, over, arms = judge.criteria.max_error_rate, [], []
    for arm in ARMS:
        records = data.records(arm)
        if failed := [record for record in records if record.error]:
            kinds = [f"{n} {kind}" for kind, n in sorted(Counter(str(r.error) for r in failed).items())]
            counts = {"failed": len(failed), "requests": len(records)}
            arms.append({"case": "arm", "arm": arm, **counts, "kinds": kinds, "first": failed[0].message})
            over += [arm] if len(failed) / len(records) > limit else []
    if "baseline" in over:
        yield finding_of("inconclusive", "baseline_errors", arms=arms, limit=limit)
    else:
        yield finding_of("reject" if over else "note" if arms else "pass", "errors", arms=arms, limit=limit)


def lengths_gate_2(data: CellData, judge: Judge) -> Iterator[Finding]:
    baseline, candidate = (total_tokens([pair[side] for pair in data.replies]) for side in (0, 1))
    if not baseline or candidate is None:
        yield finding_of("inconclusive", "length_unknown")
        return
    limit, change = judge.criteria.max_length_difference, candidate / baseline - 1
    facts = {"baseline": baseline, "candidate": candidate, "change": change, "limit": limit}
    if abs(change) <= limit + 1e-12:
        yield finding_of("pass", "length", **facts)
        return
    # Sampling makes lengths differ by chance, so it takes a bound to reject. Launches do not shift them.
    if logs := [math.log(length_ratio(paired.baseline, paired.candidate)) for paired in data.rounds]:
        estimate = Estimate.of(logs, [0] * len(logs), allowance=0.0)
        margin = estimate.margin(judge.alpha, judge.decisive_cells)
        if math.log(max(1 - limit, 1e-9)) - margin <= estimate.mean <= math.log(1 + limit) + margin:
            yield finding_of("inconclusive", "length_undecided", **facts)
            return
    yield finding_of("reject", "length_mismatch", **facts)


def client_gate_2(data: CellData, _: Judge) -> Iterator[Finding]:
    for arm in ARMS:
        load = client_load([played.timing for played in data.plays(arm)], data.records(arm))
        if load and load.lost_workers:
            yield finding_of("inconclusive", "worker_lost", arm=arm, lost=load.lost_workers)
            return
        if load and load.bound:
            case = "no_workers" if load.late_mean_ms is None else "workers"
            yield finding_of("inconclusive", "client_bound", case=case, arm=arm, effort=client_facts(load))
            return
    yield finding_of("pass", "client")


def shorter_answers_gate_2(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Answers within the allowed difference can still be shorter by as much as the gain."""

    def per_token(paired: Paired) -> Paired:
        latency = paired.candidate.latency_ms / length_ratio(paired.baseline, paired.candidate)
        return paired._replace(candidate=paired.candidate._replace(latency_ms=latency))

    if judge.wins(data.rounds) and not judge.wins(scaled := list(map(per_token, data.rounds))):
        yield finding_of("inconclusive", "length_advantage", speedup=judge.interval(scaled, latency_speedup))


def looping_gate_2(data: CellData, judge: Judge) -> Iterator[Finding]:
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


def disturbance_gate_2(data: CellData, judge: Judge) -> Iterator[Finding]:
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
