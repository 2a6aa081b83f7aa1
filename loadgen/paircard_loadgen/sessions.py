"""Conversations: a slot sends a turn when the one before it has ended, and its think time has passed."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from paircard_loadgen.record import Record
from paircard_loadgen.request import Requests
from paircard_loadgen.schedule import Schedule, Turn, WorkerShare

# What one slot sends, in order. Here a turn's `due_s` counts from the end of the turn before it.
# At a None, the slot waits until every other has come to one too.
Chain = Iterator[Turn | None]


@dataclass(kw_only=True)
class Sessions(Schedule):
    concurrency: int
    # A worker's chains. A slot whose chain has ended takes the next.
    chains: Callable[[WorkerShare], Iterator[Chain]]
    # No further turn is judged once the window has lasted this long.
    window_s: float | None = None
    _opened_s: float = math.inf
    _thinking: list[tuple[float, int, Turn, Chain]] = field(default_factory=list)
    _answering: dict[int, Chain] = field(default_factory=dict)
    _held: list[Chain] = field(default_factory=list)
    _in_tail: set[Chain] = field(default_factory=set)

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn | None]:
        self._unbegun = self.chains(share)
        first = list(itertools.islice(self._unbegun, share.slots(self.concurrency)))
        self._slots = len(first)
        for chain in first:
            self._go_on(chain, 0.0)
        while True:
            self.wake_s = self._thinking[0][0] if self._thinking else math.inf
            if self.wake_s > self.now_s:
                yield None
                continue
            due, _, turn, chain = heapq.heappop(self._thinking)
            self._answering[turn.request.id] = chain
            yield turn._replace(due_s=due)

    def ended(self, record: Record) -> None:
        if record.part == "judged":
            self._opened_s = min(self._opened_s, record.sent_s)
        chain = self._answering.pop(record.request)
        if not record.cut:
            self._go_on(chain, record.ended_s)

    def _go_on(self, chain: Chain, now_s: float) -> None:
        try:
            turn = next(chain)
        except StopIteration:
            if following := next(self._unbegun, None):
                return self._go_on(following, now_s)
            self._slots -= 1
        else:
            self._await(turn, chain, now_s) if turn else self._held.append(chain)
        if self._held and len(self._held) == self._slots:
            released, self._held = self._held, []
            for chain in released:
                self._go_on(chain, now_s)
        self.over = 0 < len(self._in_tail) == self._slots
        return None

    def _await(self, turn: Turn, chain: Chain, now_s: float) -> None:
        if turn.part == "judged" and now_s - self._opened_s >= (self.window_s or math.inf):
            turn = turn._replace(part="tail")
        if turn.part == "tail":
            self._in_tail.add(chain)
        heapq.heappush(self._thinking, (now_s + (turn.due_s or 0.0), turn.request.id, turn, chain))
