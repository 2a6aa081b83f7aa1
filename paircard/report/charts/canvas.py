"""One small chart as SVG. Only this module knows matplotlib, and it imports it when it first draws."""

import contextlib
import functools
import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from paircard.report.document import Chart, plain

# In points: at a phone's width, the text is then about 12 px.
_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 270, 48, 12, 8, 33
_PLOT_HEIGHT, _LINE, _GAP = 135, 13, 10
_LEGEND_CHARACTERS = 44
_GREY = "#666666"
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "paircard",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.major.pad": 1,
    "ytick.major.pad": 0,
}


class Style(NamedTuple):
    colour: str
    marker: str
    line: str = "none"
    filled: bool = True
    size: float = 6
    width: float = 1.3

    @property
    def keywords(self) -> dict[str, Any]:
        face = self.colour if self.filled else "white"
        line = {"color": self.colour, "ls": self.line, "lw": self.width}
        return line | {"marker": self.marker, "mfc": face, "ms": self.size}


# Okabe and Ito's colours. Each has a marker and a line of its own, so colour is never the only sign.
SERIES = (
    Style("#0072b2", "o", "-"),
    Style("#d55e00", "s", "--"),
    Style("#009e73", "^", ":"),
    Style("#cc79a7", "D", "-."),
    Style("#e69f00", "v", "-"),
    Style("#56b4e9", "P", "--"),
)
DOUBTFUL = Style(_GREY, "X", filled=False, size=9)


class Scale(NamedTuple):
    label: str
    low: float
    high: float
    ticks: dict[float, str]
    log: bool = False
    grid: bool = True

    def share(self, value: float) -> float:
        at, low, high = (math.log(v) if self.log else v for v in (value, self.low, self.high))
        return (at - low) / (high - low)


def _number(value: float) -> str:
    if value >= 1e4:
        return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
    return f"{value:,g}"


def scale(name: str, unit: str, values: Sequence[float]) -> Scale:
    """From zero, or logarithmic where that would squeeze the small values together."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = min(values), max(values) or 1
    if log := low > 0 and high > 12 * low:
        pad = (high / low) ** 0.08
        low, high = low / pad, high * pad
        ticks = LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=7).tick_values(low, high)
    else:
        low, high = 0, high * 1.12
        ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(low, high)
    label = f"{name} ({unit}, log scale)" if log else f"{name} ({unit})"
    return Scale(label, low, high, {tick: _number(tick) for tick in ticks if low <= tick <= high}, log)


def from_zero(label: str, most: float, ticks: int = 3) -> Scale:
    from matplotlib.ticker import MaxNLocator

    high = (most or 1) * 1.06
    places = MaxNLocator(ticks, steps=[1, 2, 5, 10], integer=not 0 < high < 1).tick_values(0, high)
    return Scale(label, 0, high, {place: _number(place) for place in places if 0 <= place <= high})


def steps(label: str, names: Sequence[str]) -> Scale:
    """Evenly spaced places 0, 1, 2..., with as many names as fit."""
    every = math.ceil(len(names) * (max(map(len, names)) + 1) / 36)
    ticks: dict[float, str] = {at: names[at] for at in range(0, len(names), every)}
    return Scale(label, -0.5, len(names) - 0.5, ticks, grid=False)


class Canvas:
    """Panels above each other, which share one x axis. Marks go to the one that `panel` chose last.

    Margins are fixed, since a layout engine would take longer than the drawing.
    """

    def __init__(
        self, x: Scale, ys: Sequence[Scale], legend: dict[str, Style], simulated: bool, height: float
    ) -> None:
        from matplotlib.figure import Figure
        from matplotlib.lines import Line2D

        self._x, self._ys, self._height, self._simulated = x, ys, height, simulated
        widths = [len(name) + 6 for name in legend]
        columns = len(legend) if sum(widths) <= _LEGEND_CHARACTERS else 2 if max(widths) <= 26 else 1
        top = _TOP + _LINE * (simulated + (math.ceil(len(legend) / columns) if legend else 0))
        left = max(_LEFT, 20 + 5.2 * max((len(tick) for y in ys for tick in y.ticks.values()), default=0))
        self._width, total = _WIDTH - left - _RIGHT, top + (height + _GAP) * len(ys) - _GAP + _BOTTOM
        self._figure = Figure((_WIDTH / 72, total / 72), dpi=72)
        text = self._figure.text
        for below, y in zip(reversed(range(len(ys))), ys, strict=True):
            bottom = _BOTTOM + below * (height + _GAP)
            axes: Any = self._figure.add_axes(
                (left / _WIDTH, bottom / total, self._width / _WIDTH, height / total)
            )
            for name, axis, given in (("x", axes.xaxis, x), ("y", axes.yaxis, y)):
                axes.set(**{f"{name}scale": "log" if given.log else "linear"})
                axes.set(**{f"{name}lim": (given.low, given.high)})
                axis.set_ticks(list(given.ticks), list(map(plain, given.ticks.values())))
                axis.set_ticks([], minor=True)
                axis.grid(given.grid)
            axes.tick_params(labelbottom=not below)
            text(3 / _WIDTH, (bottom + height / 2) / total, plain(y.label), rotation=90, va="center")
        self.panel(0)
        text((left + self._width / 2) / _WIDTH, 5 / total, plain(x.label), ha="center")
        if simulated:
            text(0.5, 1 - 10 / total, "SIMULATED", ha="center", weight="bold")
        if legend:
            self._figure.legend(
                [Line2D([], [], **style.keywords) for style in legend.values()],
                list(map(plain, legend)),
                loc="upper center",
                bbox_to_anchor=(0.5, 1 - _LINE * simulated / total),
                ncols=columns,
                frameon=False,
                borderaxespad=0,
                borderpad=0.1,
                labelspacing=0.3,
                columnspacing=0.9,
                handletextpad=0.3,
            )

    def panel(self, number: int) -> None:
        """Counted from the top."""
        self._axes: Any = self._figure.axes[number]
        self._y = self._ys[number]
        # The middle and half the width of each mark and label, in points.
        self._taken: list[tuple[float, float, float]] = []

    def points(self, xs: Sequence[float], ys: Sequence[float], style: Style) -> None:
        self._axes.plot(xs, ys, clip_on=False, **style.keywords)
        self._taken += [(*self._place(x, y), 3) for x, y in zip(xs, ys, strict=True) if not math.isnan(y)]

    def _place(self, x: float, y: float) -> tuple[float, float]:
        return self._x.share(x) * self._width, self._y.share(y) * self._height

    def span(self, xs: Sequence[float], ys: Sequence[float], colour: str, width: float = 1.3) -> None:
        self._axes.plot(xs, ys, color=colour, lw=width, solid_capstyle="butt")

    def shade(self, start: float, end: float) -> None:
        self._axes.axvspan(start, end, color="#eeeeee", lw=0, zorder=0)

    def rule(self, y: float, style: Style) -> None:
        self._axes.axhline(y, color=style.colour, ls=style.line, lw=1)

    def label(self, x: float, y: float, text: str, first: str = "above") -> None:
        """Beside a point, or not at all where it would cover a mark or another label."""
        (across, up), half = self._place(x, y), 2.6 * len(text)
        places = {"right": (half + 6, 0), "left": (-half - 6, 0), "above": (0, 9), "below": (0, -10)}
        for shift, rise in (places.pop(first), *places.values()):
            a, b = min(max(across + shift, half + 2), self._width + _RIGHT - half), up + rise
            if b > 4 and all(abs(a - c) > half + wide + 1 or abs(b - d) > 8 for c, d, wide in self._taken):
                self._taken.append((a, b, half))
                where = {"transform": self._axes.transAxes, "ha": "center", "va": "center_baseline"}
                self._axes.text(a / self._width, b / self._height, plain(text), size=8, **where)
                return

    def _svg(self) -> str:
        from matplotlib.backends.backend_svg import FigureCanvasSVG

        text = io.StringIO()
        FigureCanvasSVG(self._figure).print_svg(text)  # type: ignore[no-untyped-call]
        return _slim(text.getvalue())

    def _file(self, note: str, heading: str, kind: str) -> bytes:
        """Out of its page, a chart needs its heading above it and its note below."""
        data, figure = io.BytesIO(), self._figure
        with _settings():
            texts = [
                figure.text(0.01, 1.02, textwrap.fill(plain(heading), 44), weight="bold", va="bottom"),
                figure.text(0.01, -0.02, textwrap.fill(plain(note), 62), size=7.5, va="top"),
            ]
            undated = {"Date": None} if kind == "svg" else None
            figure.savefig(data, format=kind, dpi=300, bbox_inches="tight", metadata=undated)
        for text in texts:
            text.remove()
        return data.getvalue()

    def chart(self, title: str, alternative: str, note: str) -> Chart:
        alternative, note = f"{'SIMULATED. ' * self._simulated}{alternative}", note.strip()
        return Chart(title, self._svg(), alternative, note, functools.partial(self._file, note))


@contextlib.contextmanager
def _settings() -> Iterator[None]:
    import matplotlib

    # A user's matplotlibrc must not change a report.
    defaults = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(defaults | _SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # A browser draws the letters that this font lacks.
        yield


@contextlib.contextmanager
def canvas(
    x: Scale, y: Scale | list[Scale], legend: dict[str, Style], simulated: bool, height: float = _PLOT_HEIGHT
) -> Iterator[Canvas]:
    with _settings():
        yield Canvas(x, y if isinstance(y, list) else [y], legend, simulated, height)


def _slim(svg: str) -> str:
    """Without the date, the style sheet that would reach the whole page, fonts, and needless digits."""

    def tag(found: re.Match[str]) -> str:
        text = re.sub(r' xmlns(:\w+)?="[^"]*"| version="1.1"|(?<=<g) id="[^"]*"|xlink:', "", found[0])
        text = re.sub(r"font-family: [^;\"]*;? ?", "", text)
        return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(text.split()))

    svg = re.sub(r"<(metadata|style)\b.*?</\1>", "", svg[svg.index("<svg") :], flags=re.DOTALL)
    return re.sub(r">\s+<", "><", re.sub(r"<[^>]*>", tag, svg)).strip()
