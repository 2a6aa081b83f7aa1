"""The basic measures of a set of records. Every figure elsewhere is made from these."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import msgspec
import numpy as np
from msgspec.structs import replace

from paircard.evidence import succeeded, where
from paircard.plan import Limits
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


def total_of(counts: Iterable[int | None]) -> int | None:
    """Unknown if any of them is."""
    total = 0
    for count in counts:
        if count is None:
            return None
        total += count
    return total


def total_tokens(records: Iterable[Record]) -> int | None:
    return total_of(record.output_tokens for record in records)


def cached_share(records: Sequence[Record], prompt_tokens: int | None) -> float | None:
    """Of the records' prompt tokens, where the server says so."""
    if not prompt_tokens or all(record.cached_tokens is None for record in records):
        return None
    return sum(record.cached_tokens or 0 for record in records) / prompt_tokens


def kept_to(limits: Limits, records: Sequence[Record]) -> Sequence[Record] | None:
    return where(records, limits.kept_by) if limits.can_judge(records) else None


def with_token_counts(records: Sequence[Record]) -> Iterator[Record]:
    """Each record, with an estimate where text came and the count did not.

    Many servers count only at a reply's end, which the client does not wait for in a steady load's tail.
    The chunks of such a reply are taken to hold as many tokens as those of the counted replies, or else one.
    """
    replies = chunks = shown = hidden = 0
    for record in records:
        if record.output_tokens and record.ttft_ms is not None:
            replies += 1
            chunks += 1 + record.later_chunks
            shown += record.output_tokens - record.hidden_tokens
            hidden += record.hidden_tokens
    per_chunk, usually_hidden = (shown / chunks, round(hidden / replies)) if replies else (1.0, 0)
    for record in records:
        if record.output_tokens is None and record.ttft_ms is not None:
            tokens = usually_hidden + round(per_chunk * (1 + record.later_chunks))
            yield replace(record, output_tokens=tokens, hidden_tokens=usually_hidden)
        else:
            yield record


def tokens_seen(records: Sequence[Record]) -> int:
    """All that arrived, of failed and cut replies too."""
    return sum(record.output_tokens or 0 for record in with_token_counts(records))


def latency_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.latency_ms for record in succeeded(records))


def ttft_of(records: Iterable[Record]) -> Spread:
    return Spread.of(record.ttft_ms for record in succeeded(records))


def throughput_of(records: Iterable[Record], seconds: float) -> float | None:
    tokens = total_tokens(succeeded(records))
    return tokens / seconds if tokens is not None and seconds > 0 else None
