"""From evidence to a verdict: statistics, gates and diagnosis. It gives facts, and no sentences."""

from paircard.verdict.card import Card, Standing, make_card
from paircard.verdict.cell_result import CellResult
from paircard.verdict.diagnosis import acceptance, step_cost
from paircard.verdict.gates.answers import Divergence
from paircard.verdict.speed import interval_text
from paircard.verdict.statistics import ALPHA, Estimate, Interval, Looks

__all__ = [
    "ALPHA", "Card", "CellResult", "Divergence", "Estimate", "Interval", "Looks", "Standing", "acceptance",
    "interval_text", "make_card", "step_cost",
]  # fmt: skip
