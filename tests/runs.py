"""What the tests of whole runs share."""

import functools
import subprocess
import sys
from pathlib import Path

import psutil
from helpers import PAIR, SMALL_LOAD, lines, write
from nominal_time import respond_with_behaviour

from paircard_servers import Behaviour, SimulatedEngine, Simulator

EXITS = {"accept": 0, "reject": 1, "inconclusive": 3}
# The command line in a process of its own, with the times of nominal_time.py.
PAIRCARD_IN_NOMINAL_TIME = [sys.executable, Path(__file__).with_name("nominal_time.py")]


def plan(tmp_path, more="", rounds=2):
    return write(
        tmp_path / "plan.toml", f"{PAIR}{SMALL_LOAD}rounds = {rounds}\nmax_rounds = {rounds}\n{more}"
    )


def attach(baseline, candidate):
    return f'[baseline]\nurl = "{baseline}"\n[candidate]\nurl = "{candidate}/v1"\n'


def simulated(**fields):
    """The handler of a quick simulator, which also tells nominal_time.py its Behaviour."""
    behaviour = Behaviour(**{"ttft_ms": 1, "step_ms": 1} | fields)
    return functools.partial(respond_with_behaviour, Simulator(SimulatedEngine(behaviour)))


def survivors(pid_file):
    assert pid_file.read_text()
    return [pid for pid in map(int, pid_file.read_text().split()) if psutil.pid_exists(pid)]


def places(out, concurrency=1):
    """Those of the timed loads at that concurrency, in the order of play."""
    played = [entry["place"] for entry in lines(out, "evidence/journal-*.jsonl") if entry["type"] == "played"]
    return [place for place in played if place["phase"] == "timed" and place["concurrency"] == concurrency]


def start(tmp_path):
    """Starts `run` in a process of its own, on plan.toml and into out."""
    command = [sys.executable, "-m", "paircard", "run", tmp_path / "plan.toml", "--out", tmp_path / "out"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
