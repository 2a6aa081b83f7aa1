"""What the harness notes of a load's records as they end. It runs in the timed loop, so it does little."""

import math
from statistics import fmean

from msgspec.structs import replace

from paircard.evidence import Phase
from paircard_loadgen import Record

# An opening burst is brief if it takes at most this share of a mean latency that is at least so long.
BRIEF_SHARE = 0.25
_LONG_LATENCY_MS = 1000


class Tally:
    def __init__(self, phase: Phase, keeps_errors: bool, keeps_uncounted: bool) -> None:
        self._phase = phase
        self._keeps_errors = keeps_errors
        self._keeps_uncounted = keeps_uncounted
        # When the server last failed a request, and when the last one that it answered was sent.
        self._last_failure_s = -math.inf
        self._last_served_s = -math.inf
        # The failed requests, without their text.
        self.errors: list[Record] = []
        # The replies for which the server gave no count of tokens.
        self.uncounted: list[Record] = []
        # Of a warm-up's answers, in tokens.
        self.lengths: list[int] = []
        self._latencies_ms: list[float] = []
        self._longest_wait_ms = 0.0

    @property
    def had_brief_burst(self) -> bool:
        """Of a warm-up with answers. All its slots open at once, as those of a lead-in do."""
        latency_ms = fmean(self._latencies_ms)
        return latency_ms >= _LONG_LATENCY_MS and self._longest_wait_ms <= BRIEF_SHARE * latency_ms

    @property
    def ended_in_failure(self) -> bool:
        """Whether no request was answered that was sent after the server's last failure."""
        return self._last_failure_s > self._last_served_s

    def add(self, record: Record) -> None:
        if record.server_failed or record.error == "timeout":
            self._last_failure_s = max(self._last_failure_s, record.ended_s)
        elif not record.cut:
            self._last_served_s = max(self._last_served_s, record.sent_s)
        if record.error and self._keeps_errors:
            self.errors.append(replace(record, text="", gaps_us=[]))
        if self._keeps_uncounted and record.output_tokens is None and record.text and not record.error:
            self.uncounted.append(record)
        if self._phase == "warmup" and record.output_tokens:
            self.lengths.append(record.output_tokens)
            self._latencies_ms.append(record.latency_ms or 0)
            self._longest_wait_ms = max(self._longest_wait_ms, record.ttft_ms or math.inf)
