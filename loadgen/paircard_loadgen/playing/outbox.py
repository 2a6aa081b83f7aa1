"""The requests that are next in a load, already encoded so that sending one is a single write."""

from collections import deque
from typing import NamedTuple

import msgspec

from paircard_loadgen.load import Load
from paircard_loadgen.playing.ahead import stocked
from paircard_loadgen.playing.plausibility import Asked
from paircard_loadgen.record import Part
from paircard_loadgen.request import Request
from paircard_loadgen.schedule import WorkerShare


class Prepared(NamedTuple):
    request: Request
    due_s: float | None
    part: Part
    # The whole HTTP request.
    payload: bytes
    asked: Asked


class Outbox:
    def __init__(self, load: Load, share: WorkerShare) -> None:
        self.queue: deque[Prepared] = deque()
        self._schedule = load.schedule
        self._settings = load.settings
        self._turns = load.schedule.turns(stocked(load, share), share)
        self._head = load.endpoint.post_head(load.settings.codec.route)

    def prepare_next(self, now_s: float) -> bool:
        """Adds the schedule's next request to the queue. False means that it has none for now."""
        self._schedule.now_s = now_s
        turn = next(self._turns, None)
        if turn is None:
            return False
        body = msgspec.json.encode(self._settings.body(turn.request))
        payload = b"%b%d\r\n\r\n%b" % (self._head, len(body), body)
        asked = Asked.of(turn.request, self._settings.sampling)
        self.queue.append(Prepared(turn.request, turn.due_s, turn.part, payload, asked))
        return True
