"""Giving loads to servers and saving what happens: one harness under `bench`, `run` and `tune`."""

from paircard.measure.bench import BenchOptions, run_bench
from paircard.measure.calibration import calibrate
from paircard.measure.checking import check_plan
from paircard.measure.demonstration import demo
from paircard.measure.launcher import Launcher
from paircard.measure.pair import RunOptions, run_pair
from paircard.measure.trials.command import tune, tuning_around

__all__ = [
    "BenchOptions", "Launcher", "RunOptions", "calibrate", "check_plan", "demo", "run_bench", "run_pair",
    "tune", "tuning_around",
]  # fmt: skip
