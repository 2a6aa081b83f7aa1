"""An arm's figures in one round, the ratios between two arms, and pooling over rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from paircard.figures.measures import LATENCY, OUTPUT_LENGTH, THROUGHPUT, TTFT, Measure
from paircard.figures.sample import Sample
from paircard.figures.work import Work


class RoundFigures(NamedTuple):
    """One arm in one round: the main figures of the measures that a verdict rests on, and two tails."""

    latency_ms: float
    ttft_ms: float
    throughput: float
    tokens: int
    p99_latency_ms: float
    p99_ttft_ms: float
    # The weights by which rounds are pooled: for the times, and for the throughput.
    requests: int = 1
    seconds: float = 1.0


def round_figures(sample: Sample) -> RoundFigures | None:
    """None if any of the figures is unknown."""
    latencies = LATENCY.spread(sample)
    ttfts = TTFT.spread(sample)
    latency = LATENCY.main(latencies)
    ttft = TTFT.main(ttfts)
    throughput = THROUGHPUT.main(THROUGHPUT.formula(sample))
    if not (latency and latencies.p99 and ttft and ttfts.p99 and throughput and sample.output_tokens):
        return None
    return RoundFigures(
        latency_ms=latency,
        ttft_ms=ttft,
        throughput=throughput,
        tokens=sample.output_tokens,
        p99_latency_ms=latencies.p99,
        p99_ttft_ms=ttfts.p99,
        requests=len(sample.replies),
        seconds=sample.output.seconds,
    )


class Paired(NamedTuple):
    round: int
    launch: int
    baseline: RoundFigures
    candidate: RoundFigures
    # Only in a cell whose prompts' luck can be told from the heavy load.
    work: Work | None = None


# A function of the baseline's and the candidate's figures.
Ratio = Callable[[RoundFigures, RoundFigures], float]
_OfOneArm = Callable[[RoundFigures], float]


@dataclass(frozen=True)
class PairFigure:
    """A `Ratio` that is made of one measure, from which it takes its heading and its better direction."""

    heading: str
    lower_is_better: bool | None
    formula: Ratio

    def __call__(self, baseline: RoundFigures, candidate: RoundFigures) -> float:
        return self.formula(baseline, candidate)

    @classmethod
    def ratio(cls, measure: Measure, value: _OfOneArm) -> Self:
        """The candidate's value over the baseline's."""
        heading = f"{measure.title} ratio"
        return cls(
            heading, measure.lower_is_better, lambda baseline, candidate: value(candidate) / value(baseline)
        )

    @classmethod
    def speedup(cls, measure: Measure, value: _OfOneArm) -> Self:
        """The baseline's value over the candidate's."""
        heading = f"{measure.title} speed-up"
        return cls(
            heading,
            not measure.lower_is_better,
            lambda baseline, candidate: value(baseline) / value(candidate),
        )

    @classmethod
    def tail(cls, measure: Measure, value: _OfOneArm) -> Self:
        """The candidate's own p99."""
        return cls(f"{measure.title} p99", measure.lower_is_better, lambda _, candidate: value(candidate))


latency_speedup = PairFigure.speedup(LATENCY, lambda arm: arm.latency_ms)
ttft_ratio = PairFigure.ratio(TTFT, lambda arm: arm.ttft_ms)
throughput_ratio = PairFigure.ratio(THROUGHPUT, lambda arm: arm.throughput)
length_ratio = PairFigure.ratio(OUTPUT_LENGTH, lambda arm: arm.tokens)
latency_tail = PairFigure.tail(LATENCY, lambda arm: arm.p99_latency_ms)
ttft_tail = PairFigure.tail(TTFT, lambda arm: arm.p99_ttft_ms)


def pooled(rounds: Sequence[RoundFigures]) -> RoundFigures:
    """Several rounds as one: times are means over its requests, and throughput over its seconds."""
    return _from_sums(np.sum(list(map(_sums, rounds)), axis=0).tolist())


def pooled_without_each(rounds: Sequence[RoundFigures]) -> list[RoundFigures]:
    """For the jackknife: the rounds pooled without the first, without the second, and so on."""
    sums = np.array(list(map(_sums, rounds)))
    return list(map(_from_sums, (sums.sum(axis=0) - sums).tolist()))


def _sums(arm: RoundFigures) -> list[float]:
    times = (arm.latency_ms, arm.ttft_ms, arm.p99_latency_ms, arm.p99_ttft_ms)
    return [
        arm.requests,
        arm.seconds,
        arm.throughput * arm.seconds,
        arm.tokens,
        *(ms * arm.requests for ms in times),
    ]


def _from_sums(sums: Sequence[float]) -> RoundFigures:
    requests, seconds, output, tokens, *times = sums
    latency, ttft, p99_latency, p99_ttft = (total / requests for total in times)
    return RoundFigures(
        latency_ms=latency,
        ttft_ms=ttft,
        throughput=output / seconds,
        tokens=round(tokens),
        p99_latency_ms=p99_latency,
        p99_ttft_ms=p99_ttft,
        requests=round(requests),
        seconds=seconds,
    )
