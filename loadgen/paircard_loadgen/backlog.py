"""Whether a server fell behind a rate of arrivals, told from all the replies of one load.

A queue also comes and goes at a rate that is held, and a load's start looks like one that grows. So a load
is overloaded only if three things are all true: its requests grew slower, the server never again worked as
fast as they came, and more of them in flight did not make it work faster.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paircard_loadgen.record import Record

_Floats = NDArray[np.float64]
# Fewer replies than this show no trend.
_FEWEST_REPLIES = 8
# The last third of the requests must be this much slower than the first quarter, and by two standard errors.
_SLOWER = 1.1
# The server's best pace must lie this far below the offered one, beside the chance in the replies' lengths.
_SHORTFALL = 0.01
# The time in which requests came is cut into this many steps, and a stretch is a third of them.
_STEPS = 48
_STRETCH_STEPS = _STEPS // 3
# A reply's pace changes with the load, so its output is followed in this many parts.
_PARTS = 8
# With this many replies kept, every second one is dropped.
_MOST_KEPT = 8192


class _Reply(NamedTuple):
    arrived_s: float
    ended_s: float
    tokens: float
    cut: bool
    progress_s: tuple[float, ...]


class Backlog:
    def __init__(self, per_second: float, from_due: bool) -> None:
        """With `from_due`, waiting for a slot in the client is a part of the queue."""
        self._per_second = per_second
        self._from_due = from_due
        self._replies: list[_Reply] = []
        # Of a long load, only one reply in so many is kept.
        self._stride = 1
        self._heard = 0
        # Replies with a token count give the tokens in a chunk, from which the others' are estimated.
        self._counted_tokens = 0
        self._counted_chunks = 0

    def hear(self, record: Record) -> None:
        self._heard += 1
        if record.error or self._heard % self._stride:
            return
        chunks = 1 + record.later_chunks
        if record.output_tokens and not record.cut:
            self._counted_tokens += record.output_tokens
            self._counted_chunks += chunks
        tokens = record.output_tokens or chunks * (self._counted_tokens or 1) / (self._counted_chunks or 1)
        if record.cut and record.ttft_ms is None:
            tokens = 0
        arrived_s = record.due_s if self._from_due and record.due_s is not None else record.sent_s
        self._replies.append(_Reply(arrived_s, record.ended_s, tokens, record.cut, _progress(record)))
        if len(self._replies) == _MOST_KEPT:
            del self._replies[::2]
            self._stride *= 2

    def kept_growing(self) -> bool:
        """Whether the load was overloaded, by all the replies that were heard."""
        whole = sorted(reply for reply in self._replies if not reply.cut)
        if len(whole) < _FEWEST_REPLIES or whole[0].arrived_s == whole[-1].arrived_s:
            return False
        ttfts = np.array([reply.progress_s[0] - reply.arrived_s for reply in whole])
        latencies = np.array([reply.ended_s - reply.arrived_s for reply in whole])
        if not (_grew(ttfts) or _grew(latencies)):
            return False
        lengths = np.array([reply.tokens for reply in whole])
        length_error = lengths.std() / lengths.mean() / np.sqrt(len(lengths))
        in_flight, tokens_per_s = _without_stall(*_in_steps(self._replies))
        if len(in_flight) < 2 * _STRETCH_STEPS:
            return False
        # Both of these are in requests of the mean length, and leave out those that failed or were not kept.
        pace = tokens_per_s / lengths.mean()
        offered = self._per_second * len(self._replies) / self._heard
        late_paces = np.convolve(pace[_STRETCH_STEPS:], np.ones(_STRETCH_STEPS), "valid") / _STRETCH_STEPS
        if late_paces.max() * (1 + _SHORTFALL + length_error) >= offered:
            return False
        return offered * _seconds_for_one_more(in_flight, pace) > 1


def _progress(record: Record) -> tuple[float, ...]:
    """When the reply's output began, and when each further part of it had come."""
    if record.ttft_ms is None:
        return (record.ended_s,) * (_PARTS + 1)
    gaps = record.gaps_us
    cuts = [len(gaps) * part // _PARTS for part in range(_PARTS + 1)]
    seconds = (sum(gaps[start:end]) / 1e6 for start, end in pairwise(cuts))
    return tuple(accumulate(seconds, initial=record.sent_s + record.ttft_ms / 1e3))


def _in_steps(replies: list[_Reply]) -> tuple[_Floats, _Floats]:
    """The mean number in flight and the tokens a second, in each step of time until the last reply ends."""
    arrived, ended, tokens, _, progress = map(np.array, zip(*replies, strict=True))
    # A drain that takes far longer than the arrivals did gets longer steps, and not more of them.
    step_s = max(np.ptp(arrived), (ended.max() - arrived.min()) / 20) / _STEPS
    edges = np.arange(arrived.min(), ended.max() + step_s, step_s)
    part_starts = progress[:, :-1]
    part_s = np.maximum(np.diff(progress), 1e-9)
    written = [tokens @ ((edge - part_starts) / part_s).clip(0, 1).mean(axis=1) for edge in edges]
    busy_s = [(ended.clip(max=edge) - arrived.clip(max=edge)).sum() for edge in edges]
    return np.diff(busy_s) / step_s, np.diff(written) / step_s


def _without_stall(in_flight: _Floats, pace: _Floats) -> tuple[_Floats, _Floats]:
    """One stall is no lack of capacity, so the longest run of steps with no output is left out."""
    runs = np.split(np.arange(len(pace)), np.flatnonzero(np.diff(pace > 0)) + 1)
    stall = max((run for run in runs[1:] if pace[run[0]] <= 0), key=len, default=slice(0))
    return np.delete(in_flight, stall), np.delete(pace, stall)


def _grew(seconds: _Floats) -> bool:
    """Whether the last third is clearly slower than the first quarter, in the order of arrival."""
    early = seconds[: len(seconds) // 4]
    late = seconds[-(len(seconds) // 3) :]
    error = np.sqrt(early.var() / len(early) + late.var() / len(late))
    return bool(late.mean() > max(_SLOWER * early.mean(), early.mean() + 2 * error))


def _seconds_for_one_more(in_flight: _Floats, pace: _Floats) -> float:
    """How much longer a request takes for each further one in flight. Its inverse is the server's capacity.

    By Little's law a request takes in_flight / pace. That is compared between the busiest quarter of the
    steps and the next. It does not rise in a server with room to spare, however many requests are in it.
    """
    busiest, next_busiest, *_ = np.array_split((-in_flight).argsort(kind="stable"), 4)
    high = in_flight[busiest].mean()
    low = in_flight[next_busiest].mean()
    high_s = high / max(pace[busiest].mean(), 1e-9)
    low_s = low / max(pace[next_busiest].mean(), 1e-9)
    return float((high_s - low_s) / (high - low)) if high > low else 0.0
