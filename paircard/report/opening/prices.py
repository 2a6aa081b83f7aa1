"""What a change costs. The first screen shows every price, and the advice names the largest."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from paircard.figures import ARMS
from paircard.plan import Cell
from paircard.report.document import KeyFigure, Tone
from paircard.report.opening.grounds import gaining_cells, least_gaining_sizes, served_cells, speedup_of
from paircard.report.opening.places import where
from paircard.report.phrases import counted
from paircard.verdict import Card, CellResult, ContextReduced, Interval, interval_text

ONLY_CLOSE = "answers_close"
# A smaller fall in KV capacity would be shown as 0%.
_LEAST_KV_FALL = 0.005
# A ratio below this is a price even if its interval is too wide to prove it.
_LARGE_FALL = 0.9
# In a closed loop the throughput follows the latency. It is a price of its own where it falls further.
_FURTHER_FALL = 0.97


class Price(NamedTuple):
    # The share by which something gets worse, which puts prices of different kinds in an order.
    share: float
    # It follows "The price is".
    phrase: str
    # None if another of the key figures shows it.
    figure: KeyFigure | None


def prices(card: Card, cells: list[CellResult]) -> list[Price]:
    """Of a server that meets these cells, from the largest down."""
    if not cells:
        return []
    found = [
        *_uncounted_faults(card),
        *_failed_requests(cells),
        *_other_answers(card),
        *_less_capacity(card),
        *_more_gpus(card, cells),
        *_slower_cell(card, cells),
        *_slower_part(cells),
        *_less_throughput(cells),
        *_later_first_token(cells),
        *_less_memory(card),
    ]
    return sorted(found, key=lambda price: -price.share)


def is_free(card: Card) -> bool:
    """Whether no price was found, although the first token was timed."""
    cells = served_cells(card)
    return any(cell.ttft_ms for cell in cells) and not prices(card, cells)


def _price(share: float, phrase: str, value: str, label: str, note: str) -> Price:
    return Price(share, phrase, KeyFigure(value, label, note, "price"))


def _fall(ratio: Interval) -> float:
    """How far it lies below 1, or 0 if that may be chance."""
    value = ratio.value or 1
    return 1 - value if (ratio.high or 1) < 1 or value < _LARGE_FALL else 0


def _uncounted_faults(card: Card) -> Iterator[Price]:
    if cell := next((cell for cell in card.cells if cell.has_fault), None):
        note = f"on {Cell.of(cell)}, which the plan does not count"
        yield _price(
            math.inf, "a failed gate in a cell that the plan does not count", "Fails", "a gate", note
        )


def _failed_requests(cells: list[CellResult]) -> Iterator[Price]:
    """Those that the plan allows."""
    findings = (finding for cell in cells for finding in cell.findings if finding.code == "errors")
    arms = (arm for finding in findings for arm in finding.facts.get("arms", []))
    if failed := sum(arm["failed"] for arm in arms if arm["arm"] == "candidate"):
        yield Price(math.inf, counted(failed, "failed request"), None)


def _other_answers(card: Card) -> Iterator[Price]:
    if any(finding.code == ONLY_CLOSE for finding in card.findings):
        note = "they were not scored"
        if drift := card.drift:
            note = (
                f"they drift {drift.candidate:.4f} nats a token, and the baseline's own {drift.control:.4f}"
            )
        yield _price(1, "answers that are close but not the same", "Close", "answers, not the same", note)


def _less_capacity(card: Card) -> Iterator[Price]:
    if sizes := least_gaining_sizes(card):
        before, after = (size.gpus_per_replica or 1 for size in sizes)
        most = 0 if sizes.candidate.limited_by == "no_load" else sizes.candidate.rate.high or math.inf
        if most / after < (sizes.baseline.rate.low or 0) / before:
            yield Price(1 - sizes.ratio, "less capacity within your limits", None)


def gpus_of_a_server(card: Card, cells: list[CellResult]) -> KeyFigure | None:
    """If the arms differ in them. Only a closed loop at its heaviest shows what a GPU yields."""
    before, after = (card.resources[arm].gpu_count if arm in card.resources else None for arm in ARMS)
    if not (before and after and cells) or before == after:
        return None
    cell = max(cells, key=lambda cell: (not cell.rate, Cell.of(cell).size))
    ratio = cell.throughput_per_gpu_ratio or Interval()
    note = f"each gives {interval_text(ratio)} times the throughput on {Cell.of(cell)}" if ratio.value else ""
    tone: Tone = "price" if after > before else "gain"
    return KeyFigure(counted(after, "GPU"), f"a server instead of {before}", note, tone)


def _more_gpus(card: Card, cells: list[CellResult]) -> Iterator[Price]:
    figure = gpus_of_a_server(card, cells)
    if figure and figure.tone == "price":
        before, after = (card.resources[arm].gpu_count or 1 for arm in ARMS)
        yield Price(after / before - 1, f"{figure.value} {figure.label}", figure)


def _slower_cell(card: Card, cells: list[CellResult]) -> Iterator[Price]:
    """Of those that decide nothing. A decisive cell's loss is the verdict's own subject."""
    uncounted = [cell for cell in cells if not cell.decisive]
    if overloaded := [cell for cell in uncounted if cell.verdict == "reject" and not cell.latency_ms]:
        note = f"on {Cell.of(overloaded[0])}, which the plan does not count"
        yield _price(math.inf, "a rate that only the baseline holds", "Overloaded", "at a rate", note)
    slower = [cell for cell in uncounted if _fall(cell.latency_speedup)]
    if not slower:
        return
    cell = min(slower, key=speedup_of)
    rise = 1 / speedup_of(cell) - 1
    phrase = f"{rise:.0%} more latency {where(card, [cell])}"
    if gaining_cells(card):
        yield _price(
            rise, phrase, f"{rise:.0%}", "more latency", f"on {Cell.of(cell)}, which decides nothing"
        )
    else:  # The range of the speed-ups shows it.
        yield Price(rise, phrase, None)


def _slower_part(cells: list[CellResult]) -> Iterator[Price]:
    losses = [
        (1 / part.latency_speedup.value - 1, part.kind, str(Cell.of(cell)))
        for cell in cells
        if len(cell.kinds) > 1 and speedup_of(cell) >= 1
        for part in cell.kinds
        if part.latency_speedup.value and (part.latency_speedup.high or 1) < 1
    ]
    if losses:
        rise, kind, cell_name = max(losses)
        phrase = f"{rise:.0%} more latency for a part of the traffic"
        yield _price(rise, phrase, f"{rise:.0%}", f"more latency for {kind!r}", f"on {cell_name}")


def _less_throughput(cells: list[CellResult]) -> Iterator[Price]:
    falls = [
        (_fall(cell.throughput_ratio), str(Cell.of(cell)))
        for cell in cells
        if _fall(cell.throughput_ratio)
        and not (cell.verdict == "reject" and _fall(cell.latency_speedup))
        and (cell.throughput_ratio.value or 1) < _FURTHER_FALL * speedup_of(cell)
    ]
    if falls:
        fall, cell_name = max(falls)
        yield _price(fall, f"{fall:.0%} less throughput", f"{fall:.0%}", "less throughput", f"on {cell_name}")


def ttft_rise_ms(cell: CellResult) -> int:
    """Between the two times as they are shown."""
    return round(cell.ttft_ms["candidate"]) - round(cell.ttft_ms["baseline"])


def _later_first_token(cells: list[CellResult]) -> Iterator[Price]:
    cell = max((cell for cell in cells if cell.ttft_ms), key=ttft_rise_ms, default=None)
    if cell is None or ttft_rise_ms(cell) <= 0:
        return
    rise = f"{ttft_rise_ms(cell):,} ms"
    before, after = (cell.ttft_ms[arm] for arm in ARMS)
    up_to, at_worst = ("up to ", "at its worst ") if len(cells) > 1 else ("", "")
    note = f"median, {at_worst}on {Cell.of(cell)} ({after:,.0f} ms instead of {before:,.0f})"
    # A user feels it as a share of the whole wait, and a short TTFT is easily doubled.
    share = (after - before) / cell.latency_ms["baseline"]
    yield _price(share, f"a first token {up_to}{rise} later", rise, "later first token", note)


def kv_tokens(card: Card) -> tuple[int, int] | None:
    """The baseline's and the candidate's, as they would be in service."""
    before, after = (
        card.resources[arm].kv_tokens_in_service or card.resources[arm].kv_tokens
        if arm in card.resources
        else None
        for arm in ARMS
    )
    return (before, after) if before and after else None


def _less_memory(card: Card) -> Iterator[Price]:
    before, after = kv_tokens(card) or (1, 1)
    if (fall := 1 - after / before) >= _LEAST_KV_FALL:
        note = f"{after:,} tokens instead of {before:,}"
        yield _price(fall, f"{fall:.0%} less KV capacity", f"{fall:.0%}", "less KV capacity", note)
    if reductions := ContextReduced.among(card.findings):
        # The last is what the servers showed, and an earlier one what the checks expected.
        context = reductions[-1]
        value = f"{context.candidate:,} tokens"
        label = f"of context instead of {context.baseline:,}"
        share = 1 - context.candidate / context.baseline
        yield _price(share, f"{value} {label}", value, label, "longer requests will be refused")
