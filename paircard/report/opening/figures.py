"""A card's key figures: the gain, the GPUs that it saves, and every price."""

from collections.abc import Iterator

from paircard.figures import Summary
from paircard.plan import Cell
from paircard.report.document import KeyFigure, Tone
from paircard.report.opening.advice import proposes_schedule
from paircard.report.opening.grounds import (
    decided,
    gaining_cells,
    least_gaining_sizes,
    served_cells,
    sound_cells,
    speedup_of,
)
from paircard.report.opening.places import load_in_words
from paircard.report.opening.prices import gpus_of_a_server, is_free, kv_tokens, prices, ttft_rise_ms
from paircard.report.sizing.saving import saving_figures
from paircard.verdict import Card, CellResult

# A smaller rise of the KV capacity is no reason to switch.
_LEAST_KV_GAIN = 0.05


def key_figures(card: Card, summary: Summary) -> list[KeyFigure]:
    gains = (
        [*_savings(card), *_speed(card)]
        if card.criteria.goal == "capacity"
        else [*_speed(card), *_savings(card)]
    )
    return [
        *_cells_in_the_way(card),
        *_failures(summary),
        *gains,
        *(price.figure for price in prices(card, served_cells(card)) if price.figure),
        *_other_gains(card),
    ]


def _cells_in_the_way(card: Card) -> Iterator[KeyFigure]:
    """It comes first, so that a gain beside it is not taken for the verdict."""
    cells = decided(card, card.verdict)
    if card.verdict == "accept" or not cells or any(ending.blocks for ending in card.endings):
        return
    decisive = sum(cell.decisive for cell in card.cells)
    codes = dict.fromkeys(reason.code for reason in card.reasons if reason.blocks)
    codes.pop("undecided", None)
    note = f"by {', '.join(codes)}" if codes else ""
    outcome = "rejected" if card.verdict == "reject" else "undecided"
    tone: Tone = "price" if card.verdict == "reject" else "neutral"
    if decisive == 1:
        yield KeyFigure(outcome.capitalize(), f"on {Cell.of(cells[0])}", note, tone)
    else:
        yield KeyFigure(f"{len(cells)} of {decisive}", f"cells {outcome}", note, tone)


def _failures(summary: Summary) -> Iterator[KeyFigure]:
    for arm in ("candidate", "baseline"):
        cells = [cell for cell in summary.cells if cell.arm == arm]
        if failed := sum(cell.failed for cell in cells):
            sent = sum(cell.requests for cell in cells)
            yield KeyFigure(f"{failed:,} of {sent:,}", "requests failed", f"in the {arm}", "price")


def _speed(card: Card) -> Iterator[KeyFigure]:
    served = served_cells(card)
    if card.pays_up_to:
        yield from _speedups(gaining_cells(card), f"as fast up to {load_in_words(card.pays_up_to)}")
        above = [cell for cell in sound_cells(card) if cell not in served]
        rise_ms = max((ttft_rise_ms(cell) for cell in above if cell.ttft_ms), default=0)
        delay = f"; the first token is up to {rise_ms:,} ms later" if rise_ms > 0 else ""
        for figure in _speedups(above, "as fast above that"):
            yield figure._replace(
                note=figure.note + delay, tone="price" if figure.tone == "price" else "neutral"
            )
    else:
        yield from _speedups((gaining_cells(card) if card.verdict == "accept" else []) or served, "as fast")


def _speedups(cells: list[CellResult], label: str) -> Iterator[KeyFigure]:
    timed = sorted((cell for cell in cells if cell.latency_speedup.value), key=speedup_of)
    if not timed:
        return
    worst, best = timed[0], timed[-1]
    ends = dict.fromkeys(f"{speedup_of(cell):.2f}" for cell in (worst, best))
    speedup = worst.latency_speedup
    if len(ends) > 1:
        note = f"mean latency, from {Cell.of(worst)} to {Cell.of(best)}"
    elif len(timed) > 1:
        note = f"mean latency, in each of {len(timed)} cells"
    else:
        bounds = f" ({speedup.low:.2f} to {speedup.high:.2f})" if speedup.low and speedup.high else ""
        note = f"mean latency on {Cell.of(worst)}{bounds}"
    tone: Tone = "neutral"
    if all((cell.latency_speedup.low or 0) > 1 for cell in timed):
        tone = "gain"
    elif (speedup.high or 1) < 1:
        tone = "price"
    yield KeyFigure(f"{' to '.join(ends)}x", label, note, tone)


def _savings(card: Card) -> Iterator[KeyFigure]:
    if (sizes := least_gaining_sizes(card)) and card.limits:
        place = f"on {sizes.baseline.workload!r}, its worst case" if len(card.sizing) > len(sizes) else ""
        if proposes_schedule(card):
            place = "; ".join(filter(None, [place, "without the schedule"]))
        for figure in saving_figures(*sizes, card.limits.demand):
            yield figure._replace(note="; ".join(filter(None, [place, figure.note])))
            place = ""


def _other_gains(card: Card) -> Iterator[KeyFigure]:
    cells = served_cells(card)
    if card.verdict != "accept" or not cells:
        return
    gpus = gpus_of_a_server(card, cells)
    if gpus and gpus.tone == "gain":
        yield gpus
    before, after = kv_tokens(card) or (1, 1)
    if (rise := after / before - 1) >= _LEAST_KV_GAIN:
        yield KeyFigure(f"{rise:.0%}", "more KV capacity", f"{after:,} tokens instead of {before:,}", "gain")
    if is_free(card):
        yield KeyFigure("No delay", "of the first token", "at the median")
