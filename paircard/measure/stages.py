"""Where a run's time goes."""

import time
from collections import defaultdict

from paircard.progress import events


class StageClock:
    def __init__(self, first_stage: str) -> None:
        self._spent_s = defaultdict[str, float](float)
        self._stage = first_stage
        self._began = time.monotonic()

    def enter(self, stage: str) -> None:
        """The time from now on is booked to this stage."""
        now = time.monotonic()
        self._spent_s[self._stage] += now - self._began
        self._stage = stage
        self._began = now

    def totals(self) -> events.StagesTimed:
        self.enter(self._stage)
        return events.StagesTimed(dict(self._spent_s))
