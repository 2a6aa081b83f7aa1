"""`calibrate`: real benches against the metronome, whose own notes are the truth."""

import tempfile
from pathlib import Path

from paircard.figures import CellSummary, ClientLoad
from paircard.measure.benching import BenchOptions, run_bench
from paircard.plan import resolve_flags
from paircard.progress import Progress, events, unseen
from paircard.report import Document, Paragraph, Table
from paircard_loadgen import Fleet, MeasureError, reserve_files
from paircard_servers import Metronome, Pace, Truth, local_hardware, metronome

_TOKENS = 32
_TTFT_MS = 50
# Chunks come as fast as a GPU sends them, but no faster in all than one core can serve.
_GAP_MS = 5
_CHUNKS_PER_MS = 20
_COLUMNS = ["Streams", "Chunks/s", "TTFT error, ms", "Latency error, ms", "Sends late, ms", "CPU", "Client"]


def _measure(
    server: Metronome, fleet: Fleet, pace: Pace, streams: int, requests: int, duration: float | None = None
) -> tuple[CellSummary, ClientLoad, Truth]:
    flags = {"concurrency": [streams], "max_tokens": pace.tokens, "requests": requests, "duration": duration}
    traffic = resolve_flags(flags | {"timeout": 60, "warmup": 0})
    server.set(pace)
    with tempfile.TemporaryDirectory() as out:
        result = run_bench(server.process.endpoint, traffic, Path(out), unseen, fleet, BenchOptions())
    (cell,) = result.summary.cells
    if cell.failed or cell.client is None or not cell.valid:
        raise MeasureError(
            f"Requests to paircard's own server failed at {streams} streams "
            f"({cell.first_error or 'a worker was lost'}). Lower --concurrency."
        )
    return cell, cell.client, server.truth()


def calibrate(levels: list[int], fleet: Fleet, progress: Progress) -> Document:
    reserve_files(max(levels))  # The server holds them all, however many workers share them.
    rows = []
    with metronome() as server:
        for streams in levels:
            progress(events.Calibrating(streams))
            pace = Pace(_TTFT_MS, max(_GAP_MS, streams / _CHUNKS_PER_MS), _TOKENS)
            cell, client, truth = _measure(server, fleet, pace, streams, max(12, 3 * streams))
            errors = (
                (cell.ttft_ms.mean or 0) - truth.ttft_ms / truth.replies,
                (cell.latency_ms.mean or 0) - truth.latency_ms / truth.replies,
            )
            rows.append(
                [
                    f"{streams:,}",
                    f"{truth.chunks / cell.wall_s:,.0f}",
                    *(f"{error:+.2f}" for error in errors),
                    f"{client.late_mean_ms:.2f}",
                    f"{client.cpu_share:.0%}",
                    "client-bound" if client.bound else "kept up",
                ]
            )
        progress(events.Calibrating(None))
        streams = 64 * fleet.size
        long_replies, on_chunks, _ = _measure(
            server, fleet, Pace(0, 0.5, 256), streams, 40 * streams, duration=2
        )
        short_replies, on_requests, _ = _measure(
            server, fleet, Pace(0, 0, 1), streams, 500 * streams, duration=2
        )
    chunks = long_replies.output_tokens_per_s or 0
    requests = short_replies.requests_per_s or 0
    hardware = local_hardware([])
    clock = "the kernel" if on_chunks.kernel_timestamps else "the client, as it reads them"
    return Document(
        f"Calibration on {hardware.cpu}, {hardware.cpu_cores} cores, with {fleet.size} worker(s)",
        [
            Paragraph(f"Errors are of the mean, over plain HTTP on loopback. Bytes are timed by {clock}."),
            Table(_COLUMNS, rows),
            Paragraph(
                f"Ceiling: about {chunks / on_chunks.cpu_share:,.0f} chunks/s or "
                f"{requests / on_requests.cpu_share:,.0f} requests/s, "
                "at which the client's CPU would be full.",
                strong=True,
            ),
            Paragraph(
                f"That is scaled from {chunks:,.0f} chunks/s at {on_chunks.cpu_share:.0%} CPU and "
                f"{requests:,.0f} requests/s at {on_requests.cpu_share:.0%}. "
                "Stay under half of it, or add --workers."
            ),
        ],
    )
