"""Where a workload's prompts come from. Each kind of traffic is one Source."""

import hashlib
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from paircard_loadgen import Api, InputError, Request
from paircard_workloads.builtin.sized import sized_prompt
from paircard_workloads.builtin.synthetic import permutation
from paircard_workloads.files.reader import PromptFile, read_prompt_file


class Source(Protocol):
    @property
    def distinct(self) -> float:
        """No prompt repeats before this many."""

    @property
    def longest_tokens(self) -> int | None:
        """About the length of its longest prompt, with a chat template. None: only a tokenizer can tell."""

    def request(self, seed: int, index: int) -> Request:
        """It follows from these two alone. The caller fills in its id, its workload and a max_tokens of 0."""


@dataclass(frozen=True)
class ProseSource:
    tokens: int
    spread: float
    distinct = math.inf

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

    @classmethod
    def read(cls, path: Path, api: Api, shuffled: bool) -> Self:
        content = read_prompt_file(path)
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
        return cls(path.name, content, shuffled)

    @property
    def distinct(self) -> int:
        return len(self.content.rows)

    def request(self, seed: int, index: int) -> Request:
        at = index % self.distinct
        return self.content.rows[permutation(str(seed), self.distinct)(at) if self.shuffled else at]


def varied(mean: int, spread: float, key: str) -> int:
    """A length that lies evenly within that share of the mean, and is the same for the same key."""
    draw = int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) / 2**32 if spread else 0
    return max(1, round(mean * (1 + spread * (2 * draw - 1))))
