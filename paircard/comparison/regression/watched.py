"""The figures that the gate and a history watch: the judged measures, TPOT, the tails and acceptance."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from paircard.figures import (
    ACCEPTANCE,
    JUDGED,
    LATENCY,
    TPOT,
    TTFT,
    Measure,
    Output,
    Sample,
    Spread,
    capitalised,
    judged_values,
    main_figures,
    succeeded,
)
from paircard.verdict import Estimate
from paircard_loadgen import Record

# A percentile is known once a request lies beyond it.
_FEWEST_REQUESTS = {"p95": 20, "p99": 100}
# A lower acceptance is taken for this one, so that it has a logarithm.
_LEAST_ACCEPTANCE = 0.001


class Watched(NamedTuple):
    key: str
    name: str
    measure: Measure
    # Such as "p95", if it is a tail.
    percentile: str | None = None

    @classmethod
    def main_figure(cls, measure: Measure) -> Self:
        return cls(measure.main_key or measure.key, measure.main_name, measure)

    @property
    def heading(self) -> str:
        return self.name if self.percentile else capitalised(self.name)

    @property
    def is_required(self) -> bool:
        """Whether the gate cannot tell without it. The others are judged where they are known."""
        return self.measure.judged and not self.percentile

    @property
    def sign(self) -> int:
        """A logarithm times this rises when the figure gets worse."""
        return 1 if self.measure.lower_is_better else -1

    def worse_by(self, ratio: float) -> float:
        return self.sign * (ratio - 1)

    def text(self, value: float) -> str:
        unit = "" if self.measure is ACCEPTANCE else f" {self.measure.unit}"
        return self.measure.text(value) + unit


MEAN_TPOT = Watched.main_figure(TPOT)
DRAFT_ACCEPTANCE = Watched.main_figure(ACCEPTANCE)
TAILS = [
    Watched(f"{measure.key.removesuffix('_ms')}_{name}_ms", f"{name} {measure.name}", measure, name)
    for measure in (LATENCY, TTFT)
    for name in _FEWEST_REQUESTS
]
WATCHED = [*map(Watched.main_figure, JUDGED), MEAN_TPOT, *TAILS, DRAFT_ACCEPTANCE]


def _tails(spreads: Mapping[Measure, Spread | float | None]) -> dict[str, float | None]:
    return {tail.key: getattr(spreads[tail.measure], str(tail.percentile)) for tail in TAILS}


def tails_of_cell(records: Sequence[Record]) -> dict[str, float | None]:
    """Those that it has enough requests for."""
    sample = Sample(succeeded(records), from_due=True)
    values = _tails({measure: measure.spread(sample) for measure in (LATENCY, TTFT)})
    known = (tail for tail in TAILS if len(sample.replies) >= _FEWEST_REQUESTS[str(tail.percentile)])
    return {tail.key: values[tail.key] for tail in known}


def figures_of_unit(records: Sequence[Record], output: Output) -> dict[str, float | None]:
    """Of one block or round. A unit's tails serve only to tell the noise, however few its requests are."""
    values = judged_values(records, output, (*JUDGED, TPOT))
    return main_figures(values) | _tails(values)


def acceptance_figure(rate: float | None) -> float | None:
    return None if rate is None else max(rate, _LEAST_ACCEPTANCE)


def acceptance_noise(rate: float, records: Sequence[Record], allowance: float) -> Estimate | None:
    """The spread of its logarithm over the requests, whose drafts fare independently.

    For accepted tokens a and drafted ones d, a request deviates by (a - d * sum(a) / sum(d)) / mean(a).
    """
    counts = np.array([_accepted_and_drafted(reply) for reply in succeeded(records)], float)
    requests = len(counts)
    if requests < 3:
        return None
    accepted, drafted = counts.T
    if rate <= _LEAST_ACCEPTANCE:
        deviation = math.sqrt(requests)  # That of a single accepted token.
    elif accepted.any() and drafted.any():
        deviation = float(
            np.std(accepted - drafted * accepted.sum() / drafted.sum(), ddof=1) / accepted.mean()
        )
    else:
        return None
    return Estimate(math.log(rate), deviation, requests, requests - 1, allowance / math.sqrt(2))


def _accepted_and_drafted(reply: Record) -> tuple[int, int]:
    """Where a reply does not tell, each chunk is a step: its first token is the model's own."""
    if reply.draft_tokens is not None:
        return reply.accepted_tokens or 0, reply.draft_tokens
    later_tokens = (reply.output_tokens or 0) - reply.hidden_tokens - (reply.first_chunk_tokens or 1)
    return max(0, later_tokens - reply.later_chunks), reply.later_chunks
