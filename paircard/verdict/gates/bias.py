"""Things other than speculation that move a cell's speed. They block only a verdict that leans on them."""

from collections.abc import Iterator

import numpy as np

from paircard.evidence import Finding, Played, Status, is_looping
from paircard.figures import (
    CellData,
    Paired,
    ReplyPair,
    latency_speedup,
    length_ratio,
    reply_pairs,
    succeeded,
    total_tokens,
)
from paircard.plan import NO_SPECULATION
from paircard.verdict.gates.measurement import ARMS
from paircard.verdict.speed import Judge, interval_text

# Fresh prompts and a salt give both arms the same hits, give or take a block for each request.
HIT_RATE_GAP = 0.05
# Speculation may generate a few tokens past a stop; beyond this, someone else is using the server.
_TRAFFIC_RATIO, _TRAFFIC_PER_REQUEST = 1.2, 16


def bias_gates(data: CellData, judge: Judge) -> Iterator[Finding]:
    winning = judge.verdict(data.rounds) == "accept"
    if data.evidence.plan.method == NO_SPECULATION:
        message = "Neither arm speculates: this measures the baseline against itself."
        yield Finding(
            "inconclusive" if winning else "note", "no_speculation", message, "Any gain here is noise."
        )
    if winning:
        yield from _shorter_answers(data, judge)
        yield from _pooled_tails(data, judge)
    yield _looping(data, judge, winning)
    yield _prefix_cache(data, winning)
    yield from _disturbances(data, judge)


def _shorter_answers(data: CellData, judge: Judge) -> Iterator[Finding]:
    """Answers within the allowed difference can still be shorter by as much as the gain."""
    scaled = [
        p._replace(
            candidate=p.candidate._replace(
                latency_ms=p.candidate.latency_ms / length_ratio(p.baseline, p.candidate)
            )
        )
        for p in data.rounds
    ]
    if judge.verdict(scaled) != "accept":
        message = (
            f"Per output token the speed-up is only {interval_text(judge.interval(scaled, latency_speedup))}."
        )
        yield Finding("inconclusive", "length_advantage", message, "Set ignore_eos to compare equal lengths.")


def _pooled_tails(data: CellData, judge: Judge) -> Iterator[Finding]:
    """A small round's p99 is only its maximum, and a rare slow request barely moves the mean of those."""
    limits = {"latency": judge.criteria.max_p99_latency_ms, "ttft": judge.criteria.max_p99_ttft_ms}
    for name, limit in limits.items():
        values = [value for r in succeeded(data.records("candidate")) if (value := getattr(r, f"{name}_ms"))]
        if limit and (p99 := np.percentile(values, 99)) > limit:
            message = (
                f"Over all rounds the candidate's p99 {name} is {p99:.0f} ms; the plan allows {limit:g}."
            )
            yield Finding("inconclusive", "tail_undecided", message, "Send more requests in each round.")


def _looping(data: CellData, judge: Judge, winning: bool) -> Finding:
    def is_clean(match: ReplyPair) -> bool:
        return not any(is_looping(r.text) if r.looping is None else r.looping for r in match)

    both = reply_pairs(*map(data.records, ARMS))
    looping = len(both) - sum(map(is_clean, both))
    if not looping:
        return Finding("pass", "looping", "No reply ended in a loop.")
    message = f"{looping} of {len(both)} replies ended in a loop, which any draft predicts well."
    clean = data.paired(keep=is_clean)
    if winning and judge.verdict(clean) != "accept":
        message += f" Without them the speed-up is {interval_text(judge.interval(clean, latency_speedup))}."
        return Finding(
            "inconclusive", "looping", message, "Turn ignore_eos off, or sample as you do in service."
        )
    return Finding("note", "looping", f"{message} The verdict does not rest on them.")


def _prefix_cache(data: CellData, winning: bool) -> Finding:
    counters = [data.counters(arm) for arm in ARMS]
    rates = [c["cache_hits"] / max(1, c["cache_queries"]) for c in counters if c and "cache_queries" in c]
    if len(rates) < 2:
        return Finding("note", "prefix_cache", "Prefix-cache hits were not observed.")
    if abs(rates[1] - rates[0]) <= HIT_RATE_GAP:
        return Finding("pass", "prefix_cache", "Both arms hit the prefix cache alike.")
    status: Status = "inconclusive" if winning and rates[1] > rates[0] else "note"
    message = f"Prefix-cache hits were {rates[0]:.0%} in the baseline and {rates[1]:.0%} in the candidate."
    return Finding(status, "prefix_cache", message, "Give both the same cache settings, and restart them.")


def _troubles(data: CellData, played: Played) -> Iterator[tuple[str, str, str]]:
    """Code, what happened, remedy."""
    arm, counted = played.place.arm, played.counted or {}
    if played.compilations:
        yield "compilation", f"the {arm} compiled {played.compilations[0]}", "Play more rounds."
    if played.gpu and played.gpu.strangers:
        yield "gpu_shared", "another process used the GPU", "Run again on an idle GPU."
    if arm == "baseline" and counted.get("preemptions"):
        yield (
            "preemptions",
            "the baseline preempted requests",
            "Give it more KV cache, or lower the concurrency.",
        )
    records = data.evidence.records_of(played)
    ours = total_tokens(records)
    if ours and counted.get("generated", 0) > ours * _TRAFFIC_RATIO + _TRAFFIC_PER_REQUEST * len(records):
        yield "other_traffic", f"the {arm} also served someone else", "Take both servers out of service."


def _disturbances(data: CellData, judge: Judge) -> Iterator[Finding]:
    hit: dict[str, set[int]] = {}
    told: dict[str, tuple[str, str]] = {}
    for played in (*data.plays("baseline"), *data.plays("candidate")):
        for code, what, remedy in _troubles(data, played):
            hit.setdefault(code, set()).add(played.place.round)
            told.setdefault(code, (what, remedy))
    calm: list[Paired] = [p for p in data.rounds if not any(p.round in rounds for rounds in hit.values())]
    holds = judge.verdict(data.rounds) in ("inconclusive", judge.verdict(calm))
    for code, (what, remedy) in told.items():
        message = f"In {len(hit[code])} of {len(data.plays('baseline'))} rounds {what}."
        if holds:
            yield Finding("note", code, f"{message} No verdict rests on those rounds.")
        else:
            yield Finding("inconclusive", code, f"{message} The others do not decide the cell.", remedy)
    # The candidate's own preemptions are a real cost of the cache that the draft took.
    if count := sum((played.counted or {}).get("preemptions", 0) for played in data.plays("candidate")):
        message = f"The candidate preempted requests {count} times; that cost is in its figures."
        yield Finding(
            "note", "candidate_preemptions", message, "Give it more KV cache, or lower the concurrency."
        )
    elif not hit:
        yield Finding("pass", "undisturbed", "No compilation, preemption or other user was seen in a round.")
