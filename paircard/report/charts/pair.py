"""What only a pair has to show: the grid of verdicts, the speed-up, and acceptance by position."""

from collections.abc import Iterator

from paircard.plan import Cell
from paircard.report.charts.canvas import DOUBTFUL, SERIES, Scale, Style, canvas, scale, steps
from paircard.report.charts.data import failed_gates, load_axis, sweeps
from paircard.report.charts.load import Doubts, doubt_note
from paircard.report.document import Block, Chart, Charts, Grid, Heading, Paragraph, Tile
from paircard.report.wording import interval_text
from paircard.verdict import Card, CellResult

_VERDICTS = {
    "accept": Style(SERIES[0].colour, "o"),
    "reject": Style(SERIES[1].colour, "v"),
    "inconclusive": Style("#000000", "D", filled=False),
    "in doubt": DOUBTFUL,
}
# As many as a printed page holds.
_GRID_COLUMNS = 4
_THRESHOLD, _EQUAL = Style("#000000", "", "--"), Style("#999999", "", "-")


def pair_doubts(card: Card) -> Doubts:
    return {Cell.of(cell): failed_gates(card, cell) for cell in card.cells}


def _tile(cell: CellResult, gates: list[str]) -> Tile:
    speedup, lines = cell.latency_speedup, gates
    if not cell.rounds:
        lines = ["not measured"]
    elif not gates:
        lines = ["speed-up unknown" if speedup.value is None else f"speed-up {speedup.value:.2f}"]
        lines += [] if speedup.low is None else [f"{speedup.low:.2f} to {speedup.high:.2f}"]
        failed = [finding.code for finding in cell.findings if finding.status == "reject"]
        lines += [f"fails {', '.join(failed)}"] if failed else []
    return Tile(cell.verdict, lines + ([] if cell.decisive else ["not decisive"]))


def verdict_grids(card: Card) -> Iterator[Block]:
    for paced in (False, True):
        if cells := {Cell.of(cell): cell for cell in card.cells if bool(cell.rate) == paced}:
            levels = sorted({cell._replace(workload="") for cell in cells}, key=lambda cell: cell.size)
            tiles = {place: _tile(cell, failed_gates(card, cell)) for place, cell in cells.items()}
            workloads = dict.fromkeys(cell.workload for cell in cells)
            for at in range(0, len(levels), _GRID_COLUMNS):
                part = levels[at : at + _GRID_COLUMNS]
                rows = {
                    name: [tiles.get(level._replace(workload=name)) for level in part] for name in workloads
                }
                yield Grid("Rate" if paced else "Concurrency", [level.level for level in part], rows)


def _drawable(cell: CellResult, doubts: Doubts) -> bool:
    return cell.latency_speedup.value is not None and "worker_lost" not in doubts[Cell.of(cell)]


def _speedup(card: Card, title: str, cells: list[CellResult], y: Scale, doubts: Doubts) -> Chart:
    threshold = card.criteria.min_latency_speedup
    drawn = {at: cell for at, cell in enumerate(cells) if _drawable(cell, doubts)}
    kinds = {at: "in doubt" if doubts[Cell.of(cell)] else cell.verdict for at, cell in drawn.items()}
    legend = {kind: style for kind, style in _VERDICTS.items() if kind in kinds.values()}
    x = steps(load_axis(cells[0]), [f"{Cell.of(cell).size:g}" for cell in cells])
    said = "; ".join(
        f"{Cell.of(c).level}: {interval_text(c.latency_speedup)}, {kinds[at]}" for at, c in drawn.items()
    )
    note = doubt_note([Cell.of(cell) for cell in cells], doubts)
    if missing := [Cell.of(cell).level for at, cell in enumerate(cells) if at not in drawn]:
        note += f" Unknown at {', '.join(missing)}."
    cut = bare = False
    with canvas(x, y, legend | {f"needs {threshold:g}": _THRESHOLD}, card.simulated) as drawing:
        drawing.rule(1, _EQUAL)
        drawing.rule(threshold, _THRESHOLD)
        for at, cell in drawn.items():
            style, speedup = _VERDICTS[kinds[at]], cell.latency_speedup
            if speedup.low is None or speedup.high is None:
                bare = True
            else:
                drawing.span([at, at], [max(speedup.low, y.low), min(speedup.high, y.high)], style.colour)
                ends = [end for end in (speedup.low, speedup.high) if y.low <= end <= y.high]
                drawing.points([at] * len(ends), ends, Style(style.colour, "_", size=14))
                cut |= len(ends) < 2
            if speedup.value is not None:
                drawing.points([at], [speedup.value], style)
        note += " An interval with an open end goes beyond the chart." if cut else ""
        note += " A mark alone has too few rounds for an interval." if bare else ""
        return drawing.chart(title, f"Latency speed-up; the plan asks for {threshold:g}. At {said}.", note)


def speedup_charts(card: Card, doubts: Doubts) -> Iterator[Block]:
    known = [cell.latency_speedup for cell in card.cells if _drawable(cell, doubts)]
    if not known:
        return
    values = [1, card.criteria.min_latency_speedup, *(speedup.value for speedup in known if speedup.value)]
    # Two rounds can give bounds so wide that they would flatten every point.
    bounds = [end for speedup in known for end in (speedup.low, speedup.high) if end]
    y = scale("Speed-up", "ratio", values + [min(max(b, min(values) / 2), 2 * max(values)) for b in bounds])
    yield Heading("Latency speed-up")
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


def _acceptance(title: str, shares: dict[Cell, list[float]], doubts: Doubts, simulated: bool) -> Chart:
    positions = range(max(map(len, shares.values())))
    x = steps("Position in the draft (tokens)", [str(at + 1) for at in positions])
    y = Scale("Accepted (% of drafts)", 0, 1.04, {at / 4: str(25 * at) for at in range(5)})
    legend = {
        f"at {cell.level}{' (?)' if doubts[cell] else ''}": style._replace(filled=not doubts[cell])
        for cell, style in zip(shares, SERIES, strict=False)
    }
    said = "; ".join(f"{c.level}: {', '.join(f'{v:.0%}' for v in values)}" for c, values in shares.items())
    with canvas(x, y, legend, simulated) as drawing:
        for values, style in zip(shares.values(), legend.values(), strict=True):
            drawing.points(range(len(values)), values, style)
        note = doubt_note(list(shares), doubts)
        return drawing.chart(title, f"Drafts accepted up to each position. At {said}.", note)


def acceptance_charts(card: Card, doubts: Doubts) -> Iterator[Block]:
    charts = []
    for title, cells in sweeps(card.cells).items():
        known = [
            (Cell.of(cell), cell.acceptance_by_position) for cell in cells if cell.acceptance_by_position
        ]
        for at in range(0, len(known), len(SERIES)):
            charts.append(_acceptance(title, dict(known[at : at + len(SERIES)]), doubts, card.simulated))
    if charts:
        yield Heading("Acceptance by position")
        yield Paragraph(
            "The share of drafts that were accepted up to each position, from the server's counters."
        )
        yield Charts(charts)
