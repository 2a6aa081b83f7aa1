"""What a warm-up shows of the loads to come: how long their answers are, and how soon they are steady."""

import itertools
import math
from statistics import fmean, median
from typing import NamedTuple

from paircard.figures import first_output_s
from paircard_loadgen import SHORT_LEAD_IN_SHARE, Record

# With quicker answers than this, a server's front end may still be working off the opening burst.
_LONG_LATENCY_MS = 1000
# An opening burst is brief if it takes at most this share of the mean latency.
_BRIEF_SHARE = 0.25
# Steps get slower as a batch's answers grow. This much in one answer makes a young batch 2% to 3% too fast.
_MOST_AGEING = 0.15
# So many gaps between chunks tell the time of a step.
_FEWEST_GAPS = 8


class _Answer(NamedTuple):
    ended_s: float
    tokens: int
    latency_ms: float
    steps: int
    # The share by which each of its steps was slower than the one before. None if it had too few to tell.
    ageing: float | None


class WarmUp:
    """All its slots open at once, as those of a lead-in do."""

    def __init__(self) -> None:
        self._answers: list[_Answer] = []
        self._first_served: Record | None = None
        self._longest_wait_ms = 0.0

    def add(self, record: Record) -> None:
        if not record.output_tokens:
            return
        ageing = _ageing(record.gaps_us)
        self._answers.append(
            _Answer(record.ended_s, record.output_tokens, record.latency_ms or 0, record.later_chunks, ageing)
        )
        self._first_served = min(
            record, self._first_served or record, key=lambda each: first_output_s(each) or math.inf
        )
        self._longest_wait_ms = max(self._longest_wait_ms, record.ttft_ms or math.inf)

    @property
    def answer_tokens(self) -> int | None:
        return round(fmean(answer.tokens for answer in self._answers)) if self._answers else None

    @property
    def settles_at_once(self) -> bool:
        """Whether the requests that follow the opening ones fare as those of an endless load do."""
        return self._had_brief_burst() and self._had_even_steps()

    def _had_brief_burst(self) -> bool:
        """It is over early in an answer: in time, and in the steps of the request that was served first."""
        if not (first := self._first_served):
            return False
        latency_ms = fmean(answer.latency_ms for answer in self._answers)
        if latency_ms < _LONG_LATENCY_MS or self._longest_wait_ms > _BRIEF_SHARE * latency_ms:
            return False
        rest_us = 1e3 * (self._longest_wait_ms - (first.ttft_ms or 0))
        steps_in_burst = sum(since_us < rest_us for since_us in itertools.accumulate(first.gaps_us))
        return steps_in_burst <= SHORT_LEAD_IN_SHARE * self._usual_steps

    def _had_even_steps(self) -> bool:
        """By an answer that ended while the batch was nearly full, since a drain makes steps faster."""
        ageing = sorted(self._answers, key=lambda answer: answer.ended_s)[len(self._answers) // 10].ageing
        return ageing is not None and ageing * self._usual_steps <= _MOST_AGEING

    @property
    def _usual_steps(self) -> float:
        return fmean(answer.steps for answer in self._answers)


def _ageing(gaps_us: list[int]) -> float | None:
    third = len(gaps_us) // 3
    if third < _FEWEST_GAPS or not (early_us := median(gaps_us[:third])):
        return None
    return (median(gaps_us[-third:]) / early_us - 1) / (len(gaps_us) - third)
