"""How often the verdict is wrong: seeded trials through paircard's own gates, judge and stopping rule.

python benchmarks/studies/error_rates.py [--trials 1000] [--seed 0] [--only WORD]
python benchmarks/studies/error_rates.py --false-alarms
python benchmarks/studies/error_rates.py --no-worse
python benchmarks/studies/error_rates.py --luck
python benchmarks/studies/error_rates.py --coverage
python benchmarks/studies/error_rates.py --on-limit [--no-worse | --luck]
"""

import argparse
import math
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import median

from worlds import Trial, World

from paircard.figures import ARMS, CellData, latency_of, latency_speedup
from paircard.plan import DEFAULT_TOLERANCE, Cell
from paircard.verdict import ALPHA, Judge, analyses_of, is_about_speed

WORLDS = (
    World("attached"),
    World("launched", attached=False),
    World("six cells, five of them clear wins", workloads=6),
    World("the same, with opening rounds", workloads=6, requests=(48,), opening=(24,)),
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
            concurrency=(slots,),
            stalls=share,
            stall_size=size,
        )
        for slots, size in ((8, 2), (8, 10), (64, 10))
        for share in (0.01, 0.025)
    ),
    World("resumed to 40 rounds", resumed_to=40),
)
# The default plan's six cells, under the goal "no-worse". The candidate equals the baseline but for one cell.
_UPGRADE = World(
    "", 2, (1, 8, 64), other_speedup=1.0, goal="no-worse", noise=0.02, attached=False, opening=(1, 4, 64)
)
UPGRADES = (
    replace(_UPGRADE, name="launched"),
    replace(_UPGRADE, name="launched, 1% offset", offset=0.01),
    replace(_UPGRADE, name="launched, 2% offset", offset=0.02),
    replace(_UPGRADE, name="attached", attached=True, opening=None),
)
# The default plan's three loads of long answers, on a quiet machine. The first cell has concurrency 1.
# Four such workloads have enough requests to win at the first look.
_LUCK = World("", 4, (1, 8, 64), requests=(2, 8, 64), opening=(1, 4, 32), luck=0.13, uneven=0.3, noise=0.003)
LUCKY = (
    replace(_LUCK, name="prompts keep their luck"),
    replace(_LUCK, name="acceptance falls with the load", heavy_steps=1.3, kept=0.5),
    replace(_LUCK, name="luck is drawn anew at each load", kept=0.0),
    replace(_LUCK, name="a load's requests share their luck", shared_luck=0.04),
    replace(_LUCK, name="both arms speculate", baseline_luck=0.08),
    replace(_LUCK, name="sampled", sampled=True, kept=0.3),
    replace(_LUCK, name="4% noise", noise=0.04),
    replace(_LUCK, name="2.5% stall for 2 latencies", stalls=0.025, stall_size=2),
)
# Candidates with no fault, in which chance gives the gates something to look at.
SOUND = (
    World("greedy", uneven=0.7, rounding=0.3),
    World("greedy, 3% of tool calls broken in each arm", uneven=0.7, rounding=0.6, broken=0.03),
    World("sampled, 3% of tool calls broken in each arm", uneven=0.7, sampled=True, broken=0.03),
    World("sampled, one request at a time", concurrency=(1,), uneven=0.7, sampled=True),
)


@dataclass
class Tally:
    """What came of a number of trials. Rounds, gates and means are those of the first cell."""

    trials: int
    verdicts: Counter[str] = field(default_factory=Counter)
    # By reason code: the trials that this gate blocked.
    gates: Counter[str] = field(default_factory=Counter)
    rounds: int = 0
    accepted_though_worse: int = 0

    def share(self, verdict: str) -> float:
        return self.verdicts[verdict] / self.trials


def run_trials(world: World, speedup: float, trials: int, seed: int = 0) -> Tally:
    draw = random.Random(f"{seed}/{world.name}/{speedup}")
    tally = Tally(trials)
    for _ in range(trials):
        trial = Trial(world, speedup, draw)
        standing = trial.run()
        verdicts = {cell.verdict for cell in standing.cells}
        worst = next(verdict for verdict in ("reject", "inconclusive", "accept") if verdict in verdicts)
        tally.verdicts[worst] += 1
        first = standing.cells[0]
        tally.rounds += first.rounds
        blocking = [finding for finding in (*standing.shared, *first.findings) if finding.blocks]
        tally.gates.update({finding.code for finding in blocking if not is_about_speed(finding)})
        data = CellData(trial.evidence(), Cell.of(first))
        baseline_ms, candidate_ms = (latency_of(data.records(arm)).mean or 0 for arm in ARMS)
        if first.verdict == "accept" and candidate_ms > baseline_ms:
            tally.accepted_though_worse += 1
    return tally


def _on_limit(world: World, trials: int, seed: int) -> Tally:
    """The candidate lies exactly on the threshold, or on the tolerance."""
    speedup = 1 / (1 + DEFAULT_TOLERANCE) if world.goal == "no-worse" else 1.05
    return run_trials(world, speedup, trials, seed)


def _error_row(world: World, trials: int, seed: int) -> str:
    on_threshold = _on_limit(world, trials, seed)
    gain = run_trials(world, 1.15, trials, seed)
    loss = run_trials(world, 0.7, trials, seed)
    worse = sum(tally.accepted_though_worse for tally in (on_threshold, gain, loss))
    return (
        f"| {world.name} | {on_threshold.share('accept'):.1%} | {on_threshold.share('reject'):.1%} | "
        f"{gain.share('accept'):.1%} ({gain.rounds / trials:.1f}) | {loss.share('reject'):.1%} | {worse} |"
    )


def _upgrade_row(world: World, trials: int, seed: int) -> str:
    on_tolerance = _on_limit(world, trials, seed)
    equal = run_trials(world, 1.0, trials, seed)
    return (
        f"| {world.name} | {on_tolerance.share('accept'):.1%} | "
        f"{equal.share('accept'):.1%} ({equal.rounds / trials:.1f}) | {equal.share('reject'):.1%} |"
    )


def _limit_row(world: World, trials: int, seed: int) -> str:
    return f"| {world.name} | {_on_limit(world, trials, seed).share('accept'):.1%} |"


def coverage(world: World, trials: int, seed: int = 0) -> dict[bool, tuple[float, float, float]]:
    """Of the first cell's interval at the first look, with and without the prompts' luck taken out.

    Each has: how often the 90% one holds the truth, how often the look's own does, and its median margin.
    """
    world = replace(world, workloads=1)  # The others do not bear on it.
    draw = random.Random(f"{seed}/{world.name}")
    results: dict[bool, list[tuple[bool, bool, float]]] = {True: [], False: []}
    for _ in range(trials):
        trial = Trial(world, 1.5, draw)
        cells = world.study().traffic.cells
        analyses = analyses_of(trial.evidence())
        numbers = range(1, analyses.minimum + 1)
        for number in numbers:
            trial.play_round(number, 0, cells)
        data = CellData(trial.evidence(), cells[0])
        judge = Judge.of(data, analyses, numbers)
        for adjusted, each in ((True, judge), (False, replace(judge, luck=None))):
            estimate = each.estimate(data.rounds, latency_speedup)
            error = abs(estimate.mean - math.log(1.5))
            margin = estimate.margin(judge.alpha)
            results[adjusted].append((error < estimate.margin(ALPHA), error < margin, margin))
    summaries = {}
    for adjusted, rows in results.items():
        at_90, at_look, margins = zip(*rows, strict=True)
        summaries[adjusted] = sum(at_90) / trials, sum(at_look) / trials, median(margins)
    return summaries


def _coverage_row(world: World, trials: int, seed: int) -> str:
    summaries = coverage(world, trials, seed)
    figures = zip(summaries[True], summaries[False], strict=True)
    return f"| {world.name} | {' | '.join(f'{new:.1%} ({plain:.1%})' for new, plain in figures)} |"


def _alarm_row(world: World, trials: int, seed: int) -> str:
    tally = run_trials(world, 1.4, trials, seed)
    gates = [f"{code} {count / trials:.1%}" for code, count in tally.gates.items()]
    return f"| {world.name} | {tally.share('accept'):.1%} | {', '.join(gates) or 'none'} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument(
        "--false-alarms", action="store_true", help="how often a gate stops a sound 1.4x gain"
    )
    parser.add_argument("--no-worse", action="store_true", help="the error rates of that goal")
    parser.add_argument("--luck", action="store_true", help="the error rates where prompts have luck")
    parser.add_argument("--coverage", action="store_true", help="how often their intervals hold the truth")
    parser.add_argument("--on-limit", action="store_true", help="only how often a pair on its limit wins")
    options = parser.parse_args()
    worlds: tuple[World, ...]
    if options.false_alarms:
        worlds = SOUND
        row = _alarm_row
        columns = ["Case", "Accepted", "Stopped by"]
    elif options.no_worse:
        worlds = UPGRADES
        row = _upgrade_row
        columns = ["Case", "On the tolerance: accepted", "Equal: accepted (mean rounds)", "Equal: rejected"]
    elif options.coverage:
        worlds = LUCKY
        row = _coverage_row
        columns = ["Case", "Covered at 90% (unadjusted)", "At the first look", "Median margin there"]
    else:
        worlds = LUCKY if options.luck else WORLDS
        row = _error_row
        columns = [
            "Case",
            "On the threshold: accepted",
            "Rejected",
            "15% gain: accepted (mean rounds)",
            "0.7x: rejected",
            "Accepted with a worse mean",
        ]
    if options.on_limit:
        row = _limit_row
        columns = ["Case", "On the limit: accepted"]
    print(f"| {' | '.join(columns)} |")
    print("|" + " --- |" * len(columns), flush=True)
    with ProcessPoolExecutor() as pool:
        chosen = [world for world in worlds if options.only in world.name]
        for line in pool.map(partial(row, trials=options.trials, seed=options.seed), chosen):
            print(line, flush=True)


if __name__ == "__main__":
    main()
