"""What follows from a tuning's trials: the setting to try next, the winner, and its report."""

from paircard.tuning.answer import TRIALS, TUNING, WINNER
from paircard.tuning.by_load import choice, next_for_a_load, proposed_schedule
from paircard.tuning.model import Outlook, next_setting, outlooks
from paircard.tuning.result import TuningResult
from paircard.tuning.setting import Setting, describe, family, unscheduled
from paircard.tuning.trials import Trial, Trials

__all__ = [
    "TRIALS", "TUNING", "WINNER", "Outlook", "Setting", "Trial", "Trials", "TuningResult", "choice",
    "describe", "family", "next_for_a_load", "next_setting", "outlooks", "proposed_schedule", "unscheduled",
]  # fmt: skip
