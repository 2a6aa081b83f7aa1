"""From evidence to a verdict: statistics, gates and diagnosis. It gives facts, and no sentences."""

from paircard.verdict.accidents import accident_finding, new_accidents
from paircard.verdict.card import Card, Standing, make_card
from paircard.verdict.cell_result import CellResult
from paircard.verdict.diagnosis import acceptance, step_cost
from paircard.verdict.gates.answers import Divergence
from paircard.verdict.gates.measurement import client_facts
from paircard.verdict.gates.stalls import FEWEST_REQUESTS_TO_WIN
from paircard.verdict.goodput import goodput_met, load_meets
from paircard.verdict.lookout import Lookout
from paircard.verdict.reasons import REASONS, is_about_speed
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Estimate, Interval, Looks, fisher_test
from paircard.verdict.switching import SwitchPoint

__all__ = [
    "ALPHA", "FEWEST_REQUESTS_TO_WIN", "REASONS", "Card", "CellResult", "Divergence", "Estimate", "Interval",
    "Judge", "Lookout", "Looks", "Standing", "SwitchPoint", "acceptance", "accident_finding", "client_facts",
    "fisher_test", "goodput_met", "is_about_speed", "load_meets", "make_card", "new_accidents", "step_cost",
]  # fmt: skip
