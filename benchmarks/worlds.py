"""Made-up evidence of a pair, request by request, for the seeded studies. It says nothing of any engine."""

import heapq
import math
import random
from dataclasses import dataclass
from typing import Any, cast

from msgspec.structs import replace

from paircard.evidence import FORMAT, METHOD, RunHeader
from paircard.evidence.types import Evidence, JournalEntry, Launched, MoreRounds, Place, Played, RoundDone
from paircard.plan import Address, LoadTable, PairStudy, Workload
from paircard.plan.reading import default_rounds
from paircard.plan.tables import Plan, Target
from paircard.verdict.analyses import analyses_of
from paircard.verdict.card import Standing
from paircard_loadgen.load import Timing
from paircard_loadgen.record import Part, Record, ToolCall
from paircard_loadgen.request import Request, Sampling
from paircard_servers import Snapshot
from paircard_servers.gpu import Hardware

# Each arm's noise in a round, the drift a round, and what a slowed round takes.
NOISE, DRIFT, SLOWDOWN = 0.04, 0.01, 1.3
# The baseline's mean latency, its mean length, and its share of the time before the first token.
LATENCY_MS, TOKENS, FIRST_SHARE = 1000.0, 100, 0.05
_TOOLS = {"tools": [{"type": "function", "function": {"name": "find"}}]}
_ARMS = ("baseline", "candidate")


@dataclass(frozen=True)
class World:
    name: str
    # All cells but the first are clear wins, which is when a wrong accept is likeliest.
    cells: int = 1
    concurrency: int = 8
    attached: bool = True
    launches: int = 1
    # The standard deviation of each arm's offset in each launch.
    offset: float = 0.0
    # The share of each arm's rounds that is slowed.
    slowed: float = 0.0
    # The sigma of log-normal lengths. When `sampled`, each arm draws its own.
    uneven: float = 0.0
    sampled: bool = False
    # The share of the candidate's requests that stall, and for how many of the baseline's latencies.
    stalls: float = 0.0
    stall_size: float = 10.0
    # If it ends undecided, it is resumed with so many.
    resumed_to: int | None = None
    # The shares of replies that rounding changes, and of each arm's tool calls that are broken by chance.
    rounding: float = 0.0
    broken: float = 0.0

    def study(self) -> PairStudy:
        rounds = default_rounds(self.launches)
        load = LoadTable([self.concurrency], rounds, max_rounds=20, launches=self.launches, steady=True)
        server = Address("http://server") if self.attached else None
        return Plan(
            Target("model"), {"method": "ngram"}, baseline=server, candidate=server, load=load,
            workload=[Workload(f"cell {at}") for at in range(self.cells)],
            sampling=Sampling(0.7 * self.sampled),
        ).study()  # fmt: skip


class Trial:
    """One run, judged as `run` judges. `speedup` is the true ratio of means."""

    def __init__(self, world: World, speedup: float, draw: random.Random) -> None:
        self._world, self._speedup, self._draw, self._study = world, speedup, draw, world.study()
        self._requests: dict[int, Request] = {}
        self._records: dict[Place, list[Record]] = {}
        self._journal: list[JournalEntry] = [Launched(1, "", Hardware())]
        self._offsets = [{arm: draw.gauss(0, world.offset) for arm in _ARMS} for _ in range(22)]

    def evidence(self) -> Evidence:
        placement: Any = "attached" if self._world.attached else "together"
        header = RunHeader(
            format=FORMAT, method=METHOD, paircard="", created="", study=self._study, placement=placement
        )
        return Evidence(header, self._requests, self._journal, self._records, [])

    def run(self) -> Standing:
        self._compare()
        cells, number = self._study.traffic.cells, 0
        while True:
            looks, number = analyses_of(self.evidence()), number + 1
            launch = (number - 1) // (looks.per_launch or 20)
            for cell in cells:
                self._play(
                    Place("", launch, "timed", number, *cell), self._study.traffic.requests_per_round(cell)
                )
            self._journal.append(RoundDone(number))
            if looks.may_stop(number):
                standing = Standing.of(self.evidence())
                undecided = not standing.open_cells and standing.cells[0].verdict == "inconclusive"
                if undecided and self._world.resumed_to and not looks.earlier:
                    self._journal.append(MoreRounds(self._world.resumed_to))
                elif not (cells := standing.open_cells):
                    return standing

    def _compare(self) -> None:
        for cell in self._study.traffic.cells:
            self._play(Place("", 0, "answers", 0, *cell), 8)
            if self._world.sampled:
                self._play(Place("", 0, "samples", 0, *cell), 32)
        self._journal.append(RoundDone(0))

    def _play(self, place: Place, count: int) -> None:
        world, slots = self._world, self._world.concurrency
        padded = slots * (place.phase == "timed" and slots > 1)
        parts: list[Part] = []
        for part, size in (("lead-in", padded), ("judged", count), ("tail", padded)):
            parts += [cast(Part, part)] * size
        ids = range(len(self._requests), len(self._requests) + len(parts))
        self._requests |= {
            at: Request(at, place.workload, "", "", 10**6, extra=_TOOLS if world.broken else None)
            for at in ids
        }
        lengths = [self._length() for _ in ids]
        places = [replace(place, arm=arm) for arm in _ARMS]
        places += [replace(place, arm="baseline", phase="repeat")] if place.phase == "answers" else []
        for own in places:
            pace, free = self._pace(own), [0.0] * slots
            accepted = round(600 * math.exp(self._draw.gauss(0, 0.15)))
            self._yield = 1 + accepted / 400 if own.arm == "candidate" else 2.5
            for index, (at, part, length) in enumerate(zip(ids, parts, lengths, strict=True)):
                length = self._length() if world.sampled and place.phase != "answers" else length
                length = math.ceil(length * (index + 1) / slots) if part == "lead-in" else length
                record = self._reply(own, at, length, pace, free[0])
                record.part = part
                heapq.heapreplace(free, record.ended_s)
                self._records.setdefault(own if part == "judged" else replace(own, phase=part), []).append(
                    record
                )
            counts = (
                {"drafts": 400, "draft_tokens": 1200, "accepted": accepted} if own.arm == "candidate" else {}
            )
            after = Snapshot(True, {name: {"0": value} for name, value in counts.items()})
            self._journal.append(Played(own, Timing(max(free), 0, 0, 0), Snapshot(True, {}), after))

    def _length(self) -> int:
        sigma = self._world.uneven
        return max(2, round(TOKENS * self._draw.lognormvariate(-(sigma**2) / 2, sigma)))

    def _pace(self, place: Place) -> float:
        """The arm's time for a request in this round, against the baseline's usual one."""
        world, second = self._world, place.arm == "candidate"
        speedup = self._speedup if place.workload == "cell 0" else 2.0
        usual = 1 / speedup - world.stalls * world.stall_size if second else 1.0
        moment = place.round + (second + place.round) % 2 / 2  # The order flips every round.
        noise = math.exp(self._draw.gauss(0, NOISE) + self._offsets[place.launch][place.arm])
        slowed = SLOWDOWN if self._draw.random() < world.slowed else 1
        self._weather = noise * math.pow(1 + DRIFT, moment) * slowed
        return usual * self._weather

    def _reply(self, place: Place, request: int, length: int, pace: float, sent_s: float) -> Record:
        world, draw = self._world, self._draw
        first = LATENCY_MS * FIRST_SHARE * pace
        latency = first + LATENCY_MS * (1 - FIRST_SHARE) * pace * length / TOKENS
        if place.arm == "candidate" and draw.random() < world.stalls:
            latency += world.stall_size * LATENCY_MS * self._weather
        # A step of the candidate yields more tokens in a round whose prompts happen to be easy.
        steps = max(1, round(length / (self._yield * math.exp(draw.gauss(0, 0.15)))))
        gaps = [round((latency - first) * 1e3 / steps)] * steps
        record = Record(
            request, sent_s, sent_s + latency / 1e3, None, None, first, latency, 9, length, 1, gaps, "stop"
        )
        is_reference = (place.arm, place.phase) in (("baseline", "timed"), ("baseline", "answers"))
        # Rounding changes a word in some answers, and in one of ten it moves the end, either way.
        endings = [" It goes on.", " It went on.", "", " It goes on. And on."]
        ending = endings[0]
        if not is_reference and draw.random() < world.rounding:
            (ending,) = draw.choices(endings[1:], [18, 1, 1])
        record.text, record.looping = f"The words with which every answer opens.{ending}", False
        if world.broken:
            record.tool_calls = [call := ToolCall("find", "{" if draw.random() < world.broken else "{}")]
            record.text += call.name + call.arguments
        if place.phase == "samples":
            record.token_ids, record.logprobs = sampled_tokens(
                draw, request, length, self._study.traffic.sampling.temperature
            )
        return record


def sampled_tokens(
    draw: random.Random, prompt: int, length: int, temperature: float
) -> tuple[list[int], list[dict[int, float]]]:
    """From a model of 30 tokens whose odds follow from the text so far, with rounding in what it reports."""
    tokens, logprobs, state = list[int](), list[dict[int, float]](), prompt
    for _ in range(length):
        steepness = 0.3 + state * 2654435761 % 1000 / 300
        logits = [-steepness * rank + (draw.gauss(0, 0.03) if rank < 6 else 0) for rank in range(30)]
        (token,) = draw.choices(range(30), [math.exp(logit / temperature) for logit in logits])
        total = math.log(math.fsum(map(math.exp, logits)))
        tokens.append(token)
        logprobs.append({rank: logits[rank] - total for rank in (*range(5), max(5, token))})
        state = (state * 31 + token + 1) % 1000003
    return tokens, logprobs
