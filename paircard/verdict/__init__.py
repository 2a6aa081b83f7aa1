"""From evidence to a verdict: statistics, gates and diagnosis. A finding is worded beside its gate."""

from paircard.evidence import REASONS
from paircard.plan import FEWEST_REQUESTS_TO_WIN
from paircard.verdict.accidents import accident_finding, new_accidents
from paircard.verdict.analyses import analyses_of, planned_analyses
from paircard.verdict.card import Card, Standing, make_card
from paircard.verdict.cell_result import CellResult
from paircard.verdict.checks import (
    ADD_PROMPTS,
    ContextReduced,
    RequestsChanged,
    TooFewPrompts,
    TraceTextSupplied,
)
from paircard.verdict.criteria import LatencyJudged, TtftJudged
from paircard.verdict.diagnosis import Cause, acceptance, step_cost
from paircard.verdict.answers.agreement import MOST_PAIRS, Agreement
from paircard.verdict.answers.closeness import with_loss_allowed
from paircard.verdict.answers.drift import first_wrong_token, worst_stretch
from paircard.verdict.gates.answers import Divergence
from paircard.verdict.gates.cache import CacheHitsLost
from paircard.verdict.gates.drafts import ScheduledLikeBaseline
from paircard.verdict.gates.flaws import FieldsOmitted, ReplyFlaw
from paircard.verdict.gates.measurement import CLIENT_REMEDY, ClientEffort
from paircard.verdict.gates.older import NotRecorded
from paircard.verdict.gates.reasoning import StillReasoning
from paircard.verdict.gates.resources import RanShortOfWithheldKv
from paircard.verdict.gates.scores import AnswerDrift, WorstAnswer, drift_is_undecided, replayed_workloads
from paircard.verdict.gates.scores import scored_workloads, unscorable_workloads, why_unscored
from paircard.verdict.goodput import goodput_met, load_meets
from paircard.verdict.overall.capacity import CapacityJudged, FleetLarger
from paircard.verdict.phrases import interval_text
from paircard.verdict.reasons import is_about_speed, is_worth_knowing
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Estimate, InterimAnalyses, Interval, fisher_test
from paircard.verdict.stopping import StoppingRule
from paircard.verdict.switching import SwitchPoint

__all__ = [
    "ADD_PROMPTS", "ALPHA", "CLIENT_REMEDY", "FEWEST_REQUESTS_TO_WIN", "MOST_PAIRS", "REASONS", "Agreement",
    "AnswerDrift", "CacheHitsLost", "CapacityJudged", "Card", "Cause", "CellResult", "ClientEffort",
    "ContextReduced", "Divergence", "Estimate", "FieldsOmitted", "FleetLarger", "InterimAnalyses", "Interval",
    "Judge", "LatencyJudged", "NotRecorded", "RanShortOfWithheldKv", "ReplyFlaw", "RequestsChanged",
    "ScheduledLikeBaseline", "Standing", "StillReasoning", "StoppingRule", "SwitchPoint", "TooFewPrompts",
    "TraceTextSupplied", "TtftJudged", "WorstAnswer", "acceptance", "accident_finding", "analyses_of",
    "as_planned", "drift_is_undecided", "first_wrong_token", "fisher_test", "goodput_met", "interval_text",
    "is_about_speed", "is_worth_knowing", "load_meets", "make_card", "new_accidents", "planned_analyses",
    "replayed_workloads", "scored_workloads", "step_cost", "unscorable_workloads", "why_unscored",
    "with_loss_allowed", "worst_stretch",
]  # fmt: skip
