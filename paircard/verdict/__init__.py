"""From evidence to a verdict: statistics, gates and diagnosis. It gives facts, and no sentences."""

from paircard.verdict.accidents import accident_finding, new_accidents
from paircard.verdict.card import Card, Standing, make_card
from paircard.verdict.cell_result import CellResult
from paircard.verdict.diagnosis import acceptance, step_cost
from paircard.verdict.gates.answers import Divergence, greedy_answers_gate, timed_answers_gate
from paircard.verdict.gates.bias import pooled_tails_gate, self_comparison_gate
from paircard.verdict.gates.cache import prefix_cache_gate, stale_cache_gate
from paircard.verdict.gates.measurement import baseline_finding, client_facts, stop_rules_gate
from paircard.verdict.gates.resources import resource_gate
from paircard.verdict.gates.setup import setup_gate
from paircard.verdict.gates.stalls import FEWEST_REQUESTS_TO_WIN
from paircard.verdict.goodput import goodput_met, load_meets
from paircard.verdict.lookout import Lookout
from paircard.verdict.reasons import REASONS, is_about_speed
from paircard.verdict.rules import RULES, Rules
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Estimate, Interval, Looks, fisher_test

__all__ = [
    "ALPHA", "FEWEST_REQUESTS_TO_WIN", "REASONS", "RULES", "Card", "CellResult", "Divergence", "Estimate",
    "Interval", "Judge", "Lookout", "Looks", "Rules", "Standing", "acceptance", "accident_finding",
    "baseline_finding", "client_facts", "fisher_test", "goodput_met", "greedy_answers_gate", "is_about_speed",
    "load_meets", "make_card", "new_accidents", "pooled_tails_gate", "prefix_cache_gate", "resource_gate",
    "self_comparison_gate", "setup_gate", "stale_cache_gate", "step_cost", "stop_rules_gate",
    "timed_answers_gate",
]  # fmt: skip
