"""Each arm's own figures, as a table and as CSV."""

import csv
import io
from collections.abc import Iterator

from paircard._document import Block, Bullets, Document, Paragraph, Table, figure
from paircard._summary import CellSummary, Summary
from workloads._synthetic import WORKLOADS

SIMULATED = "SIMULATED: these figures come from paircard's simulator and say nothing about any real engine."
_SPREADS = ("ttft_ms", "latency_ms", "tpot_ms", "chunk_gap_ms")
_COLUMNS = (
    "arm",
    "workload",
    "concurrency",
    "requests",
    "succeeded",
    "failed",
    "output_tokens",
    "output_tokens_per_s",
    "total_tokens_per_s",
    "requests_per_s",
)
_POINTS = ("mean", "p50", "p90", "p99")


def figures_table(cells: list[CellSummary], with_arm: bool) -> Table:
    columns = [
        "Load",
        "OK",
        "Tokens/s",
        "TTFT p50 / p99",
        "Latency mean / p99",
        "TPOT mean",
        "Chunk gap p50 / p99",
    ]
    rows = [
        [
            f"{cell.workload} at {cell.concurrency}" + (f", {cell.arm}" if with_arm else ""),
            f"{cell.succeeded}/{cell.requests}",
            figure(cell.output_tokens_per_s),
            f"{figure(cell.ttft_ms.p50)} / {figure(cell.ttft_ms.p99)}",
            f"{figure(cell.latency_ms.mean)} / {figure(cell.latency_ms.p99)}",
            figure(cell.tpot_ms.mean, ".2f"),
            f"{figure(cell.chunk_gap_ms.p50)} / {figure(cell.chunk_gap_ms.p99)}",
        ]
        for cell in cells
    ]
    return Table(columns, rows)


def _remarks(cell: CellSummary) -> Iterator[str]:
    if cell.failed:
        kinds = ", ".join(f"{count} {kind}" for kind, count in cell.errors.items())
        yield f'{cell.failed} failed ({kinds}) and are in no figure. The first: "{cell.first_error}".'
    if cell.requests < cell.concurrency:
        yield f"only {cell.requests} requests were sent, so that concurrency was never reached."
    if cell.succeeded and cell.output_tokens is None:
        yield "the server did not count its tokens, so token figures are unknown."
    if cell.tpot_estimated:
        yield "the server counted tokens only at the end, so TPOT assumes a first chunk of average size."
    if cell.client and cell.client.bound:
        yield (
            f"the client was a bottleneck ({cell.client.cpu_share:.0%} of a core, lag up to "
            f"{cell.client.lag_max_ms:.0f} ms), so the server is faster than shown. Lower the concurrency."
        )


def bench_document(summary: Summary) -> Document:
    setup = summary.bench
    assert setup is not None
    sampling = setup.settings.sampling
    blocks: list[Block] = [Paragraph(SIMULATED, strong=True)] if summary.simulated else []
    if not summary.complete:
        blocks.append(Paragraph("Partial: the run was stopped before its end.", strong=True))
    blocks += [
        Paragraph(
            f"{setup.url}, {setup.settings.api}, up to {setup.max_tokens} tokens at temperature "
            f"{sampling.temperature:g}, seed {sampling.seed}. Times are in ms."
        ),
        figures_table(summary.cells, with_arm=False),
    ]
    remarks = [
        f"At concurrency {cell.concurrency}, {text}" for cell in summary.cells for text in _remarks(cell)
    ]
    if setup.warmup + sum(setup.requests) > (distinct := WORKLOADS[setup.workload].distinct):
        remarks.append(f"Prompts were repeated: the workload has {distinct} distinct ones.")
    blocks += [Bullets(remarks)] if remarks else []
    return Document(
        f"{'SIMULATED bench' if summary.simulated else 'Bench'} of {setup.settings.model}", blocks
    )


def summary_csv(summary: Summary) -> str:
    """An unknown figure is an empty field."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*_COLUMNS, *(f"{name}_{point}" for name in _SPREADS for point in _POINTS), "source"])
    for cell in summary.cells:
        values = [getattr(cell, name) for name in _COLUMNS]
        values += [getattr(getattr(cell, name), point) for name in _SPREADS for point in _POINTS]
        values.append("SIMULATED" if summary.simulated else "measured")
        writer.writerow(round(value, 3) if isinstance(value, float) else value for value in values)
    return text.getvalue()
