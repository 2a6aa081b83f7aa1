"""Made-up servers whose time is reckoned and not waited for. Answers have 100 tokens on average."""

import math
import random
from collections import deque
from dataclasses import dataclass

from paircard_loadgen import Record, Request
from paircard_loadgen.schedule import WorkerShare


@dataclass
class Server:
    """It writes a token for every running request in each step, and the others wait."""

    slots: float
    step_s: float
    # What each running request adds to a step, as in a GPU's batch.
    each_s: float = 0.0
    # It does nothing between these two times.
    stall: tuple[float, float] = (0.0, 0.0)
    # Otherwise each reply comes in one chunk, at its end.
    streams: bool = True

    @property
    def capacity(self):
        """Requests a second."""
        return 1 / (100 * (self.step_s / self.slots + self.each_s))


class Answers:
    def __init__(self, count, spread, seed):
        self.count = count
        self.spread = spread
        self.seed = seed

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        share = random.Random(self.seed * 10**6 + index).uniform(-self.spread, self.spread)
        return Request(index, "w", "k", "", round(100 * (1 + share)))


def played(schedule, requests, server):
    """The records of an open loop, in the order in which they end."""
    turns = schedule.turns(requests, WorkerShare())
    coming = next(turns)
    waiting = deque()
    # Each running request has its turn, the time at which it began, and its gaps so far.
    running = []
    records = []
    now = 0.0

    def end(turn, began_s, gaps, cut=False):
        record = Record(turn.request.id, turn.due_s, now, due_s=turn.due_s, part=turn.part, cut=cut)
        if gaps and not (server.streams or cut):
            record.ttft_ms = (now - turn.due_s) * 1e3
            record.output_tokens = len(gaps)
        elif gaps and server.streams:
            record.ttft_ms = (began_s - turn.due_s) * 1e3 + gaps[0] / 1e3
            record.output_tokens = len(gaps)
            record.gaps_us = gaps[1:]
        schedule.ended(record)
        records.append(record)

    while (coming or waiting or running) and not schedule.over:
        now = now if waiting or running else max(now, coming.due_s)
        if server.stall[0] <= now < server.stall[1]:
            for _, _, gaps in running:
                gaps[-1] += round((server.stall[1] - now) * 1e6)
            now = server.stall[1]
        while coming and coming.due_s <= now:
            waiting.append(coming)
            coming = next(turns, None)
        step_s = server.step_s + server.each_s * min(server.slots, len(running) + len(waiting))
        while waiting and len(running) < server.slots:
            running.append((waiting.popleft(), now, []))
        # Steps are taken together until a request ends or comes.
        steps = min(turn.request.max_tokens - len(gaps) for turn, _, gaps in running)
        steps = min(steps, math.ceil((coming.due_s - now) / step_s)) if coming else steps
        now += steps * step_s
        for turn, began_s, gaps in running:
            gaps += [round(step_s * 1e6)] * steps
            if len(gaps) == turn.request.max_tokens:
                end(turn, began_s, gaps)
        running = [
            (turn, began_s, gaps) for turn, began_s, gaps in running if len(gaps) < turn.request.max_tokens
        ]
    for reply in [*running, *((turn, 0.0, []) for turn in waiting)]:
        end(*reply, cut=True)
    return records
