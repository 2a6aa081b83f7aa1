"""Schedules: which request of a load is due next. Each shape of load is one small type."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple

from paircard_loadgen.record import Part, Record
from paircard_loadgen.request import Request, Requests

Arrival = Literal["constant", "poisson", "bursty"]
# The shape of the gamma distribution of gaps. At 1 it is Poisson's; at 1/4 gaps vary twice as much.
DEFAULT_BURSTINESS = 0.25


class WorkerShare(NamedTuple):
    """One worker's part of a load. Requests are dealt to slots in turn, and slots to workers."""

    worker: int = 0
    workers: int = 1

    def slots(self, concurrency: int) -> int:
        return len(self._slot_range(concurrency))

    def owns(self, index: int, concurrency: int | None) -> bool:
        """Whether this worker sends that request.

        Each deal begins at another slot. Otherwise a worker could get every task of one kind.
        """
        slots = concurrency or self.workers
        deal = index // slots
        return (index + deal * (deal + 1) // 2) % slots in self._slot_range(slots)

    def _slot_range(self, slots: int) -> range:
        first = math.ceil(slots * self.worker / self.workers)
        end = math.ceil(slots * (self.worker + 1) / self.workers)
        return range(first, end)


class Turn(NamedTuple):
    request: Request
    # Seconds from the start of the load. With None, it is due as soon as a slot is free.
    due_s: float | None = None
    part: Part = "judged"


@dataclass
class Schedule:
    """Each worker plays a copy of its own, so a schedule may keep state."""

    # The most requests in flight at once, or None for no limit.
    concurrency: int | None
    # At most this many requests are made, and connections opened, ahead of need.
    most_ahead: ClassVar[int] = 10**6
    # A schedule that never runs out sets `over` when only its tail is left, which is then cut off.
    over: bool = field(default=False, init=False)
    overloaded: bool = field(default=False, init=False)
    # The player keeps this up to date.
    now_s: float = field(default=0.0, init=False)
    # A schedule that says "not yet" is asked again at this time.
    wake_s: float = field(default=math.inf, init=False)
    # After this many requests, the parts of a mix come in the same order again.
    period: int = field(default=1, kw_only=True)
    # Whether it goes on after its judged requests, until it is cut off.
    has_tail: bool = field(default=False, kw_only=True)

    @property
    def rate(self) -> float | None:
        """Requests a second, in an open loop."""
        return None

    def deals(self, index: int, share: WorkerShare) -> bool:
        """Whether that judged request is the worker's. Each place in a mix's cycle goes round the workers."""
        if self.period == 1 or share.workers == 1:
            return share.owns(index, self.concurrency)
        step = next(step for step in itertools.count(self.period) if math.gcd(step, share.workers) == 1)
        cycle, place = divmod(index, self.period)
        return (cycle * step + place) % share.workers == share.worker

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn | None]:
        """The worker's requests, in order. They are asked for ahead of time; None means "not yet"."""
        raise NotImplementedError

    def ended(self, record: Record) -> None:
        """Hears of each of the worker's replies. After this, a schedule that said None is asked again."""


@dataclass
class Slots(Schedule):
    """A closed loop: each slot sends its next request the moment its reply ends."""

    concurrency: int = 1

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        return (Turn(requests[index]) for index in range(len(requests)) if self.deals(index, share))


@dataclass
class Arrivals(Schedule):
    """An open loop: the seed alone fixes when requests are due. Neither a reply nor a late send moves it."""

    per_second: float
    arrival: Arrival = "poisson"
    burstiness: float = DEFAULT_BURSTINESS
    seed: int = 0
    most_ahead = 64

    @property
    def rate(self) -> float:
        return self.per_second

    def turns(self, requests: Requests, share: WorkerShare) -> Iterator[Turn]:
        times = enumerate(self.window_times(len(requests)))
        return (Turn(requests[index], due) for index, due in times if self.deals(index, share))

    def window_times(self, count: int) -> Iterator[float]:
        """The due times of the judged requests."""
        return self.due_times(count)

    def due_times(self, count: int) -> Iterator[float]:
        """Random gaps are scaled so that the last request is due when it would be at a constant rate.

        Chance would otherwise make a short load a tenth lighter or heavier than its name.
        """
        if self.arrival == "constant" or count < 3:
            return (index / self.per_second for index in range(count))
        scale = (count - 1) / self.per_second / math.fsum(self._gaps(count - 1))
        return itertools.accumulate((gap * scale for gap in self._gaps(count - 1)), initial=0.0)

    def _gaps(self, count: int) -> Iterator[float]:
        generator = random.Random(self.seed)
        shape = self.burstiness if self.arrival == "bursty" else 1.0
        return (generator.gammavariate(shape, 1.0) for _ in range(count))


@dataclass(kw_only=True)
class Recorded(Arrivals):
    """Arrivals at a trace's times. Only a lead-in and a tail around them are drawn, at its mean rate."""

    seconds: Sequence[float]
    speed: float

    def window_times(self, count: int) -> Iterator[float]:
        """Past its end the trace begins again, after a mean gap."""
        rows = len(self.seconds)
        lap_s = self.seconds[-1] * rows / (rows - 1)
        return ((index // rows * lap_s + self.seconds[index % rows]) / self.speed for index in range(count))
