"""A single load cut into consecutive blocks, whose spread gives its figures their intervals."""

import math
from collections.abc import Iterator, Sequence
from statistics import stdev
from typing import NamedTuple, Self

import msgspec

from paircard.evidence import joined, ordered, succeeded
from paircard.figures.flow import peak_in_flight, tokens_between
from paircard.figures.measures import Spread, throughput_of, total_tokens
from paircard_loadgen import Record

FEWEST_BLOCKS, _MOST_BLOCKS = 3, 6
# Student's t by degrees of freedom. Importing SciPy for these four would slow a short bench.
_T_975 = {2: 4.3027, 3: 3.1824, 4: 2.7764, 5: 2.5706}


class MainFigures(NamedTuple):
    """Under a rate the times count from the due time, so a queue in the client is part of them."""

    latency_mean_ms: float | None
    ttft_p50_ms: float | None
    tokens_per_s: float | None

    @classmethod
    def of(cls, records: Sequence[Record], tokens_per_s: float | None) -> Self:
        good = succeeded(records)
        latency = Spread.of(record.from_due(record.latency_ms) for record in good)
        ttft = Spread.of(record.from_due(record.ttft_ms) for record in good)
        return cls(latency.mean, ttft.p50, tokens_per_s or None)


def blocks(records: Sequence[Record], padding: Sequence[Record] = ()) -> Iterator[MainFigures]:
    """Each has at least as many requests as can share a batch. `padding` is a lead-in and a tail."""
    count = min(_MOST_BLOCKS, len(records) // max(2, peak_in_flight(records)))
    # Times go by the order of sending, since the order of ending would put the quick requests first.
    by_send, by_end = ordered(records, lambda r: r.sent_s), ordered(records, lambda r: r.ended_s)
    parts = [slice(len(records) * at // count, len(records) * (at + 1) // count) for at in range(count)]
    if padding and parts and total_tokens(succeeded(records)) is not None:
        edges = [*(by_send[part][0].sent_s for part in parts), by_send[-1].sent_s]
        tokens = tokens_between(succeeded(joined([records, padding])), edges)
        speeds = [n / (b - a) if b > a else None for n, a, b in zip(tokens, edges, edges[1:], strict=False)]
    else:
        edges = [*(r.sent_s for r in by_send[:1]), *(by_end[part][-1].ended_s for part in parts)]
        speeds = [throughput_of(by_end[p], b - a) for p, a, b in zip(parts, edges, edges[1:], strict=False)]
    return (MainFigures.of(by_send[part], speed) for part, speed in zip(parts, speeds, strict=True))


class Bounds(msgspec.Struct, frozen=True):
    low: float
    high: float


def bounds_of(whole: MainFigures, parts: Sequence[MainFigures]) -> dict[str, Bounds]:
    """Two-sided 95% t intervals on the logarithms, for the figures that every block has."""
    found = {}
    for at, (name, value) in enumerate(whole._asdict().items()):
        logs = [math.log(own) for part in parts if (own := part[at]) and own > 0]
        if value and len(logs) == len(parts) >= FEWEST_BLOCKS:
            margin = _T_975[len(logs) - 1] * stdev(logs) / math.sqrt(len(logs))
            found[name] = Bounds(value * math.exp(-margin), value * math.exp(margin))
    return found
