"""A card's opening: what to do and at which loads, the gain, and its price."""

from collections.abc import Iterator
from typing import get_args

from msgspec.structs import replace

from paircard.evidence import Verdict
from paircard.figures import ARMS
from paircard.plan import NO_SPECULATION, Cell
from paircard.report.wording import PHRASES, is_clearly_faster
from paircard.verdict import ALPHA, REASONS, Card, CellResult

# So many losing parts are named.
_MOST_PARTS = 5


def advised(card: Card) -> Card:
    """The command to deploy stays only where there is something to turn on."""
    wins = any(cell.verdict == "accept" for cell in card.cells)
    return replace(
        card, advice=" ".join(_sentences(card)), deploy_command=card.deploy_command if wins else None
    )


def _say(case: str, **facts: object) -> str:
    return PHRASES.text("advice", {"case": case, **facts})


def _sentences(card: Card) -> Iterator[str]:
    ending = next((r for r in card.reasons if r.blocks and REASONS[r.code] == "ending"), None)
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
        yield from (
            f.message for f in card.findings if (f.code, f.facts.get("case")) == ("text_supplied", "trace")
        )
    if card.rejudged_with:
        yield _say("rejudged", settings=card.rejudged_with)
    if card.error_rate > ALPHA:
        yield _say("extended", rate=card.error_rate)


def _by_load(card: Card) -> Iterator[str]:
    decisive = [cell for cell in card.cells if cell.decisive]
    won, lost, open_ = (
        [cell for cell in decisive if cell.verdict == verdict] for verdict in get_args(Verdict)
    )
    if won:
        yield _say("on" if card.verdict == "accept" else "on_only", where=_where(card, won))
        yield from _gains(card, won)
    if lost:
        yield _say("off", where=_where(card, lost))
        yield _loss(card, worst := min(lost, key=lambda cell: cell.latency_speedup.value or 0))
        yield from (finding.message for finding in worst.findings if finding.code == "cache_hits_lost")
    if open_:
        yield _say("open_there" if won or lost else "open", where=_where(card, open_))
        if clear := [cell for cell in open_ if is_clearly_faster(card, cell)]:
            speedups = dict.fromkeys(
                f"{f(c.latency_speedup.value or 0 for c in clear):.2f}" for f in (min, max)
            )
            yield _say("clear", where=_where(card, clear), speedups=list(speedups))
        yield _first_reason(card, open_[0])
        if open_[0] in clear and not any(f.code == "ttft" for f in open_[0].findings):
            yield _say("first_token", first=_first_token(open_[0]))
    if slower := [c for c in card.cells if not c.decisive and (c.latency_speedup.high or 1) < 1]:
        yield _say("not_decisive", where=_where(card, slower))


def _gains(card: Card, won: list[CellResult]) -> Iterator[str]:
    """For each workload, at the heaviest load that it wins."""
    heaviest = {cell.workload: cell for cell in sorted(won, key=lambda c: (bool(c.rate), Cell.of(c).size))}
    for cell in heaviest.values():
        if not cell.latency_ms:
            yield _say("holds_rate", cell=str(Cell.of(cell)))
            continue
        yield _gain(card, cell)
    baseline, candidate = (card.resources[arm].kv_tokens if arm in card.resources else None for arm in ARMS)
    if baseline and candidate and (fall := 1 - candidate / baseline) >= 0.005:
        yield _say("kv", fall=fall)
    if reduced := [finding for finding in card.findings if finding.code == "context_reduced"]:
        yield _say("context", **reduced[-1].facts)


def _gain(card: Card, cell: CellResult) -> str:
    return _say("gain", **_times(card, cell), speedup=cell.latency_speedup.value, first=_first_token(cell))


def _first_token(cell: CellResult) -> dict[str, object]:
    later = round(cell.ttft_ms["candidate"] - cell.ttft_ms["baseline"])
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
    equal = "" if card.sampling.temperature == 0 else " of equal length"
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
