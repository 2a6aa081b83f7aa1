"""The search for the best speculation: `paircard tune`."""

from paircard.tuning.command import tune, tuning_around
from paircard.tuning.report import TuningResult

__all__ = ["TuningResult", "tune", "tuning_around"]
