"""A trace's rows as requests. It has no text, so a filler supplies it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import SENTENCE_TOKENS, prose
from paircard_workloads.files.trace import Trace
from paircard_workloads.filling import TEMPLATE_TOKENS, Filler, about_tokens

# A prompt's text is made in spans of at most this many tokens.
_SPAN_TOKENS = 512
# Many prompts share their beginning, so the text of the later spans is picked by the one that has this token.
_PICKING_TOKEN = 1024


@dataclass(frozen=True)
class TraceSource:
    """Its rows, over and over. Each lap has other text."""

    trace: Trace
    speed: float
    filler: Filler
    # Ceilings on the trace's lengths.
    most_prompt_tokens: int | None
    most_output_tokens: int | None
    distinct = math.inf
    turns_each = 1
    kinds_cycle = 1

    def _lengths(self, row: int) -> tuple[int, int]:
        prompt, output = self.trace.prompt_tokens[row], self.trace.output_tokens[row]
        return min(prompt, self.most_prompt_tokens or prompt), min(output, self.most_output_tokens or output)

    @property
    def longest_tokens(self) -> int:
        """With its answer."""
        return max(sum(self._lengths(row)) for row in range(len(self.trace))) + TEMPLATE_TOKENS

    def request(self, seed: int, index: int) -> Request:
        lap, row = divmod(index, len(self.trace))
        task, (tokens, output) = self.filler.task(seed, index), self._lengths(row)
        passage = " ".join(self._texts(f"{seed}/{lap}", row, tokens - about_tokens(task.prompt)))
        return Request(0, "", task.kind, f"{passage}\n\n{task.prompt}".lstrip(), output)

    def _texts(self, key: str, row: int, tokens: int) -> Iterator[str]:
        """Spans of one name have one text. Others part in their first sentence."""
        spans, picking = list(self._spans(row, tokens)), ""
        ends = [start for start, _ in spans[1:]] + [tokens]
        for (start, name), end in zip(spans, ends, strict=False):
            if start <= _PICKING_TOKEN:
                picking = name
            yield prose(f"{key}/{name}", min(end - start, SENTENCE_TOKENS))
            if end - start > SENTENCE_TOKENS:
                yield self.filler.passage(f"{key}/{picking}", start, end - start - SENTENCE_TOKENS)

    def _spans(self, row: int, tokens: int) -> Iterator[tuple[int, str]]:
        """The first token and the name of each.

        A block of 16 tokens would be nearly all first sentence. Traces number new blocks as they come, so
        small blocks with consecutive ids form one span: two prompts cannot part within it.
        """
        ids, size = self.trace.blocks(row), self.trace.block_tokens
        hashed = min(tokens, len(ids) * size)
        for at, start in enumerate(range(0, hashed, size)):
            if start % _SPAN_TOKENS < size or ids[at] != ids[at - 1] + 1:
                yield start, str(ids[at])
        for start in range(hashed, tokens, _SPAN_TOKENS):
            yield start, f"row {row}/{start // size}"
