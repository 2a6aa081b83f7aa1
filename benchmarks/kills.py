"""Runs that are killed at random moments, and then resumed. Exits 1 if any loses or doubles anything.

python benchmarks/kills.py [--runs 100] [--at-once 2] [--seed 0]

The servers are the tests' stand-in for vLLM, which like the real one has a child in a session of its own.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from paircard.evidence import HEADER, Evidence, Folder, Played
from paircard.result import Analysis, verify

ROOT = Path(__file__).resolve().parents[1]
ROUNDS, REQUESTS = 4, 4
PLAN = f"""
[target]
model = "target"
[speculation]
method = "ngram"
num_speculative_tokens = 3
[load]
concurrency = [1, 2]
rounds = {ROUNDS}
max_rounds = {ROUNDS}
[[workload]]
name = "short"
max_tokens = 24
requests = {REQUESTS}
"""
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def _start(home: Path, *flags: str) -> "subprocess.Popen[str]":
    paths = os.pathsep.join([str(ROOT / "tests" / "fake_engine"), str(ROOT)])
    env = os.environ | {"PYTHONPATH": paths, "FAKE_PIDS": str(home / "pids"), "CUDA_VISIBLE_DEVICES": ""}
    argv = [sys.executable, "-m", "paircard", "run", "plan.toml", "--out", "out", *flags]
    return subprocess.Popen(
        argv, cwd=home, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def _records(out: Path) -> int:
    return sum(path.read_bytes().count(b'"phase":"timed"') for path in out.glob("records/*"))


def _left(home: Path) -> list[int]:
    """The processes that still work in this run's folder after a few seconds."""
    deadline = time.monotonic() + 30
    while True:
        found = [p.pid for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(home)]
        if not found or time.monotonic() > deadline:
            return found
        time.sleep(0.1)


def _faults(folder: Folder, before: Evidence | None) -> list[str]:
    result, faults, _ = verify(folder, Analysis)
    if not isinstance(result, Analysis) or result.card is None:
        return faults
    after = folder.evidence()
    finished: list[Played] = before.completed_loads("timed") if before else []
    checks = {
        "the card is not complete": result.card.complete,
        "a finished round was lost": all(
            played in after.completed_loads("timed")
            and before
            and before.records_of(played) == after.records_of(played)
            for played in finished
        ),
        "a request counts twice": len(
            {(p.place.arm, r.request) for p in after.completed_loads("timed") for r in after.records_of(p)}
        )
        == sum(cell.requests for cell in result.summary.cells),
        "a cell has too few or too many requests": {c.requests for c in result.summary.cells}
        == {ROUNDS * REQUESTS},
    }
    return faults + [fault for fault, holds in checks.items() if not holds]


def _run(
    number: signal.Signals | None, after_s: float, after_records: int = 0
) -> tuple[str, list[str], float]:
    """Where the run stood when it was stopped, what is wrong in the end, and how long it ran."""
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch).resolve()
        (home / "target").mkdir()
        (home / "target" / "config.json").write_text(json.dumps({"architectures": ["LlamaForCausalLM"]}))
        (home / "plan.toml").write_text(PLAN)
        began, process, folder = time.monotonic(), _start(home), Folder(home / "out")
        ended = False
        if number:
            while process.poll() is None and _records(folder.path) < after_records:
                time.sleep(0.01)
            time.sleep(after_s)
            ended = process.poll() is not None
            process.send_signal(number)
        process.communicate()
        seconds, faults = time.monotonic() - began, [f"process {pid} was left" for pid in _left(home)]
        before = folder.evidence() if folder.has(HEADER) else None
        rounds = len({played.place.round for played in before.completed_loads("timed")}) if before else None
        resumed = _start(home, "--resume")
        said = resumed.communicate()[1]
        faults += _faults(folder, before) if resumed.returncode in (0, 1, 3) else [said]
        faults += [f"process {pid} was left by the resumed run" for pid in _left(home)]
    moment = "before its folder was made" if rounds is None else f"after {rounds} rounds"
    return "had ended" if ended else moment, faults, seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("--runs", 100), ("--at-once", 2), ("--seed", 0)):
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    draw, moments, failed = random.Random(options.seed), Counter[str](), 0
    with ThreadPoolExecutor(options.at_once) as pool:
        whole_s = min(
            seconds for *_, seconds in pool.map(_run, [None] * options.at_once, [0] * options.at_once)
        )
        numbers = [draw.choice(SIGNALS) for _ in range(options.runs)]
        # Starting and reporting take most of the time, so two in three are aimed at the timed rounds.
        records = [draw.randint(1, 4 * ROUNDS * REQUESTS) if at % 3 else 0 for at in range(options.runs)]
        delays = [draw.uniform(0, 0.05 if count else 0.9 * whole_s) for count in records]
        for number, delay, (moment, faults, _) in zip(
            numbers, delays, pool.map(_run, numbers, delays, records), strict=True
        ):
            moments[moment] += 1
            failed += bool(faults)
            if faults:
                print(f"{number.name} at {delay:.2f} s, {moment}: {faults}", flush=True)
    print(
        f"{options.runs - failed} of {options.runs} resumed whole. Stopped: {dict(sorted(moments.items()))}"
    )
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
