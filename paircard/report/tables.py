"""Each arm's own figures as tables, for a bench and for a pair."""

import dataclasses
from collections.abc import Iterator

from paircard.figures import (
    ACCEPTANCE,
    LATENCY,
    MEASURES,
    REQUEST_RATE,
    STEADY_THROUGHPUT,
    THROUGHPUT,
    TOKENS_PER_STEP,
    WAITS,
    CellSummary,
    Measure,
    Summary,
)
from paircard.plan import Cell
from paircard.report.document import Block, Paragraph, Table, figure
from paircard.report.groups import LENGTHS, column_heading, column_text, lengths

_WAITS_FROM_DUE = [
    dataclasses.replace(measure, heading=f"{measure.heading} from due,", statistics=("p50", "p95", "p99"))
    for measure in WAITS
]


def _load(cell: CellSummary, with_arm: bool) -> str:
    name = f"{Cell.of(cell)}, {cell.arm}" if with_arm else str(Cell.of(cell))
    return f"{name} (overloaded)" if cell.overloaded else name


def _never_judged(cell: CellSummary) -> bool:
    """Its queue kept growing during the lead-in, so no request was judged."""
    return bool(cell.overloaded and not cell.requests)


def figures_table(cells: list[CellSummary], with_arm: bool) -> Table:
    measures = [measure for measure in MEASURES.values() if measure.in_tables]
    if not with_arm and all(cell.steady for cell in cells):
        measures.remove(STEADY_THROUGHPUT)  # It is the throughput of a steady bench.

    def figures(cell: CellSummary) -> list[str]:
        if _never_judged(cell):
            return ["-"] * (len(measures) + 2)
        return [
            f"{cell.succeeded}/{cell.requests}",
            *(column_text(measure, getattr(cell, measure.key), cell.succeeded) for measure in measures),
            lengths(cell),
        ]

    rows = [[_load(cell, with_arm), *figures(cell)] for cell in cells]
    return Table(["Load", "OK", *map(column_heading, measures), LENGTHS], rows)


def _arrivals_row(cell: CellSummary) -> list[str]:
    assert cell.arrivals is not None
    return [
        REQUEST_RATE.text(cell.arrivals.achieved_per_s),
        str(cell.peak_in_flight),
        f"{figure(cell.arrivals.wait_ms.mean)} / {figure(cell.arrivals.max_wait_ms)}",
        *(column_text(measure, cell.as_users_meet(measure), cell.succeeded) for measure in _WAITS_FROM_DUE),
    ]


def _goodput_row(cell: CellSummary) -> list[str]:
    if _never_judged(cell):
        return ["missed", "-", "-"]
    if cell.goodput is None:
        return ["unknown", "unknown", "unknown"]
    return [
        " / ".join(f"{share:.1%}" for share in cell.goodput.shares),
        REQUEST_RATE.text(cell.goodput.requests_per_s),
        THROUGHPUT.text(cell.goodput.output_tokens_per_s),
    ]


def load_tables(summary: Summary, with_arm: bool) -> Iterator[Block]:
    """Arrivals and goodput, for the cells that have them."""
    rows = [[_load(cell, with_arm), *_arrivals_row(cell)] for cell in summary.cells if cell.arrivals]
    if rows:
        waits = map(column_heading, _WAITS_FROM_DUE)
        yield Table(["Load", "Sent/s", "Most in flight", "Wait in the client, mean / max", *waits], rows)
    if summary.limits:
        rows = [[_load(cell, with_arm), *_goodput_row(cell)] for cell in summary.cells]
        times = " / ".join(objective.times for objective in summary.limits.objectives)
        yield Table(["Load", f"Within {times}", "Good requests/s", "Good tokens/s"], rows)


def _drafts_row(cell: CellSummary) -> list[str]:
    by_position = " / ".join(f"{share:.0%}" for share in cell.acceptance_by_position or ())
    return [
        ACCEPTANCE.text(cell.acceptance_rate),
        TOKENS_PER_STEP.text(cell.tokens_per_step),
        by_position or "unknown",
    ]


def acceptance_blocks(cells: list[CellSummary]) -> Iterator[Block]:
    """A bench's drafts, if its server showed any."""
    if any(cell.acceptance_rate is not None for cell in cells):
        rows = [
            [_load(cell, with_arm=False), *_drafts_row(cell)] for cell in cells if not _never_judged(cell)
        ]
        yield Table(["Load", ACCEPTANCE.heading, TOKENS_PER_STEP.heading, "Accepted by position"], rows)
    if withheld := ", ".join(str(Cell.of(cell)) for cell in cells if cell.acceptance_withheld):
        yield Paragraph(
            f"The server drafts, but its acceptance is unknown for {withheld}: its counters do not fit the "
            "replies, as with other traffic or several replicas. Bench one replica that serves nothing else."
        )


def _with_interval(cell: CellSummary, measure: Measure) -> str:
    value = cell.main(measure)
    if value is None:
        return "unknown"
    bounds = cell.bounds(measure)
    interval = f"{measure.text(bounds.low)} to {measure.text(bounds.high)}" if bounds else "no interval"
    return f"{measure.text(value)} ({interval})"


def interval_blocks(cells: list[CellSummary]) -> Iterator[Block]:
    measures = [measure for measure in MEASURES.values() if measure.judged]

    def has_interval(cell: CellSummary) -> bool:
        return any(map(cell.bounds, measures))

    if any(map(has_interval, cells)):
        rows = [
            [_load(cell, with_arm=False), *(_with_interval(cell, measure) for measure in measures)]
            for cell in cells
            if not _never_judged(cell)
        ]
        yield Table(["Load", *(measure.main_heading for measure in measures)], rows)
        due = " Under a rate, times count from the due time." if any(cell.rate for cell in cells) else ""
        yield Paragraph(f"These 95% intervals show how each load varied, not how another run would.{due}")
    if any(cell.main(LATENCY) and not (has_interval(cell) or cell.overloaded) for cell in cells):
        yield Paragraph("An interval needs three times as many requests as were in flight, and at least 6.")
