"""Intervals between runs that were not paired. docs/compare.md has the method."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from paircard.figures import FEWEST_BLOCKS
from paircard.verdict import Estimate


def noise(
    units: Sequence[Mapping[str, float | None]], launches: Sequence[int], allowance: float
) -> dict[str, Estimate]:
    """The spread of each figure's logarithm over rounds or blocks, by its key.

    `allowance` is for the ratio of two launches, so one side carries half of its variance.
    """
    estimates = {}
    for key in units[0] if units else ():
        values = [unit[key] or 0 for unit in units]
        if len(values) >= FEWEST_BLOCKS and min(values) > 0:
            logs = np.log(values).tolist()
            estimates[key] = Estimate.of(logs, launches, allowance / math.sqrt(2))
    return estimates


def margin(first: Estimate, second: Estimate, alpha: float) -> float:
    """From a log-ratio to its one-sided bound: Welch's margin, and the launch allowance in quadrature."""
    from scipy import special

    variances = [(side.deviation**2 / side.units, side.df) for side in (first, second)]
    total = sum(variance for variance, _ in variances)
    welch = 0.0
    if total:
        welch_df = 1 / sum((variance / total) ** 2 / df for variance, df in variances)
        welch = float(special.stdtrit(welch_df, alpha)) * math.sqrt(total)
    return math.hypot(welch, float(special.ndtri(alpha)) * math.hypot(first.allowance, second.allowance))
