"""Giving loads to servers and saving what happens: one harness under `bench`, `run` and `tune`."""

from paircard.measure.arms import serving
from paircard.measure.bench import BenchOptions, run_bench
from paircard.measure.calibration import calibrate
from paircard.measure.demonstration import demo
from paircard.measure.launcher import Launcher
from paircard.measure.pair import RunOptions, run_pair

__all__ = ["BenchOptions", "Launcher", "RunOptions", "calibrate", "demo", "run_bench", "run_pair", "serving"]
