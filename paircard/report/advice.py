"""A card's opening: what to do and at which loads, the gain, and its price."""

from collections.abc import Iterator, Mapping
from typing import get_args

from msgspec.structs import replace

from paircard.evidence import Verdict
from paircard.figures import ARMS
from paircard.plan import NO_SPECULATION, Cell
from paircard.report.wording import PHRASES, is_clearly_faster
from paircard.verdict import ALPHA, REASONS, Card, CellResult, SwitchPoint, is_about_speed
from paircard_loadgen import NEUTRAL_SAMPLING, Sampling

# So many losing parts are named.
_MOST_PARTS = 5


def advised(card: Card) -> Card:
    return replace(card, advice=" ".join(_sentences(card)))


def sampling_sentence(sampling: Sampling, sampling_from: Mapping[str, str]) -> str:
    """How the requests sample, and what says so."""
    in_effect = {
        name: value
        for name, value in sampling.fields().items()
        if name == "temperature"
        or (value not in (0, NEUTRAL_SAMPLING[name]) and (sampling.temperature or name.endswith("_penalty")))
    }
    sources = dict.fromkeys(sampling_from[name] for name in in_effect if name in sampling_from)
    facts = {
        "case": "sampling"
        if sampling.temperature
        else "greedy"
        if "temperature" in sampling_from
        else "unknown",
        "values": [f"{name} {value:g}" for name, value in in_effect.items()],
        "why": {"case": "why", "sources": [{"case": source} for source in sources or ["plan"]]},
    }
    subject = {"case": "other_requests" if "rows" in sampling_from else "requests"}
    return PHRASES.text("sampled", facts | {"requests": subject})


def load_in_words(point: SwitchPoint) -> str:
    if point.rate:
        return f"{point.rate:g} requests a second"
    return f"{point.concurrency} concurrent request{'s' * (point.concurrency > 1)}"


def _say(case: str, **facts: object) -> str:
    return PHRASES.text("advice", {"case": case, **facts})


def _sentences(card: Card) -> Iterator[str]:
    ending = next((r for r in card.reasons if r.blocks and REASONS.get(r.code) == "ending"), None)
    fault = next((finding for finding in card.findings if finding.status == "reject"), None)
    if ending:
        yield _say("unfinished", reason=ending.message, remedy=ending.remedy or "")
    elif fault:
        yield _say("fault" if card.cells else "refused", reason=fault.message)
    elif card.speculation["method"] == NO_SPECULATION:
        yield _say("itself")
    else:
        yield from _by_load(card)
        yield from _losing_parts(card)
        yield from _never_answered(card)
        yield _sampling(card)
        yield from (
            f.message for f in card.findings if (f.code, f.facts.get("case")) == ("text_supplied", "trace")
        )
    if card.measured_by_method != card.method:
        yield _say("measured_by", measured=card.measured_by_method, judged=card.method)
    if card.rejudged_with:
        yield _say("rejudged", settings=card.rejudged_with)
    if card.error_rate > ALPHA:
        yield _say("extended", rate=card.error_rate)


def _sampling(card: Card) -> str:
    unasked = (
        f.message
        for f in card.findings
        if (f.code, f.facts.get("case")) == ("not_recorded", "served_sampling")
    )
    return next(unasked, None) or sampling_sentence(card.sampling, card.sampling_from)


def _by_load(card: Card) -> Iterator[str]:
    """It opens with what the verdict says of the pair as planned, since one server meets every load."""
    decisive = [cell for cell in card.cells if cell.decisive]
    passed, lost, open_ = (
        [cell for cell in decisive if cell.verdict == verdict] for verdict in get_args(Verdict)
    )
    undrafted = [cell for cell in passed if any(f.code == "speculation_off" for f in cell.findings)]
    won = [cell for cell in passed if cell not in undrafted] or passed
    if card.verdict == "accept":
        yield _say("on", where=_where(card, won))
        yield from _gains(card, won)
        if undrafted and won is not passed:
            yield _say("scheduled_off", where=_where(card, undrafted))
    if lost:
        case = "off_as_planned" if card.pays_up_to else "off_for_all" if _gaining_workloads(card) else "off"
        yield _say(case, where=_where(card, lost))
        yield _loss(card, worst := min(lost, key=_severity))
        yield from (finding.message for finding in worst.findings if finding.code == "cache_hits_lost")
    if open_:
        yield _say("open_there" if lost else "open", where=_where(card, open_))
        if clear := [cell for cell in open_ if is_clearly_faster(card, cell)]:
            speedups = dict.fromkeys(
                f"{f(c.latency_speedup.value or 0 for c in clear):.2f}" for f in (min, max)
            )
            yield _say("clear", where=_where(card, clear), speedups=list(speedups))
        yield _first_reason(card, open_[0])
        if open_[0] in clear and not any(f.code == "ttft" for f in open_[0].findings):
            yield _say("first_token", first=_first_token(open_[0]))
    if won and card.verdict != "accept" and not any(map(_has_fault, lost)):
        yield from _partial_gain(card, won)
    if slower := [c for c in card.cells if not c.decisive and (c.latency_speedup.high or 1) < 1]:
        yield _say("not_decisive", where=_where(card, slower))


def _has_fault(cell: CellResult) -> bool:
    return any(finding.status == "reject" and not is_about_speed(finding) for finding in cell.findings)


def _severity(cell: CellResult) -> tuple[bool, float]:
    """Lowest for a fault, and then for the greatest loss."""
    return not _has_fault(cell), cell.latency_speedup.value or 0


def _gaining_workloads(card: Card) -> list[str]:
    """Those that are accepted at every decisive load."""
    decisive = [cell for cell in card.cells if cell.decisive]
    others = {cell.workload for cell in decisive if cell.verdict != "accept"}
    names = dict.fromkeys(cell.workload for cell in decisive if cell.workload not in others)
    return [] if any(map(_has_fault, decisive)) else list(names)


def _partial_gain(card: Card, won: list[CellResult]) -> Iterator[str]:
    if point := card.pays_up_to:
        yield _say("pays_up_to", load=load_in_words(point))
        within = [c for c in won if Cell.of(c).size <= ((point.rate or 0) if c.rate else point.concurrency)]
        yield from _gains(card, within or won)
        yield _say("schedule" if card.deploy_command else "stay_below")
    else:
        yield _say("pays", where=_where(card, won))
        yield from _gains(card, won)
    if workloads := _gaining_workloads(card):
        yield _say("only_for", workloads=_listed(list(map(repr, workloads))))


def _gains(card: Card, won: list[CellResult]) -> Iterator[str]:
    """For each workload, at the heaviest load that it wins."""
    heaviest = {cell.workload: cell for cell in sorted(won, key=lambda c: (bool(c.rate), Cell.of(c).size))}
    for cell in heaviest.values():
        if not cell.latency_ms:
            yield _say("holds_rate", cell=str(Cell.of(cell)))
            continue
        yield _gain(card, cell)
    stated_ms = max((_ttft_rise_ms(cell) for cell in heaviest.values() if cell.ttft_ms), default=0)
    delayed = max((cell for cell in won if cell.ttft_ms), key=_ttft_rise_ms, default=None)
    if delayed and _ttft_rise_ms(delayed) > max(0, stated_ms):
        yield _say("most_later", cell=str(Cell.of(delayed)), ms=_ttft_rise_ms(delayed))
    baseline, candidate = (
        card.resources[arm].kv_tokens_in_service if arm in card.resources else None for arm in ARMS
    )
    if baseline and candidate and (fall := 1 - candidate / baseline) >= 0.005:
        yield _say("kv", fall=fall)
    if reduced := [finding for finding in card.findings if finding.code == "context_reduced"]:
        yield _say("context", **reduced[-1].facts)


def _gain(card: Card, cell: CellResult) -> str:
    return _say("gain", **_times(card, cell), speedup=cell.latency_speedup.value, first=_first_token(cell))


def _ttft_rise_ms(cell: CellResult) -> int:
    return round(cell.ttft_ms["candidate"] - cell.ttft_ms["baseline"])


def _first_token(cell: CellResult) -> dict[str, object]:
    later = _ttft_rise_ms(cell)
    return {"case": "later" if later > 0 else "sooner" if later else "same", "ms": abs(later)}


def _losing_parts(card: Card) -> Iterator[str]:
    """Each at its worst, in the cells that are not turned off anyway."""
    cells = (cell for cell in card.cells if cell.decisive and cell.verdict != "reject" and cell.kinds[1:])
    losses = [(kind, cell) for cell in cells for kind in cell.kinds if (kind.latency_speedup.high or 1) < 1]
    worst: dict[str, str] = {}
    for kind, cell in sorted(losses, key=lambda loss: loss[0].latency_speedup.value or 0):
        worst.setdefault(
            kind.kind, _say("part", kind=kind.kind, speedup=kind.latency_speedup, cell=str(Cell.of(cell)))
        )
    if parts := list(worst.values()):
        count = f"{len(parts)} parts are" if parts[1:] else "one part is"
        yield _say(
            "parts_lose",
            count=count,
            parts=parts[:_MOST_PARTS],
            more="; and more" * bool(parts[_MOST_PARTS:]),
        )


def _never_answered(card: Card) -> Iterator[str]:
    cut = [finding for cell in card.cells for finding in cell.findings if finding.code == "still_reasoning"]
    if names := list(dict.fromkeys(repr(finding.workload) for finding in cut)):
        yield _say("reasoning", workloads=_listed(names), remedy=cut[0].remedy)


def _loss(card: Card, cell: CellResult) -> str:
    reason = next(finding for finding in cell.findings if finding.status == "reject")
    if is_clearly_faster(card, cell):
        return _say("too_dear", gain=_gain(card, cell), reason=reason.message)
    if cell.latency_ms and reason.code == "latency":
        return _say(
            "loss",
            **_times(card, cell),
            needed=card.criteria.min_latency_speedup,
            speedup=cell.latency_speedup.value,
        )
    return _first_reason(card, cell)


def _times(card: Card, cell: CellResult) -> dict[str, object]:
    equal = " of equal length" if cell.sampled else ""
    return {"cell": str(Cell.of(cell)), "equal": equal, **cell.latency_ms}


def _first_reason(card: Card, cell: CellResult) -> str:
    reason = next(finding for finding in (*card.findings, *cell.findings) if finding.status == cell.verdict)
    return (
        _say("reason", cell=str(Cell.of(cell)), reason=reason.message) if reason.workload else reason.message
    )


def _where(card: Card, cells: list[CellResult]) -> str:
    """Such as "at 1 and 8 concurrent requests". Workloads are named unless all share the same loads."""
    by_loads: dict[str, list[str]] = {}
    for workload in dict.fromkeys(cell.workload for cell in cells):
        own = sorted(
            (Cell.of(cell) for cell in cells if cell.workload == workload), key=lambda cell: cell.size
        )
        slots, rates = (
            [f"{cell.size:g}" for cell in own if bool(cell.rate) == paced] for paced in (False, True)
        )
        loads = [f"at {_listed(slots)} concurrent request{'s' * (slots != ['1'])}"] if slots else []
        loads += [f"at {_listed(rates)} requests a second"] if rates else []
        by_loads.setdefault(" and ".join(loads), []).append(workload)
    if len(by_loads) == 1 and {cell.workload for cell in cells} == {cell.workload for cell in card.cells}:
        return next(iter(by_loads))
    return ", and ".join(
        f"for {_listed([f'{name!r}' for name in names])} {loads}" for loads, names in by_loads.items()
    )


def _listed(words: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
