"""Each arm's own figures as tables, for a bench and for a pair."""

from collections.abc import Iterator

from paircard.figures import CellSummary, Summary
from paircard.plan import Cell
from paircard.report.document import Block, Paragraph, Table, figure
from paircard.report.groups import LENGTHS, lengths, with_p99


def _load(cell: CellSummary, with_arm: bool) -> str:
    return (
        str(Cell.of(cell))
        + (f", {cell.arm}" if with_arm else "")
        + (" (overloaded)" if cell.overloaded else "")
    )


def figures_table(cells: list[CellSummary], with_arm: bool) -> Table:
    times = ["TTFT p50 / p99", "Latency mean / p99", "TPOT mean", "Chunk gap p50 / p99"]
    rows = [
        [
            _load(cell, with_arm),
            f"{cell.succeeded}/{cell.requests}",
            figure(cell.output_tokens_per_s),
            figure(cell.steady_tokens_per_s),
            with_p99(cell.ttft_ms, "p50", cell.succeeded),
            with_p99(cell.latency_ms, "mean", cell.succeeded),
            figure(cell.tpot_ms.mean, ".2f"),
            with_p99(cell.chunk_gap_ms, "p50", cell.succeeded),
            lengths(cell),
        ]
        for cell in cells
    ]
    return Table(["Load", "OK", "Tokens/s", "Steady tokens/s", *times, LENGTHS], rows)


def load_tables(summary: Summary, with_arm: bool) -> Iterator[Block]:
    """Arrivals and goodput, for the cells that have them."""
    paced = [
        [
            _load(cell, with_arm),
            figure(seen.achieved_per_s, ",.2f"),
            str(cell.peak_in_flight),
            f"{figure(seen.wait_ms.mean)} / {figure(seen.max_wait_ms)}",
            *(with_p99(times, "p50", cell.succeeded) for times in cell.times),
        ]
        for cell in summary.cells
        if (seen := cell.arrivals)
    ]
    if paced:
        times = ["Wait in the client, mean / max", "TTFT from due, p50 / p99", "Latency from due, p50 / p99"]
        yield Table(["Load", "Sent/s", "Most in flight", *times], paced)
    if summary.limits:
        rows = [
            [_load(cell, with_arm), *["unknown"] * 3]
            if (good := cell.goodput) is None
            else [
                _load(cell, with_arm),
                f"{good.share:.1%}",
                figure(good.requests_per_s, ",.2f"),
                figure(good.output_tokens_per_s),
            ]
            for cell in summary.cells
        ]
        yield Table(["Load", f"Within {summary.limits}", "Good requests/s", "Good tokens/s"], rows)


def interval_blocks(cells: list[CellSummary]) -> Iterator[Block]:
    def bounded(cell: CellSummary, name: str) -> str:
        value, bounds = getattr(cell.main, name), cell.intervals.get(name)
        said = f"{bounds.low:,.1f} to {bounds.high:,.1f}" if bounds else "no interval"
        return "unknown" if value is None else f"{value:,.1f} ({said})"

    names = {"tokens_per_s": "Tokens/s", "ttft_p50_ms": "Median TTFT", "latency_mean_ms": "Mean latency"}
    if any(cell.intervals for cell in cells):
        due = " Under a rate, times count from the due time." if any(cell.rate for cell in cells) else ""
        rows = [[_load(cell, False), *(bounded(cell, name) for name in names)] for cell in cells]
        yield Table(["Load", *names.values()], rows)
        yield Paragraph(f"These 95% intervals show how each load varied, not how another run would.{due}")
    if any(cell.main.latency_mean_ms and not (cell.intervals or cell.overloaded) for cell in cells):
        yield Paragraph("An interval needs three times as many requests as were in flight, and at least 6.")
