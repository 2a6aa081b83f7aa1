"""The mean and the percentiles of many values."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

import msgspec
import numpy as np


class Spread(msgspec.Struct, frozen=True):
    """A field named `pN` is the Nth percentile, interpolated linearly between the two nearest values."""

    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self:
        """Leaves out the values that are unknown."""
        known = np.fromiter((value for value in values if value is not None), float)
        if not known.size:
            return cls()
        # This equals np.percentile, which takes several times as long on a round's few values.
        percentiles = np.interp(_QUANTILES * (known.size - 1), np.arange(known.size), np.sort(known))
        return cls(float(known.mean()), *percentiles.tolist())

    @classmethod
    def of_tally(cls, tally: Counter[int], divisor: float) -> Self:
        """Takes values that are too many to list, by how often each occurs, and divides them."""
        if not tally:
            return cls()
        values, counts = np.array(sorted(tally.items()), float).T
        cumulative = counts.cumsum()
        ranks = _QUANTILES * (cumulative[-1] - 1)
        below = values[cumulative.searchsorted(np.floor(ranks), "right")]
        above = values[cumulative.searchsorted(np.ceil(ranks), "right")]
        percentiles = below + ranks % 1 * (above - below)
        mean = float(values @ counts / cumulative[-1])
        return cls(mean / divisor, *(percentiles / divisor).tolist())


# The fields that follow the mean, as shares.
_QUANTILES = np.array([int(name[1:]) / 100 for name in Spread.__struct_fields__ if name[1:].isdigit()])
