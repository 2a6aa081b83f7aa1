"""What the harness notes of a load's records as they end. It runs in the timed loop, so it does little."""

import math
import time

from msgspec.structs import replace

from paircard.progress import Progress, events
from paircard_loadgen import Record

_REPORT_EVERY_S = 1.0


class Tally:
    def __init__(
        self, load: events.LoadBegan, progress: Progress, keeps_errors: bool, keeps_uncounted: bool
    ) -> None:
        self._load = load
        self._progress = progress
        self._keeps_errors = keeps_errors
        self._keeps_uncounted = keeps_uncounted
        self._judged = 0
        self._reported_at_s = 0.0
        # When the server last failed a request, and when the last one that it answered was sent.
        self._last_failure_s = -math.inf
        self._last_served_s = -math.inf
        # The load's start on this process's clock. No record comes before its end, so the earliest is best.
        self.began = math.inf
        # The failed requests, without their text.
        self.errors: list[Record] = []
        # The replies for which the server gave no count of tokens.
        self.uncounted: list[Record] = []
        # Of a warm-up's answers, in tokens.
        self.lengths: list[int] = []

    @property
    def ended_in_failure(self) -> bool:
        """Whether no request was answered that was sent after the server's last failure."""
        return self._last_failure_s > self._last_served_s

    def add(self, record: Record) -> None:
        self.began = min(self.began, time.monotonic() - record.ended_s)
        if record.server_failed or record.error == "timeout":
            self._last_failure_s = max(self._last_failure_s, record.ended_s)
        elif not record.cut:
            self._last_served_s = max(self._last_served_s, record.sent_s)
        if record.error and self._keeps_errors:
            self.errors.append(replace(record, text="", gaps_us=[]))
        if self._keeps_uncounted and record.output_tokens is None and record.text and not record.error:
            self.uncounted.append(record)
        if self._load.phase == "warmup" and record.output_tokens:
            self.lengths.append(record.output_tokens)
        if record.part == "judged":
            self._judged += 1
            if record.ended_s > self._reported_at_s + _REPORT_EVERY_S:
                self._report(record.ended_s)

    def _report(self, elapsed_s: float) -> None:
        self._reported_at_s = elapsed_s
        load = self._load
        share = max(self._judged / (load.requests or math.inf), elapsed_s / (load.duration_s or math.inf))
        self._progress(events.LoadAdvanced(load, self._judged, elapsed_s, min(1.0, share)))
