"""The Python API. `paircard/__init__.py` exports it."""

from paircard.api.commands import bench, check, compare, load, rejudge, run, tune
from paircard.api.failures import INTERRUPTED_TEXT, explained_failures
from paircard.api.results import CheckResult, CompareResult, Result, TuneResult
from paircard.api.schema import json_schema
from paircard_loadgen import InputError, MeasureError

__all__ = [
    "INTERRUPTED_TEXT", "CheckResult", "CompareResult", "InputError", "MeasureError", "Result", "TuneResult",
    "bench", "check", "compare", "explained_failures", "json_schema", "load", "rejudge", "run", "tune",
]  # fmt: skip
