"""A comparison's charts. Each result has a colour and a marker; a candidate's are dashed and open."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import methodcaller
from typing import NamedTuple, TypeGuard

from paircard.comparison.answer import Comparison
from paircard.comparison.data import ENERGY, SHOWN_ARMS, UNNAMED_WORKLOAD
from paircard.comparison.ratios import Row
from paircard.comparison.wording import all_switch_speculation_on, prices_in_words
from paircard.figures import ARMS, JUDGED, THROUGHPUT, TPOT, WAITS
from paircard.plan import Cell
from paircard.report import (
    DOUBTFUL,
    NO_CHANGE,
    SERIES,
    Block,
    Canvas,
    Chart,
    Charts,
    Heading,
    Paragraph,
    Style,
    load_axis,
    scale,
    scale_with_bounds,
    steps,
    sweeps,
)

_FRONTIER = Style("#d0d0d0", line="-", width=6)
_ARM_STYLES = {
    "baseline": Style("#000000", marker="o", line="-", size=5),
    "candidate": Style("#000000", marker="o", line="--", filled=False, size=5),
}
# A result may bear one of these names too.
_SPECULATING_ARMS = {"baseline": "no speculation", "candidate": "speculation"}
_OTHER_ENTRIES = (*_ARM_STYLES, *_SPECULATING_ARMS.values(), "frontier", "in doubt")
_LONGEST_NAME = 40
_TRADE_OFF_HEIGHT = 165
_FigureOfRow = Callable[[Row], float | None]


class _Point(NamedTuple):
    # The index of its result.
    result: int
    arm: str
    workload: str
    concurrency: int | None
    rate: float | None
    x: float
    y: float
    doubts: list[str]
    # The bounds of y.
    low: float | None = None
    high: float | None = None


def frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """The points that no other beats in both figures, from left to right."""
    kept: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not kept or point[1] > kept[-1][1]:
            kept.append(point)
    return kept[::-1]


def _is_drawable(value: float | None) -> TypeGuard[float]:
    """An edited compare.json can hold any number, and an axis cannot."""
    return value is not None and 1e-100 < value < 1e100


def _style(result: int, arm: str = "") -> Style:
    """Beyond the colours that there are, each takes other markers."""
    is_candidate = arm == "candidate"
    return Style(
        colour=SERIES[result % len(SERIES)].colour,
        marker=SERIES[(result + result // len(SERIES)) % len(SERIES)].marker,
        line="--" if is_candidate else "-",
        filled=not is_candidate,
        size=5,
    )


def _draw_curves(canvas: Canvas, points: list[_Point]) -> None:
    """A curve leaves out the points that are in doubt, which get a marker of their own."""
    curves: dict[tuple[int, str, bool, int | None], list[_Point]] = {}
    for point in sorted(points, key=lambda point: Cell.of(point).size):
        cap = point.concurrency if point.rate else None
        curves.setdefault((point.result, point.arm, bool(point.rate), cap), []).append(point)
    for (result, arm, *_), curve in curves.items():
        style = _style(result, arm)
        canvas.points([(point.x, math.nan if point.doubts else point.y) for point in curve], style)
        doubtful = [(point.x, point.y) for point in curve if point.doubts]
        canvas.points(doubtful, DOUBTFUL._replace(colour=style.colour))


def _tokens_per_s_of_a_user(row: Row) -> float | None:
    tpot_ms = row.figure(TPOT)
    return 1e3 / tpot_ms if tpot_ms else None


def _watt_hours_per_million_tokens(row: Row) -> float:
    return (row.figures.get(ENERGY) or 0) * 1e6 / 3600


class ComparisonCharts:
    def __init__(self, comparison: Comparison) -> None:
        self._results = comparison.results
        self._prices = prices_in_words(comparison.results, comparison.price_note)
        self._simulated = any(result.setup.simulated for result in self._results)
        self._not_comparable = [result.name for result in self._results if result.comparable == "no"]
        # A cell has a row for each cell of the reference that it is held against.
        self._rows = list({(row.result, row.load, row.arm): row for row in comparison.rows}.values())
        # Another program's file names no workload. If the others have just one, it is drawn with that.
        workloads = {row.workload for row in self._rows if row.workload}
        self._default_workload = workloads.pop() if len(workloads) == 1 else UNNAMED_WORKLOAD

    def _points(
        self, y_of: _FigureOfRow, x_of: _FigureOfRow = lambda row: row.rate or row.concurrency
    ) -> list[_Point]:
        points = []
        for index, result in enumerate(self._results):
            for row in self._rows:
                x = x_of(row)
                y = y_of(row)
                if (
                    row.result == result.name
                    and row.arm in SHOWN_ARMS
                    and _is_drawable(x)
                    and _is_drawable(y)
                ):
                    cell = Cell(row.workload or self._default_workload, row.concurrency, row.rate)
                    points.append(_Point(index, row.arm, *cell, x=x, y=y, doubts=row.doubts))
        return points

    def _name(self, point: _Point) -> str:
        arm = f" {point.arm}" if point.arm in ARMS else ""
        return f"{self._results[point.result].name}{arm} at {Cell.of(point).level}"

    def _legend(self, points: list[_Point], with_frontier: bool = False) -> dict[str, Style]:
        def short_name(index: int) -> str:
            name = self._results[index].name
            if name in _OTHER_ENTRIES:
                return f"{index + 1}: {name}"
            return name if len(name) <= _LONGEST_NAME else f"{index + 1}: {name[:17]}…{name[-17:]}"

        legend = {short_name(index): _style(index) for index in sorted({point.result for point in points})}
        if with_frontier:
            legend["frontier"] = _FRONTIER._replace(exact=True)
        if any(point.arm == "candidate" for point in points):
            names = _SPECULATING_ARMS if all_switch_speculation_on(self._results) else {}
            legend |= {names.get(arm, arm): style for arm, style in _ARM_STYLES.items()}
        if any(point.doubts for point in points):
            legend["in doubt"] = DOUBTFUL
        return legend

    def _note(self, points: list[_Point]) -> str:
        doubts = [f"{self._name(point)} ({', '.join(point.doubts)})" for point in points if point.doubts]
        drawn = {point.result for point in points}
        missing = [result.name for index, result in enumerate(self._results) if index not in drawn]
        sentences = []
        if doubts:
            sentences.append(f"In doubt: {'; '.join(doubts)}.")
        if missing:
            sentences.append(f"Not known of {', '.join(missing)}.")
        if self._not_comparable:
            sentences.append(f"NOT comparable with the reference: {', '.join(self._not_comparable)}.")
        return " ".join(sentences)

    def _trade_off_chart(self, workload: str, points: list[_Point], y_name: str) -> Chart:
        x = scale("Per user", THROUGHPUT.unit, [point.x for point in points])
        y = scale(y_name, THROUGHPUT.unit, [point.y for point in points])
        sound = [(point.x, point.y) for point in points if not point.doubts]
        best = [] if self._not_comparable else frontier(sound)
        legend = self._legend(points, with_frontier=len(best) > 1)
        canvas = Canvas(x, [y], legend, self._simulated, height=_TRADE_OFF_HEIGHT)
        canvas.points(best, _FRONTIER)
        _draw_curves(canvas, points)
        # The frontier's points are labelled first, while there is room.
        for point in sorted(points, key=lambda point: (point.x, point.y) not in best):
            load = f"{Cell.of(point).size:g}{'/s' if point.rate else ''}"
            canvas.label(point.x, point.y, load, preferred="right")
        values = "; ".join(f"{self._name(point)}: {point.y:.4g} at {point.x:.4g}" for point in points)
        return canvas.chart(workload, f"{y.label} against {x.label}. {values}.", self._note(points))

    def trade_off(self) -> Iterator[Block]:
        """It is per GPU only if every result's number of GPUs is known."""
        per_gpu = all(result.setup.gpu_count for result in self._results)
        points = self._points(
            y_of=lambda row: row.tokens_per_s_per_gpu if per_gpu else row.figure(THROUGHPUT),
            x_of=_tokens_per_s_of_a_user,
        )
        if not points:
            return
        machine = "GPU" if per_gpu else "server"
        advice = "" if per_gpu else " For figures per GPU, measure every server with --gpus."
        yield Heading(f"Tokens/s per {machine} against tokens/s per user")
        workloads: dict[str, list[_Point]] = {}
        for point in points:
            workloads.setdefault(point.workload, []).append(point)
        yield Charts(
            [self._trade_off_chart(name, group, f"Per {machine}") for name, group in workloads.items()]
        )
        yield Paragraph(
            "Higher and further right is better. A point's number is its load. Tokens/s per user is the "
            "pace after the first token, 1000 / mean TPOT. The frontier joins the points that no other "
            f"beats in both; it has no interval.{advice}",
            small=True,
        )

    def _by_load(
        self, name: str, unit: str, points: list[_Point], is_ratio: bool = False, note: str = ""
    ) -> Iterator[Chart]:
        for title, sweep in sweeps(points).items():
            sizes = sorted({point.x for point in sweep})
            x = steps(load_axis(sweep[0]), [f"{size:g}" for size in sizes])
            values = [point.y for point in sweep]
            bounds = [bound for point in sweep for bound in (point.low, point.high) if bound]
            y = scale_with_bounds(name, unit, [*values, 1] if is_ratio else values, bounds)
            # Intervals stand side by side, so that none hides another.
            apart = 0.2 / len(self._results) if is_ratio else 0
            middle = (len(self._results) - 1) / 2
            placed = [
                point._replace(x=sizes.index(point.x) + apart * (point.result - middle)) for point in sweep
            ]
            canvas = Canvas(x, [y], self._legend(sweep), self._simulated)
            if is_ratio:
                canvas.rule(1, NO_CHANGE)
            for point in placed:
                if _is_drawable(point.low) and _is_drawable(point.high):
                    canvas.interval(point.x, point.low, point.high, _style(point.result).colour)
            _draw_curves(canvas, placed)
            listed = "; ".join(f"{self._name(point)}: {point.y:.4g}" for point in sweep)
            yield canvas.chart(f"{title}: {name}", f"{y.label}. {listed}.", f"{note} {self._note(sweep)}")

    def times(self) -> Iterator[Block]:
        charts: list[Chart] = []
        for measure in JUDGED:
            if measure in WAITS:
                points = self._points(methodcaller("figure", measure))
                charts += self._by_load(measure.main_heading, measure.unit, points)
        if charts:
            yield Heading("Latency and TTFT against load")
            yield Charts(charts)

    def costs(self) -> Iterator[Block]:
        costs = self._points(lambda row: row.cost_per_million_output_tokens)
        energies = self._points(_watt_hours_per_million_tokens)
        charts = [
            *self._by_load("Cost", "your currency", costs, note=self._prices),
            *self._by_load("Energy", "Wh", energies),
        ]
        if charts:
            yield Heading("Cost and energy of a million output tokens")
            yield Charts(charts)

    def gains(self) -> Iterator[Block]:
        cells = {row.load: Cell.of(row) for row in self._rows}
        points = []
        for index, result in enumerate(self._results):
            for verdict in result.setup.verdicts:
                speedup = verdict.latency_speedup
                cell = cells.get(verdict.load)
                if cell and _is_drawable(speedup.value):
                    point = _Point(index, "", *cell, x=cell.size, y=speedup.value, doubts=verdict.doubts)
                    points.append(point._replace(low=speedup.low, high=speedup.high))
        if points:
            yield Charts(list(self._by_load("Speed-up", "ratio", points, is_ratio=True)))
