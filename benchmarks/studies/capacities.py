"""How often a capacity's interval holds the true one: seeded searches on made-up servers, in simulated time.

python benchmarks/studies/capacities.py [--trials 200] [--seed 0] [--only WORD]
python benchmarks/studies/capacities.py --truths

The searches go through paircard's own schedules, its test for overload, and its choice of loads. A server's
true capacity is found without them, from loads of 200,000 requests; --truths finds those again.
"""

import argparse
import math
import random
from dataclasses import dataclass, field
from statistics import fmean, median

from batching import Host, Lengths, Numbered, Server, play

from paircard.evidence import CountedLoad, Phase, Place, Played
from paircard.figures.capacity.load_trial import LoadTrial
from paircard.figures.capacity.rate_search import RateSearch
from paircard.plan import Cell, Limits, LoadTable, Traffic
from paircard_loadgen import Arrival, Arrivals, Timing
from paircard_loadgen.backlog import Backlog

_TRUTH_REQUESTS = 200_000


@dataclass(frozen=True)
class World:
    name: str
    server: Server
    limits: Limits
    # In requests a second, as --truths prints it.
    truth: float
    arrival: Arrival = "poisson"
    # By how much the speed of its host wanders.
    wander: float = 0.0

    @property
    def load(self) -> LoadTable:
        return LoadTable(arrival=self.arrival)


_TPOT = Limits({"p95": 500}, {"p95": 18})
_DRAFTS = Server(step_ms=14, each_ms=0.15, tokens_a_step=(2.2, 3.6))
_SHORT = Server(answers=Lengths(96))
_TIGHT = Limits({"p95": 500}, {"p95": 14.5})
WORLDS = (
    World("TPOT rises with the batch", Server(), _TPOT, 24.72),
    World("the same with drafts", _DRAFTS, _TPOT, 37.9),
    World("short answers", _SHORT, _TPOT, 49.75),
    World("a limit near a lone request's time", _SHORT, _TIGHT, 30.13),
    World("a wandering host", _SHORT, _TPOT, 48.75, wander=0.04),
    World("a wandering host, and a limit near a lone request's time", _SHORT, _TIGHT, 25.8, wander=0.04),
    World("a queue for 64 slots", Server(slots=64), Limits(ttft_ms=500), 14.87),
    World(
        "limits that only a slowly growing queue breaks", Server(slots=64), Limits(latency_ms=60_000), 16.87
    ),
    World(
        "the same with no limit on the batch",
        Server(slots=10**6, each_ms=0.3),
        Limits(latency_ms=60_000),
        11.08,
    ),
    World("long prompts, p99", Server(prompts=Lengths(1500, 0.7)), Limits({"p99": 1500}, {"p50": 40}), 8.214),
    World("lengths with a heavy tail", Server(slots=128, answers=Lengths(150, 1.0)), Limits(1000, 20), 28.74),
    World("bursty arrivals", Server(), _TPOT, 22.09, "bursty"),
    World("constant arrivals", Server(), _TPOT, 26.87, "constant"),
    World("a median", Server(), Limits(latency_ms={"p50": 4500}), 26.33),
    World("four slots", Server(slots=4, answers=Lengths(100)), Limits(ttft_ms=2000), 2.785),
    World(
        "3% of answers too long at any load",
        Server(answers=Lengths(256, 0.6)),
        Limits(latency_ms=8600),
        8.496,
    ),
)


def keeps_limits(world: World, rate: float, requests: int, generator: random.Random) -> bool:
    """Whether a long load does, counted plainly. Its first twentieth fills the server."""
    schedule = Arrivals(None, rate, world.arrival, seed=generator.getrandbits(32))
    objectives = world.limits.objectives
    first_judged = requests // 20
    spare_misses = [(1 - objective.share) * (requests - first_judged) for objective in objectives]
    host = Host(world.wander, generator)
    for record in play(world.server, host, schedule, Numbered(requests), generator, with_gaps=False):
        for index, objective in enumerate(objectives):
            spare_misses[index] -= record.request >= first_judged and not objective.kept_by(record)
        if min(spare_misses) < 0:
            return False
    return True


def true_capacity(world: World) -> float:
    low = 0.1
    high = 1000.0
    while high / low > 1.004:
        rate = math.sqrt(low * high)
        requests = _TRUTH_REQUESTS if high / low < 1.1 else _TRUTH_REQUESTS // 10
        if keeps_limits(world, rate, requests, random.Random(0)):
            low = rate
        else:
            high = rate
    return math.sqrt(low * high)


def trial_of(
    world: World, host: Host, phase: Phase, cell: Cell, requests: int, generator: random.Random
) -> LoadTrial:
    """Plays one steady load, as the harness would."""
    schedule = Traffic(load=world.load).schedule(cell, generator.getrandbits(32), Numbered(10**9))
    records = list(play(world.server, host, schedule, Numbered(requests), generator))
    overloaded = schedule.overloaded
    if cell.rate and not overloaded:
        backlog = Backlog(cell.rate, from_due=False)
        for record in records:
            backlog.hear(record)
        overloaded = backlog.kept_growing()
    place = Place("endpoint", 1, phase, 1, *cell)
    timing = Timing(max(record.ended_s for record in records), 0, 0, 0, overloaded=overloaded)
    judged = [record for record in records if record.part == "judged"]
    padding = [record for record in records if record.part != "judged"]
    return LoadTrial.of(world.limits, [CountedLoad(place, judged, Played(place, timing), padding)])


def search(world: World, generator: random.Random) -> RateSearch:
    """It begins with what the rounds of a default plan show."""
    rounds = {1: 12, 8: 48, 64: 192}
    host = Host(world.wander, generator)
    trials = [
        trial_of(world, host, "timed", Cell("w", slots), count, generator) for slots, count in rounds.items()
    ]
    while True:
        state = RateSearch(world.limits, world.load, "w", trials, world.server.slots)
        if (load := state.next_load()) is None:
            return state
        trials.append(trial_of(world, host, "search", *load, generator))


@dataclass
class Tally:
    covered: list[bool] = field(default_factory=list)
    # Whether the lower bound was above the truth, which would leave a service short of servers.
    too_high: list[bool] = field(default_factory=list)
    # The logarithms of the value over the truth, and the larger distance from the value to a bound.
    errors: list[float] = field(default_factory=list)
    margins: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    rates: list[int] = field(default_factory=list)


def run_trials(world: World, trials: int, seed: int = 0) -> Tally:
    tally = Tally()
    for number in range(trials):
        state = search(world, random.Random(f"{seed} {number} {world.name}"))
        value, low, high = state.interval
        tally.covered.append((low or 0) <= world.truth <= (high or math.inf))
        tally.too_high.append(bool(low and low > world.truth))
        tally.seconds.append(sum(trial.spent_s for trial in state.trials))
        tally.rates.append(len(state.rates))
        if value and low and high:
            tally.errors.append(math.log(value / world.truth))
            tally.margins.append(max(high / value - 1, 1 - low / value))
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="")
    parser.add_argument("--truths", action="store_true")
    arguments = parser.parse_args()
    worlds = [world for world in WORLDS if arguments.only in world.name]
    if arguments.truths:
        for world in worlds:
            print(f"{world.name}: {true_capacity(world):.4g}", flush=True)
        return
    print("| Server | True requests/s | Held | Lower bound too high | Bounded | Bias", end=" ")
    print("| Median margin | Rates | Median s |")
    print("| --- " * 9 + "|")
    for world in worlds:
        tally = run_trials(world, arguments.trials, arguments.seed)
        print(
            f"| {world.name} | {world.truth:.3g} | {fmean(tally.covered):.0%} | {fmean(tally.too_high):.0%} "
            f"| {len(tally.errors) / arguments.trials:.0%} "
            f"| {fmean(tally.errors or [math.nan]):+.1%} | {median(tally.margins or [math.nan]):.0%} "
            f"| {median(tally.rates):.0f} | {median(tally.seconds):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
