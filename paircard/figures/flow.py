"""Figures that depend on when the requests of a load were in flight."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from statistics import fmean, median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paircard.evidence import CountedLoad, ordered, succeeded, where
from paircard.figures.tokens import total_tokens, with_token_counts
from paircard_loadgen import Record, Request


def peak_in_flight(records: Sequence[Record], requests: Mapping[int, Request] | None = None) -> int:
    """With `requests`, a conversation also counts while its user thinks."""
    begun = (record.sent_s - (requests[record.request].think_s if requests else 0) for record in records)
    starts = np.sort(np.fromiter(begun, float))
    ends = np.sort(np.fromiter((record.ended_s for record in records), float))
    ended_by_each_start = ends.searchsorted(starts, "right")
    return int((np.arange(1, len(starts) + 1) - ended_by_each_start).max(initial=0))


def steady_window(records: Sequence[Record]) -> tuple[float, float] | None:
    """From when half of the opening requests have ended, to when the first worker has no more to send.

    The opening requests are those sent before any had ended. A window shorter than one request is none.
    """
    if not records:
        return None
    first_end = min(record.ended_s for record in records)
    opening = [record.ended_s for record in records if record.sent_s < first_end]
    last_sends: dict[int, float] = {}
    for record in records:
        last_sends[record.worker] = max(last_sends.get(record.worker, 0), record.sent_s)
    start = median(opening or [first_end])
    end = min(last_sends.values())
    if any(record.due_s is not None for record in records):
        # Arrivals leave gaps. Only a window from one send to another has as many gaps as requests.
        start = min((record.sent_s for record in records if record.sent_s >= start), default=end)
    return (start, end) if end - start > fmean(record.ended_s - record.sent_s for record in records) else None


def tokens_within(records: Sequence[Record], starts: Sequence[float], ends: Sequence[float]) -> float:
    """The mean of the tokens that arrived in each window. The starts and the ends are sorted."""
    tokens = 0.0
    opening = np.array(starts)
    closing = np.array(ends)
    for record in with_token_counts(records):
        first = first_output_s(record)
        if first is None or not record.output_tokens:
            continue
        if starts[-1] < first and record.ended_s <= ends[0]:
            tokens += record.output_tokens * len(starts)
        elif starts[0] < record.ended_s and first <= ends[-1]:
            moments, in_first, in_each_later = _chunks(record, first)
            windows = opening.searchsorted(moments) - closing.searchsorted(moments)
            tokens += in_first * windows[0] + in_each_later * windows[1:].sum()
    return float(tokens) / len(starts)


def tokens_between(records: Sequence[Record], edges: Sequence[float]) -> list[float]:
    """The tokens that arrived between each of the sorted times and the next."""
    tokens = np.zeros(len(edges) + 1)
    times = np.array(edges)
    for record in with_token_counts(records):
        first = first_output_s(record)
        if first is None or not record.output_tokens:
            continue
        span = bisect_left(edges, first)
        if span == bisect_left(edges, record.ended_s):
            tokens[span] += record.output_tokens
        else:
            moments, in_first, in_each_later = _chunks(record, first)
            tokens[span] += in_first
            tokens += in_each_later * np.bincount(times.searchsorted(moments[1:]), minlength=len(tokens))
    return list(map(float, tokens[1:-1]))


def first_output_s(record: Record) -> float | None:
    first_ms = record.latency_ms if record.silent else record.ttft_ms
    return None if first_ms is None else record.sent_s + first_ms / 1e3


def _chunks(record: Record, first_s: float) -> tuple[NDArray[np.float64], float, float]:
    """When each chunk arrived, the first one's tokens, and each later one's, which are taken as equal."""
    later = (record.tokens_after_first_chunk or 0) if record.later_chunks else 0
    moments = first_s + np.array([0, *record.gaps_us], float).cumsum() / 1e6
    return moments, (record.output_tokens or 0) - later, later / max(1, record.later_chunks)


class Output(NamedTuple):
    """What a load's throughput is made of."""

    tokens: float | None
    seconds: float

    @property
    def per_second(self) -> float | None:
        return self.tokens / self.seconds if self.tokens is not None and self.seconds > 0 else None


def output_of(load: CountedLoad) -> Output:
    """A steady load's is that of its window. Any other's runs from its first send to its last reply."""
    tokens = total_tokens(succeeded(load.records))
    if not load.padding:
        seconds = load.played.timing.wall_s if load.played else max(record.ended_s for record in load.records)
        return Output(tokens, seconds)
    if load.overloaded and load.records:
        # It did not deliver what was offered. The seconds are what the judged tokens took at its own pace.
        start = min(record.sent_s for record in load.records)
        end = max(record.ended_s for record in load.records)
        arrived = tokens_within(succeeded(load.all_records), [start], [end])
        return Output(tokens, (end - start) * (tokens / arrived if tokens and arrived else 1))
    if load.place.rate:
        return Output(tokens, len(load.records) / load.place.rate)
    shares = [_window(load, worker) for worker in {record.worker for record in load.records}]
    seconds = fmean(share.seconds for share in shares) if shares else 0.0
    return Output(
        None if tokens is None else seconds * sum(share.per_second or 0 for share in shares), seconds
    )


def _window(load: CountedLoad, worker: int) -> Output:
    """The mean of one window for each slot: from the nth judged request to the nth of the tail.

    A busy server can gather its slots into convoys. A single window would end in the middle of one.
    """
    records = where(load.all_records, lambda record: record.worker == worker)
    records = ordered(records, lambda record: record.sent_s)
    judged = where(records, lambda record: record.part == "judged")
    slots = peak_in_flight(records)
    starts = [record.sent_s for record in judged[:slots]]
    last_end = max(record.ended_s for record in judged)
    tail_sends = (min(record.sent_s, last_end) for record in records if record.part == "tail")
    # A slot that sent no request of the tail has its window end with the last judged reply.
    ends = [*tail_sends, *[last_end] * slots][: len(starts)]
    return Output(tokens_within(succeeded(records), starts, ends), fmean(ends) - fmean(starts))
