"""Gates on one cell's measurement: speculation, errors, lengths, stop rules and the client."""

from collections import Counter
from collections.abc import Iterator
from math import log

from paircard.evidence import Finding, Status
from paircard.figures import CellData, client_load, length_ratio, reply_pairs, succeeded, total_tokens
from paircard.plan import NO_SPECULATION
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import Estimate
from paircard_loadgen import Record

ARMS = ("baseline", "candidate")
_EXPOSE = "Let paircard reach vLLM's /metrics, with statistics on and no restart during the run."


def cell_gates(data: CellData, judge: Judge) -> Iterator[Finding]:
    yield from _speculation(data)
    yield _errors(data)
    yield _lengths(data, judge)
    yield from _stop_rules(data)
    yield _client(data)


def _speculation(data: CellData) -> Iterator[Finding]:
    baseline, candidate = map(data.counters, ARMS)
    # Method 1 took any readable /metrics without drafts for proof.
    if baseline is None or (data.evidence.header.method > 1 and not data.shows_drafts("baseline")):
        message = "The baseline's counters were unreadable or reset, so it may have speculated."
        yield Finding("inconclusive", "baseline_unobserved", message, _EXPOSE)
    elif drafted := baseline["draft_tokens"] or baseline["drafts"]:
        message = f"The baseline speculated too: it drafted {drafted} tokens."
        yield Finding(
            "inconclusive", "baseline_speculated", message, "Start the baseline without speculation."
        )
    else:
        yield Finding("pass", "baseline_plain", "The baseline made no drafts.")
    if data.evidence.plan.method == NO_SPECULATION:
        return
    if candidate is None or not data.shows_drafts("candidate"):
        message = "The candidate's counters were unreadable or reset, so nothing shows that it speculated."
        yield Finding("inconclusive", "speculation_unobserved", message, _EXPOSE)
    elif not candidate["draft_tokens"]:
        remedy = "Check its --speculative-config, and that the requests fit the draft's length limit."
        if "drafts" not in candidate and any(r.draft_tokens == 0 for r in data.records("candidate")):
            remedy = "Check llama.cpp's --model-draft and --spec-type, and its start-up log."
        yield Finding("reject", "speculation_inactive", "The candidate made no drafts.", remedy)
    else:
        yield Finding("pass", "speculated", "The candidate made drafts.")


def _errors(data: CellData) -> Finding:
    limit, over, told = data.evidence.plan.criteria.max_error_rate, [], []
    for arm in ARMS:
        records = data.records(arm)
        if failed := [record for record in records if record.error]:
            kinds = ", ".join(
                f"{n} {kind}" for kind, n in sorted(Counter(str(r.error) for r in failed).items())
            )
            told.append(
                f'The {arm} failed {len(failed)} of {len(records)} requests ({kinds}): "{failed[0].message}".'
            )
            over += [arm] if len(failed) / len(records) > limit else []
    if not over:
        return Finding("note" if told else "pass", "errors", " ".join(told) or "No request failed.")
    message, remedy = f"{' '.join(told)} The plan allows {limit:.1%}.", "Find the cause in the server's log."
    if "baseline" in over:
        return Finding("inconclusive", "baseline_errors", message, remedy)
    return Finding("reject", "errors", message, remedy)


def _lengths(data: CellData, judge: Judge) -> Finding:
    both = reply_pairs(*map(data.records, ARMS))
    baseline, candidate = (total_tokens([match[side] for match in both]) for side in (0, 1))
    if not baseline or candidate is None:
        remedy = "Use servers that answer and report usage in their streams."
        return Finding("inconclusive", "length_unknown", "The output tokens could not be counted.", remedy)
    limit, change = judge.criteria.max_length_difference, candidate / baseline - 1
    if abs(change) <= limit + 1e-12:
        return Finding("pass", "length", f"The output lengths agree within {limit:.0%}.")
    message = f"The candidate wrote {candidate} tokens for the baseline's {baseline} ({change:+.1%})."
    # Sampling makes lengths differ by chance, so it takes a bound to reject. Launches do not shift them.
    if logs := [log(length_ratio(paired.baseline, paired.candidate)) for paired in data.rounds]:
        estimate = Estimate.of(logs, [0] * len(logs), allowance=0.0)
        margin = estimate.margin(judge.alpha, judge.decisive_cells)
        if estimate.mean - margin <= log(1 + limit) and estimate.mean + margin >= log(max(1 - limit, 1e-9)):
            return Finding(
                "inconclusive", "length_undecided", message, "Send more requests, or set ignore_eos."
            )
    return Finding("reject", "length_mismatch", message, "Check that both arms serve one model the same way.")


def _stop_rules(data: CellData) -> Iterator[Finding]:
    sampling = data.evidence.plan.sampling

    def fault(record: Record) -> str | None:
        request = data.evidence.requests[record.request]
        stops = request.stops(sampling)
        if (record.output_tokens or 0) > request.max_tokens:
            return "ran past max_tokens"
        if any(stop in record.text for stop in stops) if record.past_stop is None else record.past_stop:
            return "ran past a stop string"
        if record.finish_reason not in ("stop", "length", "tool_calls"):
            return f"ended with finish reason {record.finish_reason!r}"
        if sampling.ignore_eos and not stops and record.finish_reason == "stop":
            return "stopped early despite ignore_eos"
        return None

    faults = {
        arm: [text for record in succeeded(data.records(arm)) if (text := fault(record))] for arm in ARMS
    }
    for arm, found in faults.items():
        if found:
            message = f"{len(found)} replies of the {arm} broke the stop rules; the first {found[0]}."
            status: Status = "inconclusive" if faults["baseline"] else "reject"
            yield Finding(status, "stop_rules", message, "See the records; try another engine version.")
    if not any(faults.values()):
        yield Finding("pass", "stop_rules", "Every reply kept to max_tokens and the stop rules.")


def _client(data: CellData) -> Finding:
    for arm in ARMS:
        load = client_load([played.timing for played in data.plays(arm)], data.records(arm))
        if load and load.lost_workers:
            message = (
                f"The client lost {load.lost_workers} workers, so the {arm} did not get the planned load."
            )
            return Finding("inconclusive", "worker_lost", message, "Check their machines, and run again.")
        if load and load.bound:
            lighter = "lower the concurrency" if load.late_mean_ms is None else "add --workers"
            message = f"The client held up the {arm}: {load}."
            return Finding("inconclusive", "client_bound", message, f"Free a core for it, or {lighter}.")
    return Finding("pass", "client", "The client kept up.")
