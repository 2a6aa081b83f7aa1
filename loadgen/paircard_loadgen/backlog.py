"""Whether a server fell behind a rate of arrivals, told from all the replies of one load.

A queue also comes and goes at a rate that is held, and a load's start looks like one that grows. So a load
is overloaded only if three things are all true: its requests grew slower, the server never again worked as
fast as they came, and more of them in flight did not make it work faster.

A reply that came all at once does not show when it was written: in its turn, after a wait in a queue, or all
along, in a batch with the others. Both are tried.
"""

from itertools import accumulate, pairwise
from typing import NamedTuple, Self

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
# Replies that all met the same number in flight, but for so few requests, show no slope.
_LEAST_SPREAD_IN_FLIGHT = 0.1
# With this many replies kept, every second one is dropped.
_MOST_KEPT = 8192


class _Reply(NamedTuple):
    arrived_s: float
    ended_s: float
    tokens: float
    cut: bool
    progress_s: tuple[float, ...]


class _Replies(NamedTuple):
    """The fields of `_Reply`, each with a row for every reply."""

    arrived_s: _Floats
    ended_s: _Floats
    tokens: _Floats
    cut: NDArray[np.bool_]
    progress_s: _Floats

    @classmethod
    def of(cls, replies: list[_Reply]) -> Self:
        return cls(*map(np.array, zip(*replies, strict=True)))

    @property
    def latency_s(self) -> _Floats:
        return self.ended_s - self.arrived_s

    def written_over(self, seconds: _Floats, chosen: NDArray[np.bool_]) -> Self:
        """These, as if the chosen ones had been written evenly in so many seconds before their ends."""
        even = np.linspace(self.ended_s - seconds, self.ended_s, _PARTS + 1, axis=1)
        return self._replace(progress_s=np.where(chosen[:, None], even, self.progress_s))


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
        ended = sorted(reply for reply in self._replies if not reply.cut)
        if len(ended) < _FEWEST_REPLIES or ended[0].arrived_s == ended[-1].arrived_s:
            return False
        whole = _Replies.of(ended)
        ttft_s = whole.progress_s[:, 0] - whole.arrived_s
        if not any(map(_grew, (ttft_s, whole.latency_s, whole.latency_s / whole.tokens))):
            return False
        # Rates and paces are in requests of the mean length, without those that failed or were not kept.
        length = whole.tokens.mean()
        offered = self._per_second * len(self._replies) / self._heard
        length_error = whole.tokens.std() / length / np.sqrt(len(ended))
        enough = offered / (1 + _SHORTFALL + length_error)

        replies = _Replies.of(self._replies)
        # What each reply would have taken at the pace of the quickest, which waited least.
        unqueued_s = np.minimum(replies.tokens * (whole.latency_s / whole.tokens).min(), replies.latency_s)
        at_once = replies.ended_s - replies.progress_s[:, 0] < unqueued_s / 2
        in_flight, pace = _without_stall(*_in_steps(replies.written_over(unqueued_s, at_once), length))
        if at_once[~replies.cut].mean() < 0.5:
            return _stayed_below(pace, enough) and offered * _seconds_for_one_more(in_flight, pace) > 1

        if _stayed_below(pace, enough):
            if offered * _seconds_for_one_more_ahead(whole, replies) > 1:
                return True
            # If replies outlast the load, its busiest steps show no output, however much room there was.
            outlast_load = whole.latency_s.mean() > np.ptp(replies.arrived_s)
            if not outlast_load and offered * _seconds_for_one_more(in_flight, pace) > 1:
                return True
        _, pace = _without_stall(*_in_steps(replies.written_over(replies.latency_s, at_once), length))
        return _stayed_below(pace, enough) and offered * _seconds_for_one_more_beside(whole, replies) > 1


def _progress(record: Record) -> tuple[float, ...]:
    """When the reply's output began, and when each further part of it had come."""
    if record.ttft_ms is None:
        return (record.ended_s,) * (_PARTS + 1)
    gaps = record.gaps_us
    cuts = [len(gaps) * part // _PARTS for part in range(_PARTS + 1)]
    seconds = (sum(gaps[start:end]) / 1e6 for start, end in pairwise(cuts))
    return tuple(accumulate(seconds, initial=record.sent_s + record.ttft_ms / 1e3))


def _in_steps(replies: _Replies, length: float) -> tuple[_Floats, _Floats]:
    """The mean number in flight, and the replies of that length a second, in each step to the end."""
    first_s = replies.arrived_s.min()
    last_s = replies.ended_s.max()
    # A drain that takes far longer than the arrivals did gets longer steps, and not more of them.
    step_s = max(np.ptp(replies.arrived_s), (last_s - first_s) / 20) / _STEPS
    edges = np.arange(first_s, last_s + step_s, step_s)
    part_starts = replies.progress_s[:, :-1]
    part_s = np.maximum(np.diff(replies.progress_s), 1e-9)
    written = [replies.tokens @ ((edge - part_starts) / part_s).clip(0, 1).mean(axis=1) for edge in edges]
    return np.diff(_busy_s(replies, edges)) / step_s, np.diff(written) / length / step_s


def _busy_s(replies: _Replies, until_s: _Floats) -> _Floats:
    """The seconds that all requests together had spent in flight, by each of those times."""
    changes_s = np.concatenate([replies.arrived_s, replies.ended_s])
    order = changes_s.argsort()
    in_flight = np.repeat([1, -1], len(replies.arrived_s))[order].cumsum()
    times_s = changes_s[order]
    busy_s = np.concatenate([[0], (in_flight[:-1] * np.diff(times_s)).cumsum()])
    return np.asarray(np.interp(until_s, times_s, busy_s))


def _stayed_below(pace: _Floats, limit: float) -> bool:
    """Whether the pace was under the limit in every stretch after the first."""
    if len(pace) < 2 * _STRETCH_STEPS:
        return False
    late_paces = np.convolve(pace[_STRETCH_STEPS:], np.ones(_STRETCH_STEPS), "valid") / _STRETCH_STEPS
    return bool(late_paces.max() < limit)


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


def _seconds_for_one_more_ahead(whole: _Replies, replies: _Replies) -> float:
    """The same in a queue: the slope of the latency on the number that a request met when it came.

    Only the half that met the most count, since the others may have found a free slot.
    """
    came = np.sort(replies.arrived_s).searchsorted(whole.arrived_s)
    ahead = came - np.sort(replies.ended_s).searchsorted(whole.arrived_s)
    queued = ahead >= np.median(ahead)
    return _least_slope(ahead[queued].astype(float), whole.latency_s[queued])


def _seconds_for_one_more_beside(whole: _Replies, replies: _Replies) -> float:
    """The same in a batch: the slope of the latency, at the mean length, on the mean in flight meanwhile."""
    beside = (_busy_s(replies, whole.ended_s) - _busy_s(replies, whole.arrived_s)) / whole.latency_s
    return _least_slope(beside, whole.latency_s * whole.tokens.mean() / whole.tokens)


def _least_slope(in_flight: _Floats, seconds: _Floats) -> float:
    """The slope of a fitted line, less its standard error."""
    if in_flight.std() < _LEAST_SPREAD_IN_FLIGHT:
        return 0.0
    (slope, _), covariance = np.polyfit(in_flight, seconds, 1, cov=True)
    return float(slope - np.sqrt(covariance[0, 0]))
