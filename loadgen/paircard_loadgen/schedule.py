"""When requests are sent: how many at once, how often, and for how long."""

import itertools
import math
import random
from collections.abc import Iterator
from typing import Literal

import msgspec

Arrival = Literal["constant", "poisson", "bursty"]
# The shape of the gamma distribution of gaps. At 1 it is Poisson's; at 1/4 gaps vary twice as much.
DEFAULT_BURSTINESS = 0.25


class Shape(msgspec.Struct, frozen=True):
    # With no rate, each slot sends again the moment its reply ends. With one, this is a cap, or None.
    concurrency: int | None = 1
    rate: float | None = None
    arrival: Arrival = "poisson"
    burstiness: float = DEFAULT_BURSTINESS
    seed: int = 0
    duration_s: float | None = None
    max_rate: float | None = None

    def due_times(self, count: int) -> Iterator[float | None]:
        """Seconds from one origin, fixed by the seed alone: neither a reply nor a late send moves them.

        Random gaps are scaled so that the last request is due when it would be at a constant rate. Chance
        would otherwise make a short load a tenth lighter or heavier than its name.
        """
        if (rate := self.rate) is None:
            return itertools.repeat(None, count)
        if self.arrival == "constant" or count < 3:
            return (at / rate for at in range(count))
        scale = (count - 1) / rate / math.fsum(self._gaps(count - 1))
        return itertools.accumulate((gap * scale for gap in self._gaps(count - 1)), initial=0.0)

    def _gaps(self, count: int) -> Iterator[float]:
        draw, shape = random.Random(self.seed), self.burstiness if self.arrival == "bursty" else 1.0
        return (draw.gammavariate(shape, 1.0) for _ in range(count))


class WorkerShare(msgspec.Struct, frozen=True):
    """One worker's part of a load. Requests are dealt to slots in turn, and slots to workers."""

    worker: int = 0
    workers: int = 1

    def slots(self, concurrency: int) -> int:
        return len(range(self.worker, concurrency, self.workers))

    def owns(self, index: int, concurrency: int | None) -> bool:
        return (index % concurrency if concurrency else index) % self.workers == self.worker
