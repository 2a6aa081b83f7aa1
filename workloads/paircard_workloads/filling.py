"""Prompts of a given length: a passage, from the user's documents or built in, and then a task."""

import hashlib
import math
import re
from dataclasses import dataclass
from typing import Protocol, Self

from paircard_loadgen import InputError, Request
from paircard_workloads.builtin.sized import prose
from paircard_workloads.builtin.synthetic import Synthetic
from paircard_workloads.sources import FileSource, varied

DEFAULT_INSTRUCTION = "Summarise the text above."
# What common tokenizers take for about one token. Only the server's count is ever reported.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\S")
_SAMPLE_CHARACTERS, TEMPLATE_TOKENS = 200_000, 40


def about_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


class Filler(Protocol):
    @property
    def kinds_cycle(self) -> int: ...

    def passage(self, key: str, start: int, tokens: int) -> str:
        """A stretch of the text that the key picks."""

    def task(self, seed: int, index: int) -> Request: ...


@dataclass(frozen=True)
class BuiltInFiller:
    """Its tasks do not refer to the passage, so a longer prompt gives a draft nothing more to copy."""

    tasks: Synthetic

    @property
    def kinds_cycle(self) -> int:
        return self.tasks.kinds_cycle

    def passage(self, key: str, start: int, tokens: int) -> str:
        return prose(f"{key}/{start}", tokens)

    def task(self, seed: int, index: int) -> Request:
        return self.tasks.request(seed, index)


@dataclass(frozen=True)
class Documents:
    text: str
    characters_a_token: float
    instruction: str
    kinds_cycle = 1

    @classmethod
    def of(cls, file: FileSource, longest: int, instruction: str | None) -> Self:
        text = "\n\n".join(row.plain_text for row in file.content.rows) + "\n\n"
        size = len(sample := text[:_SAMPLE_CHARACTERS]) / max(1, about_tokens(sample))
        if len(text) < longest * size:
            raise InputError(
                f"{file.name} holds about {len(text) / size:,.0f} tokens, and a prompt of {longest:,} would "
                "repeat them, which flatters a draft. Add text, or lower prompt_tokens."
            )
        return cls(text, size, instruction or DEFAULT_INSTRUCTION)

    def passage(self, key: str, start: int, tokens: int) -> str:
        drawn = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])
        first = (drawn + round(start * self.characters_a_token)) % len(self.text)
        end = first + round(tokens * self.characters_a_token)
        cut = self.text[first:end] + self.text[: max(0, end - len(self.text))]
        return re.sub(r"\A\S{0,30}\s", "", cut)

    def task(self, seed: int, index: int) -> Request:
        return Request(0, "", "document", self.instruction, 0)


@dataclass(frozen=True)
class FilledSource:
    filler: Filler
    tokens: int
    spread: float
    distinct = math.inf
    turns_each = 1

    @property
    def kinds_cycle(self) -> int:
        return self.filler.kinds_cycle

    @property
    def longest_tokens(self) -> int:
        return math.ceil(self.tokens * (1 + self.spread)) + TEMPLATE_TOKENS

    def request(self, seed: int, index: int) -> Request:
        task, key = self.filler.task(seed, index), f"{seed}/{index}/{self.tokens}"
        room = max(0, varied(self.tokens, self.spread, key) - about_tokens(task.prompt))
        return Request(0, "", task.kind, f"{self.filler.passage(key, 0, room)}\n\n{task.prompt}".lstrip(), 0)
