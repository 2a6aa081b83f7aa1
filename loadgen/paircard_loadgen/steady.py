"""Steady loads: the judged requests meet a server that is already busy, and that stays busy until they end.

Without that, a load opens with every slot in step and ends in a drain. Both favour an arm whose requests
take equally long, so that the result depends on the size of the load.
"""

import bisect
import dataclasses
import itertools
import math
import random
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from paircard_loadgen.record import Record
from paircard_loadgen.request import Requests
from paircard_loadgen.schedule import Arrivals, Schedule, Turn, WorkerShare

# The requests that follow the earliest answers still meet the opening burst, and a batch of young answers.
# So the lead-in has this share more requests than slots.
_LEAD_IN_SHARE = 1 / 2
# This is enough where a load is known to settle at once.
SHORT_LEAD_IN_SHARE = 1 / 16
# Arrivals outside the window are scaled in blocks of this many, so that chance adds no slow swell.
_BLOCK = 16
# The lead-in of a rate is watched in spans, each as long as a request takes and of this many replies or more.
_FEWEST_IN_SPAN = 4
# It has settled when a span is no more than this much slower than the one before.
_SETTLED = 1.05
# It is not waited for beyond this many spans, or once it has got this much slower than at first.
_MOST_SPANS = 8
_RUNAWAY = 4.0
# It then ends as overloaded if replies come at under this share of the rate. A smaller shortfall may still
# close, so the load is played and `Backlog` tells from all of it.
_PLAINLY_BEHIND = 0.7


@dataclass(kw_only=True)
class _Steady(Schedule):
    # Requests for the lead-in and the tail, as many as are asked for.
    padding: Requests
    has_tail: bool = True
    # The number of requests before the tail that were handed out and have not ended.
    _awaited: int = 0
    _in_tail: bool = False

    @abstractmethod
    def _turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        """The lead-in, the judged requests and the tail, in that order."""

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        for turn in self._turns(requests, share):
            self._in_tail = turn.part == "tail"
            if not self._in_tail:
                self._awaited += 1
            self._update_over()
            yield turn

    def ended(self, record: Record) -> None:
        if record.part != "tail":
            self._awaited -= 1
        self._update_over()

    def _update_over(self) -> None:
        self.over = self.overloaded or (self._in_tail and not self._awaited)


@dataclass(kw_only=True)
class SteadySlots(_Steady):
    """A closed loop. The first answers are cut to uneven lengths, which spreads the slots in one lifetime."""

    concurrency: int
    seed: int = 0
    # How long an answer usually is, if that is known.
    answer_tokens: int | None = None
    # Whether the opening burst is known to be brief, and steps to get hardly slower as answers grow.
    settles_at_once: bool = False
    # Whether output limits say nothing about prompts. Ordering by them then gathers no kind of request.
    limits_are_random: bool = False
    # No further request is judged once the window has lasted this long.
    window_s: float | None = None
    _opened_s: float = math.inf
    _now_s: float = 0.0

    def _turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        slots = self.concurrency
        generator = random.Random(self.seed)
        order = self._order(requests)
        padding = (index for index in itertools.count() if share.owns(index, slots))
        # Each slot's first answer has this share of the usual length.
        fractions = [(slot + generator.random()) / slots for slot in range(slots)]
        generator.shuffle(fractions)
        own = share.slots(slots)
        further = int(SHORT_LEAD_IN_SHARE * own) if self.settles_at_once else math.ceil(_LEAD_IN_SHARE * own)
        for index in itertools.islice(padding, own + further):
            request = self.padding[index]
            if index < slots:
                usual = min(request.max_tokens, self.answer_tokens or request.max_tokens)
                request = replace(request, max_tokens=max(1, round(usual * fractions[index])))
            yield Turn(request, part="lead-in")
        for index in order:
            if self._now_s - self._opened_s >= (self.window_s or math.inf):
                break
            if self.deals(index, share):
                yield Turn(requests[index])
        yield from (Turn(self.padding[index], part="tail") for index in padding)

    def _order(self, requests: Requests) -> Iterable[int]:
        """The load ends with its last judged answer, so the last few go longest first.

        They are half as many as the slots. More would end together, and so meet too few new prompts.
        """
        sorted_count = min(len(requests), self.concurrency // 2) if self.limits_are_random else 0
        last = range(len(requests) - sorted_count, len(requests))
        return itertools.chain(range(last.start), sorted(last, key=lambda index: -requests[index].max_tokens))

    def ended(self, record: Record) -> None:
        super().ended(record)
        self._now_s = record.ended_s
        if record.part == "judged":
            self._opened_s = min(self._opened_s, record.sent_s)


class _Mark(NamedTuple):
    """The state of a lead-in at the end of a span."""

    time_s: float
    seconds_per_token: float
    in_flight: int


@dataclass
class _Settling:
    """Watches the lead-in of a rate until the server holds it, or plainly does not."""

    settled: bool = False
    overloaded: bool = False
    # When each request was due, and how many have ended.
    due: list[float] = field(default_factory=list)
    _ended: int = 0
    _span: list[Record] = field(default_factory=list)
    # There is a mark at the first reply, and one after each span.
    _marks: list[_Mark] = field(default_factory=list)

    def hear(self, record: Record) -> None:
        self._ended += 1
        self._span.append(record)
        in_flight = bisect.bisect(self.due, record.ended_s) - self._ended
        if in_flight <= 0 and self._ended >= _FEWEST_IN_SPAN:
            self.settled = True  # The server has emptied, so nothing of the start is left in it.
            return
        if self._marks and len(self._span) < _FEWEST_IN_SPAN:
            return
        seconds = sum(reply.ended_s - (reply.due_s or 0) for reply in self._span)
        if self._marks and record.ended_s - self._marks[-1].time_s < seconds / len(self._span):
            return
        tokens = sum(reply.output_tokens or 1 for reply in self._span)
        mark = _Mark(record.ended_s, seconds_per_token=seconds / tokens, in_flight=in_flight)
        # The first span's requests met an empty server, however long its queue now is.
        if len(self._marks) > 1:
            self._judge(mark)
        self._marks.append(mark)
        self._span = []

    def _judge(self, mark: _Mark) -> None:
        previous = self._marks[-1]
        keeps_pace = mark.seconds_per_token <= _SETTLED * previous.seconds_per_token
        keeps_queue = mark.in_flight <= _SETTLED * previous.in_flight + math.sqrt(previous.in_flight)
        self.settled = keeps_pace and keeps_queue
        # One slow span is a hiccup, so the one before it must have been well on the way.
        lasting_pace = min(mark.seconds_per_token, 2 * previous.seconds_per_token)
        slowing = lasting_pace > _RUNAWAY * self._marks[1].seconds_per_token
        runaway = len(self._marks) > 3 and slowing and mark.in_flight > previous.in_flight
        out_of_spans = len(self._marks) == _MOST_SPANS
        if not self.settled and (runaway or out_of_spans):
            self.overloaded = self._plainly_behind(mark)
            self.settled = out_of_spans and not self.overloaded

    def _plainly_behind(self, mark: _Mark) -> bool:
        """Whether far fewer replies ended than requests came, over the last two spans."""
        earlier = self._marks[-2]
        ended_earlier = bisect.bisect(self.due, earlier.time_s) - earlier.in_flight
        offered = (self._ended + mark.in_flight) / mark.time_s * (mark.time_s - earlier.time_s)
        return self._ended - ended_earlier < _PLAINLY_BEHIND * offered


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

    def _turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        endless = enumerate(self._endless())
        padding = ((index, due_s) for index, due_s in endless if share.owns(index, self.concurrency))
        # The window opens in the place of the first padding request that the lead-in does not need.
        padding_index, opens_s = next(padding)
        while not (self._settling.settled or self.overloaded):
            self._settling.due.append(opens_s)
            yield Turn(self.padding[padding_index], opens_s, "lead-in")
            padding_index, opens_s = next(padding)
        window_s = 0.0
        if not self.overloaded:
            # There is one time more than requests, at which the window ends.
            for index, window_s in enumerate(self.arrivals.window_times(len(requests) + 1)):
                if index < len(requests) and self.deals(index, share):
                    yield Turn(requests[index], opens_s + window_s)
        for index, due_s in itertools.chain([(padding_index, opens_s)], padding):
            yield Turn(self.padding[index], window_s + due_s, "tail")

    def _endless(self) -> Iterator[float]:
        """The due times of the padding, as if there were no window."""
        for block in itertools.count():
            arrivals = dataclasses.replace(self.arrivals, seed=(self.arrivals.seed << 20) + block + 1)
            start = block * _BLOCK / arrivals.per_second
            yield from (start + due for due in itertools.islice(arrivals.due_times(_BLOCK + 1), _BLOCK))

    def ended(self, record: Record) -> None:
        if not (self._settling.settled or self.overloaded or record.cut):
            self._settling.hear(record)
            self.overloaded = self._settling.overloaded
        super().ended(record)
