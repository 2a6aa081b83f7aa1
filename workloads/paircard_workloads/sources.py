"""Where a workload's prompts come from. Each kind of traffic is one Source."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

from paircard_loadgen import Api, InputError, Request
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.builtin.synthetic import permutation
from paircard_workloads.files.reader import PromptFile, read_prompt_file
from paircard_workloads.mixes import cycle_of, fraction, interleaved

_LONGEST_CYCLE = 64


class Source(Protocol):
    @property
    def distinct(self) -> float:
        """No prompt repeats before this many."""

    @property
    def longest_tokens(self) -> int | None:
        """About the length of its longest prompt, with a chat template. None: only a tokenizer can tell."""

    @property
    def turns_each(self) -> float:
        """The mean length of its conversations, whose turns follow each other. 1 if it has none."""

    @property
    def kinds_cycle(self) -> int:
        """So many prompts in a row have each kind's share, or nearly. 1 if no short stretch has."""

    def request(self, seed: int, index: int) -> Request:
        """It follows from these two alone. The caller fills in its id, its workload and a max_tokens of 0."""


@dataclass(frozen=True)
class ProseSource:
    tokens: int
    spread: float
    distinct = math.inf
    turns_each = 1
    kinds_cycle = 1

    @property
    def longest_tokens(self) -> int:
        return math.ceil(self.tokens * (1 + self.spread)) + 40

    def request(self, seed: int, index: int) -> Request:
        length = varied(self.tokens, self.spread, f"{seed}/{index}/prompt")
        return Request(0, "", "prose", sized_prompt(f"{seed}/{index}", length), 0)


@dataclass(frozen=True)
class FileSource:
    # Without its folder, since it is shown in results.
    name: str
    content: PromptFile
    shuffled: bool
    longest_tokens = None
    _orders: dict[int, list[int]] = field(default_factory=dict, compare=False)

    @classmethod
    def read(
        cls, path: Path, api: Api, shuffled: bool, sessions: bool = False, own_sampling: bool = True
    ) -> Self:
        content = read_prompt_file(path, sessions, own_sampling)
        for row, place in zip(content.rows, content.places, strict=True):
            if api == "completions" and (row.messages or row.extra):
                raise InputError(
                    f"{path}: {place} is a conversation or has tools, which the completions API cannot take. "
                    "Use the chat API."
                )
        rows = len(content.rows)
        if own := sum(row.max_tokens > 0 for row in content.rows):
            content.notes.append(f"{own} of {rows} rows set their own max_tokens, which stands.")
        if own := sum(row.stop is not None for row in content.rows):
            content.notes.append(f"{own} of {rows} rows set their own stop strings, in place of any others.")
        if own := sum(row.sampling is not None or row.seed is not None for row in content.rows):
            content.notes.append(f"{own} of {rows} rows set their own sampling or seed, which stands.")
        return cls(path.name, content, shuffled)

    @property
    def distinct(self) -> int:
        return len(self.content.rows)

    @cached_property
    def turns_each(self) -> float:
        return self.distinct / sum(row.turn <= 1 for row in self.content.rows)

    @cached_property
    def kinds(self) -> dict[str, int]:
        """Numbered in the order in which they first come."""
        return {kind: at for at, kind in enumerate(dict.fromkeys(row.kind for row in self.content.rows))}

    @cached_property
    def kinds_cycle(self) -> int:
        counts = Counter(row.kind for row in self.content.rows)
        if not self.shuffled or self.turns_each > 1 or len(counts) > _LONGEST_CYCLE:
            return 1
        return length if 0 < (length := len(cycle_of(tuple(counts.values())))) <= _LONGEST_CYCLE else 1

    def request(self, seed: int, index: int) -> Request:
        at, rows = index % self.distinct, self.content.rows
        if not self.shuffled:
            return rows[at]
        if len(self.kinds) == 1 and self.turns_each == 1:
            return rows[permutation(str(seed), self.distinct)(at)]
        if seed not in self._orders:
            self._orders[seed] = self._balanced(seed)
        return rows[self._orders[seed][at]]

    def _balanced(self, seed: int) -> list[int]:
        """A shuffle that keeps each conversation together, and gives any stretch each kind's share."""
        rows, kinds = self.content.rows, [list[range]() for _ in self.kinds]
        openings = [at for at, row in enumerate(rows) if row.turn <= 1]
        for first, end in itertools.pairwise([*openings, len(rows)]):
            kinds[self.kinds[rows[first].kind]].append(range(first, end))
        for own in kinds:
            own.sort(key=lambda turns: fraction(f"{seed}/{turns.start}"))
        order = interleaved(list(map(len, kinds)), [fraction(f"{seed}/{kind}") for kind in self.kinds])
        return [at for kind, rank in order for at in kinds[kind][rank]]


def varied(mean: int, spread: float, key: str) -> int:
    """A length that lies evenly within that share of the mean, and is the same for the same key."""
    draw = fraction(key) if spread else 0
    return max(1, round(mean * (1 + spread * (2 * draw - 1))))
