"""The basic measures of a set of records. Every figure elsewhere is made from these."""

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
    def of(cls, values: Iterable[float | None], scale: float = 1.0) -> Self:
        known = np.fromiter((value for value in values if value is not None), float) * scale
        return (
            cls(float(known.mean()), *map(float, np.percentile(known, (50, 90, 99)))) if known.size else cls()
        )


def succeeded(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if record.error is None]


def total_tokens(records: Sequence[Record]) -> int | None:
    """Unknown if any record's count is."""
    counts = [record.output_tokens for record in records if record.output_tokens is not None]
    return sum(counts) if len(counts) == len(records) else None


def latency_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.latency_ms for record in succeeded(records))


def ttft_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.ttft_ms for record in succeeded(records))


def throughput_of(records: Iterable[Record], seconds: float) -> float | None:
    tokens = total_tokens(succeeded(records))
    return tokens / seconds if tokens is not None and seconds > 0 else None
