"""Whether a pair's loads are steady from their first judged request: the first half of each against all.

python benchmarks/halves.py results/h100-stand-in-14b-default
"""

import argparse
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean

from paircard.evidence import Folder
from paircard.figures import ARMS, CellData
from paircard_loadgen import Record


def step_us(records: Sequence[Record]) -> float:
    """Unlike a latency, this does not depend on which prompts were drawn."""
    return fmean(gap for record in records for gap in record.gaps_us)


def ttft_ms(records: Sequence[Record]) -> float:
    return fmean(record.ttft_ms for record in records if record.ttft_ms)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("card", type=Path)
    evidence = Folder(parser.parse_args().card).evidence()
    print("| Cell | Arm | Time of a step | TTFT |\n" + "| --- " * 4 + "|")
    for cell in evidence.cells:
        data = CellData(evidence, cell)
        for arm in ARMS:
            loads = [sorted(load.records, key=lambda record: record.sent_s) for load in data.loads(arm)]
            whole = [record for load in loads for record in load]
            first = [record for load in loads for record in load[: (len(load) + 1) // 2]]
            step, ttft = (figure(first) / figure(whole) - 1 for figure in (step_us, ttft_ms))
            print(f"| {cell} | {arm} | {step:+.1%} | {ttft:+.1%} |")


if __name__ == "__main__":
    main()
