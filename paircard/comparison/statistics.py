"""Intervals between runs that were not paired. docs/compare.md has the method."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from paircard.comparison.data import JUDGED, ComparedFigures
from paircard.figures import latency_of, peak_in_flight, throughput_of, ttft_of
from paircard.verdict import Estimate
from paircard_loadgen import Record

_FEWEST_UNITS, _MOST_BLOCKS = 3, 6


def unit(timed: Sequence[Record], counted: Sequence[Record], seconds: float) -> ComparedFigures:
    """Of one round or block. The tokens of `counted` arrived within `seconds`."""
    return ComparedFigures(
        latency_of(timed).mean, ttft_of(timed).p50, throughput_of(counted, seconds) or None
    )


def blocks(records: Sequence[Record]) -> Iterator[ComparedFigures]:
    """Consecutive parts of one load, each with at least as many requests as can share a batch."""
    count = min(_MOST_BLOCKS, len(records) // max(2, peak_in_flight(records)))
    # Times go by the order of sending, since the order of ending would put the quick requests first.
    by_send, by_end = sorted(records, key=lambda r: r.sent_s), sorted(records, key=lambda r: r.ended_s)
    for at in range(count):
        first, last = len(records) * at // count, len(records) * (at + 1) // count
        began = by_end[first - 1].ended_s if first else by_send[0].sent_s
        yield unit(by_send[first:last], by_end[first:last], by_end[last - 1].ended_s - began)


def noise(units: Sequence[ComparedFigures], launches: Sequence[int], allowance: float) -> dict[str, Estimate]:
    """`allowance` is for the ratio of two launches, so one side carries half of its variance."""
    found = {}
    for name in JUDGED:
        values = [getattr(one, name) for one in units]
        if len(values) >= _FEWEST_UNITS and all(value is not None and value > 0 for value in values):
            found[name] = Estimate.of(np.log(values).tolist(), launches, allowance / math.sqrt(2))
    return found


def margin(one: Estimate, other: Estimate, alpha: float) -> float:
    """From a log-ratio to its one-sided bound: Welch's, and the launch allowance in quadrature."""
    parts = [(side.deviation**2 / side.units, side.df) for side in (one, other)]
    variance, welch = sum(part for part, _ in parts), 0.0
    if variance:
        df = 1 / sum((part / variance) ** 2 / own for part, own in parts)
        welch = float(special.stdtrit(df, alpha)) * math.sqrt(variance)
    return math.hypot(welch, float(special.ndtri(alpha)) * math.hypot(one.allowance, other.allowance))
