"""A trace's rows as requests. It has no text, so a filler supplies it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from paircard_loadgen import Request
from paircard_workloads.builtin.sized import SENTENCE_TOKENS, prose
from paircard_workloads.files.trace import Trace
from paircard_workloads.filling import Filler, estimate_tokens, passage_then_task
from paircard_workloads.sources import TEMPLATE_TOKENS

# A prompt's text is made in spans of at most this many tokens.
_SPAN_TOKENS = 512
# Many prompts share their beginning, so the span that holds this token picks the text of all later spans.
_PICKING_TOKEN = 1024


@dataclass(frozen=True)
class TraceSource:
    """The rows of a trace, over and over. Each lap has other text."""

    trace: Trace
    speed: float
    filler: Filler
    # These cap the trace's lengths.
    most_prompt_tokens: int | None
    most_output_tokens: int | None
    distinct = math.inf
    mean_turns = 1
    kinds_cycle = 1

    def _lengths(self, row: int) -> tuple[int, int]:
        """The tokens of that row's prompt and of its answer."""
        prompt = self.trace.prompt_tokens[row]
        output = self.trace.output_tokens[row]
        return min(prompt, self.most_prompt_tokens or prompt), min(output, self.most_output_tokens or output)

    @property
    def longest_tokens(self) -> int:
        """Unlike other sources, this counts the answer too."""
        return max(sum(self._lengths(row)) for row in range(len(self.trace))) + TEMPLATE_TOKENS

    def request(self, seed: int, index: int) -> Request:
        lap, row = divmod(index, len(self.trace))
        task = self.filler.task(seed, index)
        prompt_tokens, output_tokens = self._lengths(row)
        texts = self._texts(f"{seed}/{lap}", row, tokens=prompt_tokens - estimate_tokens(task.prompt))
        return passage_then_task(" ".join(texts), task, max_tokens=output_tokens)

    def _texts(self, key: str, row: int, tokens: int) -> Iterator[str]:
        """Spans with one name have one text. Spans with different names differ in their first sentence."""
        spans = list(self._spans(row, tokens))
        ends = [start for start, _ in spans[1:]] + [tokens]
        picking_span = ""
        for (start, name), end in zip(spans, ends, strict=False):
            if start <= _PICKING_TOKEN:
                picking_span = name
            length = end - start
            yield prose(f"{key}/{name}", min(length, SENTENCE_TOKENS))
            if length > SENTENCE_TOKENS:
                yield self.filler.passage(f"{key}/{picking_span}", start, length - SENTENCE_TOKENS)

    def _spans(self, row: int, tokens: int) -> Iterator[tuple[int, str]]:
        """Yields the first token and the name of each span.

        A block of 16 tokens would be nearly all first sentence. Traces number new blocks as they come, so
        small blocks with consecutive ids form one span: two prompts cannot diverge within it.
        """
        block_ids = self.trace.blocks(row)
        block_tokens = self.trace.block_tokens
        tokens_in_blocks = min(tokens, len(block_ids) * block_tokens)
        for block, start in enumerate(range(0, tokens_in_blocks, block_tokens)):
            span_is_full = start % _SPAN_TOKENS < block_tokens
            if span_is_full or block_ids[block] != block_ids[block - 1] + 1:
                yield start, str(block_ids[block])
        for start in range(tokens_in_blocks, tokens, _SPAN_TOKENS):
            yield start, f"row {row}/{start // block_tokens}"
