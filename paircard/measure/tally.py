"""What the harness notes of a load's records as they end. It runs in the timed loop, so it does little."""

import math

from msgspec.structs import replace

from paircard.evidence import Phase
from paircard.measure.warm_up import WarmUp
from paircard_loadgen import Record


class Tally:
    def __init__(self, phase: Phase, keeps_errors: bool, keeps_uncounted: bool) -> None:
        self._keeps_errors = keeps_errors
        self._keeps_uncounted = keeps_uncounted
        # When the server last failed a request, and when the last one that it answered was sent.
        self._last_failure_s = -math.inf
        self._last_served_s = -math.inf
        # The failed requests, without their text.
        self.errors: list[Record] = []
        # The replies for which the server gave no count of tokens.
        self.uncounted: list[Record] = []
        self.warm_up = WarmUp() if phase == "warmup" else None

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
        if self.warm_up:
            self.warm_up.add(record)
