"""Charts of each arm's own figures, for a pair and for a bench: the curve and the distributions."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paircard.figures import LATENCY, CellSummary, Summary
from paircard.plan import Cell
from paircard.report.charts.canvas import DOUBTFUL, SERIES, Scale, Style, canvas, scale
from paircard.report.charts.data import FEWEST_FOR_BOX, FEWEST_FOR_P99, Boxes, load_axis, sweeps
from paircard.report.document import Block, Chart, Charts, Heading, Paragraph

# Why a cell's figures cannot be taken at face value; no reasons if they can.
Doubts = dict[Cell, list[str]]
_FEWEST_FOR_MEAN = 8
_ARMS = ("baseline", "candidate", "control", "draft")
_ROW = 13
_MEDIAN, _P99 = Style("#000000", "|", size=10), Style("#000000", "d", filled=False)


def _style(arm: str) -> Style:
    return SERIES[_ARMS.index(arm) if arm in _ARMS else 0]


def _size(cell: CellSummary) -> str:
    return f"{Cell.of(cell).size:g}"


def _name(cell: CellSummary) -> str:
    return _size(cell) + (f" {cell.arm}" if cell.arm in _ARMS else "")


def doubt_note(cells: Sequence[Cell], doubts: Doubts) -> str:
    levels: dict[str, list[str]] = {}
    for cell in dict.fromkeys(cells):
        if doubts[cell]:
            levels.setdefault(", ".join(doubts[cell]), []).append(cell.level)
    return " ".join(f"In doubt (?) at {', '.join(where)}: {why}." for why, where in levels.items())


def _note(cells: list[CellSummary], drawn: list[CellSummary], doubts: Doubts) -> str:
    note = doubt_note([Cell.of(cell) for cell in drawn], doubts)
    if missing := [_name(cell) for cell in cells if cell not in drawn]:
        note += f" Too few valid requests to draw these rows: {', '.join(missing)}."
    return note.strip()


class _Point(NamedTuple):
    cell: CellSummary
    throughput: float
    latency: float
    doubtful: bool


def _curve(title: str, cells: list[CellSummary], doubts: Doubts, simulated: bool) -> Chart | None:
    usable = [cell for cell in cells if cell.valid and cell.succeeded >= _FEWEST_FOR_MEAN]
    counted = all(cell.output_tokens_per_s for cell in usable)
    points = [
        _Point(cell, throughput, latency, bool(doubts[Cell.of(cell)]))
        for cell in usable
        if (throughput := cell.output_tokens_per_s if counted else cell.requests_per_s)
        and (latency := cell.main(LATENCY))
    ]
    if len(points) < 2:
        return None
    unit, arms = (
        "output tokens/s" if counted else "requests/s",
        list(dict.fromkeys(p.cell.arm for p in points)),
    )
    legend = {arm: _style(arm) for arm in arms if arm in _ARMS}
    legend |= {"in doubt": DOUBTFUL} if any(point.doubtful for point in points) else {}
    x = scale("Throughput", unit, [point.throughput for point in points])
    y = scale("Mean latency", "ms", [point.latency for point in points])
    said = "; ".join(f"{_name(p.cell)}: {p.latency:,.1f} ms at {p.throughput:,.1f} {unit}" for p in points)
    note = _note(cells, [point.cell for point in points], doubts)
    with canvas(x, y, legend, simulated) as drawing:
        for arm in arms:
            own = [point for point in points if point.cell.arm == arm]
            latencies = [math.nan if point.doubtful else point.latency for point in own]
            drawing.points([point.throughput for point in own], latencies, _style(arm))
        for cell, throughput, latency, doubtful in points:
            if doubtful:
                drawing.points([throughput], [latency], DOUBTFUL._replace(colour=_style(cell.arm).colour))
        for cell, throughput, latency, doubtful in points:
            text = _size(cell) + ("/s" if cell.rate else "")
            text += f" {cell.arm}" if doubtful and cell.arm in _ARMS else ""
            drawing.label(throughput, latency, text, "below" if cell.arm == "baseline" else "above")
        return drawing.chart(title, f"Mean latency against throughput. {load_axis(cells[0])} {said}.", note)


def _distribution(
    title: str, measure: str, cells: list[CellSummary], boxes: Boxes, doubts: Doubts, simulated: bool
) -> Chart | None:
    rows = [
        (cell, box) for cell in cells if cell.valid and (box := boxes.get((cell.arm, Cell.of(cell), measure)))
    ]
    if not rows:
        return None
    names: dict[float, str] = {
        at: _name(cell) + (" (?)" if doubts[Cell.of(cell)] else "") for at, (cell, _) in enumerate(rows)
    }
    x = scale(measure, "ms", [end for _, box in rows for end in (box.least, box.most)])
    y = Scale(load_axis(cells[0]), len(rows) - 0.4, -0.6, names, grid=False)
    legend = {"median": _MEDIAN} | ({"p99": _P99} if any(box.p99 is not None for _, box in rows) else {})
    said = "; ".join(f"{_name(c)}: median {b.p50:,.1f}, {b.least:,.1f} to {b.most:,.1f}" for c, b in rows)
    note = _note(cells, [cell for cell, _ in rows], doubts)
    with canvas(x, y, legend, simulated, max(_ROW * len(rows), 105)) as drawing:
        for at, (cell, box) in enumerate(rows):
            colour = "#aaaaaa" if doubts[Cell.of(cell)] else _style(cell.arm).colour
            drawing.span([box.least, box.most], [at, at], colour, 1)
            drawing.span([box.p25, box.p75], [at, at], colour, 8)
        tails = {at: box.p99 for at, (_, box) in enumerate(rows) if box.p99 is not None}
        drawing.points(list(tails.values()), list(tails), _P99)
        drawing.points([box.p50 for _, box in rows], range(len(rows)), _MEDIAN)
        return drawing.chart(f"{title}: {measure}", f"{measure} in ms. {y.label} {said}.", note)


def load_charts(summary: Summary, boxes: Boxes, doubts: Doubts) -> Iterator[Block]:
    # The client's gate watches the baseline and the candidate only.
    held = [cell for cell in summary.cells if cell.arm in _ARMS[2:] and cell.client and cell.client.bound]
    doubts = doubts | {Cell.of(c): [*doubts[Cell.of(c)], f"the client held up the {c.arm}"] for c in held}
    groups, simulated = sweeps(summary.cells).items(), summary.simulated
    due = " Under a rate, times count from the due time." if any(cell.rate for cell in summary.cells) else ""
    extra = any(cell.arm in _ARMS[2:] for cell in summary.cells)
    further = " Arms besides the baseline and the candidate play only the first rounds." if extra else ""
    if curves := [chart for title, cells in groups if (chart := _curve(title, cells, doubts, simulated))]:
        yield Heading("Latency against throughput")
        yield Paragraph(f"Lower and further right is better. A point's number is its load.{due}{further}")
        yield Charts(curves)
    spreads = [
        chart
        for title, cells in groups
        for measure in ("TTFT", "Latency")
        if (chart := _distribution(title, measure, cells, boxes, doubts, simulated))
    ]
    if spreads:
        yield Heading("Distributions of TTFT and latency")
        yield Paragraph(
            "A line runs from the fastest successful request to the slowest; its bar holds the middle half. "
            f"It takes {FEWEST_FOR_BOX} requests to draw a row, and {FEWEST_FOR_P99} to mark its p99.{due}"
        )
        yield Charts(spreads)
