"""A trace's rows as requests. It has no text, so a filler supplies it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import SENTENCE_TOKENS, prose
from paircard_workloads.files.trace import Trace
from paircard_workloads.filling import TEMPLATE_TOKENS, Filler, about_tokens

_BLOCK_TOKENS = 512
# Many prompts share their first blocks, so the text of the later ones is picked by this one.
_PICKING_BLOCK = 2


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
        passage = " ".join(self._blocks(f"{seed}/{lap}", row, tokens - about_tokens(task.prompt)))
        return Request(0, "", task.kind, f"{passage}\n\n{task.prompt}".lstrip(), output)

    def _blocks(self, key: str, row: int, tokens: int) -> Iterator[str]:
        """Blocks of one id have one text. Others part in their first sentence."""
        shared, names = self.trace.blocks(row), list[str]()
        for at, start in enumerate(range(0, tokens, _BLOCK_TOKENS)):
            names.append(f"{key}/{shared[at]}" if at < len(shared) else f"{key}/row {row}/{at}")
            size = min(_BLOCK_TOKENS, tokens - start)
            yield prose(names[at], min(size, SENTENCE_TOKENS))
            if size > SENTENCE_TOKENS:
                yield self.filler.passage(names[min(at, _PICKING_BLOCK)], start, size - SENTENCE_TOKENS)
