"""Gates on the servers' prompt caches, which can make one arm look faster than it is."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from paircard.evidence import Finding, Status, finding_of
from paircard.figures import ARMS, CellData, cached_share, succeeded
from paircard.verdict.speed import Judge
from paircard_loadgen import Record

# Fresh prompts and a salt give both arms the same hits, give or take a block for each request.
_HIT_RATE_GAP = 0.05


def prefix_cache_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    counters = [data.counters(arm) for arm in ARMS]
    rates = [c["cache_hits"] / max(1, c["cache_queries"]) for c in counters if c and "cache_queries" in c]
    if len(rates) < 2:
        yield finding_of("note", "prefix_cache", case="unobserved")
    elif abs(rates[1] - rates[0]) <= _HIT_RATE_GAP:
        yield finding_of("pass", "prefix_cache")
    else:
        status: Status = "inconclusive" if judge.wins(data.rounds) and rates[1] > rates[0] else "note"
        yield finding_of(status, "prefix_cache", case="unequal", baseline=rates[0], candidate=rates[1])


def stale_cache_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    """For a cache that no salt empties, judged by what each reply says that it took from it."""
    replies = {arm: succeeded(data.records(arm)) for arm in ARMS}
    for arm, records in replies.items():
        # Also when both arms do: without prompts to read, the draft's cost in reading them is hidden.
        if (cached := sum(record.prompt_was_cached for record in records)) > _HIT_RATE_GAP * len(records):
            yield finding_of("inconclusive", "stale_cache", arm=arm, cached=cached, replies=len(records))
            return
    if data.evidence.pair.traffic.shares_prefixes(data.cell.workload):
        return  # Its hits are the service's own, and to lose them is a real cost.
    baseline, candidate = map(_hit_rate, replies.values())
    if baseline - candidate > _HIT_RATE_GAP and judge.verdict(data.rounds) == "reject":
        yield finding_of("inconclusive", "stale_cache", case="won", baseline=baseline, candidate=candidate)


def repeats_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """More requests under one cache salt than the file has rows: some found themselves in the cache."""
    checks = (finding for finding in data.evidence.header.checks if finding.code == "prompts_repeat")
    workload = data.evidence.pair.traffic.workload_named(data.cell.workload)
    rows = [f.facts["prompts"] for f in checks if f.facts.get("file") == Path(workload.file or "").name]
    if not rows or workload.has_sessions:
        return
    for load in data.loads("baseline"):
        salts = Counter(data.evidence.requests[record.request].cache for record in load.all_records)
        if (most := max(salts.values(), default=0)) > rows[0]:
            yield finding_of("inconclusive", "stale_cache", case="repeats", requests=most, prompts=rows[0])
            return


def lost_hits_gate(data: CellData, _: Judge) -> Iterator[Finding]:
    """A draft takes room in the cache, and some methods cannot use all of a cached prefix."""
    counters = [data.counters(arm) for arm in ARMS]
    rates = [c["cache_hits"] / c["cache_queries"] for c in counters if c and c["cache_queries"]]
    baseline, candidate = rates if rates[1:] else (_hit_rate(succeeded(data.records(arm))) for arm in ARMS)
    told = rates[1:] or any(record.cached_tokens is not None for record in data.records("candidate"))
    if told and baseline - candidate > _HIT_RATE_GAP:
        yield finding_of("note", "cache_hits_lost", baseline=baseline, candidate=candidate)


def _hit_rate(records: Sequence[Record]) -> float:
    return cached_share(records, sum(record.prompt_tokens or 0 for record in records)) or 0.0
