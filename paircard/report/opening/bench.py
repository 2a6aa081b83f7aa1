"""The first screen of a bench: the capacity that it found, or else its best load."""

from collections.abc import Iterator
from typing import NamedTuple

from paircard.figures import (
    ACCEPTANCE,
    LATENCY,
    REQUEST_RATE,
    THROUGHPUT,
    TTFT,
    CellSummary,
    Measure,
    Summary,
    capitalised,
)
from paircard.plan import Cell, Limits
from paircard.report.capacity import operating_point, sizing_sentences
from paircard.report.charts.data import bench_doubts
from paircard.report.document import KeyFigure, Tone
from paircard.report.opening.brevity import Point, briefly
from paircard.report.opening.places import listed
from paircard.report.phrases import counted
from paircard.report.sizing.one_arm import capacity_in_brief, size_figures
from paircard.verdict import CLIENT_REMEDY, goodput_met, load_meets

# The ranks of what an answer says, where it has no room for all.
_WARNING, _GROUND, _DETAIL = range(3)
_GOODPUT_TITLES = {True: "goodput is met", False: "goodput is MISSED", None: "goodput cannot be told"}


class Answer(NamedTuple):
    title: str
    advice: str
    figures: list[KeyFigure]


def load_name(cell: CellSummary, summary: Summary) -> str:
    several = len({other.workload for other in summary.cells}) > 1
    level = f"{'' if cell.rate else 'concurrency '}{Cell.of(cell).level}"
    return f"{level} on {cell.workload}" if several else level


def fell_behind(cell: CellSummary) -> float | None:
    """The rate that was sent, if it was well below the planned one."""
    sent = cell.arrivals.achieved_per_s if cell.arrivals else None
    if not (cell.arrivals and sent and cell.rate and sent < 0.95 * cell.rate):
        return None
    # Under a steady load each worker opens its own window. That stretches the sends, though none is late.
    lost_ms = 1e3 * (cell.requests - 1) * (1 / sent - 1 / cell.rate)
    is_only_staggered = cell.client and cell.client.workers > 1 and cell.arrivals.max_wait_ms < lost_ms / 2
    return None if is_only_staggered else sent


def bench_answer(summary: Summary) -> Answer:
    title, points, figures = _findings(summary)
    failed = sum(cell.failed for cell in summary.cells)
    if failed:
        sent = sum(cell.requests for cell in summary.cells)
        share = f"{failed:,} of {sent:,}"
        kinds = dict.fromkeys(kind for cell in summary.cells for kind in cell.errors)
        figures.insert(0, KeyFigure(share, "requests failed", ", ".join(kinds), "price"))
        if failed < sent:
            points.append(Point(_WARNING, f"{share} requests failed, and are in no figure."))
    if summary.limits and summary.cells and not summary.capacity:
        title = _GOODPUT_TITLES[goodput_met(summary)]
        points.insert(0, _goodput(summary, summary.limits))
        figures = [*_shares_within_limits(summary, summary.limits), *figures]
    return Answer(title, briefly(points), figures)


def _findings(summary: Summary) -> tuple[str, list[Point], list[KeyFigure]]:
    cells = summary.cells
    sent = sum(cell.requests for cell in cells)
    overloaded = "the server was overloaded at every tested rate", [Point(_GROUND, "Try a lower rate.")]
    if not sent and any(cell.overloaded for cell in cells):
        return *overloaded, []
    if sent == sum(cell.failed for cell in cells):
        cause = f"All {sent} requests failed." if sent else "No request was completed."
        return "nothing was measured", [Point(_GROUND, cause)], []
    if summary.capacity:
        return _search(summary)
    if all(cell.overloaded for cell in cells):
        return *overloaded, []
    usable = [cell for cell in cells if cell.requests_per_s and not cell.overloaded and not cell.client_bound]
    if not usable:
        was_bound = any(cell.client_bound for cell in cells)
        cause = f"The client was held up. {CLIENT_REMEDY}" if was_bound else "The remarks below say why."
        return "no load gave figures that can be trusted", [Point(_GROUND, cause)], []
    return _best_load(summary, usable)


def _search(summary: Summary) -> tuple[str, list[Point], list[KeyFigure]]:
    """Of several workloads, the one with the least capacity comes first."""
    limits = summary.limits
    assert limits
    goal = Point(_DETAIL, f"The limits: {limits.goal}.")
    if not summary.sizing:
        capacity = summary.capacity[0]
        title, *rest = operating_point(capacity).removesuffix(".").split("; ", 1)
        points = [Point(_GROUND, f"{capitalised(text)}.") for text in rest]
        by_rate = capacity.axis == "rate"
        played = (cell for cell in summary.cells if cell.workload == capacity.workload)
        at_best = [cell for cell in played if (cell.rate if by_rate else cell.concurrency) == capacity.level]
        figures = list(_times_and_drafts(at_best[0])) if capacity.level and at_best else []
        return title, [*points, goal], figures
    size = min(summary.sizing, key=lambda size: size.rate.value or size.rate.low or 0)
    place = f" on {size.workload!r}" if len(summary.sizing) > 1 else ""
    points = [Point(_GROUND, text) for text in sizing_sentences([size], limits)]
    return capacity_in_brief(size) + place, [*points, goal], list(size_figures(size, limits.demand))


def _best_load(summary: Summary, usable: list[CellSummary]) -> tuple[str, list[Point], list[KeyFigure]]:
    measure = THROUGHPUT if all(cell.main(THROUGHPUT) for cell in usable) else REQUEST_RATE
    best = max(usable, key=lambda cell: cell.main(measure) or 0)
    name = load_name(best, summary)
    unusable = len(summary.cells) - len(usable)
    points = []
    if len(usable) > 1:
        loads = f"{len(usable)} {'usable' if unusable else 'tested'} loads"
        points.append(Point(_GROUND, f"Of the {loads}, {name} has the highest throughput."))
        points += _price_of_load(summary, best, usable)
    caveats = bench_doubts(best)
    if sent_per_s := fell_behind(best):
        caveats.append(f"only {sent_per_s:.3g} requests a second were sent")
    if caveats := [text for text in caveats if not text.endswith("requests failed")]:
        points.append(Point(_WARNING, f"Its figures are in doubt: {'; '.join(caveats)}."))
    if unusable:
        points.append(Point(_WARNING, f"{counted(unusable, 'load')} gave no usable figures."))
    if len(summary.cells) == 1:
        points.insert(
            0, Point(_GROUND, f"One load was played, and {counted(best.succeeded, 'request')} succeeded.")
        )
    rate = measure.text(best.main(measure))
    note = "; ".join(filter(None, [f"at {name}", _bounds(best, measure)]))
    return (
        f"{rate} {measure.unit} at {name}",
        points,
        [KeyFigure(rate, measure.unit, note), *_times_and_drafts(best)],
    )


def _price_of_load(summary: Summary, best: CellSummary, usable: list[CellSummary]) -> Iterator[Point]:
    alike = [cell for cell in usable if cell.workload == best.workload and cell.main(LATENCY)]
    quickest = min(alike, key=lambda cell: cell.main(LATENCY) or 0, default=best)
    if quickest is not best and best in alike:
        slow, quick = (f"{LATENCY.text(cell.main(LATENCY))} ms" for cell in (best, quickest))
        yield Point(_DETAIL, f"Answers take {slow} there, and {quick} at {load_name(quickest, summary)}.")


def _times_and_drafts(cell: CellSummary) -> Iterator[KeyFigure]:
    for time in (TTFT, LATENCY):
        if cell.main(time) is not None:
            label = f"{time.main_name}{' from the due time' if cell.arrivals else ''}"
            yield KeyFigure(f"{time.text(cell.main(time))} {time.unit}", label, _bounds(cell, time))
    if cell.acceptance_rate is not None:
        yield KeyFigure(ACCEPTANCE.text(cell.acceptance_rate), "of the drafted tokens were accepted")


def _bounds(cell: CellSummary, measure: Measure) -> str:
    bounds = cell.bounds(measure) if measure.judged else None
    return f"{measure.text(bounds.low)} to {measure.text(bounds.high)}" if bounds else ""


def _shares_within_limits(summary: Summary, limits: Limits) -> Iterator[KeyFigure]:
    """For each of the limits' objectives, at the load where the fewest requests kept it."""
    for index, objective in enumerate(limits.objectives):
        shares = [
            (cell.goodput.shares[index], load_name(cell, summary))
            for cell in summary.cells
            if cell.goodput and load_meets(cell, limits) is not None
        ]
        if shares:
            share, name = min(shares)
            note = f"{'at worst, ' if len(shares) > 1 else ''}at {name}"
            tone: Tone = "price" if share < objective.share else "neutral"
            yield KeyFigure(f"{share:.1%}", f"within {objective.times}", note, tone)


def _goodput(summary: Summary, limits: Limits) -> Point:
    met = goodput_met(summary)
    if met:
        return Point(_WARNING, f"Every load kept {limits.goal}.")
    loads = [
        f"{Cell.of(cell)}{' (overloaded)' if cell.overloaded else ''}"
        for cell in summary.cells
        if load_meets(cell, limits) is met
    ]
    ways = [listed(loads), counted(len(loads), "load")] if loads else ["the loads that were not played"]
    if met is None:
        return Point(_WARNING, *(f"The limits could not be judged for {way}." for way in ways))
    return Point(_WARNING, *(f"The goal of {limits.goal} was missed on {way}." for way in ways))
