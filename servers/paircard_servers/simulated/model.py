"""A model of speculative decoding with no model in it. It shows how paircard works, never how vLLM does."""

import asyncio
import random
import zlib
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

_WORDS = "the river ran past a quiet mill where two old friends kept bees and argued about weather all summer"
VOCABULARY = [f" {word}" for word in _WORDS.split()]
# The ids of a prompt's words lie above those of the VOCABULARY, and below this.
_ID_LIMIT = 2**31
# In nats: how far below its own choice any other token lies.
_OTHER_TOKEN_GAP = 8.0


def prompt_token_ids(prompt: str) -> list[int]:
    first = len(VOCABULARY)
    hashes = (zlib.crc32(word.encode(errors="surrogatepass")) for word in prompt.split())
    return [first + word_hash % (_ID_LIMIT - first) for word_hash in hashes]


def _answer_to(prompt_ids: Sequence[int], length: int, adapter: str | None) -> list[int]:
    generator = random.Random(f"{adapter or ''}{prompt_ids}")
    return [generator.randrange(len(VOCABULARY)) for _ in range(length)]


@dataclass(frozen=True)
class Behaviour:
    model: str = "simulated"
    # The names of its LoRA adapters. Each gives other answers.
    adapters: tuple[str, ...] = ()
    # The time from a request's arrival until it joins the batch.
    ttft_ms: float = 8.0
    step_ms: float = 4.0
    # What each further token in a batch adds to a step, as a share of step_ms.
    batch_cost: float = 0.005
    # Zero is no speculation.
    draft_tokens: int = 0
    # One draft token's cost, as a share of step_ms.
    draft_cost: float = 0.2
    # The chance that a draft token is accepted, given that those before it were. The second is for
    # prompts of one line, which hold nothing to copy; None makes it equal to the first.
    acceptance: float = 0.8
    open_acceptance: float | None = None
    # A step in which requests join is longer by this much, however many they are, and by this for each word.
    prefill_ms: float = 0.0
    prefill_token_ms: float = 0.0
    # Further requests wait for a place in the batch.
    max_batch: int | None = None
    # Larger batches may get shorter drafts. Each pair is a least batch size and its draft length.
    shorter_from: tuple[tuple[int, int], ...] = ()

    def draft_length(self, batch: int) -> int:
        lengths = [length for least_batch, length in self.shorter_from if least_batch <= batch]
        return lengths[-1] if lengths else self.draft_tokens

    def step_s(self, batch: int) -> float:
        length = self.draft_length(batch)
        further_tokens = batch * (length + 1) - 1
        return self.step_ms / 1e3 * (1 + self.batch_cost * further_tokens + length * self.draft_cost)


@dataclass
class _Sequence:
    # The tokens that are still to come.
    tokens: list[int]
    prompt_tokens: int
    acceptance: float
    generator: random.Random
    started: bool = False
    # An empty step is the end.
    steps: asyncio.Queue[list[int]] = field(default_factory=asyncio.Queue)


class SimulatedEngine:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.counts: Counter[str] = Counter()
        self._batch: list[_Sequence] = []
        self._stepping: asyncio.Task[None] | None = None

    def answer(self, prompt: str, length: int, adapter: str | None = None) -> list[int]:
        """The answer depends on the prompt and the adapter alone, so both arms of a pair agree."""
        return _answer_to(prompt_token_ids(prompt), length, adapter)

    def logprobs(self, token_ids: list[int], adapter: str | None = None) -> list[dict[int, float]]:
        """For each token of a prompt and its answer: its own log-probability, and the best token's."""
        prompt_ids = [token for token in token_ids if token >= len(VOCABULARY)]
        best_ids = prompt_ids + _answer_to(prompt_ids, len(token_ids) - len(prompt_ids), adapter)
        return [
            {token: -_OTHER_TOKEN_GAP, best: 0.0} for token, best in zip(token_ids, best_ids, strict=True)
        ]

    async def generate(
        self, prompt: str, max_tokens: int, adapter: str | None = None
    ) -> AsyncGenerator[list[int]]:
        """Each step's tokens, when that step ends."""
        behaviour = self.behaviour
        loop = asyncio.get_running_loop()
        acceptance = behaviour.acceptance
        if "\n" not in prompt and behaviour.open_acceptance is not None:
            acceptance = behaviour.open_acceptance
        generator = random.Random(f"acceptance {prompt}")
        answer = self.answer(prompt, max_tokens, adapter)
        sequence = _Sequence(answer, len(prompt.split()), acceptance, generator)
        admitted = loop.time() + behaviour.ttft_ms / 1e3
        await asyncio.sleep(admitted - loop.time())
        self._batch.append(sequence)
        if self._stepping is None or self._stepping.done():
            self._stepping = loop.create_task(self._step_while_busy(admitted))
        try:
            while step := await sequence.steps.get():
                yield step
        finally:
            sequence.tokens.clear()  # The client may have left.

    async def _step_while_busy(self, due: float) -> None:
        """All requests share each step, and wait for those that join in it. Due times are absolute."""
        behaviour = self.behaviour
        while unfinished := [sequence for sequence in self._batch if sequence.tokens]:
            self._batch = unfinished
            batch = unfinished[: behaviour.max_batch]
            if decoding := sum(sequence.started for sequence in batch):
                due += behaviour.step_s(decoding)
            if joining := [sequence.prompt_tokens for sequence in batch if not sequence.started]:
                due += (behaviour.prefill_ms + behaviour.prefill_token_ms * sum(joining)) / 1e3
            await asyncio.sleep(due - asyncio.get_running_loop().time())
            for sequence in batch:
                count = 1
                if sequence.started and sequence.tokens:
                    count += self._speculate(sequence, drafted=behaviour.draft_length(decoding))
                step = sequence.tokens[:count]
                sequence.tokens = sequence.tokens[count:]
                sequence.started = True
                self.counts["generation_tokens"] += len(step)
                sequence.steps.put_nowait(step)
                if not sequence.tokens:
                    sequence.steps.put_nowait([])

    def _speculate(self, sequence: _Sequence, drafted: int) -> int:
        """Gives the number of draft tokens that are accepted."""
        accepted = 0
        while accepted < drafted and sequence.generator.random() < sequence.acceptance:
            self.counts[f"position {accepted}"] += 1
            accepted += 1
        self.counts.update(drafts=bool(drafted), draft_tokens=drafted, accepted_tokens=accepted)
        return accepted

    def metrics(self) -> str:
        """The counters in Prometheus's text format, under vLLM's names."""

        def counter(name: str, count: int, labels: str = "") -> str:
            return f'vllm:{name}_total{{engine="0"{labels}}} {count:.1f}'

        lines = ["# SIMULATED", counter("generation_tokens", self.counts["generation_tokens"])]
        if self.behaviour.draft_tokens:
            for name in ("drafts", "draft_tokens", "accepted_tokens"):
                lines.append(counter(f"spec_decode_num_{name}", self.counts[name]))
        for position in range(self.behaviour.draft_tokens):
            count = self.counts[f"position {position}"]
            lines.append(counter("spec_decode_num_accepted_tokens_per_pos", count, f',position="{position}"'))
        unfinished = sum(bool(sequence.tokens) for sequence in self._batch)
        waiting = max(0, unfinished - (self.behaviour.max_batch or unfinished))
        lines.append(f'vllm:num_requests_waiting{{engine="0"}} {waiting}')
        return "\n".join(lines) + "\n"
