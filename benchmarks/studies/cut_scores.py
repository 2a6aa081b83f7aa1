"""Cuts the scores of a pair's answers from its result, for answer_rates.py. They hold no text and no ids.

python benchmarks/studies/cut_scores.py RESULT tests/data/scores/NAME.json
"""

import argparse
from pathlib import Path

import msgspec

from paircard.evidence import Folder, Scored, ScoredPair

# So many pairs of each workload keep the file small.
MOST_PAIRS = 256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("out", type=Path)
    options = parser.parse_args()
    by_workload: dict[str, list[ScoredPair]] = {}
    for scored in Folder(options.result).evidence().entries(Scored):
        by_workload.setdefault(scored.place.workload, []).extend(scored.pairs)
    for pairs in by_workload.values():
        del pairs[MOST_PAIRS:]
    options.out.parent.mkdir(parents=True, exist_ok=True)
    options.out.write_bytes(msgspec.json.encode(by_workload) + b"\n")


if __name__ == "__main__":
    main()
