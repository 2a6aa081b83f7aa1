"""What the live view costs a bench, in CPU and in accuracy. It takes about 45 s. Linux only.

python benchmarks/live_view.py [--seconds 3]

Benches against the metronome take turns without a view, and with one in a pseudo-terminal. The view's CPU is
clocked where it is spent, since the difference between two benches would drown in their noise. Exits 1 if it
is 3% of the client's or more, or if an error grows by more than 0.1 ms beyond what repeats differ by.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest import mock

from watch import own_core

from paircard.measure import bench
from paircard.plan import Cell, resolve_flags
from paircard.progress import Progress, events, unseen
from paircard.progress.meter import Meter
from paircard.progress.views import TerminalView, showing
from paircard_loadgen import Record
from paircard_servers import Metronome, Pace

PACES = {1: Pace(20, 5, 64), 64: Pace(20, 5, 64), 256: Pace(20, 15, 32)}
MOST_CPU_SHARE = 0.03
MOST_ADDED_ERROR_MS = 0.1


class Run(NamedTuple):
    client_cpu_s: float
    view_cpu_s: float
    # Of the mean TTFT, the mean latency, and the sends' times.
    errors_ms: tuple[float, float, float]


class ClockedView(TerminalView):
    # All that the view's thread has used, and what the timed loop has spent on the running figures.
    thread_cpu_s = 0.0
    loop_cpu_s = 0.0

    def tick(self) -> None:
        super().tick()
        self.thread_cpu_s = time.thread_time()


@contextlib.contextmanager
def in_a_terminal() -> Iterator[tuple[ClockedView, Progress]]:
    screen, device = os.openpty()
    add = Meter.add

    def clocked_add(meter: Meter, record: Record) -> None:
        began = time.perf_counter()
        add(meter, record)
        view.loop_cpu_s += time.perf_counter() - began

    with (
        subprocess.Popen(["cat"], stdin=screen, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        open(device, "w") as stream,
        mock.patch.object(Meter, "add", clocked_add),
        showing(view := ClockedView(stream)) as progress,
    ):
        # The status is then at its longest: that of a pair with six cells.
        cells = [Cell(workload, streams) for workload in ("short", "long") for streams in PACES]
        speedups = [events.RunningSpeedup(cell, 2, 1.5) for cell in cells]
        progress(events.RoundsAdvanced(2, 6, False, cells, remaining_s=60, speedups=speedups))
        yield view, progress
    os.close(screen)


def play(server: Metronome, streams: int, seconds: float, watched: bool) -> Run:
    pace = PACES[streams]
    flags = {"concurrency": [streams], "max_tokens": pace.tokens, "duration": seconds, "warmup": 0}
    server.set(pace)
    with contextlib.ExitStack() as stack:
        out = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        view, progress = stack.enter_context(in_a_terminal()) if watched else (None, unseen)
        (cell,) = bench(progress, server.process.endpoint.url, out, resolve_flags(flags)).summary.cells
    truth = server.truth()
    if cell.failed or not (cell.client and cell.ttft_ms.mean and cell.latency_ms.mean):
        raise RuntimeError(f"Requests failed at {streams} streams: {cell.first_error}")
    return Run(
        client_cpu_s=cell.client.cpu_share * cell.wall_s,
        view_cpu_s=view.thread_cpu_s + view.loop_cpu_s if view else 0.0,
        errors_ms=(
            abs(cell.ttft_ms.mean - truth.ttft_ms / truth.replies),
            abs(cell.latency_ms.mean - truth.latency_ms / truth.replies),
            cell.client.late_mean_ms or 0.0,
        ),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of each of the 12 loads")
    seconds = parser.parse_args().seconds
    print("Errors are in ms, without the view / with it.\n")
    print("| Streams | The view's share of the CPU | TTFT error | Latency error | Sends late |")
    print("| --- | --- | --- | --- | --- |")
    holds = True
    with own_core() as server:
        for streams in PACES:
            first, *watched, last = (play(server, streams, seconds, on) for on in (False, True, True, False))
            share = sum(run.view_cpu_s for run in watched) / sum(run.client_cpu_s for run in watched)
            holds &= share < MOST_CPU_SHARE
            columns = [str(streams), f"{share:.2%}"]
            for errors in zip(*(run.errors_ms for run in (first, last, *watched)), strict=True):
                without_ms = fmean(errors[:2])
                with_ms = fmean(errors[2:])
                holds &= with_ms - without_ms <= MOST_ADDED_ERROR_MS + abs(errors[0] - errors[1])
                columns.append(f"{without_ms:.3f} / {with_ms:.3f}")
            print(f"| {' | '.join(columns)} |", flush=True)
    sys.exit(0 if holds else 1)


if __name__ == "__main__":
    main()
