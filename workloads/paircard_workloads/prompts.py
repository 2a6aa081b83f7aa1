"""A workload as it is sent: where its prompts come from, their lengths, and what they begin with."""

import functools
import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import prose
from paircard_workloads.images import SeededImages, image_urls
from paircard_workloads.seeded import permutation, uniform, varied_length
from paircard_workloads.sources import FileSource, Source
from paircard_workloads.traces import TraceSource

DEFAULT_MAX_TOKENS = 256
# A drawn output limit lies within this share of the usual one.
DRAWN_SPREAD = 0.5
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_cached_prose = functools.lru_cache(maxsize=1024)(prose)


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
    """A workload's endless sequence of requests. Any of them can be made from its index, in any process."""

    name: str
    seed: int
    max_tokens: int
    source: Source
    # Each request's max_tokens is uniformly distributed within this share of the given one.
    length_spread: float = 0.0
    # The length of a shared prefix, and the number of different prefixes that take turns.
    prefix_tokens: int = 0
    prefixes: int = 1
    # This many prompts are left out at the start.
    skip: int = 0
    # If it is given, this replaces the recorded think times.
    think_s: float | None = None
    origins: tuple[Origin, ...] = ()
    # Whether its kinds are the user's own words, which a private result leaves out.
    secret_kinds: bool = False
    # Whether output limits are drawn around max_tokens. Equal ones gather requests into unrealistic convoys.
    draws_limits: bool = False
    # The LoRA adapters to which its requests go. Each stands here as often as its share says.
    models: tuple[str, ...] = ()
    images: SeededImages | None = None

    @property
    def parts(self) -> Sequence["Prompts"]:
        """A mix's workloads, or just this one."""
        return self.source.parts if isinstance(self.source, Mix) else [self]

    @property
    def sha256(self) -> str | None:
        """SHA-256 of this workload's input files, or None if it has none."""
        hashes = [origin.sha256 for part in self.parts for origin in part.origins]
        if len(hashes) > 1:
            return hashlib.sha256("".join(hashes).encode()).hexdigest()
        return hashes[0] if hashes else None

    def locate(self, index: int) -> tuple["Prompts", int]:
        """The part that a request comes from, and its index in that part."""
        return self.source.locate(index) if isinstance(self.source, Mix) else (self, index)

    def label_as_mix(self, part: "Prompts", request: Request) -> Request:
        """Labels a part's request as one of this mix."""
        return request if part is self else replace(request, workload=self.name, kind=part.name)

    def public_kind(self, kind: str) -> str:
        """The label under which a private result shows this kind."""
        if not (self.secret_kinds and self.file):
            return kind
        return f"kind {self.file.kinds[kind] + 1}" if len(self.file.kinds) > 1 else "file"

    @property
    def file(self) -> FileSource | None:
        return self.source if isinstance(self.source, FileSource) else None

    def prompts_to_skip(self, next_index: int, count: int, played: int) -> int:
        """How many prompts a cell leaves out before a round of `count`, to go on with the kind that is due.

        Kinds come in a fixed cycle and the cells draw in turn, so a small cell might meet the same few in
        every round. `played` is how many requests its earlier rounds had.
        """
        cycle = self.source.kinds_cycle
        return (played - next_index) % cycle if count % cycle else 0

    @property
    def changes(self) -> dict[str, int]:
        """How many of its file's rows are not sent as they are written, by the phrase that tells how."""
        if not self.file:
            return {}
        content = self.file.content
        unlimited = sum(not content.rows[row].max_tokens for row in content.played) if content.is_log else 0
        phrase = f"with an output limit of {self.max_tokens:,} (max_tokens), since none is logged"
        return content.changes | ({phrase: unlimited} if unlimited else {})

    def changes_in_words(self) -> str:
        """It quotes nothing of the file, and is empty if every request is sent as it is written."""
        if not self.file:
            return ""
        name, content = self.file.name, self.file.content
        sentences = []
        if ways := "; ".join(f"{count:,} {how}" for how, count in self.changes.items()):
            sentences.append(
                f"Of {len(content.played):,} requests taken from {name}, these are sent changed: {ways}."
            )
        if content.without_prompt:
            sentences.append(
                f"{content.without_prompt:,} row(s) of {name} have no prompt that can be sent, so their load "
                "is missing."
            )
        models = {content.rows[row].model for row in content.played} - {None}
        if content.is_log and len(models) > 1 and not self.models:
            sentences.append(f"{name} names {len(models):,} models: all but adapters go to the served one.")
        return " ".join(sentences)

    def rows(self) -> Iterator[Request]:
        """The rows of its prompt files."""
        for part in self.parts:
            if part.file:
                yield from part.file.content.rows

    @property
    def has_images(self) -> bool:
        """Seeded ones, or a row's own."""
        return any(part.images for part in self.parts) or any(any(image_urls(row)) for row in self.rows())

    @property
    def states_every_temperature(self) -> bool:
        """Whether each of its requests is a row that has a temperature of its own."""
        are_rows = all(part.file for part in self.parts)
        return are_rows and all("temperature" in (row.sampling or {}) for row in self.rows())

    @property
    def longest_answer(self) -> int:
        spread = DRAWN_SPREAD if self.draws_limits else self.length_spread
        return math.ceil(self.max_tokens * (1 + spread))

    def longest_rows(self) -> Iterator[tuple[str, Request]]:
        """Yields each row of its file with its place, as it is sent, with the highest output limit."""
        if not self.file:
            return
        content = self.file.content
        for index, (place, row) in enumerate(zip(content.places, content.rows, strict=True)):
            request = replace(row, max_tokens=row.max_tokens or self.longest_answer)
            yield f"{self.file.name}, {place}", self._completed(request, index, is_probe=True)

    def sample(self) -> Request:
        """A request like those of a load, with the highest possible output limit."""
        request = self.source.request(self.seed, 0)
        request = replace(request, max_tokens=request.max_tokens or self.longest_answer)
        return self._completed(request, 0, is_probe=True)

    @property
    def context_tokens(self) -> int | None:
        """About the context that its longest request needs, without images. None for a file's rows."""
        prompt_tokens = self.source.longest_tokens
        if prompt_tokens is None:
            return None
        # A trace's length already includes the answer.
        answer_tokens = 0 if isinstance(self.source, TraceSource) else self.longest_answer
        return self.prefix_tokens + prompt_tokens + answer_tokens

    def request(self, index: int, request_id: int) -> Request:
        index += self.skip
        request = self.source.request(self.seed, index)
        max_tokens = request.max_tokens or self._output_limit(index)
        request = replace(request, id=request_id, workload=self.name, max_tokens=max_tokens)
        if self.think_s is not None and request.turn > 1:
            request = replace(request, think_s=self.think_s)
        return self._completed(request, index)

    def _completed(self, request: Request, index: int, is_probe: bool = False) -> Request:
        """With its adapter, images and prefix. All turns of a conversation have those of its first.

        Probes share images that no load has, so they leave the server's cache of images cold.
        """
        index -= max(0, request.turn - 1)
        if self.models:
            # Each lap has its own order, or else an adapter would always meet the same kinds of prompt.
            lap, position = divmod(index, len(self.models))
            shuffle = permutation(f"{self.seed}/models/{lap}", len(self.models))
            request = replace(request, model=self.models[shuffle(position)])
        if self.images:
            request = self.images.added_to(
                request, "probe" if is_probe else f"{self.seed}/{self.name}/{index}"
            )
        return self._with_prefix(request, index)

    def _output_limit(self, index: int) -> int:
        if not self.draws_limits:
            return varied_length(self.max_tokens, self.length_spread, f"{self.seed}/{index}/output")
        # These are antithetic pairs: neighbours lie equally far above and below the mean. Steps of the golden
        # ratio spread the distances evenly. So even a load of four requests has about the usual mean.
        pair, is_second = divmod(index, 2)
        offset = 2 * ((uniform(f"{self.seed}/output") + pair * _GOLDEN_RATIO) % 1) - 1
        if is_second:
            offset = -offset
        return max(1, round(self.max_tokens * (1 + DRAWN_SPREAD * offset)))

    def _with_prefix(self, request: Request, index: int) -> Request:
        if not self.prefix_tokens:
            return request
        prefix = _cached_prose(f"{self.seed}/prefix {index % self.prefixes}", self.prefix_tokens)
        if not request.messages:
            return replace(request, prompt=f"{prefix} {request.prompt}")
        first, *others = request.messages
        content: Any = first.get("content") or ""
        if isinstance(content, list):
            content = [{"type": "text", "text": prefix}, *content]
        else:
            content = f"{prefix} {content}"
        return replace(request, messages=[first | {"content": content}, *others])


@dataclass(frozen=True)
class Mix:
    """Workloads that take turns in a fixed cycle. A request's kind is its part's name."""

    parts: Sequence[Prompts]
    # The number of the part that gives each request of a cycle.
    cycle: Sequence[int]
    longest_tokens = None
    # Its rounds are whole cycles already.
    kinds_cycle = 1

    @property
    def distinct(self) -> float:
        cycles = min(
            part.source.distinct / self.cycle.count(number) for number, part in enumerate(self.parts)
        )
        if cycles == math.inf:
            return math.inf
        return max(1, math.floor(cycles)) * len(self.cycle)

    @property
    def mean_turns(self) -> float:
        conversations_in_a_cycle = sum(1 / self.parts[number].source.mean_turns for number in self.cycle)
        return len(self.cycle) / conversations_in_a_cycle

    def locate(self, index: int) -> tuple[Prompts, int]:
        """The part that a request comes from, and its index in that part."""
        lap, position = divmod(index, len(self.cycle))
        number = self.cycle[position]
        return self.parts[number], lap * self.cycle.count(number) + self.cycle[:position].count(number)

    def request(self, seed: int, index: int) -> Request:
        part, part_index = self.locate(index)
        return replace(part.request(part_index, request_id=0), kind=part.name)
