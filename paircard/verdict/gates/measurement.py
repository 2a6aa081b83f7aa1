"""Gates on one cell's measurement: the baseline, errors, lengths, stop rules and the client."""

import dataclasses
import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

from paircard.evidence import Finding, SetAside, Status, finding_of, ran_past_stop
from paircard.figures import (
    ARMS,
    CellData,
    ClientLoad,
    client_load,
    client_was_bound,
    length_ratio,
    succeeded,
    total_tokens,
)
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# The gate on lengths is met at every look, and rejects, so it is given little room for error.
_LENGTH_ALPHA = 0.0005


def baseline_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """Counters that lag would still show drafts sooner or later, so half of the rounds' will do."""
    rises = [played.counter_rises for played in data.plays("baseline")]
    counters, readable = data.counters("baseline"), [Counter(one) for one in rises if one is not None]
    if 2 * len(readable) >= len(rises):
        counters = (counters or Counter()) | sum(readable, Counter())
    yield baseline_finding(counters if data.shows_drafts("baseline") else None)


def baseline_finding(counters: Counter[str] | None) -> Finding:
    if counters is None:
        return finding_of("inconclusive", "baseline_unobserved")
    if drafted := counters["draft_tokens"] or counters["drafts"]:
        return finding_of("inconclusive", "baseline_speculated", drafted=drafted)
    return finding_of("pass", "baseline_plain")


def errors_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A limit that `rejudge` states holds for the rounds that were played again, too."""
    limit, over, arms, evidence = judge.criteria.max_error_rate, [], [], data.evidence
    aside = [entry.place for entry in evidence.entries(SetAside) if entry.place.cell == data.cell]
    stated = list(map(evidence.load_at, dict.fromkeys(aside))) if evidence.plan_sets("max_error_rate") else []
    for arm in ARMS:
        loads = [*data.loads(arm), *(load for load in stated if load.place.arm == arm)]
        records = [record for load in loads for record in load.all_records if not record.cut]
        if failed := [record for record in records if record.error]:
            kinds = [f"{n} {kind}" for kind, n in sorted(Counter(str(r.error) for r in failed).items())]
            counts = {"failed": len(failed), "requests": len(records)}
            arms.append({"case": "arm", "arm": arm, **counts, "kinds": kinds, "first": failed[0].message})
            over += [arm] if len(failed) / len(records) > limit else []
    if "baseline" in over:
        yield finding_of("inconclusive", "baseline_errors", arms=arms, limit=limit)
    else:
        yield finding_of("reject" if over else "note" if arms else "pass", "errors", arms=arms, limit=limit)


def lengths_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    replies = data.replies or data.all_replies  # An overloaded arm has only its lead-in to show.
    baseline, candidate = (total_tokens([pair[side] for pair in replies]) for side in (0, 1))
    if not baseline or candidate is None:
        yield finding_of("inconclusive", "length_unknown")
        return
    limit, change = judge.criteria.max_length_difference, candidate / baseline - 1
    facts = {"baseline": baseline, "candidate": candidate, "change": change, "limit": limit}
    if abs(change) <= limit + 1e-12:
        yield finding_of("pass", "length", **facts)
        return
    # Lengths differ by chance, so it takes a bound to reject. Launches do not shift them.
    if rounds := data.rounds_as_measured:
        estimate = dataclasses.replace(judge, attached=True).estimate(rounds, length_ratio)
        margin = estimate.margin(min(judge.alpha, _LENGTH_ALPHA), judge.decisive_cells)
        if not math.log(max(1 - limit, 1e-9)) - margin <= estimate.mean <= math.log(1 + limit) + margin:
            yield finding_of("reject", "length_mismatch", **facts)
            return
    yield finding_of("note" if rounds or data.lengths_vary else "inconclusive", "length_undecided", **facts)


def stop_rules_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    sampling = data.evidence.pair.traffic.sampling

    def fault(record: Record) -> dict[str, Any] | None:
        request = data.evidence.requests[record.request]
        stops = request.stops(sampling)
        if (record.output_tokens or 0) > request.max_tokens:
            return {"case": "past_max_tokens"}
        if ran_past_stop(record, stops):
            return {"case": "past_stop"}
        if record.finish_reason not in ("stop", "length", "tool_calls"):
            return {"case": "finish_reason", "reason": record.finish_reason}
        return (
            {"case": "early"}
            if sampling.ignore_eos and not stops and record.finish_reason == "stop"
            else None
        )

    faults = {arm: list(filter(None, map(fault, succeeded(data.records(arm))))) for arm in ARMS}
    status: Status = "inconclusive" if faults["baseline"] else "reject"
    for arm, own in faults.items():
        if own:
            yield finding_of(status, "stop_rules", case="broken", arm=arm, count=len(own), first=own[0])
    if not any(faults.values()):
        yield finding_of("pass", "stop_rules")


def client_facts(load: ClientLoad) -> dict[str, Any]:
    figures = {
        name: getattr(load, name) for name in ("cpu_share", "lag_mean_ms", "lag_max_ms", "late_mean_ms")
    }
    return {"case": "lag" if load.late_mean_ms is None else "late"} | figures


def client_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A hiccup of the client in a few rounds counts only if the verdict needs those rounds."""
    held_up = {load.place.round for arm in ARMS for load in data.loads(arm) if client_was_bound(load)}
    calm = [paired for paired in data.rounds if paired.round not in held_up]
    harmless = 0 < 3 * len(held_up) <= len(data.loads("baseline")) and not judge.leans_on(data.rounds, calm)
    for arm in ARMS:
        load = client_load([played.timing for played in data.plays(arm)], data.records(arm))
        if load and load.lost_workers:
            yield finding_of("inconclusive", "worker_lost", arm=arm, lost=load.lost_workers)
            return
        if load and load.bound:
            facts = {"case": "hiccup" if harmless else "workers", "arm": arm, "effort": client_facts(load)}
            yield finding_of("note" if harmless else "inconclusive", "client_bound", **facts)
            return
    yield finding_of("pass", "client")


def silence_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    if any(counts := [sum(record.silent for record in data.records(arm)) for arm in ARMS]):
        yield finding_of("note", "silent_replies", **dict(zip(ARMS, counts, strict=True)))
