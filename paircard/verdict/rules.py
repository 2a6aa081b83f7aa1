"""The gates through which a pair must pass, in the order in which a card lists their findings."""

from collections.abc import Callable, Iterable, Sequence

from paircard.evidence import Evidence, Finding
from paircard.figures import CellData
from paircard.verdict.accidents import accidents_gate
from paircard.verdict.gates import (
    answers,
    bias,
    cache,
    disturbances,
    drafts,
    endings,
    flaws,
    futility,
    measurement,
    older,
    parts,
    reasoning,
    resources,
    sampling,
    scores,
    setup,
    stalls,
    steadiness,
)
from paircard.verdict.speed import Judge

# The findings of these gates hold for every cell.
PAIR_GATES: Sequence[Callable[[Evidence], Iterable[Finding]]] = (
    setup.setup_gate,
    setup.hidden_baseline_gate,
    resources.resource_gate,
    scores.scores_gate,
    answers.near_ties_gate,
    sampling.sampling_gate,
    parts.replies_gate,
    setup.engine_changes_gate,
    flaws.omitted_fields_gate,
    flaws.adapters_gate,
    endings.endings_gate,
    older.not_recorded_gate,
)
CELL_GATES: Sequence[Callable[[CellData, Judge], Iterable[Finding]]] = (
    drafts.baseline_gate,
    drafts.speculation_gate,
    drafts.acceptance_gate,
    measurement.errors_gate,
    measurement.lengths_gate,
    measurement.stop_rules_gate,
    measurement.client_gate,
    flaws.silence_gate,
    accidents_gate,
    answers.timed_answers_gate,
    parts.drift_gate,
    steadiness.overloaded_rounds_gate,
    steadiness.littles_law_gate,
    stalls.stalls_gate,
    bias.self_comparison_gate,
    bias.shorter_answers_gate,
    bias.pooled_tails_gate,
    bias.looping_gate,
    cache.prefix_cache_gate,
    disturbances.disturbance_gate,
    cache.stale_cache_gate,
    drafts.lookup_gate,
    drafts.memory_gate,
    reasoning.reasoning_gate,
    flaws.flaws_gate,
    cache.lost_hits_gate,
    cache.repeats_gate,
    resources.withheld_cache_gate,
    futility.futility_gate,
)
