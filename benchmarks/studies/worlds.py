"""Made-up evidence of a pair, request by request, for the seeded studies. It says nothing of any engine."""

import heapq
import math
import random
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import FORMAT, METHOD, RunHeader
from paircard.evidence.types import Evidence, JournalEntry, Launched, MoreRounds, Place, Played, RoundDone
from paircard.figures import ARMS
from paircard.plan import Cell, LoadTable, PairStudy, Workload, criteria_from
from paircard.plan.reading import default_rounds
from paircard.plan.tables import ArmTable, Plan, Target
from paircard.verdict import Standing, analyses_of, planned_analyses
from paircard.verdict.stopping import cells_to_play
from paircard_loadgen.load import Timing
from paircard_loadgen.record import Part, Record, ToolCall
from paircard_loadgen.request import Request, Sampling
from paircard_servers import Snapshot
from paircard_servers.gpu import Hardware

# Both arms get slower by this share with every round.
DRIFT = 0.01
# A slowed round takes this many times as long.
SLOWDOWN = 1.3
# The baseline's mean latency, its mean length, and its share of the time before the first token.
LATENCY_MS = 1000.0
TOKENS = 100
TTFT_SHARE = 0.05
MAX_ROUNDS = 20
# The candidate's drafts in each load, of three tokens each, and how many of those tokens it usually accepts.
_DRAFTS = 400
_ACCEPTED = 600
_TOOLS = {"tools": [{"type": "function", "function": {"name": "find"}}]}


@dataclass(frozen=True)
class World:
    name: str
    # Each workload has a cell at each concurrency.
    workloads: int = 1
    concurrency: tuple[int, ...] = (8,)
    # The speed-up of all cells but the first. A wrong accept is likeliest if they are clear wins.
    other_speedup: float = 2.0
    goal: str = "faster"
    # The standard deviation of each arm's logarithmic time in a round.
    noise: float = 0.04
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
    # A run that ends undecided is resumed with this maximum of rounds.
    resumed_to: int | None = None
    # The shares of replies that rounding changes, and of each arm's tool calls that are broken by chance.
    rounding: float = 0.0
    broken: float = 0.0
    # The requests of each load's round, if not the usual ones.
    requests: tuple[int, ...] | None = None
    # Those of its opening rounds, if they are fewer.
    opening: tuple[int, ...] | None = None
    # The sigma of a prompt's log-normal number of steps, in the candidate and in a baseline that speculates.
    luck: float = 0.0
    baseline_luck: float = 0.0
    # How a prompt's luck under one load correlates with that under another.
    kept: float = 0.9
    # How many times as many steps the candidate takes at the highest concurrency.
    heavy_steps: float = 1.0
    # The sigma of the luck that all requests of a load share.
    shared_luck: float = 0.0

    def study(self) -> PairStudy:
        rounds = default_rounds(self.launches)
        requests = list(self.requests) if self.requests else None
        opening = list(self.opening) if self.opening else None
        workloads = [
            Workload(f"cell {number}", requests=requests, opening_requests=opening)
            for number in range(self.workloads)
        ]
        server = ArmTable("http://server" if self.attached else None)
        plan = Plan(
            target=Target("model"),
            speculation={"method": "ngram"},
            baseline=server,
            candidate=server,
            load=LoadTable(list(self.concurrency), rounds, MAX_ROUNDS, launches=self.launches, steady=True),
            workload=workloads,
            criteria=criteria_from({"goal": self.goal}, has_goodput_ttft=False),
            sampling=Sampling(temperature=0.7 if self.sampled else 0.0),
        )
        return plan.study()


class _Conditions(NamedTuple):
    """What holds for all of one arm's requests in one load."""

    # How many times as long as usual everything takes, from noise, drift, the launch and a slowed round.
    slowness: float
    # A request's time against the baseline's usual one, stalls aside.
    pace: float
    accepted: int
    tokens_per_step: float
    # How many times the usual number of steps its requests take, beside their own luck.
    shared_steps: float


class Trial:
    """One run, judged as `run` judges. `speedup` is the true ratio of means."""

    def __init__(self, world: World, speedup: float, draw: random.Random) -> None:
        self._world = world
        self._speedup = speedup
        self._draw = draw
        self._study = world.study()
        self._first_cell = self._study.traffic.cells[0]
        self._requests: dict[int, Request] = {}
        self._records: dict[Place, list[Record]] = {}
        self._journal: list[JournalEntry] = [Launched(1, "", Hardware())]
        # By request: its prompt's luck, in standard deviations.
        self._luck: dict[int, float] = {}
        # By workload: the heavy cell's prompts that are left, those of its newest round first.
        self._to_lend: dict[str, list[tuple[int, Part, int]]] = {}
        self._offsets_by_launch = [
            {arm: draw.gauss(0, world.offset) for arm in ARMS} for _ in range(MAX_ROUNDS + 2)
        ]

    def evidence(self) -> Evidence:
        header = RunHeader(
            format=FORMAT,
            method=METHOD,
            paircard="",
            created="",
            study=self._study,
            placement="attached" if self._world.attached else "together",
        )
        return Evidence(header, self._requests, self._journal, self._records, [])

    def run(self) -> Standing:
        self.compare_answers()
        cells = self._study.traffic.cells
        number = 0
        # A cell that has won plays on only to sharpen its speed-up, and may stop after any round.
        sharpening = False
        while True:
            number += 1
            analyses = analyses_of(self.evidence())
            launch = (number - 1) // (analyses.per_launch or MAX_ROUNDS)
            self.play_round(number, launch, cells)
            if not (sharpening or analyses.may_stop(number)):
                continue
            standing = Standing.of(self.evidence())
            if further := cells_to_play(standing):
                cells = further
                sharpening = further != standing.open_cells
            elif (
                standing.cells[0].verdict == "inconclusive"
                and self._world.resumed_to
                and not analyses.earlier
            ):
                self._journal.append(MoreRounds(self._world.resumed_to))
            else:
                return standing

    def play_round(self, number: int, launch: int, cells: list[Cell]) -> None:
        is_opening = planned_analyses(self._study, None).is_opening(number - 1)
        for cell in reversed(cells) if self._world.luck else cells:  # The heavy one lends its prompts.
            requests = self._study.traffic.requests_in_round(cell, is_opening)
            self._play(Place("", launch, "timed", number, *cell), requests)
        self._journal.append(RoundDone(number))

    def compare_answers(self) -> None:
        for cell in self._study.traffic.cells:
            self._play(Place("", 0, "answers", 0, *cell), requests=8)
            if self._world.sampled:
                self._play(Place("", 0, "samples", 0, *cell), requests=32)
        self._journal.append(RoundDone(0))

    def _play(self, place: Place, requests: int) -> None:
        """Plays the same new requests on each arm."""
        slots = place.concurrency or 1
        padding = slots if place.phase == "timed" and slots > 1 else 0
        sizes: dict[Part, int] = {"lead-in": padding, "judged": requests, "tail": padding}
        world = self._world
        lends = world.luck and place.phase == "timed" and not world.sampled
        is_heavy = slots == max(world.concurrency)
        to_lend = self._to_lend.setdefault(place.workload, [])
        planned = []
        for part, size in sizes.items():
            for _ in range(size):
                if lends and part == "judged" and not is_heavy and to_lend:
                    planned.append(to_lend.pop(0))
                    continue
                request = len(self._requests)
                extra = _TOOLS if self._world.broken else None
                self._requests[request] = Request(request, place.workload, "", "", 10**6, extra=extra)
                planned.append((request, part, self._length()))
                if world.luck:
                    self._luck[request] = self._draw.gauss(0, 1)
        if lends and is_heavy:
            to_lend[:0] = [prompt for prompt in planned if prompt[1] == "judged"]
        for arm in ARMS:
            self._play_on_arm(replace(place, arm=arm), planned)
        if place.phase == "answers":
            self._play_on_arm(replace(place, arm="baseline", phase="repeat"), planned)

    def _play_on_arm(self, place: Place, planned: list[tuple[int, Part, int]]) -> None:
        """`planned` has each request's number, its part of the load, and its greedy length."""
        slots = place.concurrency or 1
        conditions = self._conditions(place)
        slots_free_at_s = [0.0] * slots
        for index, (request, part, length) in enumerate(planned):
            if self._world.sampled and place.phase in ("timed", "samples"):
                length = self._length()
            if part == "lead-in":  # These are cut to uneven lengths, which spreads the slots.
                length = math.ceil(length * (index + 1) / slots)
            record = self._reply(place, request, length, conditions, sent_s=slots_free_at_s[0])
            record.part = part
            heapq.heapreplace(slots_free_at_s, record.ended_s)
            saved_at = place if part == "judged" else replace(place, phase=part)
            self._records.setdefault(saved_at, []).append(record)
        counts = {}
        if place.arm == "candidate":
            counts = {"drafts": _DRAFTS, "draft_tokens": 3 * _DRAFTS, "accepted": conditions.accepted}
        after = Snapshot(True, {name: {"0": value} for name, value in counts.items()})
        self._journal.append(Played(place, Timing(max(slots_free_at_s), 0, 0, 0), Snapshot(True, {}), after))

    def _length(self) -> int:
        sigma = self._world.uneven
        return max(2, round(TOKENS * self._draw.lognormvariate(-(sigma**2) / 2, sigma)))

    def _conditions(self, place: Place) -> _Conditions:
        world = self._world
        is_candidate = place.arm == "candidate"
        speedup = self._speedup if place.cell == self._first_cell else world.other_speedup
        usual_pace = 1 / speedup - world.stalls * world.stall_size if is_candidate else 1.0
        goes_second = (is_candidate + place.round) % 2  # The order flips every round.
        noise = math.exp(self._draw.gauss(0, world.noise) + self._offsets_by_launch[place.launch][place.arm])
        slowdown = SLOWDOWN if self._draw.random() < world.slowed else 1
        slowness = noise * math.pow(1 + DRIFT, place.round + goes_second / 2) * slowdown
        # A step of the candidate yields more tokens in a round whose prompts happen to be easy.
        accepted = round(_ACCEPTED * math.exp(self._draw.gauss(0, 0.15)))
        tokens_per_step = 1 + accepted / _DRAFTS if is_candidate else 2.5
        shared_steps = 1.0
        if world.luck:  # Acceptance then varies with the prompts alone, and the steps decide the time.
            accepted = _ACCEPTED
            is_heavy = is_candidate and place.concurrency == max(world.concurrency)
            tokens_per_step = 2.5 / (world.heavy_steps if is_heavy else 1)
            shared_steps = self._log_normal(world.shared_luck * is_candidate, self._draw.gauss(0, 1))
        return _Conditions(slowness, usual_pace * slowness, accepted, tokens_per_step, shared_steps)

    def _log_normal(self, sigma: float, deviations: float) -> float:
        """Its mean is 1."""
        return math.exp(sigma * deviations - sigma**2 / 2)

    def _steps(self, place: Place, request: int, length: int, conditions: _Conditions) -> tuple[int, float]:
        """A reply's steps, and how many times the usual time they take."""
        world = self._world
        usual = length / conditions.tokens_per_step
        if not world.luck:
            return max(1, round(usual / math.exp(self._draw.gauss(0, 0.15)))), 1.0
        chance = self._draw.gauss(0, math.sqrt(1 - world.kept))
        sigma = world.luck if place.arm == "candidate" else world.baseline_luck
        factor = self._log_normal(sigma, math.sqrt(world.kept) * self._luck[request] + chance)
        steps = max(1, math.floor(usual * factor * conditions.shared_steps + self._draw.random()))
        return steps, steps / usual

    def _reply(
        self, place: Place, request: int, length: int, conditions: _Conditions, sent_s: float
    ) -> Record:
        world = self._world
        draw = self._draw
        ttft_ms = LATENCY_MS * TTFT_SHARE * conditions.pace
        steps, luck = self._steps(place, request, length, conditions)
        latency_ms = ttft_ms + LATENCY_MS * (1 - TTFT_SHARE) * conditions.pace * luck * length / TOKENS
        if place.arm == "candidate" and draw.random() < world.stalls:
            latency_ms += world.stall_size * LATENCY_MS * conditions.slowness
        record = Record(
            request=request,
            sent_s=sent_s,
            ended_s=sent_s + latency_ms / 1e3,
            ttft_ms=ttft_ms,
            latency_ms=latency_ms,
            prompt_tokens=9,
            output_tokens=length,
            first_chunk_tokens=1,
            gaps_us=[round((latency_ms - ttft_ms) * 1e3 / steps)] * steps,
            finish_reason="stop",
            text=f"The words with which every answer opens.{self._ending(place)}",
            looping=False,
        )
        if world.broken:
            call = ToolCall("find", "{" if draw.random() < world.broken else "{}")
            record.tool_calls = [call]
            record.text += call.name + call.arguments
        if place.phase == "samples":
            temperature = self._study.traffic.sampling.temperature
            record.token_ids, record.logprobs = sampled_tokens(draw, request, length, temperature)
        return record

    def _ending(self, place: Place) -> str:
        """Rounding changes a word in some answers, and in one of ten it moves the end, either way."""
        is_reference = place.arm == "baseline" and place.phase in ("timed", "answers")
        if is_reference or self._draw.random() >= self._world.rounding:
            return " It goes on."
        return self._draw.choices([" It went on.", "", " It goes on. And on."], weights=[18, 1, 1])[0]


def sampled_tokens(
    draw: random.Random, prompt: int, length: int, temperature: float
) -> tuple[list[int], list[dict[int, float]]]:
    """Token ids and their listed log-probabilities, from a model of 30 tokens.

    Its odds follow from a hash of the text so far, and its likeliest logits have a little rounding noise.
    """
    tokens: list[int] = []
    logprobs: list[dict[int, float]] = []
    state = prompt
    for _ in range(length):
        steepness = 0.3 + state * 2654435761 % 1000 / 300
        logits = [-steepness * rank + (draw.gauss(0, 0.03) if rank < 6 else 0) for rank in range(30)]
        (token,) = draw.choices(range(30), [math.exp(logit / temperature) for logit in logits])
        log_total = math.log(math.fsum(map(math.exp, logits)))
        tokens.append(token)
        logprobs.append({rank: logits[rank] - log_total for rank in (*range(5), max(5, token))})
        state = (state * 31 + token + 1) % 1000003
    return tokens, logprobs
