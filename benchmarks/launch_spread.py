"""How much launches of one baseline differ, from a run with speculation.method = "none".

python benchmarks/launch_spread.py results/FOLDER

The true log-ratio is zero, so a launch's mean holds only its offset and its rounds' noise. Taking the
noise out leaves the offset between two launched servers, which is what `launch_allowance` stands for.
With few launches that difference is rough, and the spread with the noise left in is the safer choice.
"""

import math
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, variance

from paircard.evidence import Folder
from paircard.figures import CellData, latency_speedup


def main() -> None:
    evidence = Folder(Path(sys.argv[1])).evidence()
    print("| Cell | Launches | Speed-up in each launch | Their spread | Of rounds | Less the rounds' part |")
    print("|" + " --- |" * 6)
    for cell in evidence.pair.traffic.cells:
        launches = defaultdict(list)
        for paired in CellData(evidence, cell).rounds:
            launches[paired.launch].append(math.log(latency_speedup(paired.baseline, paired.candidate)))
        groups = list(launches.values())
        # The true mean is zero, so the variance of the launches' means is their mean square.
        of_launches = fmean(fmean(group) ** 2 for group in groups)
        of_rounds = fmean(variance(group) for group in groups if len(group) > 1)
        of_offsets = of_launches - of_rounds * fmean(1 / len(group) for group in groups)
        deviations = " | ".join(map(_deviation, (of_launches, of_rounds, of_offsets)))
        speedups = ", ".join(f"{math.exp(fmean(group)):.3f}" for group in groups)
        print(f"| {cell} | {len(groups)} | {speedups} | {deviations} |")


def _deviation(log_variance: float) -> str:
    return f"{math.sqrt(max(0.0, log_variance)):.1%}"


if __name__ == "__main__":
    main()
