"""A workload as it is sent: where its prompts come from, their lengths, and what they begin with."""

import dataclasses
import functools
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from paircard_loadgen import Api, InputError, Request
from paircard_workloads.builtin.sized import prose, sized_prompt
from paircard_workloads.builtin.synthetic import WORKLOADS, permutation

DEFAULT_MAX_TOKENS = 256
_prefix = functools.lru_cache(maxsize=1024)(prose)


def default_max_tokens(name: str) -> int:
    return WORKLOADS[name].max_tokens if name in WORKLOADS else DEFAULT_MAX_TOKENS


def name_of_file(path: str) -> str:
    return Path(Path(path).name.removesuffix(".gz")).stem or "file"


@dataclass(frozen=True)
class Prompts:
    """Any request can be made from its number alone, in any process."""

    name: str
    seed: int
    max_tokens: int
    # A user's own requests. Those with max_tokens 0 take the workload's.
    rows: Sequence[Request] = ()
    shuffled: bool = False
    # Asks for prose of this length in place of a built-in workload.
    prompt_tokens: int | None = None
    # Each request's two lengths lie evenly within this share of the given ones.
    length_spread: float = 0.0
    prefix_tokens: int = 0
    prefixes: int = 1
    # Leaves out this many at the start.
    skip: int = 0
    # Where the rows came from: the file's name without its folder, each row's line, and their hash.
    file: str | None = None
    places: Sequence[str] = ()
    sha256: str | None = None
    notes: Sequence[str] = ()

    def from_file(self, path: Path, api: Api) -> Self:
        from paircard_workloads.files.reader import read_prompt_file

        read = read_prompt_file(path)
        for row, place in zip(read.rows, read.places, strict=True):
            if api == "completions" and (row.messages or row.extra):
                raise InputError(
                    f"{path}: {place} is a conversation or has tools, which the completions API cannot take. "
                    "Use the chat API."
                )
        notes = list(read.notes)
        if own := sum(row.max_tokens > 0 for row in read.rows):
            notes.append(f"{own} of {len(read.rows)} rows set their own max_tokens, which stands.")
        if own := sum(row.stop is not None for row in read.rows):
            notes.append(
                f"{own} of {len(read.rows)} rows set their own stop strings, in place of any others."
            )
        return dataclasses.replace(
            self, rows=read.rows, file=path.name, places=read.places, sha256=read.sha256, notes=notes
        )

    def place(self, at: int) -> str:
        return f"{self.file}, {self.places[at]}"

    def longest(self, at: int) -> Request:
        """A row as it is sent at its longest."""
        row, stretched = self.rows[at], round(self.max_tokens * (1 + self.length_spread))
        return self._prefixed(replace(row, max_tokens=row.max_tokens or stretched), at)

    @property
    def distinct(self) -> float:
        """No prompt repeats before this many."""
        return len(self.rows) or (math.inf if self.prompt_tokens else WORKLOADS[self.name].distinct)

    @property
    def context_tokens(self) -> int | None:
        """About what its longest request needs. A file's prompts are counted by the server instead."""
        if self.rows:
            return None
        stretch, template = 1 + self.length_spread, 40
        prompt = (
            math.ceil(self.prompt_tokens * stretch) + template
            if self.prompt_tokens
            else WORKLOADS[self.name].prompt_tokens
        )
        return self.prefix_tokens + prompt + math.ceil(self.max_tokens * stretch)

    def request(self, index: int, request_id: int) -> Request:
        index += self.skip
        max_tokens = self._length(self.max_tokens, index, "output")
        if self.rows:
            at = index % len(self.rows)
            row = self.rows[permutation(str(self.seed), len(self.rows))(at) if self.shuffled else at]
            request = replace(row, id=request_id, workload=self.name, max_tokens=row.max_tokens or max_tokens)
        elif self.prompt_tokens:
            text = sized_prompt(f"{self.seed}/{index}", self._length(self.prompt_tokens, index, "prompt"))
            request = Request(request_id, self.name, "prose", text, max_tokens)
        else:
            request = WORKLOADS[self.name].request(self.seed, index, request_id, max_tokens)
        return self._prefixed(request, index)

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

    def _length(self, mean: int, index: int, which: str) -> int:
        if not self.length_spread:
            return mean
        draw = int.from_bytes(hashlib.sha256(f"{self.seed}/{index}/{which}".encode()).digest()[:4]) / 2**32
        return max(1, round(mean * (1 + self.length_spread * (2 * draw - 1))))


@dataclass(frozen=True)
class Draw:
    """The next `count` requests of a workload, made as they are asked for."""

    prompts: Prompts
    first_index: int
    first_id: int
    count: int

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, at: int) -> Request:
        return self.prompts.request(self.first_index + at, self.first_id + at)
