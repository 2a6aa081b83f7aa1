"""How late a trace's requests are sent, and how much memory a long trace takes. Linux only.

python benchmarks/traces.py [--rows 1000000] [--trace FILE --speed 10]

The long trace is made up: short prompts in Mooncake's layout, at 1,500 a second.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from watch import own_core

from paircard_servers import Metronome, Pace

_ROWS_PER_SECOND = 1500
_OUTPUT_TOKENS = 2
# The times count from 1970, which tells the reader their unit.
_FIRST_TIME_MS = 1.7e12


def _write_trace(path: Path, rows: int) -> None:
    generator = random.Random(0)
    time_ms = _FIRST_TIME_MS
    with path.open("w") as file:
        for index in range(rows):
            time_ms += generator.expovariate(_ROWS_PER_SECOND / 1e3)
            row = {
                "timestamp": round(time_ms, 3),
                "input_length": generator.randint(20, 120),
                "output_length": _OUTPUT_TOKENS,
                "hash_ids": [index // 50],
            }
            print(json.dumps(row), file=file)


def watch_memory(argv: list[str], server: Metronome) -> tuple[float, float]:
    """Runs the command. Returns its peak memory in MB while replies were arriving, and overall."""
    child = subprocess.Popen(argv, stdout=subprocess.DEVNULL)
    replies_before = 0
    playing_mb = 0.0
    while True:
        ended_pid, status, usage = os.wait4(child.pid, os.WNOHANG)
        if ended_pid:
            break
        resident_mb = psutil.Process(child.pid).memory_info().rss / 1e6
        time.sleep(0.5)
        replies = server.truth().replies
        if replies > replies_before:
            playing_mb = max(playing_mb, resident_mb)
        replies_before = replies
    if status:
        raise RuntimeError(f"{argv} failed.")
    return playing_mb, usage.ru_maxrss * 1024 / 1e6


def _play(server: Metronome, trace: Path, speed: float, out: Path) -> str:
    """Plays the trace, and returns its row of the table."""
    server.set(Pace(ttft_ms=5, gap_ms=1, tokens=_OUTPUT_TOKENS))
    flags = ["--out", out, "--trace", trace, "--speed", speed, "--max-tokens", _OUTPUT_TOKENS]
    argv = [sys.executable, "-m", "paircard", "bench", server.process.endpoint.url, *map(str, flags)]
    playing_mb, peak_mb = watch_memory(argv, server)
    (cell,) = json.loads((out / "summary.json").read_text())["cells"]
    late = cell["arrivals"]["wait_ms"]
    return (
        f"| {cell['succeeded']:,} | {cell['rate']:,.0f} | {cell['wall_s']:.0f} | {late['p50']:.2f} "
        f"| {late['p99']:.2f} | {playing_mb:.0f} | {peak_mb:,.0f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--trace", type=Path)
    parser.add_argument("--speed", type=float, default=10)
    options = parser.parse_args()
    print("| Rows | A second | Seconds | Late, p50 ms | Late, p99 ms | MB while playing | MB at most |")
    print("|" + " --- |" * 7)
    with own_core() as server, tempfile.TemporaryDirectory() as scratch:
        if options.trace:
            print(_play(server, options.trace, options.speed, Path(scratch, "given")), flush=True)
        if options.rows:
            trace = Path(scratch, "trace.jsonl")
            _write_trace(trace, options.rows)
            print(_play(server, trace, speed=1, out=Path(scratch, "made")))


if __name__ == "__main__":
    main()
