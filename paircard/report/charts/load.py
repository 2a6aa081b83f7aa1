"""Charts of each arm's own figures, for a pair and for a bench: the curve and the distributions."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paircard.figures import ARMS, LATENCY, REQUEST_RATE, THROUGHPUT, WAITS, CellSummary, Measure, Summary
from paircard.plan import Cell
from paircard.report.charts.canvas import DOUBTFUL, SERIES, Canvas
from paircard.report.charts.data import FEWEST_FOR_BOX, FEWEST_FOR_P99, Boxes, load_axis, sweeps
from paircard.report.charts.drawing import Style
from paircard.report.charts.scales import Scale, scale
from paircard.report.document import Block, Chart, Charts, Heading, Paragraph

# For each cell, the reasons why its figures cannot be taken at face value.
Doubts = dict[Cell, list[str]]
_FEWEST_FOR_MEAN = 8
_FURTHER_ARMS = ("control", "draft")
_PAIR_ARMS = (*ARMS, *_FURTHER_ARMS)
_ROW_HEIGHT = 13
_LEAST_HEIGHT = 105
_MEDIAN = Style("#000000", marker="|", size=10)
_P99 = Style("#000000", marker="d", filled=False)


def _style(arm: str) -> Style:
    return SERIES[_PAIR_ARMS.index(arm) if arm in _PAIR_ARMS else 0]


def _name(cell: CellSummary, unit: str = "", with_arm: bool = True) -> str:
    load = f"{Cell.of(cell).size:g}{unit}"
    return f"{load} {cell.arm}" if with_arm and cell.arm in _PAIR_ARMS else load


def doubt_note(cells: Sequence[Cell], doubts: Doubts) -> str:
    levels_by_reasons: dict[tuple[str, ...], list[str]] = {}
    for cell in dict.fromkeys(cells):
        if doubts[cell]:
            levels_by_reasons.setdefault(tuple(doubts[cell]), []).append(cell.level)
    return " ".join(
        f"In doubt (?) at {', '.join(levels)}: {', '.join(reasons)}."
        for reasons, levels in levels_by_reasons.items()
    )


def _note(cells: list[CellSummary], drawn: list[CellSummary], doubts: Doubts) -> str:
    note = doubt_note([Cell.of(cell) for cell in drawn], doubts)
    if missing := [_name(cell) for cell in cells if cell not in drawn]:
        note += f" Too few valid requests to draw these rows: {', '.join(missing)}."
    return note


class _Point(NamedTuple):
    cell: CellSummary
    throughput: float
    latency: float
    doubtful: bool


def _curve(title: str, cells: list[CellSummary], doubts: Doubts, simulated: bool) -> Chart | None:
    usable = [cell for cell in cells if cell.valid and cell.succeeded >= _FEWEST_FOR_MEAN]
    measure = THROUGHPUT if all(cell.main(THROUGHPUT) for cell in usable) else REQUEST_RATE
    unit = f"output {measure.unit}" if measure is THROUGHPUT else measure.unit
    points = []
    for cell in usable:
        throughput = cell.main(measure)
        latency = cell.main(LATENCY)
        if throughput and latency:
            points.append(_Point(cell, throughput, latency, doubtful=bool(doubts[Cell.of(cell)])))
    if len(points) < 2:
        return None
    arms = dict.fromkeys(point.cell.arm for point in points)
    legend = {arm: _style(arm) for arm in arms if arm in _PAIR_ARMS}
    if any(point.doubtful for point in points):
        legend["in doubt"] = DOUBTFUL
    x = scale(THROUGHPUT.title, unit, [point.throughput for point in points])
    y = scale(LATENCY.main_heading, LATENCY.unit, [point.latency for point in points])
    canvas = Canvas(x, [y], legend, simulated)
    for arm in arms:
        curve = [point for point in points if point.cell.arm == arm]
        canvas.points(
            [(point.throughput, math.nan if point.doubtful else point.latency) for point in curve],
            _style(arm),
        )
    for cell, throughput, latency, doubtful in points:
        if doubtful:
            canvas.points([(throughput, latency)], DOUBTFUL._replace(colour=_style(cell.arm).colour))
    for cell, throughput, latency, doubtful in points:
        text = _name(cell, unit="/s" if cell.rate else "", with_arm=doubtful)
        canvas.label(throughput, latency, text, preferred="below" if cell.arm == "baseline" else "above")
    values = "; ".join(
        f"{_name(point.cell)}: {LATENCY.text(point.latency)} {LATENCY.unit} at {point.throughput:,.1f} {unit}"
        for point in points
    )
    alternative = f"{LATENCY.main_heading} against {THROUGHPUT.name}. {load_axis(cells[0])} {values}."
    return canvas.chart(title, alternative, _note(cells, [point.cell for point in points], doubts))


def _distribution(
    title: str, measure: Measure, cells: list[CellSummary], boxes: Boxes, doubts: Doubts, simulated: bool
) -> Chart | None:
    drawn = [cell for cell in cells if cell.valid and (cell.arm, Cell.of(cell), measure.key) in boxes]
    if not drawn:
        return None
    rows = [(cell, boxes[cell.arm, Cell.of(cell), measure.key]) for cell in drawn]
    names: dict[float, str] = {
        row: f"{_name(cell)} (?)" if doubts[Cell.of(cell)] else _name(cell) for row, cell in enumerate(drawn)
    }
    x = scale(measure.heading, measure.unit, [end for _, box in rows for end in (box.least, box.most)])
    y = Scale(load_axis(cells[0]), low=len(rows) - 0.4, high=-0.6, ticks=names, grid=False)
    tails = [(box.p99, row) for row, (_, box) in enumerate(rows) if box.p99 is not None]
    legend = {"median": _MEDIAN, "p99": _P99} if tails else {"median": _MEDIAN}
    canvas = Canvas(x, [y], legend, simulated, height=max(_ROW_HEIGHT * len(rows), _LEAST_HEIGHT))
    for row, (cell, box) in enumerate(rows):
        colour = "#aaaaaa" if doubts[Cell.of(cell)] else _style(cell.arm).colour
        canvas.bar((box.least, row), (box.most, row), colour, width=1)
        canvas.bar((box.p25, row), (box.p75, row), colour, width=8)
    canvas.points(tails, _P99)
    canvas.points([(box.p50, row) for row, (_, box) in enumerate(rows)], _MEDIAN)
    values = "; ".join(
        f"{_name(cell)}: median {measure.text(box.p50)}, "
        f"{measure.text(box.least)} to {measure.text(box.most)}"
        for cell, box in rows
    )
    alternative = f"{measure.heading} in {measure.unit}. {y.label} {values}."
    return canvas.chart(f"{title}: {measure.heading}", alternative, _note(cells, drawn, doubts))


def _with_further_arms(summary: Summary, doubts: Doubts) -> Doubts:
    """The client's gate watches the baseline and the candidate only."""
    return doubts | {
        Cell.of(cell): [*doubts[Cell.of(cell)], f"the client held up the {cell.arm}"]
        for cell in summary.cells
        if cell.arm in _FURTHER_ARMS and cell.client_bound
    }


def _from_due(summary: Summary) -> str:
    return " Under a rate, times count from the due time." if any(cell.rate for cell in summary.cells) else ""


def curve_charts(summary: Summary, doubts: Doubts, with_heading: bool = True) -> Iterator[Block]:
    doubts = _with_further_arms(summary, doubts)
    groups = sweeps(summary.cells).items()
    curves = list(filter(None, (_curve(title, cells, doubts, summary.simulated) for title, cells in groups)))
    if not curves:
        return
    legend = f"Lower and further right is better. A point's number is its load.{_from_due(summary)}"
    if any(cell.arm in _FURTHER_ARMS for cell in summary.cells):
        legend += " Arms besides the baseline and the candidate play only the first rounds."
    if with_heading:
        yield from (Heading(f"{LATENCY.title} against {THROUGHPUT.name}"), Paragraph(legend), Charts(curves))
    else:
        yield from (Charts(curves), Paragraph(legend, small=True))


def distribution_charts(summary: Summary, boxes: Boxes, doubts: Doubts) -> Iterator[Block]:
    doubts = _with_further_arms(summary, doubts)
    groups = sweeps(summary.cells).items()
    due = _from_due(summary)
    distributions = [
        _distribution(title, measure, cells, boxes, doubts, summary.simulated)
        for title, cells in groups
        for measure in WAITS
    ]
    if any(distributions):
        yield Heading(f"Distributions of {' and '.join(measure.name for measure in WAITS)}")
        yield Paragraph(
            "A line runs from the fastest successful request to the slowest; its bar holds the middle half. "
            f"It takes {FEWEST_FOR_BOX} requests to draw a row, and {FEWEST_FOR_P99} to mark its p99.{due}"
        )
        yield Charts([chart for chart in distributions if chart])
