"""What this checkout costs beside a release, in one run: start-up, CPU per chunk, and memory. Linux only.

python benchmarks/against_release.py PYTHON_THAT_HAS_THE_RELEASE [--repeats 7] [--requests 1000000]

The two take turns within each repeat, so that a drift in the machine's speed hits both alike.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from statistics import median

from peers import CASES
from watch import own_core, watch

from paircard_servers import Metronome, Pace, local_hardware

# It takes an interpreter that has paircard, and gives a cost.
Measurement = Callable[[str], float]


def _run(python: str, *words: str) -> tuple[float, float]:
    """The command's seconds and its peak memory in MB. It runs outside the checkout."""
    with tempfile.TemporaryDirectory() as scratch:
        began = time.perf_counter()
        command = [python, "-m", "paircard", *words]
        child = subprocess.Popen(command, cwd=scratch, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise RuntimeError(f"{command} failed.")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def _cpu_per_chunk(server: Metronome, case: str) -> Measurement:
    return lambda python: watch(server, "release", python, CASES[case]).cpu_us_per_chunk or float("nan")


def _peak_memory(server: Metronome, requests: int) -> Measurement:
    def measure(python: str) -> float:
        server.set(Pace(0, 0, 2))
        flags = f"--out out --concurrency 64 --requests {requests} --max-tokens 2 --warmup 0"
        return _run(python, "bench", server.process.endpoint.url, *flags.split())[1]

    return measure


def _print_row(name: str, measure: Measurement, release: str, repeats: int) -> None:
    costs: dict[str, list[float]] = {release: [], sys.executable: []}
    for repeat in range(repeats):
        for python in list(costs)[:: -1 if repeat % 2 else 1]:
            costs[python].append(measure(python))
    before, after = costs.values()
    ratios = sorted(new / old for old, new in zip(before, after, strict=True))
    ratio = f"{median(ratios):.2f}" + (f" ({ratios[0]:.2f} to {ratios[-1]:.2f})" if repeats > 1 else "")
    print(f"| {name} | {median(before):.3g} | {median(after):.3g} | {ratio} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--requests", type=int, default=1_000_000, help="0 leaves that row out")
    options = parser.parse_args()
    hardware = local_hardware([])
    print(f"{hardware.cpu}, {hardware.cpu_cores} cores. Medians of {options.repeats} runs.\n")
    print("| Cost | Release | This checkout | Ratio (least to most) |\n| --- | --- | --- | --- |")
    with own_core() as server:
        measurements: dict[str, Measurement] = {
            "`--help`, s": lambda python: _run(python, "--help")[0],
            "`bench --help`, s": lambda python: _run(python, "bench", "--help")[0],
            "A bench of 4 requests, s": lambda python: (
                watch(server, "release", python, CASES["4 requests"]).seconds
            ),
            "CPU per chunk, steady, µs": _cpu_per_chunk(server, "64"),
            "CPU per chunk, dense, µs": _cpu_per_chunk(server, "64 dense"),
        }
        for name, measure in measurements.items():
            _print_row(name, measure, options.release, options.repeats)
        if options.requests:
            name = f"Peak memory of {options.requests:,} requests, MB, once"
            _print_row(name, _peak_memory(server, options.requests), options.release, repeats=1)


if __name__ == "__main__":
    main()
