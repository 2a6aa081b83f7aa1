"""The rules by which a pair is judged today."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from paircard.evidence import Evidence, Finding
from paircard.figures import CellData
from paircard.verdict.gates.answers import answers_gate, timed_answers_gate
from paircard.verdict.gates.bias import (
    disturbance_gate,
    looping_gate,
    pooled_tails_gate,
    self_comparison_gate,
    shorter_answers_gate,
)
from paircard.verdict.gates.cache import prefix_cache_gate, stale_cache_gate
from paircard.verdict.gates.measurement import (
    baseline_gate,
    client_gate,
    errors_gate,
    lengths_gate,
    speculation_gate,
    stop_rules_gate,
)
from paircard.verdict.gates.resources import resource_gate
from paircard.verdict.gates.setup import setup_gate
from paircard.verdict.speed import Judge


class Rules(NamedTuple):
    """A gate that a released method lists is never changed. Its successor is a new function."""

    # Their findings hold for every cell.
    pair_gates: Sequence[Callable[[Evidence], Iterable[Finding]]]
    cell_gates: Sequence[Callable[[CellData, Judge], Iterable[Finding]]]


RULES = Rules(
    pair_gates=(setup_gate, resource_gate, answers_gate),
    cell_gates=(
        baseline_gate, speculation_gate, errors_gate, lengths_gate, stop_rules_gate, client_gate,
        timed_answers_gate, self_comparison_gate, shorter_answers_gate, pooled_tails_gate, looping_gate,
        prefix_cache_gate, disturbance_gate, stale_cache_gate,
    ),
)  # fmt: skip
