"""Figures that depend on when the requests of a load were in flight."""

import itertools
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from paircard_loadgen import Record


def peak_in_flight(records: Sequence[Record]) -> int:
    sent = np.sort([record.sent_s for record in records])
    ended = np.searchsorted(np.sort([record.ended_s for record in records]), sent, side="right")
    return int((np.arange(1, len(sent) + 1) - ended).max(initial=0))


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
    start, end = median(opening or [first_end]), min(last_sends.values())
    return (start, end) if end - start > fmean(r.ended_s - r.sent_s for r in records) else None


def tokens_within(records: Sequence[Record], start: float, end: float) -> float:
    """By when each chunk arrived. A reply's tokens after its first chunk are taken to be spread evenly."""
    total = 0.0
    for record in records:
        if record.ttft_ms is None or not record.output_tokens:
            continue
        first = record.sent_s + record.ttft_ms / 1e3
        if start < first and record.ended_s <= end:
            total += record.output_tokens
        elif start < record.ended_s and first <= end:
            later = (record.tokens_after_first_chunk or 0) if record.gaps_us else 0
            arrivals = (first + gone / 1e6 for gone in itertools.accumulate(record.gaps_us))
            total += (record.output_tokens - later) * (start < first)
            total += later * sum(start < moment <= end for moment in arrivals) / max(1, len(record.gaps_us))
    return total
