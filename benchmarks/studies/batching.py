"""Made-up servers with continuous batching, whose time is reckoned and not waited for."""

import heapq
import itertools
import math
import random
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from paircard_loadgen import Record, Request, Requests, Schedule, Turn, WorkerShare


class Job(NamedTuple):
    prompt_tokens: int
    output_tokens: int
    # The steps after its first token. With drafts they are fewer than its tokens.
    steps: int


@dataclass(frozen=True)
class Lengths:
    """Log-normal, and cut off at eight times the median."""

    median: float
    sigma: float = 0.3

    def draw(self, generator: random.Random) -> int:
        return max(2, round(self.median * min(8.0, generator.lognormvariate(0, self.sigma))))


@dataclass(frozen=True)
class Server:
    """A step moves every running request on. It is longer for each, and for each prompt that it reads."""

    slots: int = 256
    step_ms: float = 10.7
    each_ms: float = 0.045
    prompt_token_ms: float = 0.04
    prompts: Lengths = Lengths(64)
    answers: Lengths = Lengths(256)
    # The range from which each request draws the tokens that it gets in a step.
    tokens_a_step: tuple[float, float] = (1.0, 1.0)
    # What each token that the running answers have written so far adds to a step.
    written_token_ms: float = 0.0

    def job(self, generator: random.Random, max_tokens: int = 10**6) -> Job:
        tokens = min(self.answers.draw(generator), max(2, max_tokens))
        steps = math.ceil((tokens - 1) / generator.uniform(*self.tokens_a_step))
        return Job(self.prompts.draw(generator), tokens, steps)


class _Sent(NamedTuple):
    turn: Turn
    sent_s: float
    job: Job


class _Running(NamedTuple):
    last_step: int
    # It tells apart those that end in the same step.
    number: int
    sent: _Sent
    first_token_s: float

    def written_by(self, step: float) -> float:
        job = self.sent.job
        return job.output_tokens * (1 - (self.last_step - step) / job.steps)


class Numbered:
    """Requests that have only their ids, since the server draws their lengths."""

    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Request:
        return Request(index, "w", "k", "", 10**6)


class Host:
    """A machine whose speed wanders, from load to load and within one. It forgets its past in a minute."""

    def __init__(self, wander: float, generator: random.Random) -> None:
        """`wander` is the standard deviation of the logarithm of its speed."""
        self._wander = wander
        self._generator = generator
        self._offset = generator.gauss(0, wander) if wander else 0.0

    @property
    def slowdown(self) -> float:
        return math.exp(self._offset)

    def run_for(self, seconds: float) -> None:
        if self._wander:
            kept = math.exp(-seconds / 60)
            self._offset = self._generator.gauss(kept * self._offset, self._wander * math.sqrt(1 - kept**2))


def play(
    server: Server,
    host: Host,
    schedule: Schedule,
    requests: Requests,
    generator: random.Random,
    with_gaps: bool = True,
) -> Iterator[Record]:
    """A load's records, in the order in which they end. Without gaps, each has one for all its tokens."""
    turns = schedule.turns(requests, WorkerShare())
    coming = next(turns)
    waiting: deque[_Sent] = deque()
    running: list[_Running] = []
    numbers = itertools.count()
    gaps_us: list[int] = []
    step = 0
    now = 0.0

    def record_of(request: _Running) -> Record:
        turn, sent_s, job = request.sent
        first_step = request.last_step - job.steps
        cut = step < request.last_step
        return Record(
            turn.request.id,
            sent_s,
            now,
            ttft_ms=(request.first_token_s - sent_s) * 1e3,
            latency_ms=(now - sent_s) * 1e3,
            prompt_tokens=job.prompt_tokens,
            output_tokens=None if cut else job.output_tokens,
            first_chunk_tokens=1,
            gaps_us=gaps_us[first_step:step] if with_gaps else [1],
            due_s=turn.due_s,
            part=turn.part,
            cut=cut,
        )

    while (coming or waiting or running) and not schedule.over:
        if coming and not (waiting or running):
            now = max(now, coming.due_s or 0)
        while coming and (coming.due_s or 0) <= now:
            if len(waiting) + len(running) == schedule.concurrency:
                break
            job = server.job(generator, coming.request.max_tokens)
            waiting.append(_Sent(coming, now if coming.due_s is None else coming.due_s, job))
            coming = next(turns, None)
        joining = [waiting.popleft() for _ in range(min(len(waiting), server.slots - len(running)))]
        reading_ms = server.prompt_token_ms * sum(sent.job.prompt_tokens for sent in joining)
        step_s = host.slowdown * (server.step_ms + server.each_ms * len(running) + reading_ms) / 1e3
        if joining or (with_gaps and server.written_token_ms):
            steps = 1
        else:  # Steps are taken together until a request ends or comes.
            steps = running[0].last_step - step
            if coming and coming.due_s is not None:
                steps = max(1, min(steps, math.ceil((coming.due_s - now) / step_s)))
        if server.written_token_ms:
            written = sum(request.written_by(step + steps / 2) for request in running)
            step_s += host.slowdown * server.written_token_ms * written / 1e3
        step += steps
        now += steps * step_s
        host.run_for(steps * step_s)
        if with_gaps:
            gaps_us += [round(step_s * 1e6)] * steps
        for sent in joining:
            heapq.heappush(running, _Running(step + sent.job.steps, next(numbers), sent, now))
        while running and running[0].last_step == step:
            record = record_of(heapq.heappop(running))
            schedule.ended(record)
            yield record
    yield from map(record_of, running)
    for turn, sent_s, _ in waiting:
        yield Record(turn.request.id, sent_s, now, due_s=turn.due_s, part=turn.part, cut=True)
