"""Each load of a bench over time, in panels above each other."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paircard.figures import THROUGHPUT, Timeline
from paircard.report.charts.canvas import SERIES, Canvas
from paircard.report.charts.drawing import Point, Style
from paircard.report.charts.load import Doubts, doubt_note
from paircard.report.charts.scales import from_zero
from paircard.report.document import Block, Chart, Charts, Heading, Paragraph

_CLIENT = SERIES[0]._replace(marker="")
_SERVER = SERIES[1]._replace(size=2.5)
_PANEL_HEIGHT = 62


class _Line(NamedTuple):
    name: str
    points: list[Point]
    style: Style

    @property
    def most(self) -> float:
        return max(y for _, y in self.points)


class _Panel(NamedTuple):
    label: str
    lines: list[_Line]


def _was_preempted(timeline: Timeline) -> bool:
    return any(count for _, count in timeline.preemptions)


def _panels(timeline: Timeline) -> Iterator[_Panel]:
    """The first is always that of the requests."""

    def stairs(means: list[float]) -> list[Point]:
        spans = itertools.pairwise(timeline.edges)
        return [(edge, mean) for span, mean in zip(spans, means, strict=True) for edge in span]

    waiting = [(state.at_s, state.waiting) for state in timeline.server if state.waiting is not None]
    kv_use = [(state.at_s, 100 * state.kv_share) for state in timeline.server if state.kv_share is not None]
    requests = [_Line("in flight", stairs(timeline.in_flight), _CLIENT)]
    if waiting:
        requests.append(_Line("in the server's queue", waiting, _SERVER))
    yield _Panel("Requests", requests)
    if timeline.tokens_per_s:
        yield _Panel(THROUGHPUT.heading, [_Line(THROUGHPUT.unit, stairs(timeline.tokens_per_s), _CLIENT)])
    if kv_use:
        yield _Panel("KV use (%)", [_Line("% of the KV cache in use", kv_use, _SERVER)])
    if _was_preempted(timeline):
        yield _Panel("Preempted", [_Line("preemptions", timeline.preemptions, _SERVER)])


def _chart(timeline: Timeline, doubts: Doubts, simulated: bool) -> Chart:
    panels = list(_panels(timeline))
    end = timeline.edges[-1]
    canvas = Canvas(
        x=from_zero("Time (s)", end, most_steps=6),
        ys=[from_zero(panel.label, max(line.most for line in panel.lines)) for panel in panels],
        legend={line.name: line.style for line in panels[0].lines},
        simulated=simulated,
        height=_PANEL_HEIGHT,
    )
    for number, panel in enumerate(panels):
        canvas.choose_panel(number)
        if timeline.judged:
            canvas.shade(0, timeline.judged[0])
            canvas.shade(timeline.judged[1], end)
        for line in panel.lines:
            canvas.points([(min(max(x, 0), end), y) for x, y in line.points], line.style)
    note = doubt_note([timeline.cell], doubts)
    if timeline.preemptions and not _was_preempted(timeline):
        note += " No request was preempted."
    peaks = "; ".join(f"{line.most:,.0f} {line.name}" for panel in panels for line in panel.lines)
    return canvas.chart(str(timeline.cell), f"A load of {end:,.1f} s. At most: {peaks}.", note)


def timeline_charts(timelines: Sequence[Timeline], doubts: Doubts, simulated: bool) -> Iterator[Block]:
    if not timelines:
        return
    server = (
        "Dashed lines are the server's own readings, about a second apart, and include other users' requests."
        if any(timeline.server for timeline in timelines)
        else "There are no readings of the server's queue, KV use or preemptions."
    )
    grey = " Grey marks the lead-in and the tail." if any(timeline.judged for timeline in timelines) else ""
    yield Heading("Timeline")
    yield Paragraph(f"Solid lines are what the client saw, as means over short spans. {server}{grey}")
    yield Charts([_chart(timeline, doubts, simulated) for timeline in timelines])
