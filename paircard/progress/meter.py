"""The running figures of a load. The timed loop only adds to them, and a view reads them from its thread."""

import contextlib
import math
import time
from collections import Counter, deque
from collections.abc import Iterator
from statistics import median

from paircard.progress import events
from paircard.progress.views import Progress
from paircard_loadgen import Record

# The running TTFT is the median of so many of the latest replies.
_LATEST_REPLIES = 256
# A load has stopped advancing when so many requests in a row have failed, or when no reply has come for
# half as long again as ever before, and at least this long.
_FAILURES_IN_A_ROW = 3
_GAP_FACTOR = 1.5
_SHORTEST_STALL_S = 3.0


class Meter:
    """Times are in seconds from the load's start, as records have them."""

    def __init__(self) -> None:
        self._made_at = time.monotonic()
        # The load's start on this process's clock. No record comes before its end, so the earliest is best.
        self.began = math.inf
        self._succeeded = 0
        self._lead_in = 0
        self._failures = Counter[str]()
        self._failures_in_a_row = 0
        self._ttfts_ms = deque[float](maxlen=_LATEST_REPLIES)
        # It is NaN once a reply came with no count.
        self._tokens = 0.0
        self._first_judged_s = math.inf
        self._answered_s = 0.0
        self._longest_gap_s = 0.0

    def add(self, record: Record) -> None:
        self.began = min(self.began, time.monotonic() - record.ended_s)
        if record.cut:
            return
        if record.error:
            self._failures[record.error] += 1
            self._failures_in_a_row += 1
            return
        self._failures_in_a_row = 0
        self._tokens += math.nan if record.output_tokens is None else record.output_tokens
        if record.ended_s > self._answered_s:
            self._longest_gap_s = max(self._longest_gap_s, record.ended_s - self._answered_s)
            self._answered_s = record.ended_s
        if record.part == "lead-in":
            self._lead_in += 1
        elif record.part == "judged":
            self._first_judged_s = min(self._first_judged_s, record.sent_s)
            self._succeeded += 1
            if record.ttft_ms is not None:
                self._ttfts_ms.append(record.ttft_ms + record.wait_ms)

    def figures(self) -> events.LoadFigures:
        """The collections are copied first, since the timed loop may add to them meanwhile."""
        ttfts_ms = self._ttfts_ms.copy()
        failures = dict.copy(self._failures)
        answered_s = self._answered_s
        elapsed_s = time.monotonic() - (self.began if self.began < math.inf else self._made_at)
        has_stalled = elapsed_s - answered_s >= max(_SHORTEST_STALL_S, _GAP_FACTOR * self._longest_gap_s)
        return events.LoadFigures(
            elapsed_s=elapsed_s,
            answered_s=answered_s,
            judged_s=max(0.0, answered_s - self._first_judged_s),
            succeeded=self._succeeded,
            lead_in=self._lead_in,
            failures=failures,
            ttft_ms=median(ttfts_ms) if ttfts_ms else None,
            tokens_per_s=self._tokens / answered_s if answered_s and not math.isnan(self._tokens) else None,
            advances=not has_stalled and self._failures_in_a_row < _FAILURES_IN_A_ROW,
        )


@contextlib.contextmanager
def metering(load: events.LoadBegan, progress: Progress) -> Iterator[Meter]:
    meter = Meter()
    progress(events.LoadPlaying(load, meter.figures))
    try:
        yield meter
    finally:
        progress(events.LoadEnded(load, meter.figures()))
