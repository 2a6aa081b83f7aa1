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

_PER_SECOND, _TOKENS = 1500, 2


def _write(path: Path, rows: int) -> None:
    draw, ms = random.Random(0), 1.7e12  # A time since 1970 tells its own unit.
    with path.open("w") as file:
        for row in range(rows):
            ms += draw.expovariate(_PER_SECOND / 1e3)
            lengths = {"input_length": draw.randint(20, 120), "output_length": _TOKENS}
            print(json.dumps({"timestamp": round(ms, 3), **lengths, "hash_ids": [row // 50]}), file=file)


def _play(server: Metronome, trace: Path, speed: float, out: Path) -> str:
    server.set(Pace(5, 1, _TOKENS))
    words = ["bench", server.process.endpoint.url, "--out", out, "--trace", trace, "--speed", speed]
    argv = [sys.executable, "-m", "paircard", *map(str, [*words, "--max-tokens", _TOKENS])]
    child, replies, playing_mb = subprocess.Popen(argv, stdout=subprocess.DEVNULL), 0, 0.0
    while not (ended := os.wait4(child.pid, os.WNOHANG))[0]:
        resident = psutil.Process(child.pid).memory_info().rss / 1e6
        time.sleep(0.5)
        if replies < (replies := server.truth().replies):
            playing_mb = max(playing_mb, resident)
    if ended[1]:
        raise RuntimeError(f"{argv} failed.")
    (cell,) = json.loads((out / "summary.json").read_text())["cells"]
    late = cell["arrivals"]["wait_ms"]
    return (
        f"| {cell['succeeded']:,} | {cell['rate']:,.0f} | {cell['wall_s']:.0f} | {late['p50']:.2f} "
        f"| {late['p99']:.2f} | {playing_mb:.0f} | {ended[2].ru_maxrss * 1024 / 1e6:,.0f} |"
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
            _write(made := Path(scratch, "trace.jsonl"), options.rows)
            print(_play(server, made, 1, Path(scratch, "made")))


if __name__ == "__main__":
    main()
