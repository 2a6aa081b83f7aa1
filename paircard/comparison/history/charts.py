"""A history's charts: one for each figure, workload and arm, with a curve for each load."""

import math
from collections.abc import Iterator, Sequence

from paircard.comparison.data import UNNAMED_WORKLOAD, with_arm
from paircard.comparison.history.sentences import day
from paircard.comparison.history.series import History, Series
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.watched import WATCHED
from paircard.plan import Cell
from paircard.report import SERIES, Block, Canvas, Chart, Charts, Heading, Paragraph, Scale, scale, steps

# An axis spans at least this factor, so that calm figures look calm.
_LEAST_SPAN = 1.25
# Beyond this factor it is an ordinary one, from zero or logarithmic.
_WIDEST_SPAN = 4
_MOST_TICKS = 6
# More results than this get small markers.
_FEW = 30


def history_charts(history: History, results: Sequence[Compared]) -> Iterator[Block]:
    groups: dict[str, list[Series]] = {}
    for series in history.series:
        name = with_arm(series.workload or UNNAMED_WORKLOAD, series.arm)
        groups.setdefault(name, []).append(series)
    for number, (name, group) in enumerate(groups.items()):
        yield Heading(f"Over time: {name}")
        if not number:
            yield Paragraph("A marker is a result, and the line is the level without the noise and outliers.")
        of_figures = ([series for series in group if series.watched is watched] for watched in WATCHED)
        yield Charts(
            [
                _chart(curves[first : first + len(SERIES)], results)
                for curves in of_figures
                for first in range(0, len(curves), len(SERIES))
            ]
        )


def _dates(results: Sequence[Compared]) -> Scale:
    if day(results[0]) == day(results[-1]):
        return steps(
            f"Results of {day(results[0])}, UTC", [(each.setup.created or "")[11:16] for each in results]
        )
    return steps(f"Results, {day(results[0])} to {day(results[-1])}", [day(each)[5:] for each in results])


def _ratios(values: Sequence[float]) -> Scale:
    """It does not start at zero, where a drift of a tenth would not show."""
    span = max(values) / min(values)
    if span > _WIDEST_SPAN:
        return scale("Against the first level", "ratio", values)
    padding = math.sqrt(max(_LEAST_SPAN / span, span**0.2))
    low = 100 * (min(values) / padding - 1)
    high = 100 * (max(values) * padding - 1)
    step = next(step for step in (5, 10, 20, 25, 50, 100) if (high - low) / step <= _MOST_TICKS)
    percents = range(math.ceil(low / step) * step, math.floor(high) + 1, step)
    ticks = {1 + percent / 100: f"{percent:+}%" if percent else "0" for percent in percents}
    return Scale("Against the first level", 1 + low / 100, 1 + high / 100, ticks)


def _chart(curves: Sequence[Series], results: Sequence[Compared]) -> Chart:
    """Each curve is relative to its own first level, which the note gives."""
    watched = curves[0].watched
    size = 4 if len(results) <= _FEW else 2
    names = [f"at {Cell.of(series).level}" for series in curves]
    legend = {name: style._replace(size=size) for name, style in zip(names, SERIES, strict=False)}
    y = _ratios([value / series.levels[0] for series in curves for value in (*series.values, *series.levels)])
    canvas = Canvas(_dates(results), [y], legend, simulated=results[-1].setup.simulated)
    for series, style in zip(curves, legend.values(), strict=True):
        for values, part in (
            (series.levels, style._replace(marker="")),
            (series.values, style._replace(line="")),
        ):
            ratios = (value / series.levels[0] for value in values)
            canvas.points(list(zip(series.places, ratios, strict=True)), part)
    ends = "; ".join(
        f"{watched.measure.text(series.levels[0])} to {watched.text(series.values[-1])} {name}"
        for name, series in zip(names, curves, strict=True)
    )
    better = "Lower" if watched.measure.lower_is_better else "Higher"
    note = f"{better} is better. From the first level to the last result: {ends}."
    return canvas.chart(watched.heading, f"{watched.heading} over time.", note)
