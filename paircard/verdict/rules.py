"""The rules by which a pair is judged today."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from paircard.evidence import Evidence, Finding
from paircard.figures import CellData
from paircard.verdict.accidents import accidents_gate
from paircard.verdict.gates import (
    answers,
    bias,
    cache,
    drafts,
    flaws,
    futility,
    measurement,
    parts,
    reasoning,
    resources,
    sampling,
    setup,
    stalls,
    steadiness,
)
from paircard.verdict.speed import Judge


class Rules(NamedTuple):
    """A gate that a released method lists is never changed. Its successor is a new function."""

    # Their findings hold for every cell.
    pair_gates: Sequence[Callable[[Evidence], Iterable[Finding]]]
    cell_gates: Sequence[Callable[[CellData, Judge], Iterable[Finding]]]
    cell_data: type[CellData] = CellData
    judge: type[Judge] = Judge
    # What the method asks of the protocol.
    replays_accidents: bool = True
    tests_sampling: bool = True
    tunes_by_load: bool = True


RULES = Rules(
    pair_gates=(
        setup.setup_gate, setup.hidden_baseline_gate, resources.resource_gate, answers.near_ties_gate,
        sampling.sampling_gate, parts.replies_gate, setup.engine_changes_gate, flaws.omitted_fields_gate,
    ),
    cell_gates=(
        measurement.baseline_gate, drafts.speculation_gate, drafts.acceptance_gate, measurement.errors_gate,
        measurement.lengths_gate, measurement.stop_rules_gate, measurement.client_gate,
        measurement.silence_gate, accidents_gate, answers.timed_answers_gate, parts.drift_gate,
        steadiness.overloaded_rounds_gate, steadiness.littles_law_gate, stalls.stalls_gate,
        bias.self_comparison_gate, bias.shorter_answers_gate, bias.pooled_tails_gate, bias.looping_gate,
        cache.prefix_cache_gate, bias.disturbance_gate, cache.stale_cache_gate, drafts.lookup_gate,
        drafts.memory_gate, reasoning.reasoning_gate, flaws.flaws_gate, cache.lost_hits_gate,
        futility.futility_gate,
    ),
)  # fmt: skip
