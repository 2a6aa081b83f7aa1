"""The basic measures of a set of records. Every figure elsewhere is made from these."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Self

import msgspec
import numpy as np

from paircard_loadgen import Record


class Spread(msgspec.Struct, frozen=True):
    mean: float | None = None
    p50: float | None = None
    p90: float | None = None
    p99: float | None = None

    @classmethod
    def of(cls, values: Iterable[float | None]) -> Self:
        known = np.fromiter((value for value in values if value is not None), float)
        if not known.size:
            return cls()
        # As np.percentile, which takes several times as long on a round's few values.
        points = np.interp(
            np.array([0.5, 0.9, 0.99]) * (known.size - 1), np.arange(known.size), np.sort(known)
        )
        return cls(float(known.mean()), *points.tolist())


def chunk_gaps_of(records: Iterable[Record]) -> Spread:
    """In ms. There can be billions, so they are tallied by their length, which is in whole microseconds."""
    tally = Counter[int]()
    for record in records:
        tally.update(record.gaps_us)
    if not tally:
        return Spread()
    lengths, counts = np.array(sorted(tally.items()), float).T
    ends = counts.cumsum()
    ranks = np.array([0.5, 0.9, 0.99]) * (ends[-1] - 1)
    below, above = (lengths[ends.searchsorted(whole(ranks), "right")] for whole in (np.floor, np.ceil))
    return Spread(
        float(lengths @ counts / ends[-1]) / 1e3, *((below + ranks % 1 * (above - below)) / 1e3).tolist()
    )


def succeeded(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if record.error is None]


def total_tokens(records: Sequence[Record]) -> int | None:
    """Unknown if any record's count is."""
    counts = [record.output_tokens for record in records if record.output_tokens is not None]
    return sum(counts) if len(counts) == len(records) else None


def tokens_seen(records: Iterable[Record]) -> int:
    """All that arrived, of failed and cut replies too. Where there is no count, a chunk counts as one."""
    return sum(r.output_tokens or (r.ttft_ms is not None) + r.later_chunks for r in records)


def latency_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.latency_ms for record in succeeded(records))


def ttft_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.ttft_ms for record in succeeded(records))


def throughput_of(records: Iterable[Record], seconds: float) -> float | None:
    tokens = total_tokens(succeeded(records))
    return tokens / seconds if tokens is not None and seconds > 0 else None
