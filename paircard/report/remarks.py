"""What a card's advice has no room for: where a sweep's gain ends, and every part that is slower."""

from collections.abc import Iterator

from paircard.plan import Cell
from paircard.report.opening.grounds import speedup_of
from paircard.verdict import Card, interval_text

# So many losing parts are named.
_MOST_PARTS = 5


def remarks(card: Card) -> list[str]:
    return [*_ends_of_gain(card), *_ends_beside_capacity(card), *_losing_parts(card)]


def _ends_of_gain(card: Card) -> Iterator[str]:
    """One for each workload of a sweep."""
    past = card.past_gain
    for workload in dict.fromkeys(cell.workload for cell in past):
        first, *heavier = (cell for cell in past if cell.workload == workload)
        won = (cell for cell in card.cells if cell.workload == workload and cell.decisive and not cell.rate)
        last_won = max(Cell.of(cell).size for cell in won if cell.verdict == "accept")
        if first.verdict == "reject":
            text = f"The gain ends between {last_won} and {first.concurrency} concurrent requests."
        else:
            text = f"Above {last_won} concurrent requests the gain is not shown."
        findings = (finding for finding in first.findings if finding.status == first.verdict)
        if not first.rounds:
            text += f" {Cell.of(first)} was not played."
        elif reason := next(findings, None):
            text += f" On {Cell.of(first)}: {reason.message}"
        worst = min([first, *heavier], key=speedup_of)
        if worst is not first:
            text += f" On {Cell.of(worst)} the speed-up is {interval_text(worst.latency_speedup)}."
        yield text


def _ends_beside_capacity(card: Card) -> Iterator[str]:
    """Under that goal the cells decide nothing, but still show where a gain in latency ends."""
    if card.criteria.goal != "capacity":
        return
    for workload in dict.fromkeys(cell.workload for cell in card.cells):
        swept = [cell for cell in card.cells if cell.workload == workload and not cell.rate]
        gains = [Cell.of(cell).size for cell in swept if (cell.latency_speedup.low or 0) > 1]
        heavier = [cell for cell in swept if gains and cell.rounds > 1 and Cell.of(cell).size > max(gains)]
        losses = (cell for cell in heavier if (cell.latency_speedup.high or 1) < 1)
        if shown := min(losses, key=lambda cell: Cell.of(cell).size, default=None):
            between = f"between {max(gains)} and {shown.concurrency} concurrent requests"
            text = f"The gain in latency ends {between}."
        elif shown := min(heavier, key=speedup_of, default=None):
            text = f"Above {max(gains)} concurrent requests no gain in latency is shown."
        else:
            continue
        yield f"{text} On {Cell.of(shown)} the speed-up is {interval_text(shown.latency_speedup)}."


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
    subject = f"{len(worst_by_kind)} parts are" if len(worst_by_kind) > 1 else "One part is"
    named = list(worst_by_kind.values())[:_MOST_PARTS]
    if len(worst_by_kind) > _MOST_PARTS:
        named.append("and more")
    yield f"{subject} slower with it: {'; '.join(named)}."
