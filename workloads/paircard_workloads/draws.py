"""The requests of one load: a stretch of a workload, and the padding around it."""

import functools
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from paircard_loadgen import Request, Requests
from paircard_workloads.prompts import Mix, Prompts
from paircard_workloads.traces import TraceSource

# Each draw has this many ids for its padding.
MOST_PADDING = 10**8


@dataclass(frozen=True)
class Draw:
    """The next `count` requests of a workload, made as they are asked for."""

    prompts: Prompts
    first_index: int
    first_id: int
    count: int
    # If it is given, each request gets a seed of its own, counted up from this one.
    seed: int | None = None
    backwards: bool = False

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[Request]:
        return map(self.__getitem__, range(self.count))

    def __getitem__(self, position: int) -> Request:
        if self.backwards:
            position = self.count - 1 - position
        prompts = self.prompts
        first_index = self.first_index
        if isinstance(prompts.source, TraceSource):
            # Every draw of a trace begins at its first row, in a lap of its own.
            first_index = (first_index + prompts.skip) * len(prompts.source.trace) - prompts.skip
        request = prompts.request(first_index + position, self.first_id + position)
        part, part_index = prompts.locate(first_index + position)
        request = self.with_fresh_cache(request, part, part_index)
        return request if self.seed is None else replace(request, seed=self.seed + position)

    @property
    def period(self) -> int:
        """The length of a mix's cycle, or 1."""
        return len(self.prompts.source.cycle) if isinstance(self.prompts.source, Mix) else 1

    def of_part(self, part: Prompts) -> "Draw":
        """The stretch of one part of a mix that this draw covers."""
        first = self._next_index_in(part, start=self.first_index)
        end = self._next_index_in(part, start=self.first_index + self.count)
        return Draw(part, first_index=first, first_id=self.first_id, count=end - first)

    def _next_index_in(self, part: Prompts, start: int) -> int:
        locations = map(self.prompts.locate, itertools.count(start))
        return next(part_index for located_part, part_index in locations if located_part is part)

    def with_fresh_cache(self, request: Request, part: Prompts, index: int, reuse: int = 0) -> Request:
        """Gives each lap through a part's prompts its own prefix cache, so that no prompt meets itself there.

        `index` is the request's index in that part, and `reuse` is how often the padding has sent it before.
        """
        if part.source.distinct == math.inf:
            return request
        lap = int((index - self._first_indices[part.name]) // part.source.distinct)
        return replace(request, cache=f"r{lap}.{reuse}") if lap or reuse else request

    @functools.cached_property
    def _first_indices(self) -> dict[str, int]:
        """The index in each part at which this draw begins."""
        return {part.name: self.of_part(part).first_index for part in self.prompts.parts}

    def padding(self) -> Requests:
        return Padding(self)

    def padding_id(self, position: int) -> int:
        """The id of a request in the padding. It is negative, and no other draw's padding has it."""
        return -1 - self.first_id * MOST_PADDING - position


@dataclass(frozen=True)
class Padding:
    """Requests for the lead-in and the tail around a draw.

    They come from the far end of the workload, so they use up no prompt that a round would judge. None of
    them is one of the draw's own, which it would put in the prefix cache.
    """

    draw: Draw

    def __len__(self) -> int:
        return MOST_PADDING

    def __getitem__(self, position: int) -> Request:
        prompts = self.draw.prompts
        index = self.index(position)
        request = prompts.request(index, self.draw.padding_id(position))
        part, part_index = prompts.locate(index)
        return self.draw.with_fresh_cache(request, part, part_index, self.reuse(position))

    @property
    def _spare_prompts(self) -> int:
        """How many prompts the draw leaves. It is 0 if the draw takes them all, or if they never run out."""
        spare = self.draw.prompts.source.distinct - self.draw.count
        return int(spare) if 0 < spare < math.inf else 0

    def index(self, position: int) -> int:
        """The workload's index of the padding's request at that position."""
        draw = self.draw
        # The indices count down from -1, and each draw's padding begins further down than the one before.
        index = -1 - draw.prompts.skip - 4 * draw.first_index - position
        if not self._spare_prompts:
            return index
        return draw.first_index + draw.count + (index - draw.first_index) % self._spare_prompts

    def reuse(self, position: int) -> int:
        """How often the padding has sent the same prompt before that position."""
        return position // self._spare_prompts if self._spare_prompts else 0
