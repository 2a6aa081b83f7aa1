"""The Python API. `paircard/__init__.py` exports it."""

from paircard.api.commands import bench, check, compare, load, rejudge, run, tune
from paircard.api.results import CheckResult, CompareResult, Result, TuneResult
from paircard_loadgen import InputError, MeasureError

__all__ = [
    "CheckResult", "CompareResult", "InputError", "MeasureError", "Result", "TuneResult", "bench", "check",
    "compare", "load", "rejudge", "run", "tune",
]  # fmt: skip
