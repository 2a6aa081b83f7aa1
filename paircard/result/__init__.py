"""Sealing, verifying, rendering and packing, once for every kind of result folder."""

from paircard.result.analysis import Analysis, Manifest, seal, sealing
from paircard.result.integrity import (
    compress,
    first_difference,
    hash_faults,
    pack,
    report,
    require_intact,
    verify,
)

__all__ = [
    "Analysis", "Manifest", "compress", "first_difference", "hash_faults", "pack", "report", "require_intact",
    "seal", "sealing", "verify",
]  # fmt: skip
