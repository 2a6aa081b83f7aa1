"""Whether a pair's loads needed their lead-in: its requests after the opening ones, against the judged.

python benchmarks/lead_in.py results/h100-stand-in-14b-default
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
    print("| Cell | Arm | Requests | Time of a step | TTFT |\n" + "| --- " * 5 + "|")
    for cell in evidence.cells:
        for arm in ARMS:
            judged: list[Record] = []
            following: list[Record] = []
            for load in CellData(evidence, cell).loads(arm):
                lead_in = [record for record in load.all_records if record.part == "lead-in"]
                following += sorted(lead_in, key=lambda record: record.sent_s)[cell.concurrency :]
                judged += load.records
            if cell.concurrency and following:
                step, ttft = (figure(following) / figure(judged) - 1 for figure in (step_us, ttft_ms))
                print(f"| {cell} | {arm} | {len(following)} | {step:+.1%} | {ttft:+.1%} |")


if __name__ == "__main__":
    main()
