"""Gates on one cell's measurement: speculation, errors, lengths, stop rules and the client."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from paircard.evidence import Finding, Status, finding_of, ran_past_stop
from paircard.figures import ARMS, CellData, ClientLoad, client_load, length_ratio, succeeded, total_tokens
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import Estimate
from paircard_loadgen import Record


def baseline_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    counters = data.counters("baseline")
    yield baseline_finding(counters if data.shows_drafts("baseline") else None)


def baseline_finding(counters: Counter[str] | None) -> Finding:
    if counters is None:
        return finding_of("inconclusive", "baseline_unobserved")
    if drafted := counters["draft_tokens"] or counters["drafts"]:
        return finding_of("inconclusive", "baseline_speculated", drafted=drafted)
    return finding_of("pass", "baseline_plain")


def speculation_gate(data: CellData, _: Judge) -> Iterator[Finding]:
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


def errors_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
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


def lengths_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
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


def stop_rules_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    sampling = data.evidence.plan.sampling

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
    return {"case": "lag" if load.late_mean_ms is None else "late"} | msgspec.structs.asdict(load)


def client_gate(data: CellData, _: Judge) -> Iterator[Finding]:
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
