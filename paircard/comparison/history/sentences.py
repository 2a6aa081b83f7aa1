"""The sentences with which a history opens."""

from collections.abc import Iterator, Sequence

from paircard.comparison.data import with_arm
from paircard.comparison.history.series import History, Move, Series
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.watched import WATCHED
from paircard.report import counted

_MOST_EVENTS = 3
_MOST_NAMED = 3
# Moves of several series that came at once, all for the better or all for the worse. The first tells it.
Event = list[tuple[Series, Move]]


def day(result: Compared) -> str:
    return (result.setup.created or "")[:10]


def days_of(places: Sequence[int], results: Sequence[Compared]) -> str:
    """The day of the first of those results, and of the last if that is another."""
    return " to ".join(dict.fromkeys(day(results[place]) for place in (places[0], places[-1])))


def dated(result: Compared) -> str:
    return result.name if day(result) in result.name else f"{result.name} ({day(result)})"


def place_of(series: Series) -> str:
    return with_arm(series.load, series.arm)


def is_worse(series: Series, move: Move) -> bool:
    return series.watched.worse_by(move.ratio) > 0


def used_places(history: History) -> list[int]:
    return sorted({place for series in history.series for place in series.places})


def history_answer(history: History, results: Sequence[Compared]) -> Iterator[str]:
    used = used_places(history)
    events = events_of(history)
    if len(results) == 1:
        yield "There is one result, so there is no history yet."
    elif not used:
        yield f"No figure of the last result, {dated(results[-1])}, can be held against an earlier one."
    elif not events:
        yield f"No figure is shown to have moved in these {len(used)} results ({days_of(used, results)})."
    for event in events[:_MOST_EVENTS]:
        yield " ".join([event_sentence(event, results), *what_changed(event, history)])
    if len(events) > _MOST_EVENTS:
        yield f"The table of moves has {len(events) - _MOST_EVENTS} more."
    yield from left_out_sentence(history, results)
    yield from other_gpus(history, results)


def left_out_sentence(history: History, results: Sequence[Compared]) -> Iterator[str]:
    if unused := [place for place, reasons in enumerate(history.left_out) if reasons]:
        named = [f"{results[place].name}: {', '.join(history.left_out[place])}" for place in unused]
        more = f"; and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
        yield f"Left out: {'; '.join(named[-_MOST_NAMED:])}{more}."


def other_gpus(history: History, results: Sequence[Compared]) -> Iterator[str]:
    used = used_places(history)
    gpus = dict.fromkeys(gpu for place in used for gpu in results[place].setup.hardware.gpus)
    if len({frozenset(results[place].setup.hardware.gpus) for place in used} - {frozenset()}) > 1:
        yield f"These results ran on different GPUs ({', '.join(gpus)}), and are taken as one history."


def events_of(history: History) -> list[Event]:
    """The latest comes first. A few series that date a move a little otherwise join the many."""
    by_time: dict[tuple[int, int, bool], Event] = {}
    for series in history.series:
        for move in series.moves:
            if move.kind != "outlier":
                by_time.setdefault((move.start, move.end, is_worse(series, move)), []).append((series, move))
    events: list[Event] = []
    for group in sorted(by_time.values(), key=len, reverse=True):
        if larger := next((event for event in events if _is_one_event(event, group)), None):
            larger += group
        else:
            events.append(sorted(group, key=_rank))
    return sorted(events, key=lambda event: (event[0][1].end, is_worse(*event[0])), reverse=True)


def _is_one_event(event: Event, group: Event) -> bool:
    """They go the same way at about the same time, and no series shows them to be two."""
    move = event[0][1]
    other = group[0][1]
    return (
        is_worse(*event[0]) == is_worse(*group[0])
        and max(move.start, other.start) <= min(move.end, other.end)
        and not any(series is own for series, _ in event for own, _ in group)
    )


def _rank(member: tuple[Series, Move]) -> tuple[int, float]:
    """An event is told by the largest move of the figure that comes first among the watched."""
    series, move = member
    return WATCHED.index(series.watched), -max(move.ratio, 1 / move.ratio)


def event_sentence(event: Event, results: Sequence[Compared], count_others: bool = True) -> str:
    series, move = event[0]
    start = dated(results[move.start])
    end = dated(results[move.end])
    when = (
        f"Between {start} and {end}"
        if move.kind == "step"
        else f"In a slow drift from about {start} to {end}"
    )
    verb = "rose" if move.ratio > 1 else "fell"
    text = f"{when}, {series.watched.name} {verb} {abs(move.ratio - 1):.0%} on {place_of(series)}"
    if count_others and (others := len(event) - 1):
        way = "worse" if is_worse(series, move) else "better"
        text += f", and {counted(others, 'other figure')} got {way}"
    return f"{text}."


def what_changed(event: Event, history: History) -> Iterator[str]:
    move = event[0][1]
    changes = [change for place in range(move.start + 1, move.end + 1) for change in history.changes[place]]
    if changes:
        more = ", and more" if len(changes) > _MOST_NAMED else ""
        yield f"What changed then: {'; '.join(changes[:_MOST_NAMED])}{more}."
