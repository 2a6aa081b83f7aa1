"""Giving loads to servers and saving what happens: one harness under `bench`, `run` and `tune`."""

from paircard.measure.arms import serving
from paircard.measure.bench import BenchOptions, run_bench
from paircard.measure.calibration import calibrate
from paircard.measure.checking import check_plan
from paircard.measure.demonstration import demo
from paircard.measure.forecast import plan_forecast, with_padding
from paircard.measure.harness import Harness, conduct, new_result
from paircard.measure.launcher import Launcher
from paircard.measure.pair import RunOptions, pair_header, run_pair
from paircard.measure.resuming import require_same_setup
from paircard.measure.sampling import as_served

__all__ = [
    "BenchOptions", "Harness", "Launcher", "RunOptions", "as_served", "calibrate", "check_plan", "conduct",
    "demo", "new_result", "pair_header", "plan_forecast", "require_same_setup", "run_bench", "run_pair",
    "serving", "with_padding",
]  # fmt: skip
