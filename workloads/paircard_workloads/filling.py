"""Prompts of a given length: a passage, from the user's documents or built in, and then a task."""

import hashlib
import math
import re
from dataclasses import dataclass
from typing import Protocol, Self

from paircard_loadgen import InputError, Request
from paircard_workloads.builtin.sized import prose
from paircard_workloads.builtin.synthetic import Synthetic
from paircard_workloads.seeded import varied_length
from paircard_workloads.sources import FileSource, longest_varied_prompt

_DEFAULT_INSTRUCTION = "Summarise the text above."
# Common tokenizers make about one token of each match. Only the server's count is ever reported.
_TOKEN = re.compile(r"[A-Za-z]{1,8}|\S")
# The characters in a token are estimated from this many of the documents' first ones.
_SAMPLE_CHARACTERS = 200_000
_CUT_FIRST_WORD = re.compile(r"\A\S{0,30}\s")


def estimate_tokens(text: str) -> int:
    return len(_TOKEN.findall(text))


def passage_then_task(passage: str, task: Request, max_tokens: int = 0) -> Request:
    prompt = f"{passage}\n\n{task.prompt}".lstrip()
    return Request(id=0, workload="", kind=task.kind, prompt=prompt, max_tokens=max_tokens)


class Filler(Protocol):
    """Supplies the text of prompts of which only the length is given."""

    @property
    def kinds_cycle(self) -> int:
        """How many tasks in a row have each kind once."""

    def passage(self, key: str, start: int, tokens: int) -> str:
        """The key picks a text, and the passage begins `start` tokens into it."""

    def task(self, seed: int, index: int) -> Request:
        """The instruction that follows the passage."""


@dataclass(frozen=True)
class BuiltInFiller:
    """Generated prose. The tasks do not refer to it, so a longer prompt gives a draft no more to copy."""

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
    """Passages that are cut from the text of a user's file."""

    text: str
    characters_per_token: float
    instruction: str
    kinds_cycle = 1

    @classmethod
    def of(cls, file: FileSource, longest: int, instruction: str | None) -> Self:
        """`longest` is the number of tokens in the longest prompt that is to be cut."""
        text = "\n\n".join(row.plain_text for row in file.content.rows) + "\n\n"
        sample = text[:_SAMPLE_CHARACTERS]
        characters_per_token = len(sample) / max(1, estimate_tokens(sample))
        if len(text) < longest * characters_per_token:
            raise InputError(
                f"{file.name} holds about {len(text) / characters_per_token:,.0f} tokens, and a prompt of "
                f"{longest:,} would repeat them, which flatters a draft. Add text, or lower prompt_tokens."
            )
        return cls(text, characters_per_token, instruction or _DEFAULT_INSTRUCTION)

    def passage(self, key: str, start: int, tokens: int) -> str:
        origin = int.from_bytes(hashlib.sha256(key.encode()).digest()[:8])
        first = (origin + round(start * self.characters_per_token)) % len(self.text)
        end = first + round(tokens * self.characters_per_token)
        # A passage that passes the end of the text goes on at its beginning.
        wrapped = max(0, end - len(self.text))
        return _CUT_FIRST_WORD.sub("", self.text[first:end] + self.text[:wrapped])

    def task(self, seed: int, index: int) -> Request:
        return Request(id=0, workload="", kind="document", prompt=self.instruction, max_tokens=0)


@dataclass(frozen=True)
class FilledSource:
    """Prompts of about a given length, with a filler's text."""

    filler: Filler
    tokens: int
    spread: float
    distinct = math.inf
    mean_turns = 1

    @property
    def kinds_cycle(self) -> int:
        return self.filler.kinds_cycle

    @property
    def longest_tokens(self) -> int:
        return longest_varied_prompt(self.tokens, self.spread)

    def request(self, seed: int, index: int) -> Request:
        task = self.filler.task(seed, index)
        key = f"{seed}/{index}/{self.tokens}"
        passage_tokens = max(0, varied_length(self.tokens, self.spread, key) - estimate_tokens(task.prompt))
        return passage_then_task(self.filler.passage(key, start=0, tokens=passage_tokens), task)
