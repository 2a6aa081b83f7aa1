"""A finished chart as strokes and texts, and its renderings. Lengths are in points, from the top left.

Every sealed result has a page, so the page's SVG is written here directly. matplotlib, which is slow to
import and to set up, draws only the files of `--charts`.
"""

import html
import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from paircard.report.document import plain

Point = tuple[float, float]
Anchor = Literal["start", "middle", "end"]
FONT_SIZE = 9
# The lengths of dashes and gaps, in widths of the line. These and the markers have matplotlib's names.
_DASHES = {"--": (3.7, 1.6), ":": (1, 1.65), "-.": (6.4, 1.6, 1, 1.6)}
_PLUS = [
    (-1, -3), (1, -3), (1, -1), (3, -1), (3, 1), (1, 1), (1, 3), (-1, 3), (-1, 1), (-3, 1), (-3, -1),
    (-1, -1),
]  # fmt: skip
_CROSS = [
    (-1, -2), (0, -1), (1, -2), (2, -1), (1, 0), (2, 1), (1, 2), (0, 1), (-1, 2), (-2, 1), (-1, 0), (-2, -1),
]  # fmt: skip
# The corners of each marker but the circle, at a size of 2.
_CORNERS: dict[str, Sequence[Point]] = {
    "s": [(-1, -1), (1, -1), (1, 1), (-1, 1)],
    "^": [(0, -1), (1, 1), (-1, 1)],
    "v": [(0, 1), (1, -1), (-1, -1)],
    "D": [(0, -1.414), (1.414, 0), (0, 1.414), (-1.414, 0)],
    "d": [(0, -1.414), (0.849, 0), (0, 1.414), (-0.849, 0)],
    "P": [(x / 3, y / 3) for x, y in _PLUS],
    "X": [(x / 2, y / 2) for x, y in _CROSS],
    "|": [(0, -1), (0, 1)],
    "_": [(-1, 0), (1, 0)],
}


class Style(NamedTuple):
    colour: str
    marker: str = ""
    # "" gives markers alone.
    line: Literal["", "-", "--", ":", "-."] = ""
    filled: bool = True
    # The size of a marker, and the width of the line.
    size: float = 6
    width: float = 1.3
    # Whether a solid line ends exactly at its ends, and not half its width beyond them.
    exact: bool = False

    @property
    def fill(self) -> str:
        return self.colour if self.filled else "#ffffff"


class Stroke(NamedTuple):
    """A line through points, with a marker on each."""

    points: Sequence[Point]
    style: Style


class Lettering(NamedTuple):
    """A text, placed by a point on its baseline."""

    x: float
    y: float
    text: str
    anchor: Anchor = "middle"
    size: float = FONT_SIZE
    bold: bool = False
    # Whether it is read from the bottom up.
    upright: bool = False


def _coordinates(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)


def _stroke_svg(stroke: Stroke) -> Iterator[str]:
    points, style = stroke
    if style.line and len(points) > 1:
        dashes = ",".join(f"{length * style.width:.2f}" for length in _DASHES.get(style.line, ())) or "none"
        cap = "square" if style.line == "-" and not style.exact else "butt"
        yield (
            f'<polyline points="{_coordinates(points)}" fill="none" stroke="{style.colour}" '
            f'stroke-width="{style.width:g}" stroke-dasharray="{dashes}" stroke-linecap="{cap}"/>'
        )
    if style.marker:
        radius = style.size / 2
        yield f'<g fill="{style.fill}" stroke="{style.colour}" stroke-linejoin="miter">'
        for x, y in points:
            if style.marker == "o":
                yield f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{radius:g}"/>'
            else:
                corners = [(x + radius * right, y + radius * down) for right, down in _CORNERS[style.marker]]
                yield f'<polygon points="{_coordinates(corners)}"/>'
        yield "</g>"


def _lettering_svg(lettering: Lettering) -> str:
    place = f"translate({lettering.x:.2f} {lettering.y:.2f}){' rotate(-90)' if lettering.upright else ''}"
    weight = ' font-weight="bold"' if lettering.bold else ""
    return (
        f'<text transform="{place}" font-size="{lettering.size:g}" text-anchor="{lettering.anchor}"{weight}>'
        f"{html.escape(plain(lettering.text), quote=False)}</text>"
    )


class Drawing(NamedTuple):
    width: float
    height: float
    # Later strokes cover earlier ones, and texts cover all.
    strokes: list[Stroke]
    texts: list[Lettering]

    def svg(self) -> str:
        """An element for an HTML page, whose font it takes."""
        size = f'width="{self.width:g}pt" height="{self.height:g}pt"'
        strokes = "".join(element for stroke in self.strokes for element in _stroke_svg(stroke))
        texts = "".join(map(_lettering_svg, self.texts))
        return f'<svg {size} viewBox="0 0 {self.width:g} {self.height:g}">{strokes}{texts}</svg>'

    def file(self, heading: str, kind: str, note: str) -> bytes:
        """An "svg" or a "png". Out of its page, a chart needs its heading above it and its note below."""
        import matplotlib
        from matplotlib.figure import Figure

        # A user's matplotlibrc must not change a report.
        settings: dict[Any, Any] = {
            key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"
        }
        settings |= {"svg.fonttype": "none", "svg.hashsalt": "paircard", "text.parse_math": False}
        data = io.BytesIO()
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # A browser draws the letters that this font lacks.
            figure = Figure((self.width / 72, self.height / 72))
            self._draw(figure)
            figure.text(
                0.01, 1.02, textwrap.fill(plain(heading), 44), size=FONT_SIZE, weight="bold", va="bottom"
            )
            figure.text(0.01, -0.02, textwrap.fill(plain(note), 62), size=7.5, va="top")
            undated = {"Date": None} if kind == "svg" else None
            figure.savefig(data, format=kind, dpi=300, bbox_inches="tight", metadata=undated)
        return data.getvalue()

    def _draw(self, figure: Any) -> None:
        from matplotlib.lines import Line2D

        for points, style in self.strokes:
            line = Line2D(
                [x / self.width for x, _ in points],
                [1 - y / self.height for _, y in points],
                color=style.colour,
                linestyle=style.line,
                linewidth=style.width,
                solid_capstyle="butt" if style.exact else "projecting",
                marker=style.marker,
                markerfacecolor=style.fill,
                markersize=style.size,
            )
            figure.add_artist(line)
        for lettering in self.texts:
            figure.text(
                lettering.x / self.width,
                1 - lettering.y / self.height,
                plain(lettering.text),
                horizontalalignment={"start": "left", "middle": "center", "end": "right"}[lettering.anchor],
                size=lettering.size,
                weight="bold" if lettering.bold else "normal",
                rotation=90 if lettering.upright else 0,
                rotation_mode="anchor",
            )
