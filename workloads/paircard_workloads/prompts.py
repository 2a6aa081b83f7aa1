"""A workload as it is sent: where its prompts come from, their lengths, and what they begin with."""

import functools
import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import prose
from paircard_workloads.mixes import fraction
from paircard_workloads.sources import FileSource, Source, varied
from paircard_workloads.traces import TraceSource

DEFAULT_MAX_TOKENS = 256
MOST_PADDING = 10**8
# A drawn output limit lies within this share of the usual one.
DRAWN_SPREAD = 0.5
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_prefix = functools.lru_cache(maxsize=1024)(prose)


def name_of_file(path: str) -> str:
    return Path(Path(path).name.removesuffix(".gz")).stem or "file"


class Origin(NamedTuple):
    """A file that a workload was read from."""

    name: str
    sha256: str
    notes: list[str]
    rows: int


@dataclass(frozen=True)
class Prompts:
    """Any request can be made from its number alone, in any process."""

    name: str
    seed: int
    max_tokens: int
    source: Source
    # Each request's max_tokens lies evenly within this share of the given one.
    length_spread: float = 0.0
    prefix_tokens: int = 0
    prefixes: int = 1
    # Leaves out this many at the start.
    skip: int = 0
    # In place of the recorded think times.
    think_s: float | None = None
    origins: tuple[Origin, ...] = ()
    # Whether its kinds are the user's own words, which a private result leaves out.
    secret_kinds: bool = False
    # Equal limits would gather the requests into convoys that no service has.
    draws_limits: bool = False
    # The LoRA adapter that its requests ask.
    model: str | None = None

    @property
    def parts(self) -> Sequence["Prompts"]:
        """Those of a mix, or else itself."""
        return self.source.parts if isinstance(self.source, Mix) else [self]

    @property
    def sha256(self) -> str | None:
        """Of all that was read for it."""
        hashes = [origin.sha256 for part in self.parts for origin in part.origins]
        return (
            hashlib.sha256("".join(hashes).encode()).hexdigest() if hashes[1:] else next(iter(hashes), None)
        )

    def locate(self, index: int) -> tuple["Prompts", int]:
        """The part that a request comes from, and its number there."""
        return self.source.locate(index) if isinstance(self.source, Mix) else (self, index)

    def as_own(self, part: "Prompts", request: Request) -> Request:
        return request if part is self else replace(request, workload=self.name, kind=part.name)

    def public_kind(self, kind: str) -> str:
        if not (self.secret_kinds and self.file):
            return kind
        return f"kind {self.file.kinds[kind] + 1}" if len(self.file.kinds) > 1 else "file"

    @property
    def file(self) -> FileSource | None:
        return self.source if isinstance(self.source, FileSource) else None

    def to_pass_over(self, next_index: int, count: int, rounds_done: int) -> int:
        """How many prompts a cell leaves out before a round of `count`, to go on with the kind that is due.

        Kinds come in a fixed cycle and the cells draw in turn, so a small cell might meet the same few in
        every round.
        """
        cycle = self.source.kinds_cycle
        return (rounds_done * count - next_index) % cycle if count % cycle else 0

    def rows(self) -> Iterator[Request]:
        """Those of its files."""
        for part in self.parts:
            yield from part.file.content.rows if part.file else ()

    @property
    def longest_answer(self) -> int:
        return math.ceil(self.max_tokens * (1 + (DRAWN_SPREAD if self.draws_limits else self.length_spread)))

    def longest_rows(self) -> Iterator[tuple[str, Request]]:
        """Where each row of its file stands, and the row as it is sent at its longest."""
        if file := self.file:
            for at, (place, row) in enumerate(zip(file.content.places, file.content.rows, strict=True)):
                row = replace(row, max_tokens=row.max_tokens or self.longest_answer)
                yield f"{file.name}, {place}", self._prefixed(row, at)

    @property
    def context_tokens(self) -> int | None:
        """About what its longest request needs. A file's prompts are counted by a tokenizer instead."""
        prompt, answer = self.source.longest_tokens, self.longest_answer
        answer *= not isinstance(self.source, TraceSource)
        return None if prompt is None else self.prefix_tokens + prompt + answer

    def request(self, index: int, request_id: int) -> Request:
        index += self.skip
        made = self.source.request(self.seed, index)
        limit = made.max_tokens or self._output_limit(index)
        if self.think_s is not None and made.turn > 1:
            made = replace(made, think_s=self.think_s)
        if self.model:
            made = replace(made, model=self.model)
        opening = index - max(0, made.turn - 1)  # A conversation keeps its prefix.
        return self._prefixed(replace(made, id=request_id, workload=self.name, max_tokens=limit), opening)

    def _output_limit(self, index: int) -> int:
        if not self.draws_limits:
            return varied(self.max_tokens, self.length_spread, f"{self.seed}/{index}/output")
        # Neighbours lie equally far above and below the mean, and steps of the golden ratio spread those
        # distances evenly. So even a load of four requests has about the usual mean.
        pair, second = divmod(index, 2)
        offset = 2 * ((fraction(f"{self.seed}/output") + pair * _GOLDEN_RATIO) % 1) - 1
        return max(1, round(self.max_tokens * (1 + DRAWN_SPREAD * (-offset if second else offset))))

    def _prefixed(self, request: Request, index: int) -> Request:
        if not self.prefix_tokens:
            return request
        prefix = _prefix(f"{self.seed}/prefix {index % self.prefixes}", self.prefix_tokens)
        if not request.messages:
            return replace(request, prompt=f"{prefix} {request.prompt}")
        first, *others = request.messages
        content: Any = first.get("content") or ""
        led = (
            [{"type": "text", "text": prefix}, *content]
            if isinstance(content, list)
            else f"{prefix} {content}"
        )
        return replace(request, messages=[first | {"content": led}, *others])


@dataclass(frozen=True)
class Mix:
    """Workloads that take turns in a fixed cycle. A request's kind is its part's name."""

    parts: Sequence[Prompts]
    cycle: Sequence[int]
    longest_tokens = None
    # Its rounds are whole cycles already.
    kinds_cycle = 1

    @property
    def distinct(self) -> float:
        cycles = min(part.source.distinct / self.cycle.count(at) for at, part in enumerate(self.parts))
        return cycles if cycles == math.inf else max(1, math.floor(cycles)) * len(self.cycle)

    @property
    def turns_each(self) -> float:
        return len(self.cycle) / sum(1 / self.parts[at].source.turns_each for at in self.cycle)

    def locate(self, index: int) -> tuple[Prompts, int]:
        lap, place = divmod(index, len(self.cycle))
        part = self.cycle[place]
        return self.parts[part], lap * self.cycle.count(part) + self.cycle[:place].count(part)

    def request(self, seed: int, index: int) -> Request:
        part, own = self.locate(index)
        return replace(part.request(own, 0), kind=part.name)


@dataclass(frozen=True)
class Draw:
    """The next `count` requests of a workload, made as they are asked for."""

    prompts: Prompts
    first_index: int
    first_id: int
    count: int
    # With one, each request gets a seed of its own.
    seed: int | None = None
    backwards: bool = False

    def __len__(self) -> int:
        return self.count

    @property
    def period(self) -> int:
        return len(self.prompts.source.cycle) if isinstance(self.prompts.source, Mix) else 1

    def of_part(self, part: Prompts) -> "Draw":
        """The stretch of that part that it covers."""

        def next_index(start: int) -> int:
            return next(
                own for found, own in map(self.prompts.locate, itertools.count(start)) if found is part
            )

        first, end = next_index(self.first_index), next_index(self.first_index + self.count)
        return Draw(part, first, self.first_id, end - first)

    def apart_from_repeats(self, request: Request, part: Prompts, index: int, reuse: int = 0) -> Request:
        """Each pass through a part's prompts has a prefix cache of its own, so no prompt meets itself there.

        `index` is the request's number in that part, and `reuse` how often the padding has sent it before.
        """
        if part.source.distinct == math.inf:
            return request
        lap = int((index - self._first_indices[part.name]) // part.source.distinct)
        return replace(request, cache=f"r{lap}.{reuse}") if lap or reuse else request

    @functools.cached_property
    def _first_indices(self) -> dict[str, int]:
        """By part: the number there of its first request in this draw."""
        return {part.name: self.of_part(part).first_index for part in self.prompts.parts}

    def __iter__(self) -> Iterator[Request]:
        return map(self.__getitem__, range(self.count))

    def __getitem__(self, at: int) -> Request:
        at, first = self.count - 1 - at if self.backwards else at, self.first_index
        if isinstance(source := self.prompts.source, TraceSource):  # Every draw begins at its first row.
            first = (first + self.prompts.skip) * len(source.trace) - self.prompts.skip
        request = self.prompts.request(first + at, self.first_id + at)
        request = self.apart_from_repeats(request, *self.prompts.locate(first + at))
        return request if self.seed is None else replace(request, seed=self.seed + at)


@dataclass(frozen=True)
class Padding:
    """Requests for the lead-in and the tail around a draw. Their ids are negative.

    They come from the far end of the workload, so they use up no prompt that a round would judge, and none
    is one of the draw's own, which it would put in the prefix cache.
    """

    draw: Draw

    def __len__(self) -> int:
        return MOST_PADDING

    def __getitem__(self, at: int) -> Request:
        draw, index = self.draw, self.index(at)
        request = draw.prompts.request(index, -1 - draw.first_id * MOST_PADDING - at)
        return draw.apart_from_repeats(request, *draw.prompts.locate(index), self.reuse(at))

    @property
    def _spare(self) -> int:
        """How many prompts the draw leaves. 0 if it takes them all, or if they never run out."""
        spare = self.draw.prompts.source.distinct - self.draw.count
        return int(spare) if 0 < spare < math.inf else 0

    def index(self, at: int) -> int:
        draw = self.draw
        index = -1 - draw.prompts.skip - 4 * draw.first_index - at
        return (
            draw.first_index + draw.count + (index - draw.first_index) % self._spare if self._spare else index
        )

    def reuse(self, at: int) -> int:
        return at // self._spare if self._spare else 0
