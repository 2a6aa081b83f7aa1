"""The search for the best speculation: `paircard tune`."""

from paircard.tuning.report import tuning_document
from paircard.tuning.result import Tuning, pack_tuning, report_tuning, verify_tuning
from paircard.tuning.search import tune

__all__ = ["Tuning", "pack_tuning", "report_tuning", "tune", "tuning_document", "verify_tuning"]
