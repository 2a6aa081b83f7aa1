"""A card's opening: what to do and at which loads, the gain, and its price."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import Finding
from paircard.figures import ARMS, Size
from paircard.plan import Cell
from paircard.report.capacity import sizing_sentences
from paircard.report.change import change_in_words, switches_speculation_on
from paircard.verdict import (
    ALPHA,
    REASONS,
    CacheHitsLost,
    Card,
    CellResult,
    ContextReduced,
    LatencyJudged,
    NotRecorded,
    RanShortOfWithheldKv,
    RequestsChanged,
    ScheduledLikeBaseline,
    StillReasoning,
    SwitchPoint,
    TraceTextSupplied,
    TtftJudged,
    interval_text,
    is_about_speed,
)
from paircard_loadgen import NEUTRAL_SAMPLING, Sampling
from paircard_servers import SCHEDULE

# So many losing parts are named.
_MOST_PARTS = 5
# A smaller fall in KV capacity would be shown as 0%.
_LEAST_KV_FALL = 0.005
_SAMPLING_SOURCES = {
    "command": "the serving command",
    "engine": "the engine's default",
    "model": "the model's generation config",
    "plan": "the plan",
    "server": "the server's configuration",
}


class _Words(NamedTuple):
    """How the advice speaks of one kind of change."""

    switch: str
    keep: str
    # It follows "Do not", "can" and "So".
    verb: str
    passes: str
    fails: str


def _words(card: Card) -> _Words:
    if card.criteria.tolerance:
        passes = f"nothing gets worse by more than {card.criteria.tolerance * 100:g}%"
        return _Words("Go ahead", "Keep what you have", "switch", passes, "it is worse than the plan allows")
    if switches_speculation_on(card):
        return _Words("Turn it on", "Leave it off", "turn it on", "it pays", "it does not pay")
    return _Words("Switch", "Keep what you have", "switch", "it pays", "it does not pay")


def advised(card: Card) -> Card:
    return replace(card, advice=" ".join(_sentences(card)))


def sampling_sentence(sampling: Sampling, sampling_from: Mapping[str, str]) -> str:
    """How the requests sample, and what says so."""
    subject = "Requests"
    if "rows" in sampling_from:
        subject = "Rows that state their own sampling keep it. Any other requests"
    if not sampling.temperature and "temperature" not in sampling_from:
        return (
            f"{subject} are greedy, since nothing shows how the service samples. If it does, it gains less: "
            "state sampling.temperature."
        )
    in_effect = {
        name: value for name, value in sampling.fields().items() if _has_effect(sampling, name, value)
    }
    sources = dict.fromkeys(sampling_from[name] for name in in_effect if name in sampling_from)
    set_by = " and ".join(_SAMPLING_SOURCES[source] for source in sources or ["plan"])
    if not sampling.temperature:
        return f"{subject} are greedy, as set by {set_by}."
    values = ", ".join(f"{name} {value:g}" for name, value in in_effect.items())
    return f"{subject} sample at {values}, as set by {set_by}."


def _has_effect(sampling: Sampling, name: str, value: float) -> bool:
    """Under greedy decoding only the penalties change which token is chosen."""
    if name == "temperature":
        return True
    return value not in (0, NEUTRAL_SAMPLING[name]) and bool(
        sampling.temperature or name.endswith("_penalty")
    )


def load_in_words(point: SwitchPoint) -> str:
    if point.rate:
        return f"{point.rate:g} requests a second"
    return _concurrent_requests([point.concurrency])


def is_clearly_faster(card: Card, cell: CellResult) -> bool:
    """Whether its latency passed and no gate puts that figure in doubt, whatever else is undecided."""
    findings = (*card.findings, *cell.findings)
    passed = any(finding.code == LatencyJudged.code and finding.status == "pass" for finding in findings)
    return passed and all(is_about_speed(finding) for finding in findings if finding.blocks)


def _sentences(card: Card) -> Iterator[str]:
    ending = next((ending for ending in card.endings if ending.blocks), None)
    fault = next((finding for finding in card.findings if finding.status == "reject"), None)
    if ending:
        yield f"Do not decide on this run. {ending.message} {ending.remedy}"
    elif fault and card.cells:
        yield f"Do not deploy it. {fault.message}"
    elif fault:
        yield f"Fix the plan: this pair cannot run. {fault.message}"
    elif card.self_comparison and not card.criteria.tolerance:
        yield "There is nothing to turn on: this measures the baseline against itself."
    else:
        yield from _by_capacity(card) if card.criteria.goal == "capacity" else _by_load(card)
        yield from _sizing(card)
        yield from _losing_parts(card)
        yield from _never_answered(card)
        yield _how_it_sampled(card)
        yield from (finding.message for finding in card.findings if TraceTextSupplied.of(finding))
        yield from (finding.message for finding in card.findings if RequestsChanged.of(finding))
    if not switches_speculation_on(card) and not card.self_comparison:
        yield f"The change: {change_in_words(card)}."
    elif card.self_comparison and card.criteria.tolerance:
        yield "The arms do not differ: this measures the baseline against itself."
    if card.measured_by_method != card.method:
        yield (
            f"The evidence was measured by method {card.measured_by_method}, and is judged here by method "
            f"{card.method}."
        )
    if card.rejudged_with:
        yield (
            "These criteria were chosen after the measurement, so the error rate is not assured: "
            f"{', '.join(card.rejudged_with)}."
        )
    if card.error_rate > ALPHA:
        yield f"The run went on past its planned rounds, so its error rate is {card.error_rate:.1%}."


def _how_it_sampled(card: Card) -> str:
    for finding in card.findings:
        if NotRecorded.of(finding) == NotRecorded("served_sampling"):
            return finding.message
    return sampling_sentence(card.sampling, card.sampling_from)


def _by_capacity(card: Card) -> Iterator[str]:
    words = _words(card)
    reason = card.reasons[0]
    if card.verdict == "accept":
        yield f"{words.switch}: it serves more within your limits."
    elif card.verdict == "reject":
        yield (
            f"{words.keep}: it serves less within your limits."
            if is_about_speed(reason)
            else "Do not deploy it."
        )
    else:
        yield "Do not switch yet: it is undecided."
    is_of_a_cell = reason.workload is not None
    yield f"On {Cell.of(reason)}: {reason.message}" if is_of_a_cell else reason.message


def _sizing(card: Card) -> Iterator[str]:
    """Not where a fault or a doubt of the measurement would make the capacities mislead."""
    if any(finding.blocks for finding in card.findings) or any(map(_spoils_capacity, card.cells)):
        return
    if card.verdict == "accept" and any(itertools.starmap(_serves_less, itertools.pairwise(card.sizing))):
        yield "But a busy server serves less with it."
    yield from sizing_sentences(card.sizing, card.limits)
    if any(size.limited_by == "unfinished" for size in card.sizing):
        yield "To finish the search, run again with --resume."


def _spoils_capacity(cell: CellResult) -> bool:
    """Someone else's load, or less KV cache than in service, makes a server seem smaller than it is."""
    codes = [finding.code for finding in cell.findings if finding.blocks]
    is_hampered = any(
        REASONS.get(code) == "disturbance" or code == RanShortOfWithheldKv.code for code in codes
    )
    return is_hampered or _has_fault(cell)


def _serves_less(baseline: Size, candidate: Size) -> bool:
    if (baseline.arm, candidate.arm) != ARMS or baseline.gpus_per_replica != candidate.gpus_per_replica:
        return False
    most = 0 if candidate.limited_by == "no_load" else candidate.rate.high or math.inf
    return most < (baseline.rate.low or 0)


def _by_load(card: Card) -> Iterator[str]:
    """It opens with what the verdict says of the pair as planned, since one server meets every load."""
    decisive = [cell for cell in card.cells if cell.decisive]
    accepted = [cell for cell in decisive if cell.verdict == "accept"]
    rejected = [cell for cell in decisive if cell.verdict == "reject"]
    undecided = [cell for cell in decisive if cell.verdict == "inconclusive"]
    changed = [cell for cell in accepted if not cell.has(ScheduledLikeBaseline.code)]
    unchanged = [cell for cell in accepted if cell.has(ScheduledLikeBaseline.code)]
    won = changed or unchanged
    if card.verdict == "accept":
        up_to = f" up to {load_in_words(card.pays_up_to)}" if card.pays_up_to else ""
        yield f"{_words(card).switch}{up_to}: {_words(card).passes} {_where(card, won)}."
        yield from _gains(card, won)
        if changed and unchanged:
            deed = "turns drafts off" if switches_speculation_on(card) else "drafts as the baseline does"
            yield f"Its schedule {deed} {_where(card, unchanged)}, and does no harm there."
    if rejected:
        yield from _losses(card, rejected)
    if undecided:
        opening = "It is undecided" if rejected else "Do not switch yet: it is undecided"
        yield f"{opening} {_where(card, undecided)}."
        yield from _open_questions(card, undecided)
    if won and card.verdict != "accept" and not any(map(_has_fault, rejected)):
        yield from _partial_gain(card, won)
    yield from _end_of_gain(card)
    uncounted = [cell for cell in card.cells if not cell.decisive and cell not in card.past_gain]
    if slower := [cell for cell in uncounted if (cell.latency_speedup.high or 1) < 1]:
        yield f"It is slower {_where(card, slower)}, which the plan does not count."


def _end_of_gain(card: Card) -> Iterator[str]:
    """Where a sweep's gain ends on each workload, and what to do about the heavier loads."""
    past = card.past_gain
    for workload in dict.fromkeys(cell.workload for cell in past):
        first, *heavier = (cell for cell in past if cell.workload == workload)
        won = (cell for cell in card.cells if cell.workload == workload and cell.decisive and not cell.rate)
        last_won = max(Cell.of(cell).size for cell in won if cell.verdict == "accept")
        if first.verdict == "reject":
            yield f"The gain ends between {last_won} and {first.concurrency} concurrent requests."
        else:
            yield f"Above {last_won} concurrent requests the gain is not shown."
        yield _first_reason(card, first) if first.rounds else f"{Cell.of(first)} was not played."
        worst = min([first, *heavier], key=lambda cell: cell.latency_speedup.value or math.inf)
        if worst is not first:
            yield f"On {Cell.of(worst)} the speed-up is {interval_text(worst.latency_speedup)}."
    if past and card.verdict == "accept":
        yield _only_up_to_there(card) if card.pays_up_to else "It does no harm at the heavier loads."


def _only_up_to_there(card: Card) -> str:
    """A sweep's advice names the load again, since other loads were named in between."""
    load = load_in_words(card.pays_up_to) if card.pays_up_to and card.verdict == "accept" else None
    if SCHEDULE not in (card.deploy_command or ""):
        return f"So {_words(card).verb} only on servers that stay at or below {load or 'that load'}."
    deed = "drafts" if switches_speculation_on(card) else "has the new length"
    return (
        f"The schedule below {deed} only up to {load or 'there'}. It was not measured, so put it in the plan "
        f"and run that before you deploy it{' where the load goes higher' if load else ''}."
    )


def _losses(card: Card, rejected: list[CellResult]) -> Iterator[str]:
    words = _words(card)
    if card.pays_up_to:
        advice = f"Do not {words.verb} as planned"
    elif _gaining_workloads(card):
        advice = f"{words.keep} on a server that carries all this traffic"
    else:
        advice = words.keep
    yield f"{advice}: {words.fails} {_where(card, rejected)}."
    # A fault is named first, and otherwise the greatest loss.
    worst = min(rejected, key=lambda cell: (not _has_fault(cell), cell.latency_speedup.value or 0))
    yield _loss(card, worst)
    yield from (finding.message for finding in worst.findings if finding.code == CacheHitsLost.code)


def _loss(card: Card, cell: CellResult) -> str:
    reason = next(finding for finding in cell.findings if finding.status == "reject")
    if is_clearly_faster(card, cell):
        return f"{_gain(cell)} But it misses a limit. {reason.message}"
    if cell.latency_ms and reason.code == LatencyJudged.code:
        return (
            f"{_latencies(cell)}, a speed-up of {cell.latency_speedup.value:.2f} where the plan asks for "
            f"{card.criteria.min_latency_speedup:.3g}."
        )
    return _first_reason(card, cell)


def _open_questions(card: Card, undecided: list[CellResult]) -> Iterator[str]:
    faster = [cell for cell in undecided if is_clearly_faster(card, cell)]
    if faster:
        speedups = [cell.latency_speedup.value or 0 for cell in faster]
        ends = dict.fromkeys([f"{min(speedups):.2f}", f"{max(speedups):.2f}"])
        if card.criteria.tolerance:
            yield f"Latency is within the tolerance {_where(card, faster)}."
        else:
            yield f"Answers are clearly faster {_where(card, faster)}, by {' to '.join(ends)}x."
    first = undecided[0]
    yield _first_reason(card, first)
    if first in faster and not first.has(TtftJudged.code):
        yield f"There the first token comes {_first_token(first)}."


def _first_reason(card: Card, cell: CellResult) -> str:
    reason = next(finding for finding in (*card.findings, *cell.findings) if finding.status == cell.verdict)
    return f"On {Cell.of(cell)}: {reason.message}" if reason.workload else reason.message


def _has_fault(cell: CellResult) -> bool:
    return any(finding.status == "reject" and not is_about_speed(finding) for finding in cell.findings)


def _gaining_workloads(card: Card) -> list[str]:
    """The workloads that are accepted at every decisive load. A fault anywhere rules them all out."""
    decisive = [cell for cell in card.cells if cell.decisive]
    if any(map(_has_fault, decisive)):
        return []
    not_gaining = {cell.workload for cell in decisive if cell.verdict != "accept"}
    return list(dict.fromkeys(cell.workload for cell in decisive if cell.workload not in not_gaining))


def _partial_gain(card: Card, won: list[CellResult]) -> Iterator[str]:
    words = _words(card)
    if point := card.pays_up_to:
        yield f"{words.passes.capitalize()} up to {load_in_words(point)}."
        yield from _gains(card, [cell for cell in won if _is_within(cell, point)] or won)
        yield _only_up_to_there(card)
    else:
        yield f"{words.passes.capitalize()} {_where(card, won)}."
        yield from _gains(card, won)
    if workloads := _gaining_workloads(card):
        yield f"A server that carries only {_quoted(workloads)} can {words.verb}."


def _is_within(cell: CellResult, point: SwitchPoint) -> bool:
    limit = (point.rate or 0) if cell.rate else point.concurrency
    return Cell.of(cell).size <= limit


def _gains(card: Card, won: list[CellResult]) -> Iterator[str]:
    """Each workload's gain at the heaviest load that it wins, and then the price."""
    lightest_first = sorted(won, key=lambda cell: (bool(cell.rate), Cell.of(cell).size))
    heaviest = {cell.workload: cell for cell in lightest_first}.values()
    for cell in heaviest:
        if cell.latency_ms:
            yield _gain(cell)
        else:
            yield f"On {Cell.of(cell)}, the candidate keeps up and the baseline is overloaded."
    stated_rise_ms = max((_ttft_rise_ms(cell) for cell in heaviest if cell.ttft_ms), default=0)
    most_delayed = max((cell for cell in won if cell.ttft_ms), key=_ttft_rise_ms, default=None)
    if most_delayed and _ttft_rise_ms(most_delayed) > max(0, stated_rise_ms):
        rise_ms = _ttft_rise_ms(most_delayed)
        yield f"The first token is delayed most on {Cell.of(most_delayed)}, by {rise_ms:,} ms."
    yield from _gpus_taken(card, won)
    yield from _capacity_lost(card)


def _gpus_taken(card: Card, won: list[CellResult]) -> Iterator[str]:
    """Only a closed loop at its heaviest shows what a GPU yields: a rate fixes the throughput."""
    cell = max(won, key=lambda cell: (not cell.rate, Cell.of(cell).size))
    if cell.throughput_per_gpu_ratio:
        before, after = (card.resources[arm].gpu_count for arm in ("baseline", "candidate"))
        yield (
            f"It takes {after} {'GPU' if after == 1 else 'GPUs'} instead of {before}. On {Cell.of(cell)}, "
            f"the throughput of each is {interval_text(cell.throughput_per_gpu_ratio)} times the baseline's."
        )


def _capacity_lost(card: Card) -> Iterator[str]:
    kv_tokens = {arm: resources.kv_tokens_in_service for arm, resources in card.resources.items()}
    baseline = kv_tokens.get("baseline")
    candidate = kv_tokens.get("candidate")
    if baseline and candidate and 1 - candidate / baseline >= _LEAST_KV_FALL:
        yield f"KV capacity falls {1 - candidate / baseline:.0%}."
    if reductions := ContextReduced.among(card.findings):
        # The last is what the servers showed, and an earlier one what the checks expected.
        context = reductions[-1]
        yield f"The longest context falls from {context.baseline:,} to {context.candidate:,} tokens."


def _gain(cell: CellResult) -> str:
    speedup = cell.latency_speedup
    is_faster = (speedup.low or 0) > 1
    ratio = f"{speedup.value:.2f}x faster" if is_faster else f"a speed-up of {speedup.value:.2f}"
    return f"{_latencies(cell)} ({ratio}), and the first token comes {_first_token(cell)}."


def _latencies(cell: CellResult) -> str:
    answers = "answers of equal length" if cell.sampled else "answers"
    return (
        f"On {Cell.of(cell)}, {answers} take {cell.latency_ms['candidate']:,.0f} ms instead of "
        f"{cell.latency_ms['baseline']:,.0f} ms"
    )


def _ttft_rise_ms(cell: CellResult) -> int:
    return round(cell.ttft_ms["candidate"] - cell.ttft_ms["baseline"])


def _first_token(cell: CellResult) -> str:
    rise_ms = _ttft_rise_ms(cell)
    if not rise_ms:
        return "as soon"
    return f"{rise_ms:,} ms later" if rise_ms > 0 else f"{-rise_ms:,} ms sooner"


def _losing_parts(card: Card) -> Iterator[str]:
    """Names each part that is slower at its worst, in the cells that are not turned off anyway."""
    cells = [
        cell for cell in card.cells if cell.decisive and cell.verdict != "reject" and len(cell.kinds) > 1
    ]
    losses = [(part, cell) for cell in cells for part in cell.kinds if (part.latency_speedup.high or 1) < 1]
    worst_by_kind: dict[str, str] = {}
    for part, cell in sorted(losses, key=lambda loss: loss[0].latency_speedup.value or 0):
        text = f"{part.kind!r} at {interval_text(part.latency_speedup)} on {Cell.of(cell)}"
        worst_by_kind.setdefault(part.kind, text)
    if not worst_by_kind:
        return
    subject = f"{len(worst_by_kind)} parts are" if len(worst_by_kind) > 1 else "one part is"
    named = list(worst_by_kind.values())[:_MOST_PARTS]
    if len(worst_by_kind) > _MOST_PARTS:
        named.append("and more")
    yield f"But {subject} slower with it: {'; '.join(named)}."


def _never_answered(card: Card) -> Iterator[str]:
    findings_by_workload: dict[str, Finding] = {
        cell.workload: finding
        for cell in card.cells
        for finding in cell.findings
        if finding.code == StillReasoning.code
    }
    if findings_by_workload:
        remedy = next(iter(findings_by_workload.values())).remedy
        yield (
            f"But on {_quoted(list(findings_by_workload))} nearly every reply ended at max_tokens while "
            f"still reasoning, so the answers were never measured. {remedy}"
        )


def _where(card: Card, cells: list[CellResult]) -> str:
    """Such as "at 1 and 8 concurrent requests". Workloads are named unless all share the same loads."""
    workloads = dict.fromkeys(cell.workload for cell in cells)
    workloads_by_loads: dict[tuple[tuple[float, ...], tuple[float, ...]], list[str]] = {}
    for workload in workloads:
        loads = [Cell.of(cell) for cell in cells if cell.workload == workload]
        concurrencies = tuple(sorted(load.size for load in loads if not load.rate))
        rates = tuple(sorted(load.size for load in loads if load.rate))
        workloads_by_loads.setdefault((concurrencies, rates), []).append(workload)
    if len(workloads_by_loads) == 1 and workloads.keys() == {cell.workload for cell in card.cells}:
        return _at_loads(*next(iter(workloads_by_loads)))
    return ", and ".join(
        f"for {_quoted(names)} {_at_loads(*loads)}" for loads, names in workloads_by_loads.items()
    )


def _at_loads(concurrencies: Sequence[float], rates: Sequence[float]) -> str:
    phrases = []
    if concurrencies:
        phrases.append(f"at {_concurrent_requests(concurrencies)}")
    if rates:
        phrases.append(f"at {_listed([f'{rate:g}' for rate in rates])} requests a second")
    return " and ".join(phrases)


def _concurrent_requests(counts: Sequence[float]) -> str:
    noun = "request" if list(counts) == [1] else "requests"
    return f"{_listed([f'{count:g}' for count in counts])} concurrent {noun}"


def _quoted(names: Sequence[str]) -> str:
    return _listed(list(map(repr, names)))


def _listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"
