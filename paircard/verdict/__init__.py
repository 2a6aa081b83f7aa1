"""From evidence to a verdict: statistics, gates and diagnosis. It gives facts, and no sentences."""

from paircard.verdict.card import Card, Standing, make_card
from paircard.verdict.cell_result import CellResult
from paircard.verdict.diagnosis import acceptance, step_cost
from paircard.verdict.gates.answers import Divergence, answers_gate, timed_answers_gate
from paircard.verdict.gates.bias import disturbance_gate, looping_gate, pooled_tails_gate
from paircard.verdict.gates.bias import self_comparison_gate, shorter_answers_gate
from paircard.verdict.gates.cache import prefix_cache_gate, stale_cache_gate
from paircard.verdict.gates.measurement import baseline_finding, baseline_gate, client_facts, client_gate
from paircard.verdict.gates.measurement import errors_gate, lengths_gate, speculation_gate, stop_rules_gate
from paircard.verdict.gates.resources import resource_gate
from paircard.verdict.gates.setup import setup_gate
from paircard.verdict.reasons import REASONS, is_about_speed
from paircard.verdict.rules import RULES, Rules
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Estimate, Interval, Looks

__all__ = [
    "ALPHA", "REASONS", "RULES", "Card", "CellResult", "Divergence", "Estimate", "Interval", "Judge", "Looks",
    "Rules", "Standing", "acceptance", "answers_gate", "baseline_finding", "baseline_gate", "client_facts",
    "client_gate", "disturbance_gate", "errors_gate", "is_about_speed", "lengths_gate", "looping_gate",
    "make_card", "pooled_tails_gate", "prefix_cache_gate", "resource_gate", "self_comparison_gate",
    "setup_gate", "shorter_answers_gate", "speculation_gate", "stale_cache_gate", "step_cost",
    "stop_rules_gate", "timed_answers_gate",
]  # fmt: skip
