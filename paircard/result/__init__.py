"""Sealing, verifying, rendering, packing and sharing, once for every kind of result folder."""

from paircard.result.analysis import Analysis, Derived
from paircard.result.differences import first_difference
from paircard.result.frames import records_frame
from paircard.result.rejudging import rejudge
from paircard.result.sealing import pack, report, require_intact, seal
from paircard.result.sharing import share
from paircard.result.verifying import verify

__all__ = [
    "Analysis", "Derived", "first_difference", "pack", "records_frame", "rejudge", "report", "require_intact",
    "seal", "share", "verify",
]  # fmt: skip
