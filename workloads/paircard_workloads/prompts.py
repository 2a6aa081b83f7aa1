"""A workload as it is sent: where its prompts come from, their lengths, and what they begin with."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import prose
from paircard_workloads.sources import FileSource, Source, varied

DEFAULT_MAX_TOKENS = 256
_MOST_PADDING = 10**8
_prefix = functools.lru_cache(maxsize=1024)(prose)


def name_of_file(path: str) -> str:
    return Path(Path(path).name.removesuffix(".gz")).stem or "file"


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

    @property
    def file(self) -> FileSource | None:
        return self.source if isinstance(self.source, FileSource) else None

    def longest_rows(self) -> Iterator[tuple[str, Request]]:
        """Where each row of its file stands, and the row as it is sent at its longest."""
        stretched = round(self.max_tokens * (1 + self.length_spread))
        if file := self.file:
            for at, (place, row) in enumerate(zip(file.content.places, file.content.rows, strict=True)):
                row = replace(row, max_tokens=row.max_tokens or stretched)
                yield f"{file.name}, {place}", self._prefixed(row, at)

    @property
    def context_tokens(self) -> int | None:
        """About what its longest request needs. A file's prompts are counted by a tokenizer instead."""
        prompt, answer = self.source.longest_tokens, math.ceil(self.max_tokens * (1 + self.length_spread))
        return None if prompt is None else self.prefix_tokens + prompt + answer

    def request(self, index: int, request_id: int) -> Request:
        index += self.skip
        made = self.source.request(self.seed, index)
        limit = made.max_tokens or varied(self.max_tokens, self.length_spread, f"{self.seed}/{index}/output")
        return self._prefixed(replace(made, id=request_id, workload=self.name, max_tokens=limit), index)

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

    def __getitem__(self, at: int) -> Request:
        at = self.count - 1 - at if self.backwards else at
        request = self.prompts.request(self.first_index + at, self.first_id + at)
        return request if self.seed is None else replace(request, seed=self.seed + at)


@dataclass(frozen=True)
class Padding:
    """Requests for the lead-in and the tail around a draw. Their ids are negative.

    They come from the far end of the workload, so they use up no prompt that a round would judge, and none
    is one of the draw's own, which it would put in the prefix cache.
    """

    draw: Draw

    def __len__(self) -> int:
        return _MOST_PADDING

    def __getitem__(self, at: int) -> Request:
        draw = self.draw
        index = -1 - draw.prompts.skip - 4 * draw.first_index - at
        others = draw.prompts.source.distinct - draw.count
        if 0 < others < math.inf:
            index = draw.first_index + draw.count + (index - draw.first_index) % int(others)
        return draw.prompts.request(index, -1 - draw.first_id * _MOST_PADDING - at)
