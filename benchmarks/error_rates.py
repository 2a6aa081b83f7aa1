"""How often the verdict is wrong: seeded trials through paircard's own gates, judge and stopping rule.

python benchmarks/error_rates.py [--trials 1000] [--seed 0] [--only WORD]
python benchmarks/error_rates.py --false-alarms
"""

import argparse
import random
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from worlds import Trial, World

from paircard.figures.cell_data import ARMS, CellData
from paircard.figures.measures import latency_of
from paircard.plan.cell import Cell
from paircard.verdict.reasons import is_about_speed

WORLDS = (
    World("attached"),
    World("launched", attached=False),
    World("six cells, five of them clear wins", cells=6),
    World("5% of rounds slowed", slowed=0.05),
    *(
        World(f"launched, 3% offset, {count} launches at first", attached=False, launches=count, offset=0.03)
        for count in (2, 3)
    ),
    *(
        World(f"launched, {size:.0%} offset, one launch", attached=False, offset=size)
        for size in (0.02, 0.03)
    ),
    World("uneven lengths", uneven=0.7),
    World("sampled lengths", uneven=0.7, sampled=True),
    *(
        World(
            f"{share:.1%} stall for {size} latencies, at {slots}",
            concurrency=slots,
            stalls=share,
            stall_size=size,
        )
        for slots, size in ((8, 2), (8, 10), (64, 10))
        for share in (0.01, 0.025)
    ),
    World("resumed to 40 rounds", resumed_to=40),
)
# Candidates with no fault, in which chance gives the gates something to look at.
SOUND = (
    World("greedy", uneven=0.7, rounding=0.3),
    World("greedy, 3% of tool calls broken in each arm", uneven=0.7, rounding=0.6, broken=0.03),
    World("sampled, 3% of tool calls broken in each arm", uneven=0.7, sampled=True, broken=0.03),
    World("sampled, one request at a time", concurrency=1, uneven=0.7, sampled=True),
)


def rates(world: World, speedup: float, trials: int, seed: int = 0) -> dict[str, float]:
    """The shares of cards by verdict, and by the code of a gate that blocked them; and the mean rounds."""
    draw, counts = random.Random(f"{seed}/{world.name}/{speedup}"), Counter[str]()
    for _ in range(trials):
        standing = (trial := Trial(world, speedup, draw)).run()
        verdicts, first = {cell.verdict for cell in standing.cells}, standing.cells[0]
        counts[
            "reject" if "reject" in verdicts else "accept" if verdicts == {"accept"} else "inconclusive"
        ] += 1
        counts["rounds"] += first.rounds
        counts.update(
            {
                f"gate {f.code}"
                for f in (*standing.shared, *first.findings)
                if f.blocks and not is_about_speed(f)
            }
        )
        data = CellData(trial.evidence(), Cell.of(first))
        baseline, candidate = (latency_of(data.records(arm)).mean or 0 for arm in ARMS)
        counts["accepted_though_worse"] += first.verdict == "accept" and candidate > baseline
    return defaultdict(float, {name: count / trials for name, count in counts.items()})


def _error_row(world: World, trials: int, seed: int) -> str:
    edge, gain, slow = (rates(world, speedup, trials, seed) for speedup in (1.05, 1.15, 0.7))
    worse = round(trials * sum(one["accepted_though_worse"] for one in (edge, gain, slow)))
    return (
        f"| {world.name} | {edge['accept']:.1%} | {edge['reject']:.1%} | {gain['accept']:.1%} "
        f"({gain['rounds']:.1f}) | {slow['reject']:.1%} | {worse} |"
    )


def _alarm_row(world: World, trials: int, seed: int) -> str:
    found = rates(world, 1.4, trials, seed)
    gates = [f"{name.split()[1]} {share:.1%}" for name, share in found.items() if name.startswith("gate ")]
    return f"| {world.name} | {found['accept']:.1%} | {', '.join(gates) or 'none'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument(
        "--false-alarms", action="store_true", help="how often a gate stops a sound 1.4x gain"
    )
    options = parser.parse_args()
    columns = "On the threshold: accepted | Rejected | 15% gain: accepted (mean rounds) | 0.7x: rejected"
    columns = "Accepted | Stopped by" if options.false_alarms else f"{columns} | Accepted with a worse mean"
    print(f"| Case | {columns} |\n|" + " --- |" * (columns.count("|") + 2), flush=True)
    worlds, row = (SOUND, _alarm_row) if options.false_alarms else (WORLDS, _error_row)
    with ProcessPoolExecutor() as pool:
        chosen = [world for world in worlds if options.only in world.name]
        for line in pool.map(partial(row, trials=options.trials, seed=options.seed), chosen):
            print(line, flush=True)


if __name__ == "__main__":
    main()
