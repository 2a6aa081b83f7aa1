"""Conversations: a slot sends a turn when the one before it has ended, and its think time has passed."""

import heapq
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from paircard_loadgen.record import Record
from paircard_loadgen.request import Requests
from paircard_loadgen.schedule import Schedule, Turn, WorkerShare

# A chain is what one slot sends, in order. Here a turn's `due_s` counts from the end of the turn before it.
# At a None, the slot waits until every other has come to one too.
Chain = Iterator[Turn | None]


@dataclass(kw_only=True)
class Sessions(Schedule):
    concurrency: int
    # This gives a worker's chains. A slot whose chain has ended takes the next.
    chains: Callable[[WorkerShare], Iterator[Chain]]
    # No further turn is judged once the window has lasted this long.
    window_s: float | None = None
    _opened_s: float = math.inf
    # A heap of the turns that wait for their think time to pass, by due time and request id.
    _thinking: list[tuple[float, int, Turn, Chain]] = field(default_factory=list)
    # By request id, the chains whose turn is in flight.
    _answering: dict[int, Chain] = field(default_factory=dict)
    # The chains that have come to a None.
    _held: list[Chain] = field(default_factory=list)
    _in_tail: set[Chain] = field(default_factory=set)

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn | None]:
        self._unstarted = self.chains(share)
        first_chains = list(itertools.islice(self._unstarted, share.slots(self.concurrency)))
        self._busy_slots = len(first_chains)
        for chain in first_chains:
            self._advance(chain, 0.0)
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
            self._advance(chain, record.ended_s)

    def _advance(self, chain: Chain, now_s: float) -> None:
        """Takes the next turn of a slot's chain, or of the next chain if this one has ended."""
        try:
            turn = next(chain)
        except StopIteration:
            if following := next(self._unstarted, None):
                self._advance(following, now_s)
                return
            self._busy_slots -= 1
        else:
            if turn:
                self._enqueue(turn, chain, now_s)
            else:
                self._held.append(chain)
        if self._held and len(self._held) == self._busy_slots:
            released = self._held
            self._held = []
            for released_chain in released:
                self._advance(released_chain, now_s)
        self.over = 0 < len(self._in_tail) == self._busy_slots

    def _enqueue(self, turn: Turn, chain: Chain, now_s: float) -> None:
        if turn.part == "judged" and now_s - self._opened_s >= (self.window_s or math.inf):
            turn = turn._replace(part="tail")
        if turn.part == "tail":
            self._in_tail.add(chain)
        heapq.heappush(self._thinking, (now_s + (turn.due_s or 0.0), turn.request.id, turn, chain))
