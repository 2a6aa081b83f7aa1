"""The simulated engine's costs, on a clock that is reckoned and not waited for."""

import asyncio
import selectors

import pytest

from paircard_servers import Behaviour, SimulatedEngine


class Clock(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


def ends_ms(arrivals_ms, **costs):
    """When each request of 11 tokens ends."""
    engine = SimulatedEngine(Behaviour(ttft_ms=0, step_ms=10, batch_cost=0, **costs))
    clock = Clock()

    async def request(arrival_ms):
        await asyncio.sleep(arrival_ms / 1e3)
        assert sum([len(step) async for step in engine.generate("two words", 11)]) == 11
        return clock.now * 1e3

    async def play():
        return await asyncio.gather(*map(request, arrivals_ms))

    loop = asyncio.SelectorEventLoop(clock)
    loop.time = lambda: clock.now
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(play())


def test_requests_that_join_together_share_a_prefill_and_a_later_one_holds_all_up():
    assert ends_ms([0, 0], prefill_ms=30) == pytest.approx([130, 130])
    assert ends_ms([0, 55], prefill_ms=30) == pytest.approx([160, 200])
    assert ends_ms([0, 0], prefill_token_ms=5) == pytest.approx([120, 120])
