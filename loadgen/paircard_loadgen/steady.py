"""Steady loads: the judged requests meet a server that is already busy, and that stays busy until they end.

Without that, a load opens with every slot in step and ends in a drain. Both favour an arm whose requests
take equally long, so that the result depends on the size of the load.
"""

import bisect
import dataclasses
import itertools
import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from paircard_loadgen.record import Record
from paircard_loadgen.request import Requests
from paircard_loadgen.schedule import Arrivals, Schedule, Turn, WorkerShare

# The requests that follow the earliest answers still meet the opening burst, so they are not judged either.
_LEAD_IN_A_SLOT = 1.5
# Arrivals outside the window are scaled in blocks of this many, so that chance adds no slow swell.
_BLOCK = 16
# The lead-in of a rate is watched in spans, each as long as a request takes and of this many replies or more.
_FEWEST_IN_SPAN = 4
# It has settled when a span is no more than this much slower than the one before.
_SETTLED = 1.05
# It is not waited for beyond so many spans, or once it has got so much slower than at first.
_MOST_SPANS, _RUNAWAY = 8, 4.0
# It then ends as overloaded if replies come at under this share of the rate. A smaller shortfall may still
# close, so the load is played and `Backlog` tells from all of it.
_PLAINLY_BEHIND = 0.7


@dataclass(kw_only=True)
class _Steady(Schedule):
    # Requests for the lead-in and the tail, as many as are asked for.
    padding: Requests
    has_tail: bool = True
    # Requests before the tail that were handed out and have not ended.
    _awaited: int = 0
    _in_tail: bool = False

    def _counted(self, turns: Iterable[Turn]) -> Iterator[Turn]:
        for turn in turns:
            self._in_tail = turn.part == "tail"
            self._awaited += not self._in_tail
            self.over = self.overloaded or (self._in_tail and not self._awaited)
            yield turn

    def ended(self, record: Record) -> None:
        self._awaited -= record.part != "tail"
        self.over = self.overloaded or (self._in_tail and not self._awaited)


@dataclass(kw_only=True)
class SteadySlots(_Steady):
    """A closed loop. The first answers are cut to uneven lengths, which spreads the slots in one lifetime."""

    concurrency: int
    seed: int = 0
    # How long an answer usually is, if that is known.
    answer_tokens: int | None = None
    # No further request is judged once the window has lasted this long.
    window_s: float | None = None
    _opened_s: float = math.inf
    _now_s: float = 0.0

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        return self._counted(self._turns(requests, share))

    def _turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        slots, draw = self.concurrency, random.Random(self.seed)
        padding = (at for at in itertools.count() if share.owns(at, slots))
        lengths = [(slot + draw.random()) / slots for slot in range(slots)]
        draw.shuffle(lengths)
        for at in itertools.islice(padding, math.ceil(_LEAD_IN_A_SLOT * share.slots(slots))):
            request = self.padding[at]
            if at < slots:
                usual = min(request.max_tokens, self.answer_tokens or request.max_tokens)
                request = replace(request, max_tokens=max(1, round(usual * lengths[at])))
            yield Turn(request, None, "lead-in")
        for at in range(len(requests)):
            if self._now_s - self._opened_s >= (self.window_s or math.inf):
                break
            if self.deals(at, share):
                yield Turn(requests[at])
        yield from (Turn(self.padding[at], None, "tail") for at in padding)

    def ended(self, record: Record) -> None:
        super().ended(record)
        self._now_s = record.ended_s
        if record.part == "judged":
            self._opened_s = min(self._opened_s, record.sent_s)


@dataclass
class _Settling:
    """Watches the lead-in of a rate until the server holds it, or plainly does not."""

    settled: bool = False
    overloaded: bool = False
    # When each request was due, and how many have ended.
    due: list[float] = field(default_factory=list)
    _ended: int = 0
    _span: list[Record] = field(default_factory=list)
    # At the first reply and after each span: the time, the seconds for a token, and the number in flight.
    _marks: list[tuple[float, float, int]] = field(default_factory=list)

    def hear(self, record: Record) -> None:
        self._ended += 1
        self._span.append(record)
        in_flight = bisect.bisect(self.due, record.ended_s) - self._ended
        if in_flight <= 0 and self._ended >= _FEWEST_IN_SPAN:
            self.settled = True  # The server has emptied, so nothing of the start is left in it.
            return
        if self._marks and len(self._span) < _FEWEST_IN_SPAN:
            return
        seconds = sum(one.ended_s - (one.due_s or 0) for one in self._span)
        if self._marks and record.ended_s - self._marks[-1][0] < seconds / len(self._span):
            return
        pace = seconds / sum(one.output_tokens or 1 for one in self._span)
        # The first span's requests met an empty server, however long its queue now is.
        if len(self._marks) > 1:
            _, earlier_pace, earlier = self._marks[-1]
            self.settled = pace <= _SETTLED * earlier_pace and in_flight <= _SETTLED * earlier + math.sqrt(
                earlier
            )
            # One slow span is a hiccup, so the one before it must have been well on the way.
            slowing = min(pace, 2 * earlier_pace) > _RUNAWAY * self._marks[1][1]
            runaway = len(self._marks) > 3 and slowing and in_flight > earlier
            out_of_spans = len(self._marks) == _MOST_SPANS
            if not self.settled and (runaway or out_of_spans):
                self.overloaded = self._plainly_behind(record.ended_s, in_flight)
                self.settled = out_of_spans and not self.overloaded
        self._marks.append((record.ended_s, pace, in_flight))
        self._span = []

    def _plainly_behind(self, now_s: float, in_flight: int) -> bool:
        """Over the last two spans."""
        since_s, _, in_flight_then = self._marks[-2]
        ended_then = bisect.bisect(self.due, since_s) - in_flight_then
        offered = (self._ended + in_flight) / now_s * (now_s - since_s)
        return self._ended - ended_then < _PLAINLY_BEHIND * offered


@dataclass(kw_only=True)
class SteadyArrivals(_Steady):
    """An open loop whose lead-in lasts until the number in flight has settled.

    An overloaded server gets no judged request: its latency would only tell how long the load had lasted.
    """

    arrivals: Arrivals
    most_ahead = 4
    _settling: _Settling = field(default_factory=_Settling)

    @property
    def rate(self) -> float:
        return self.arrivals.per_second

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        return self._counted(self._turns(requests, share))

    def _turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        padding = ((at, due) for at, due in enumerate(self._endless()) if share.owns(at, self.concurrency))
        for at, opens in padding:
            if self._settling.settled or self.overloaded:
                break
            self._settling.due.append(opens)
            yield Turn(self.padding[at], opens, "lead-in")
        window = 0.0
        for index, window in enumerate(
            () if self.overloaded else self.arrivals.window_times(len(requests) + 1)
        ):
            if index < len(requests) and self.deals(index, share):
                yield Turn(requests[index], opens + window)
        yield from (
            Turn(self.padding[at], window + due, "tail")
            for at, due in itertools.chain([(at, opens)], padding)
        )

    def _endless(self) -> Iterator[float]:
        for block in itertools.count():
            arrivals = dataclasses.replace(self.arrivals, seed=(self.arrivals.seed << 20) + block + 1)
            start = block * _BLOCK / arrivals.per_second
            yield from (start + due for due in itertools.islice(arrivals.due_times(_BLOCK + 1), _BLOCK))

    def ended(self, record: Record) -> None:
        if not (self._settling.settled or self.overloaded or record.cut):
            self._settling.hear(record)
            self.overloaded = self._settling.overloaded
        super().ended(record)
