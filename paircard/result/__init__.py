"""Sealing, verifying, rendering and packing, once for every kind of result folder."""

from paircard.result.analysis import Analysis, Derived
from paircard.result.differences import first_difference
from paircard.result.integrity import (
    pack,
    report,
    require_intact,
    saved_files,
    seal,
    stale_renderings,
    verify,
)
from paircard.result.methods import METHODS, Method

__all__ = [
    "METHODS", "Analysis", "Derived", "Method", "first_difference", "pack", "report", "require_intact",
    "saved_files", "seal", "stale_renderings", "verify",
]  # fmt: skip
