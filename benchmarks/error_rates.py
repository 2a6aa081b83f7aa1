"""How often the verdict is wrong: seeded trials through paircard's own judge and stopping rule.

python benchmarks/error_rates.py [--trials 2000] [--seed 0]
"""

import argparse
import math
import random
from collections import Counter
from dataclasses import dataclass, replace

from paircard.evidence import Verdict
from paircard.figures import Paired, RoundFigures
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE, Criteria, LoadTable, Plan, Workload
from paircard.plan.tables import Target
from paircard.verdict import Judge, Looks

NOISE, DRIFT, SLOWDOWN = 0.04, 0.01, 1.3
SPEEDUPS = (1.0, 1.05, 1.15, 1.5, 0.7)


@dataclass(frozen=True)
class World:
    name: str
    cells: int = 1
    # The share of each arm's rounds that is slowed.
    slowed: float = 0.0
    launches: int = 1
    # The standard deviation of each arm's offset in each launch.
    offset: float = 0.0
    allowance: float = DEFAULT_LAUNCH_ALLOWANCE
    # With several cells: all but the first are clear wins, which is when a wrong accept is likeliest.
    others_win: bool = False

    def plan(self) -> Plan:
        load = LoadTable(list(range(1, self.cells + 1)), rounds=6, max_rounds=20, launches=self.launches)
        criteria = Criteria(launch_allowance=self.allowance)
        return Plan(Target("model"), {}, load=load, workload=[Workload("short")], criteria=criteria)


_ONE, _SIX = World("one cell"), World("six cells", cells=6)
WORLDS = (
    _ONE,
    replace(_ONE, name="one cell, no allowance (attached)", allowance=0),
    _SIX,
    replace(_SIX, name="six cells, no allowance", allowance=0),
    replace(_SIX, name="six cells, five of them clear wins, no allowance", allowance=0, others_win=True),
    replace(_ONE, name="5% of rounds slowed", slowed=0.05),
    replace(_ONE, name="5% of rounds slowed, no allowance", slowed=0.05, allowance=0),
    *(replace(_ONE, name=f"3% offset, {n} launches at first", launches=n, offset=0.03) for n in (2, 3, 6)),
    World("six cells, slowed rounds, 3% offset, 6 launches", cells=6, slowed=0.05, launches=6, offset=0.03),
    *(replace(_ONE, name=f"{offset:.0%} offset, one launch", offset=offset) for offset in (0.02, 0.03)),
)


def _figures(slowness: float) -> RoundFigures:
    """TTFT and throughput move with latency, so that every criterion is in play."""
    latency = 1000 * slowness
    return RoundFigures(latency, 50 * slowness, 1e5 / latency, 100, latency, 50 * slowness)


def _cell(
    world: World, speedup: float, draw: random.Random, offsets: list[list[float]]
) -> tuple[Verdict, int]:
    plan = world.plan()
    schedule = Looks.of(plan, "together")
    rounds: list[Paired] = []
    while True:
        number = len(rounds)
        launch = number // (schedule.per_launch or schedule.maximum)
        arms = []
        for arm, pace in enumerate((1.0, 1 / speedup)):
            moment = number + (arm + number) % 2 / 2  # The order flips every round.
            noise = math.exp(draw.gauss(0, NOISE) + offsets[launch][arm]) * (1 + DRIFT) ** moment
            arms.append(_figures(pace * noise * (SLOWDOWN if draw.random() < world.slowed else 1)))
        rounds.append(Paired(number, launch, *arms))
        if schedule.may_stop(len(rounds)):
            verdict = Judge.of(plan, schedule, len(rounds)).verdict(rounds)
            if verdict != "inconclusive" or len(rounds) >= schedule.maximum:
                return verdict, len(rounds)


def rates(world: World, speedup: float, trials: int, seed: int = 0) -> dict[str, float]:
    """Shares of cards by verdict, the share of cells that stopped at the minimum, and mean rounds."""
    draw, counts = random.Random(f"{seed}/{world.name}/{speedup}"), Counter[str]()
    minimum = Looks.of(world.plan(), "together").minimum
    for _ in range(trials):
        offsets = [[draw.gauss(0, world.offset) for _ in range(2)] for _ in range(20)]
        speedups = [2.0 if at and world.others_win else speedup for at in range(world.cells)]
        cells = [_cell(world, value, draw, offsets) for value in speedups]
        verdicts = {verdict for verdict, _ in cells}
        counts[
            "reject" if "reject" in verdicts else "accept" if verdicts == {"accept"} else "inconclusive"
        ] += 1
        counts["at_minimum"] += cells[0][1] == minimum
        counts["rounds"] += cells[0][1]
    return {name: counts[name] / trials for name in ("accept", "reject", "at_minimum", "rounds")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| Case | Identical: accepted | On the threshold: accepted | On the threshold: rejected "
        "| 15% gain: accepted (mean rounds) | 1.5x: stops at once | 0.7x: stops at once |"
    )
    print("|" + " --- |" * 7)
    for world in WORLDS:
        same, edge, gain, fast, slow = (
            rates(world, value, options.trials, options.seed) for value in SPEEDUPS
        )
        print(
            f"| {world.name} | {same['accept']:.1%} | {edge['accept']:.1%} | {edge['reject']:.1%} "
            f"| {gain['accept']:.1%} ({gain['rounds']:.1f}) "
            f"| {fast['at_minimum']:.1%} | {slow['at_minimum']:.1%} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
