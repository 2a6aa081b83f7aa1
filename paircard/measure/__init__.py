"""Giving loads to servers and saving what happens: one harness under `bench`, `run` and `tune`."""

from paircard.measure.commands import bench, check_plan, run, tune
from paircard.measure.calibration import calibrate
from paircard.measure.demonstration import demo
from paircard.measure.launching.launcher import Launcher
from paircard.measure.pair import RunOptions, run_pair

__all__ = ["Launcher", "RunOptions", "bench", "calibrate", "check_plan", "demo", "run", "run_pair", "tune"]
