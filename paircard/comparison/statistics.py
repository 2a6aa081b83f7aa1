"""Intervals between runs that were not paired. docs/compare.md has the method."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from paircard.comparison.data import JUDGED
from paircard.figures import FEWEST_BLOCKS
from paircard.verdict import Estimate


def noise(
    units: Sequence[dict[str, float | None]], launches: Sequence[int], allowance: float
) -> dict[str, Estimate]:
    """`allowance` is for the ratio of two launches, so one side carries half of its variance."""
    found = {}
    for name in JUDGED:
        values = [unit[name] or 0 for unit in units]
        if len(values) >= FEWEST_BLOCKS and all(value is not None and value > 0 for value in values):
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
