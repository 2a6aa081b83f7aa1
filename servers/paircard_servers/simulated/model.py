"""A model of speculative decoding with no model in it. It shows how paircard works, never how vLLM does."""

import asyncio
import random
from collections import Counter
from collections.abc import AsyncGenerator
from dataclasses import dataclass

_WORDS = "the river ran past a quiet mill where two old friends kept bees and argued about weather all summer"
VOCABULARY = [f" {word}" for word in _WORDS.split()]


@dataclass(frozen=True)
class Behaviour:
    model: str = "simulated"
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

    def step_s(self, batch: int) -> float:
        verified = batch * (self.draft_tokens + 1)
        return (
            self.step_ms / 1e3 * (1 + self.batch_cost * (verified - 1) + self.draft_tokens * self.draft_cost)
        )


class SimulatedEngine:
    def __init__(self, behaviour: Behaviour) -> None:
        self.behaviour = behaviour
        self.counts: Counter[str] = Counter()
        self._running = 0

    def answer(self, prompt: str, length: int) -> list[int]:
        """It depends on the prompt alone, so both arms of a pair agree."""
        draw = random.Random(prompt)
        return [draw.randrange(len(VOCABULARY)) for _ in range(length)]

    async def generate(self, prompt: str, max_tokens: int) -> AsyncGenerator[list[int]]:
        """Each step's tokens when they are due. Due times are absolute, so lateness does not add up."""
        behaviour, loop = self.behaviour, asyncio.get_running_loop()
        due = loop.time() + behaviour.ttft_ms / 1e3
        tokens, draw = self.answer(prompt, max_tokens), random.Random(f"acceptance {prompt}")
        chance = behaviour.acceptance
        if "\n" not in prompt and behaviour.open_acceptance is not None:
            chance = behaviour.open_acceptance
        self._running += 1
        try:
            sent = 0
            while sent < len(tokens):
                await asyncio.sleep(due - loop.time())
                step = tokens[sent : sent + 1 + (self._speculate(draw, chance) if sent else 0)]
                sent += len(step)
                self.counts["generation_tokens"] += len(step)
                yield step
                due += behaviour.step_s(self._running)
        finally:
            self._running -= 1

    def _speculate(self, draw: random.Random, chance: float) -> int:
        accepted, drafted = 0, self.behaviour.draft_tokens
        while accepted < drafted and draw.random() < chance:
            self.counts[f"position {accepted}"] += 1
            accepted += 1
        self.counts.update(drafts=bool(drafted), draft_tokens=drafted, accepted_tokens=accepted)
        return accepted

    def metrics(self) -> str:
        series = [("generation_tokens", "", "generation_tokens")]
        if drafted := self.behaviour.draft_tokens:
            series += [(f"spec_decode_num_{n}", "", n) for n in ("drafts", "draft_tokens", "accepted_tokens")]
            series += [
                ("spec_decode_num_accepted_tokens_per_pos", f',position="{at}"', f"position {at}")
                for at in range(drafted)
            ]
        lines = [
            f'vllm:{name}_total{{engine="0"{more}}} {self.counts[key]:.1f}' for name, more, key in series
        ]
        return "\n".join(["# SIMULATED", *lines, ""])
