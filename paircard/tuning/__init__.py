"""The search for the best speculation: `paircard tune`."""

from paircard.tuning.report import TuningResult
from paircard.tuning.search import tune

__all__ = ["TuningResult", "tune"]
