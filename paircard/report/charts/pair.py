"""What only a pair has to show: the grid of verdicts, the speed-up, and acceptance by position."""

from collections.abc import Iterator

from paircard.figures import latency_speedup
from paircard.plan import Cell
from paircard.report.charts.canvas import DOUBTFUL, NO_CHANGE, SERIES, Canvas
from paircard.report.charts.data import failed_gates, load_axis, sweeps
from paircard.report.charts.drawing import Style
from paircard.report.charts.load import Doubts, doubt_note
from paircard.report.charts.scales import Scale, scale_with_bounds, steps
from paircard.report.document import Block, Chart, Charts, Grid, Heading, Paragraph, Tile
from paircard.verdict import Card, CellResult, interval_text

# By a cell's verdict. None stands for one that is in doubt.
_VERDICT_STYLES: dict[str | None, Style] = {
    "accept": Style(SERIES[0].colour, marker="o"),
    "reject": Style(SERIES[1].colour, marker="v"),
    "inconclusive": Style("#000000", marker="D", filled=False),
    None: DOUBTFUL,
}
_IN_DOUBT = "in doubt"
_THRESHOLD = Style("#000000", line="--")
# As many as a printed page holds.
_GRID_COLUMNS = 5


def pair_doubts(card: Card) -> Doubts:
    return {Cell.of(cell): failed_gates(card, cell) for cell in card.cells}


def _tile_lines(card: Card, cell: CellResult) -> Iterator[str]:
    speedup = cell.latency_speedup
    gates = failed_gates(card, cell)
    if not cell.rounds:
        yield "not measured"
    elif gates:
        yield from gates
    else:
        yield "speed-up unknown" if speedup.value is None else f"speed-up {speedup.value:.2f}"
        if speedup.low is not None:
            yield f"{speedup.low:.2f} to {speedup.high:.2f}"
        if failed := [finding.code for finding in cell.findings if finding.status == "reject"]:
            yield f"fails {', '.join(failed)}"
    if not cell.decisive:
        yield "not decisive"


def verdict_grids(card: Card) -> Iterator[Block]:
    for by_rate in (False, True):
        tiles = {
            Cell.of(cell): Tile(cell.verdict, list(_tile_lines(card, cell)))
            for cell in card.cells
            if bool(cell.rate) == by_rate
        }
        loads = sorted({cell._replace(workload="") for cell in tiles}, key=lambda cell: cell.size)
        workloads = dict.fromkeys(cell.workload for cell in tiles)
        for start in range(0, len(loads), _GRID_COLUMNS):
            part = loads[start : start + _GRID_COLUMNS]
            rows = {name: [tiles.get(load._replace(workload=name)) for load in part] for name in workloads}
            yield Grid("Rate" if by_rate else "Concurrency", [load.level for load in part], rows)


def _drawable(cell: CellResult, doubts: Doubts) -> bool:
    return cell.latency_speedup.value is not None and "worker_lost" not in doubts[Cell.of(cell)]


def _speedup(card: Card, title: str, cells: list[CellResult], y: Scale, doubts: Doubts) -> Chart:
    threshold = card.criteria.min_latency_speedup
    drawn = {place: cell for place, cell in enumerate(cells) if _drawable(cell, doubts)}
    verdicts = {place: None if doubts[Cell.of(cell)] else cell.verdict for place, cell in drawn.items()}
    legend = {
        verdict or _IN_DOUBT: style
        for verdict, style in _VERDICT_STYLES.items()
        if verdict in verdicts.values()
    }
    x = steps(load_axis(cells[0]), [f"{Cell.of(cell).size:g}" for cell in cells])
    canvas = Canvas(x, [y], legend | {f"needs {threshold:g}": _THRESHOLD}, card.simulated)
    canvas.rule(1, NO_CHANGE)
    canvas.rule(threshold, _THRESHOLD)
    has_open_end = False
    for place, cell in drawn.items():
        style = _VERDICT_STYLES[verdicts[place]]
        speedup = cell.latency_speedup
        if speedup.low is not None and speedup.high is not None:
            canvas.interval(place, speedup.low, speedup.high, style.colour)
            ends = [(place, end) for end in (speedup.low, speedup.high) if y.low <= end <= y.high]
            canvas.points(ends, Style(style.colour, marker="_", size=14))
            has_open_end = has_open_end or len(ends) < 2
        if speedup.value is not None:
            canvas.points([(place, speedup.value)], style)
    note = doubt_note([Cell.of(cell) for cell in cells], doubts)
    if missing := [Cell.of(cell).level for place, cell in enumerate(cells) if place not in drawn]:
        note += f" Unknown at {', '.join(missing)}."
    if has_open_end:
        note += " An interval with an open end goes beyond the chart."
    if any(cell.latency_speedup.low is None for cell in drawn.values()):
        note += " A mark alone has too few rounds for an interval."
    values = "; ".join(
        f"{Cell.of(cell).level}: {interval_text(cell.latency_speedup)}, {verdicts[place] or _IN_DOUBT}"
        for place, cell in drawn.items()
    )
    return canvas.chart(
        title, f"{latency_speedup.heading}; the plan asks for {threshold:g}. At {values}.", note
    )


def speedup_charts(card: Card, doubts: Doubts) -> Iterator[Block]:
    speedups = [cell.latency_speedup for cell in card.cells if _drawable(cell, doubts)]
    if not speedups:
        return
    values = [1, card.criteria.min_latency_speedup, *(speedup.value for speedup in speedups if speedup.value)]
    bounds = [bound for speedup in speedups for bound in (speedup.low, speedup.high) if bound]
    y = scale_with_bounds("Speed-up", "ratio", values, bounds)
    yield Heading(latency_speedup.heading)
    yield Paragraph(
        "The baseline's latency over the candidate's, with its interval: above 1 is faster. "
        "The mark is the cell's verdict, which also weighs TTFT and throughput."
    )
    yield Charts(
        [
            _speedup(card, title, cells, y, doubts)
            for title, cells in sweeps(card.cells).items()
            if any(_drawable(cell, doubts) for cell in cells)
        ]
    )


def _acceptance(title: str, curves: dict[Cell, list[float]], doubts: Doubts, simulated: bool) -> Chart:
    longest = max(map(len, curves.values()))
    x = steps("Position in the draft (tokens)", [str(position) for position in range(1, longest + 1)])
    ticks = {percent / 100: str(percent) for percent in range(0, 101, 25)}
    y = Scale("Accepted (% of drafts)", low=0, high=1.04, ticks=ticks)
    legend = {
        f"at {cell.level}{' (?)' if doubts[cell] else ''}": style._replace(filled=not doubts[cell])
        for cell, style in zip(curves, SERIES, strict=False)
    }
    canvas = Canvas(x, [y], legend, simulated)
    for shares, style in zip(curves.values(), legend.values(), strict=True):
        canvas.points(list(enumerate(shares)), style)
    values = "; ".join(
        f"{cell.level}: {', '.join(f'{share:.0%}' for share in shares)}" for cell, shares in curves.items()
    )
    note = doubt_note(list(curves), doubts)
    return canvas.chart(title, f"Drafts accepted up to each position. At {values}.", note)


def acceptance_charts(card: Card, doubts: Doubts) -> Iterator[Block]:
    charts = []
    for title, cells in sweeps(card.cells).items():
        curves = [
            (Cell.of(cell), cell.acceptance_by_position) for cell in cells if cell.acceptance_by_position
        ]
        for start in range(0, len(curves), len(SERIES)):
            charts.append(
                _acceptance(title, dict(curves[start : start + len(SERIES)]), doubts, card.simulated)
            )
    if charts:
        yield Heading("Acceptance by position")
        yield Paragraph(
            "The share of drafts that were accepted up to each position, from the server's counters."
        )
        yield Charts(charts)
