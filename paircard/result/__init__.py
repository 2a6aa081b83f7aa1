"""Sealing, verifying, rendering and packing, once for every kind of result folder."""

from paircard.result.analysis import Analysis, Derived
from paircard.result.differences import first_difference
from paircard.result.integrity import pack, report, require_intact, saved_files, seal, stale_renderings
from paircard.result.integrity import verify
from paircard.result.frames import records_frame
from paircard.result.methods import METHODS, Method
from paircard.result.rejudging import rejudge

__all__ = [
    "METHODS", "Analysis", "Derived", "Method", "first_difference", "pack", "records_frame", "rejudge",
    "report", "require_intact", "saved_files", "seal", "stale_renderings", "verify",
]  # fmt: skip
