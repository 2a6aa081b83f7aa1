"""The layout of one small chart: its panels, axes, legend and labels."""

import functools
import itertools
import math
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from paircard.report.charts.drawing import FONT_SIZE, Drawing, Lettering, Point, Stroke, Style
from paircard.report.charts.scales import Scale
from paircard.report.document import Chart

# Lengths are in points. At a phone's width, the text is then about 12 px.
_WIDTH = 270
_LEFT = 48
_RIGHT = 12
_TOP = 8
_BOTTOM = 33
_PANEL_HEIGHT = 135
_BETWEEN_PANELS = 10
_LINE_HEIGHT = 13
_LABEL_SIZE = 8
# A text looks centred on a point if its baseline lies this share of its size below it.
_CENTRED = 0.38
_LEGEND_CHARACTERS = 44
_LEGEND_ROW = 11.7
_LEGEND_SAMPLE = 18
_AFTER_SAMPLE = 2.7
_BETWEEN_COLUMNS = 8.1

_GREY = "#666666"
_AXIS = Style(_GREY, line="-", width=0.8)
_GRID = Style("#e4e4e4", line="-", width=0.8, exact=True)
# Okabe and Ito's colours. Each has a marker and a line of its own, so colour is never the only sign.
SERIES = (
    Style("#0072b2", marker="o", line="-"),
    Style("#d55e00", marker="s", line="--"),
    Style("#009e73", marker="^", line=":"),
    Style("#cc79a7", marker="D", line="-."),
    Style("#e69f00", marker="v", line="-"),
    Style("#56b4e9", marker="P", line="--"),
)
DOUBTFUL = Style(_GREY, marker="X", filled=False, size=9)
# The rule at a ratio of 1.
NO_CHANGE = Style("#999999", line="-")
Side = Literal["right", "left", "above", "below"]


class _Occupied(NamedTuple):
    """The middle of a marker or a label, and half its width."""

    x: float
    y: float
    half_width: float

    def is_clear_of(self, other: "_Occupied") -> bool:
        return abs(self.x - other.x) > self.half_width + other.half_width + 1 or abs(self.y - other.y) > 8

    def is_crossed_by(self, start: Point, end: Point) -> bool:
        """The line is tried at steps of about two points."""
        steps = 1 + int(math.dist(start, end) / 2)
        along = (
            [a + (b - a) * step / steps for a, b in zip(start, end, strict=True)] for step in range(steps)
        )
        return any(abs(x - self.x) < self.half_width + 1 and abs(y - self.y) < 5 for x, y in along)


def _text_width(text: str) -> float:
    """An estimate for a wide sans-serif font, since the reader's browser chooses the real one."""

    def share_of_size(letter: str) -> float:
        if letter in "mwMW%…" or unicodedata.east_asian_width(letter) in "WF":
            return 1
        return 0.35 if letter in "fijlrtI .,:'()-/" else 0.7 if letter.isupper() else 0.62

    return FONT_SIZE * sum(map(share_of_size, text))


def _legend_columns(names: list[str]) -> list[list[str]]:
    """One row if all fit, and else two columns or one."""
    lengths = [len(name) + 6 for name in names]
    if sum(lengths) <= _LEGEND_CHARACTERS:
        return [[name] for name in names]
    half = math.ceil(len(names) / 2)
    return [names[:half], names[half:]] if max(lengths) <= 26 else [names]


class Canvas:
    """Panels above each other, which share one x axis. Marks go to the one that `choose_panel` chose last."""

    def __init__(
        self,
        x: Scale,
        ys: Sequence[Scale],
        legend: dict[str, Style],
        simulated: bool,
        height: float = _PANEL_HEIGHT,
    ) -> None:
        self._x = x
        self._ys = ys
        self._legend = legend
        self._simulated = simulated
        self._panel_height = height
        self._legend_top = _LINE_HEIGHT if simulated else 0
        legend_rows = max(map(len, _legend_columns(list(legend))), default=0)
        self._top = _TOP + self._legend_top + _LINE_HEIGHT * legend_rows
        longest_tick = max((len(text) for y in ys for text in y.ticks.values()), default=0)
        self._left = max(_LEFT, 20 + 5.2 * longest_tick)
        self._right = _WIDTH - _RIGHT
        self._shades: list[Stroke] = []
        self._marks: list[Stroke] = []
        self._labels: list[Lettering] = []
        self.choose_panel(0)

    def choose_panel(self, number: int) -> None:
        """Panels are counted from the top."""
        self._panel = number
        self._occupied: list[_Occupied] = []
        self._lines: list[tuple[Point, Point]] = []

    def _bottom_of(self, panel: int) -> float:
        return self._top + self._panel_height + panel * (self._panel_height + _BETWEEN_PANELS)

    def _across(self, x: float) -> float:
        return self._left + self._x.share(x) * (self._right - self._left)

    def _down(self, y: float, panel: int) -> float:
        return self._bottom_of(panel) - self._ys[panel].share(y) * self._panel_height

    def _place(self, x: float, y: float) -> Point:
        return self._across(x), self._down(y, self._panel)

    def points(self, points: Sequence[Point], style: Style) -> None:
        """A y that is NaN leaves a gap in the line."""
        for is_gap, run in itertools.groupby(points, lambda point: math.isnan(point[1])):
            if not is_gap:
                places = [self._place(x, y) for x, y in run]
                self._marks.append(Stroke(places, style))
                self._occupied += [_Occupied(*place, half_width=3) for place in places]
                self._lines += itertools.pairwise(places if style.line else ())

    def bar(self, start: Point, end: Point, colour: str, width: float = 1.3) -> None:
        style = Style(colour, line="-", width=width, exact=True)
        self._marks.append(Stroke([self._place(*start), self._place(*end)], style))

    def interval(self, x: float, low: float, high: float, colour: str) -> None:
        """An upright bar, which ends at the panel's edge if it goes beyond it."""
        y = self._ys[self._panel]
        self.bar((x, max(low, y.low)), (x, min(high, y.high)), colour)

    def rule(self, y: float, style: Style) -> None:
        down = self._down(y, self._panel)
        self._marks.append(
            Stroke([(self._left, down), (self._right, down)], style._replace(width=1, exact=True))
        )

    def shade(self, start: float, end: float) -> None:
        """Greys the panel between two values of x."""
        middle = self._bottom_of(self._panel) - self._panel_height / 2
        ends = [(max(self._left, self._across(x)), middle) for x in (start, end)]
        self._shades.append(Stroke(ends, Style("#eeeeee", line="-", width=self._panel_height, exact=True)))

    def label(self, x: float, y: float, text: str, preferred: Side = "above") -> None:
        """Writes beside a point, off the lines if it can, and never over a marker or another label."""
        across, down = self._place(x, y)
        half = 2.6 * len(text)
        offsets = {"right": (half + 6, 0), "left": (-half - 6, 0), "above": (0, -9), "below": (0, 10)}
        corners = itertools.product((half + 4, -half - 4), (-7, 8))
        places = (
            _Occupied(min(max(across + shift, self._left + half + 2), _WIDTH - half), down + drop, half)
            for shift, drop in (offsets.pop(preferred), *offsets.values(), *corners)
        )
        lowest = self._bottom_of(self._panel) - 4
        free = [place for place in places if place.y < lowest and all(map(place.is_clear_of, self._occupied))]
        uncrossed = (place for place in free if not any(place.is_crossed_by(*line) for line in self._lines))
        if label := next(itertools.chain(uncrossed, free), None):
            self._occupied.append(label)
            self._labels.append(Lettering(label.x, label.y + _CENTRED * _LABEL_SIZE, text, size=_LABEL_SIZE))

    def _grid(self) -> Iterator[Stroke]:
        for panel, y in enumerate(self._ys):
            bottom = self._bottom_of(panel)
            if self._x.grid:
                for across in map(self._across, self._x.ticks):
                    yield Stroke([(across, bottom), (across, bottom - self._panel_height)], _GRID)
            if y.grid:
                for down in (self._down(tick, panel) for tick in y.ticks):
                    yield Stroke([(self._left, down), (self._right, down)], _GRID)

    def _axes(self) -> Iterator[Stroke]:
        for bottom in map(self._bottom_of, range(len(self._ys))):
            corners = [(self._left, bottom - self._panel_height), (self._left, bottom), (self._right, bottom)]
            yield Stroke(corners, _AXIS)

    def _axis_texts(self) -> Iterator[Lettering]:
        bottom = self._bottom_of(len(self._ys) - 1)
        for tick, text in self._x.ticks.items():
            yield Lettering(self._across(tick), bottom + 11.3, text)
        yield Lettering((self._left + self._right) / 2, bottom + _BOTTOM - 5, self._x.label)
        for panel, y in enumerate(self._ys):
            for tick, text in y.ticks.items():
                yield Lettering(
                    self._left - 3.5, self._down(tick, panel) + _CENTRED * FONT_SIZE, text, anchor="end"
                )
            yield Lettering(9.8, self._bottom_of(panel) - self._panel_height / 2, y.label, upright=True)

    def _draw_legend(self, drawing: Drawing) -> None:
        columns = _legend_columns(list(self._legend))
        widths = [_LEGEND_SAMPLE + _AFTER_SAMPLE + max(map(_text_width, names)) for names in columns]
        left = (_WIDTH - sum(widths) - _BETWEEN_COLUMNS * (len(columns) - 1)) / 2
        for names, width in zip(columns, widths, strict=True):
            for row, name in enumerate(names):
                style = self._legend[name]
                down = self._legend_top + 4.5 + _LEGEND_ROW * row
                right = left + _LEGEND_SAMPLE
                drawing.strokes.append(Stroke([(left, down), (right, down)], style._replace(marker="")))
                drawing.strokes.append(Stroke([((left + right) / 2, down)], style))
                drawing.texts.append(Lettering(right + _AFTER_SAMPLE, down + 3.2, name, anchor="start"))
            left += width + _BETWEEN_COLUMNS

    def chart(self, title: str, alternative: str, note: str) -> Chart:
        """`alternative` says in words what the chart shows."""
        drawing = Drawing(
            width=_WIDTH,
            height=self._bottom_of(len(self._ys) - 1) + _BOTTOM,
            strokes=[*self._shades, *self._grid(), *self._marks, *self._axes()],
            texts=[*self._axis_texts(), *self._labels],
        )
        self._draw_legend(drawing)
        if self._simulated:
            drawing.texts.append(Lettering(_WIDTH / 2, 10, "SIMULATED", bold=True))
            alternative = f"SIMULATED. {alternative}"
        note = note.strip()
        return Chart(
            title, drawing.svg(), alternative, note, as_file=functools.partial(drawing.file, note=note)
        )
