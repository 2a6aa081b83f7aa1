"""A history's first screen: its conclusion, the move behind it, and that move's figures."""

from collections.abc import Iterator, Sequence

from paircard.comparison.answer import Comparison
from paircard.comparison.history.sentences import (
    Event,
    dated,
    day,
    days_of,
    event_sentence,
    events_of,
    is_worse,
    left_out_sentence,
    other_gpus,
    place_of,
    used_places,
    what_changed,
)
from paircard.comparison.history.series import History, Move
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.gate import Shift
from paircard.comparison.regression.report import change_figures, gate_points, regressed_figures
from paircard.comparison.regression.watched import WATCHED
from paircard.comparison.wording import some_of, with_mark
from paircard.report import Block, KeyFigure, KeyFigures, Paragraph, Point, briefly, simulated_warning


def _deciding_event(comparison: Comparison, history: History) -> Event | None:
    """The latest. If the gate fails, the latest worsening of a figure that it fails on."""
    events = events_of(history)
    if comparison.gate and comparison.gate.outcome == "regression":
        failing = {(shift.load, shift.figure) for shift in comparison.gate.shifts}
        events = [
            event
            for event in events
            if is_worse(*event[0])
            and any((place_of(series), series.figure) in failing for series, _ in event)
        ]
    return events[0] if events else None


def history_title(comparison: Comparison, history: History) -> str:
    return with_mark(_conclusion(comparison, history), comparison.results[-1].setup.simulated)


def _conclusion(comparison: Comparison, history: History) -> str:
    last = some_of([dated(comparison.results[-1])])
    event = _deciding_event(comparison, history)
    outcome = comparison.gate.outcome if comparison.gate else None
    if any(check.garbage for check in comparison.replies):
        return f"{'Regression: the' if outcome == 'regression' else 'The'} replies of {last} are garbage"
    match outcome:
        case "regression" if event:
            return f"Regression: {event[0][0].watched.name} {_moved(event[0][1], comparison.results)}"
        case "regression":
            return f"Regression in {last}"
        case "cannot tell":
            return f"Cannot tell whether {last} is a regression"
        case "pass":
            return f"No regression shown in {last}"
    if event:
        return f"{event[0][0].watched.heading} {_moved(event[0][1], comparison.results)}"
    if used := used_places(history):
        return f"No figure is shown to have moved in {len(used)} results"
    return f"No earlier result can be held against {last}"


def _moved(move: Move, results: Sequence[Compared]) -> str:
    size = f"{abs(move.ratio - 1):.0%}"
    if move.kind == "step":
        return f"{'rose' if move.ratio > 1 else 'fell'} {size} with {some_of([dated(results[move.end])])}"
    return f"drifted {'up' if move.ratio > 1 else 'down'} {size} from about {day(results[move.start])}"


def first_screen(comparison: Comparison, history: History) -> Iterator[Block]:
    event = _deciding_event(comparison, history)
    yield from simulated_warning(comparison.results[-1].setup.simulated)
    if lead := briefly(_points(comparison, history, event)):
        yield Paragraph(lead)
    if figures := _figures(comparison, history, event):
        yield KeyFigures(figures)


def _points(comparison: Comparison, history: History, event: Event | None) -> Iterator[Point]:
    results = comparison.results
    if event:
        gate_counts_them = bool(comparison.gate and comparison.gate.shifts)
        yield Point(0, event_sentence(event, results, count_others=not gate_counts_them))
        yield Point(2, *what_changed(event, history))
    elif used := used_places(history):
        is_news = comparison.gate and not events_of(history)  # With no gate, the title says it.
        opening = "No figure is shown to have moved in these" if is_news else "The history has"
        yield Point(2, f"{opening} {len(used)} results ({days_of(used, results)}).")
    elif len(results) == 1:
        yield Point(2, "There is one result, so there is no history yet.")
    moves = (move for series in history.series for move in series.moves)
    if any(move.kind == "outlier" and move.end == len(results) - 1 for move in moves):
        yield Point(1, "The last result stands apart, as after a stall. Measure it again.")
    yield from gate_points(comparison.gate)
    if others := len(events_of(history)) - bool(event):
        yield Point(3, f"The table of moves has {others} more." if event else "Figures have moved before.")
    yield Point(1, *other_gpus(history, results))
    if left_out := [
        result.name for result, reasons in zip(results, history.left_out, strict=True) if reasons
    ]:
        in_short = f"Left out, whole or in part: {some_of(left_out, len(results))}."
        yield Point(3, *left_out_sentence(history, results), in_short)


def _figures(comparison: Comparison, history: History, event: Event | None) -> list[KeyFigure]:
    """After several moves, the gate's figures tell what they add up to."""
    regressed = regressed_figures(comparison.gate, name_results=False)
    if event and (not regressed or events_of(history) == [event]):
        shifts = [Shift(series.figure, move.ratio, place_of(series)) for series, move in event]
        return change_figures(shifts, name_results=False)
    if regressed:
        return regressed
    figures = []
    for watched in (watched for watched in WATCHED if watched.is_required):
        if ratios := [series.last_ratio for series in history.series if series.watched is watched]:
            ends = dict.fromkeys(f"{round(100 * (ratio - 1)):+}%" for ratio in (min(ratios), max(ratios)))
            figures.append(KeyFigure(" to ".join(ends), watched.name, "the last result against the median"))
    return figures
