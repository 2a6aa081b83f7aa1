"""An arm's figures in one round, the ratios between two arms, and pooling over rounds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np


class RoundFigures(NamedTuple):
    """One arm in one round."""

    latency_ms: float
    ttft_ms: float
    throughput: float
    tokens: int
    p99_latency_ms: float
    p99_ttft_ms: float
    # The weights by which rounds are pooled: for the times, and for the throughput.
    requests: int = 1
    seconds: float = 1.0


class Paired(NamedTuple):
    round: int
    launch: int
    baseline: RoundFigures
    candidate: RoundFigures


Ratio = Callable[[RoundFigures, RoundFigures], float]


def latency_speedup(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return baseline.latency_ms / candidate.latency_ms


def ttft_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.ttft_ms / baseline.ttft_ms


def throughput_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.throughput / baseline.throughput


def length_ratio(baseline: RoundFigures, candidate: RoundFigures) -> float:
    return candidate.tokens / baseline.tokens


def pooled(rounds: Sequence[RoundFigures]) -> RoundFigures:
    """As one round: times are means over its requests, and throughput over its seconds."""
    return _from_sums(np.sum(list(map(_sums, rounds)), axis=0).tolist())


def pooled_without_each(rounds: Sequence[RoundFigures]) -> list[RoundFigures]:
    sums = np.array(list(map(_sums, rounds)))
    return list(map(_from_sums, (sums.sum(axis=0) - sums).tolist()))


def _sums(one: RoundFigures) -> list[float]:
    times = (one.latency_ms, one.ttft_ms, one.p99_latency_ms, one.p99_ttft_ms)
    return [
        one.requests,
        one.seconds,
        one.throughput * one.seconds,
        one.tokens,
        *(ms * one.requests for ms in times),
    ]


def _from_sums(sums: Sequence[float]) -> RoundFigures:
    requests, seconds, output, tokens, *times = sums
    latency, ttft, p99_latency, p99_ttft = (total / requests for total in times)
    return RoundFigures(
        latency, ttft, output / seconds, round(tokens), p99_latency, p99_ttft, round(requests), seconds
    )
