"""Each load of a bench over time, in panels above each other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paircard.figures import Timeline
from paircard.report.charts.canvas import SERIES, Style, canvas, from_zero
from paircard.report.charts.load import Doubts, doubt_note
from paircard.report.document import Block, Chart, Charts, Heading, Paragraph

_IN_FLIGHT = SERIES[0]._replace(marker="")
_WAITING = SERIES[1]._replace(size=2.5)
_PANEL_HEIGHT = 62


class _Line(NamedTuple):
    name: str
    points: list[tuple[float, float]]
    style: Style


def _panels(timeline: Timeline) -> dict[str, list[_Line]]:
    """By the label of their axis."""
    edges, states = timeline.edges, timeline.server

    def spans(means: list[float] | None) -> list[tuple[float, float]]:
        return [(edges[at + side], mean) for at, mean in enumerate(means or []) for side in (0, 1)]

    waiting = [(state.at_s, state.waiting) for state in states if state.waiting is not None]
    used = [(state.at_s, 100 * state.kv_share) for state in states if state.kv_share is not None]
    preempted = timeline.preemptions if any(count for _, count in timeline.preemptions) else []
    panels = {
        "Requests": [
            _Line("in flight", spans(timeline.in_flight), _IN_FLIGHT),
            _Line("in the server's queue", waiting, _WAITING),
        ],
        "Tokens/s": [_Line("tokens/s", spans(timeline.tokens_per_s), _IN_FLIGHT)],
        "KV use (%)": [_Line("% of the KV cache in use", used, _WAITING)],
        "Preempted": [_Line("preemptions", preempted, _WAITING)],
    }
    shown = {label: [line for line in lines if line.points] for label, lines in panels.items()}
    return {label: lines for label, lines in shown.items() if lines}


def _chart(timeline: Timeline, doubts: Doubts, simulated: bool) -> Chart:
    panels, end = _panels(timeline), timeline.edges[-1]
    most = {line.name: max(y for _, y in line.points) for lines in panels.values() for line in lines}
    ys = [from_zero(label, max(most[line.name] for line in lines)) for label, lines in panels.items()]
    legend = {line.name: line.style for line in panels["Requests"]}
    note = doubt_note([timeline.cell], doubts)
    note += " No request was preempted." if timeline.preemptions and "Preempted" not in panels else ""
    with canvas(from_zero("Time (s)", end, 6), ys, legend, simulated, _PANEL_HEIGHT) as drawing:
        for number, lines in enumerate(panels.values()):
            drawing.panel(number)
            if timeline.judged:
                drawing.shade(0, timeline.judged[0])
                drawing.shade(timeline.judged[1], end)
            for _, points, style in lines:
                drawing.points([min(max(x, 0), end) for x, _ in points], [y for _, y in points], style)
        said = "; ".join(f"{value:,.0f} {name}" for name, value in most.items())
        return drawing.chart(str(timeline.cell), f"A load of {end:,.1f} s. At most: {said}.", note)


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
