"""Where a workload's prompts come from. Each kind of traffic is one Source."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from paircard_loadgen import CODECS, Api, InputError, Request
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.files.logs.bodies import AS_CHAT
from paircard_workloads.files.reader import PromptFile, read_prompt_file
from paircard_workloads.mixes import interleaved, weighted_cycle
from paircard_workloads.seeded import permutation, uniform, varied_length

# A chat template adds about this many tokens to a prompt.
TEMPLATE_TOKENS = 40
_LONGEST_KINDS_CYCLE = 64


class Source(Protocol):
    @property
    def distinct(self) -> float:
        """How many prompts it gives before one repeats."""

    @property
    def longest_tokens(self) -> int | None:
        """About the tokens of its longest prompt with a chat template. None if only a tokenizer can tell."""

    @property
    def mean_turns(self) -> float:
        """The mean number of turns of its conversations, or 1 if it has none. Turns follow each other."""

    @property
    def kinds_cycle(self) -> int:
        """How many prompts in a row have each kind's share, or nearly. It is 1 if no short stretch has."""

    def request(self, seed: int, index: int) -> Request:
        """The request follows from the seed and the index alone.

        The caller fills in its id and its workload, and its `max_tokens` if that is 0.
        """


def longest_varied_prompt(tokens: int, spread: float) -> int:
    """The most tokens of a prompt whose length varies by `spread` around `tokens`, with its chat template."""
    return math.ceil(tokens * (1 + spread)) + TEMPLATE_TOKENS


@dataclass(frozen=True)
class ProseSource:
    """Generated prose of about a given length."""

    tokens: int
    spread: float
    distinct = math.inf
    mean_turns = 1
    kinds_cycle = 1

    @property
    def longest_tokens(self) -> int:
        return longest_varied_prompt(self.tokens, self.spread)

    def request(self, seed: int, index: int) -> Request:
        length = varied_length(self.tokens, self.spread, f"{seed}/{index}/prompt")
        prompt = sized_prompt(f"{seed}/{index}", length)
        return Request(id=0, workload="", kind="prose", prompt=prompt, max_tokens=0)


@dataclass(frozen=True)
class FileSource:
    """The rows of a user's file, over and over."""

    # The file's name is shown in results, so it has no folder.
    name: str
    content: PromptFile
    shuffled: bool
    longest_tokens = None
    _order_by_seed: dict[int, list[int]] = field(default_factory=dict, compare=False)

    @classmethod
    def read(
        cls, path: Path, api: Api, shuffled: bool, sessions: bool = False, own_sampling: bool = True,
        field_paths: Mapping[str, str] | None = None,
    ) -> Self:  # fmt: skip
        content = read_prompt_file(path, sessions, row_sampling=own_sampling, field_paths=field_paths)
        content = sent_by(api, content, path)
        notes = [*content.notes, *_notes_on_row_settings(content.rows)]
        return cls(name=path.name, content=replace(content, notes=notes), shuffled=shuffled)

    @property
    def distinct(self) -> int:
        return len(self.content.rows)

    @cached_property
    def mean_turns(self) -> float:
        return self.distinct / sum(row.turn <= 1 for row in self.content.rows)

    @cached_property
    def kinds(self) -> dict[str, int]:
        """The number of each kind, in the order in which the kinds first occur."""
        kinds = dict.fromkeys(row.kind for row in self.content.rows)
        return {kind: number for number, kind in enumerate(kinds)}

    @cached_property
    def kinds_cycle(self) -> int:
        counts = Counter(row.kind for row in self.content.rows)
        if not self.shuffled or self.mean_turns > 1 or len(counts) > _LONGEST_KINDS_CYCLE:
            return 1
        length = len(weighted_cycle(tuple(counts.values())))
        return length if 0 < length <= _LONGEST_KINDS_CYCLE else 1

    def request(self, seed: int, index: int) -> Request:
        rows = self.content.rows
        position = index % len(rows)
        if not self.shuffled:
            return rows[position]
        if len(self.kinds) == 1 and self.mean_turns == 1:
            return rows[permutation(str(seed), len(rows))(position)]
        if seed not in self._order_by_seed:
            self._order_by_seed[seed] = self._stratified_order(seed)
        return rows[self._order_by_seed[seed][position]]

    def _stratified_order(self, seed: int) -> list[int]:
        """A shuffle that keeps each conversation together, and gives any stretch each kind's share."""
        rows = self.content.rows
        # A conversation is a range of rows. A prompt that stands alone counts as one.
        conversations_by_kind: list[list[range]] = [[] for _ in self.kinds]
        starts = [index for index, row in enumerate(rows) if row.turn <= 1]
        for start, end in itertools.pairwise([*starts, len(rows)]):
            conversations_by_kind[self.kinds[rows[start].kind]].append(range(start, end))
        for conversations in conversations_by_kind:
            conversations.sort(key=lambda conversation: uniform(f"{seed}/{conversation.start}"))
        order = interleaved(
            counts=[len(conversations) for conversations in conversations_by_kind],
            offsets=[uniform(f"{seed}/{kind}") for kind in self.kinds],
        )
        return [index for kind, rank in order for index in conversations_by_kind[kind][rank]]


def sent_by(api: Api, content: PromptFile, path: Path) -> PromptFile:
    """Refuses a row that the API cannot take. A completion that goes to its own API is not changed."""
    codec = CODECS[api]
    for row, place in zip(content.rows, content.places, strict=True):
        if thing := codec.cannot_say(row.messages or [], row.extra or {}):
            raise InputError(
                f"{path}: {place} has {thing}, which the {api} API cannot take. Remove it, or use chat."
            )
    if codec.takes_conversations:
        return content
    for row, place in zip(content.rows, content.places, strict=True):
        if row.messages or row.extra:
            raise InputError(
                f"{path}: {place} is a conversation or has tools, which the completions API cannot take. "
                "Use the chat API."
            )
    return replace(content, changes={how: count for how, count in content.changes.items() if how != AS_CHAT})


def _notes_on_row_settings(rows: list[Request]) -> Iterator[str]:
    if count := sum(row.max_tokens > 0 for row in rows):
        yield f"{count} of {len(rows)} rows set their own max_tokens, which stands."
    if count := sum(row.stop is not None for row in rows):
        yield f"{count} of {len(rows)} rows set their own stop strings, in place of any others."
    if count := sum(row.sampling is not None or row.seed is not None for row in rows):
        yield f"{count} of {len(rows)} rows set their own sampling or seed, which stands."
