"""A comparison's charts. Each result has a colour and a marker; with speculation they are dashed and open."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from paircard.comparison.answer import Comparison
from paircard.comparison.data import SHOWN_ARMS, SIMULATED_MARK
from paircard.comparison.ratios import Row
from paircard.plan import Cell
from paircard.report import (
    DOUBTFUL,
    SERIES,
    Block,
    Canvas,
    Chart,
    Charts,
    Heading,
    Paragraph,
    Style,
    canvas,
    load_axis,
    scale,
    steps,
    sweeps,
)

_FRONTIER = Style("#d0d0d0", "", "-", width=6)
_ARM_STYLES = {
    "no speculation": Style("#000000", "o", "-", size=5),
    "speculation": Style("#000000", "o", "--", filled=False, size=5),
}
_EQUAL = Style("#999999", "", "-")
_LONGEST_NAME = 40
Figure = Callable[[Row], float | None]


class _Dot(NamedTuple):
    # The number of its result.
    result: int
    arm: str
    workload: str
    concurrency: int | None
    rate: float | None
    x: float
    y: float
    doubts: list[str]
    bounds: tuple[float | None, float | None] = (None, None)


def frontier(points: Sequence[tuple[float, float]]) -> list[tuple[float, float]]:
    """Those that no other point beats in both figures, from left to right."""
    kept: list[tuple[float, float]] = []
    for point in sorted(points, reverse=True):
        if not kept or point[1] > kept[-1][1]:
            kept.append(point)
    return kept[::-1]


class Painter:
    def __init__(self, comparison: Comparison) -> None:
        self._results = comparison.results
        self._simulated = any(result.setup.simulated for result in self._results)
        self._unlike = [result.name for result in self._results if result.comparable == "no"]
        # A cell has a row for each cell of the reference that it is held against.
        self._rows = list({(row.result, row.load, row.arm): row for row in comparison.rows}.values())
        named = {row.workload for row in self._rows if row.workload}
        # Another program's file names no workload.
        self._unnamed = named.pop() if len(named) == 1 else "own prompts"

    def _dots(self, y: Figure, x: Figure = lambda row: row.rate or row.concurrency) -> list[_Dot]:
        return [
            _Dot(
                at, row.arm, row.workload or self._unnamed, row.concurrency, row.rate, across, up, row.doubts
            )
            for at, result in enumerate(self._results)
            for row in self._rows
            if row.result == result.name and row.arm in SHOWN_ARMS and (across := x(row)) and (up := y(row))
        ]

    def _style(self, result: int, arm: str) -> Style:
        plain = arm != "candidate"
        marker = SERIES[(result + result // len(SERIES)) % len(SERIES)].marker
        return Style(SERIES[result % len(SERIES)].colour, marker, "-" if plain else "--", plain, 5)

    def _name(self, dot: _Dot) -> str:
        return self._results[dot.result].name + (f" {dot.arm}" if dot.arm in SHOWN_ARMS[1:] else "")

    def _legend(self, dots: list[_Dot]) -> dict[str, Style]:
        def short(at: int) -> str:
            name = self._results[at].name
            return name if len(name) <= _LONGEST_NAME else f"{at + 1}: {name[:17]}…{name[-17:]}"

        legend = {short(dot.result): self._style(dot.result, "") for dot in sorted(dots, key=lambda d: d[0])}
        legend |= _ARM_STYLES if any(dot.arm == "candidate" for dot in dots) else {}
        return legend | ({"in doubt": DOUBTFUL} if any(dot.doubts for dot in dots) else {})

    def _note(self, dots: list[_Dot]) -> str:
        doubts = (f"{self._name(d)} at {Cell.of(d).level} ({', '.join(d.doubts)})" for d in dots if d.doubts)
        note = f"In doubt: {said}." if (said := "; ".join(doubts)) else ""
        drawn = {dot.result for dot in dots}
        missing = [result.name for at, result in enumerate(self._results) if at not in drawn]
        note += f" Not known of {', '.join(missing)}." if missing else ""
        return note + (f" NOT comparable with the reference: {', '.join(self._unlike)}." * bool(self._unlike))

    def _draw(self, drawing: Canvas, dots: list[_Dot]) -> None:
        curves: dict[tuple[int, str, bool, int | None], list[_Dot]] = {}
        for dot in sorted(dots, key=lambda dot: Cell.of(dot).size):
            cap = dot.concurrency if dot.rate else None
            curves.setdefault((dot.result, dot.arm, bool(dot.rate), cap), []).append(dot)
        for (result, arm, *_), own in curves.items():
            style = self._style(result, arm)
            drawing.points([dot.x for dot in own], [math.nan if d.doubts else d.y for d in own], style)
            for dot in own:
                if dot.doubts:
                    drawing.points([dot.x], [dot.y], DOUBTFUL._replace(colour=style.colour))

    def _said(self, dots: list[_Dot], both: bool = False) -> str:
        return "; ".join(
            f"{self._name(d)} at {Cell.of(d).level}: {d.y:.4g}{f' at {d.x:.4g}' * both}" for d in dots
        )

    def trade_off(self) -> Iterator[Block]:
        """Per GPU only if every result's number of GPUs is known."""
        counted = all(result.setup.gpu_count for result in self._results)
        dots = self._dots(
            lambda row: row.tokens_per_s_per_gpu if counted else row.figures.tokens_per_s,
            lambda row: row.figures.tpot_mean_ms and 1e3 / row.figures.tpot_mean_ms,
        )
        unit, charts = "Per GPU" if counted else "Per server", []
        for workload in dict.fromkeys(dot.workload for dot in dots):
            own = [dot for dot in dots if dot.workload == workload]
            best = [] if self._unlike else frontier([(dot.x, dot.y) for dot in own if not dot.doubts])
            x, y = (
                scale("Per user", "tokens/s", [d.x for d in own]),
                scale(unit, "tokens/s", [d.y for d in own]),
            )
            legend = self._legend(own) | ({"frontier": _FRONTIER} if best[1:] else {})
            with canvas(x, y, legend, self._simulated, 165) as drawing:
                drawing.points([x for x, _ in best], [y for _, y in best], _FRONTIER)
                self._draw(drawing, own)
                for dot in sorted(own, key=lambda dot: (dot.x, dot.y) not in best):
                    drawing.label(dot.x, dot.y, f"{Cell.of(dot).size:g}" + "/s" * bool(dot.rate), "right")
                said = f"{y.label} against {x.label}. {self._said(own, both=True)}."
                charts.append(drawing.chart(workload, said, self._note(own)))
        if charts:
            yield Heading(f"Tokens/s per {'GPU' if counted else 'server'} against tokens/s per user")
            yield Paragraph(
                "Higher and further right is better. A point's number is its load. Tokens/s per user is the "
                "pace after the first token, 1000 / mean TPOT. The frontier joins the points that no other "
                "beats in both; it has no interval."
                + ("" if counted else " For figures per GPU, measure every server with --gpus.")
            )
            yield Charts(charts)

    def _by_load(self, name: str, unit: str, dots: list[_Dot], ratio: bool = False) -> Iterator[Chart]:
        for title, own in sweeps(dots).items():
            sizes = sorted({dot.x for dot in own})
            x = steps(load_axis(own[0]), [f"{size:g}" for size in sizes])
            values = [dot.y for dot in own] + [1] * ratio
            ends = [min(max(b, min(values) / 2), 2 * max(values)) for dot in own for b in dot.bounds if b]
            y = scale(name, unit, values + ends)
            # Intervals stand side by side, so that none hides another.
            apart = 0.2 / len(self._results) * ratio
            placed = [
                d._replace(x=sizes.index(d.x) + apart * (d.result - (len(self._results) - 1) / 2))
                for d in own
            ]
            with canvas(x, y, self._legend(own), self._simulated) as drawing:
                if ratio:
                    drawing.rule(1, _EQUAL)
                for dot in placed:
                    if (low := dot.bounds[0]) and (high := dot.bounds[1]):
                        colour = self._style(dot.result, "").colour
                        drawing.span([dot.x] * 2, [max(low, y.low), min(high, y.high)], colour)
                self._draw(drawing, placed)
                chart = drawing.chart(f"{title}: {name}", f"{y.label}. {self._said(own)}.", self._note(own))
            yield chart

    def times(self) -> Iterator[Block]:
        latency = self._dots(lambda row: row.figures.latency_mean_ms)
        ttft = self._dots(lambda row: row.figures.ttft_p50_ms)
        charts = [*self._by_load("Mean latency", "ms", latency), *self._by_load("Median TTFT", "ms", ttft)]
        if charts:
            yield from (Heading("Latency and TTFT against load"), Charts(charts))

    def costs(self) -> Iterator[Block]:
        energy = self._dots(lambda row: (row.figures.joules_per_token or 0) * 1e6 / 3600)
        charts = [
            *self._by_load(
                "Cost", "your currency", self._dots(lambda row: row.cost_per_million_output_tokens)
            ),
            *self._by_load("Energy", "Wh", energy),
        ]
        if charts:
            yield from (Heading("Cost and energy of a million output tokens"), Charts(charts))

    def gains(self) -> Iterator[Block]:
        cells = {row.load: Cell.of(row) for row in self._rows}
        dots = [
            _Dot(at, "", *cell, cell.size, speedup.value, doubts, (speedup.low, speedup.high))
            for at, result in enumerate(self._results)
            for own in result.setup.verdicts
            for doubts in [[mark for mark in own.marks if mark != SIMULATED_MARK]]
            if (speedup := own.latency_speedup).value and (cell := cells.get(own.load))
        ]
        if charts := list(self._by_load("Speed-up", "ratio", dots, ratio=True)):
            yield Charts(charts)
