"""A card's speed-ups, held against those of staggered.py. This shares no code with paircard.

python benchmarks/card_agreement.py RESULT BASELINE_URL CANDIDATE_URL

The URLs are of servers like the card's arms; relaunch.py starts such. Each window begins at a random
one of its workload's requests. The exit code is 1 if a speed-up differs by over 5%.
"""

import argparse
import asyncio
import json
import math
import random
import sys
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import staggered
from hold import bodies_of, model_at

_AGREES = 0.05
_SETTLE_LATENCIES = 2
# A lone slot plays about so many requests in each window, and several slots so many each.
_ALONE = 4
_PER_SLOT = 3
# A cell has windows until they add up to so many seconds of the baseline's and so many requests. A lone slot
# has few requests a second, and its windows need no time to settle, so it gets longer.
_SECONDS = 8
_SECONDS_ALONE = 20
_REQUESTS = 16
# Where windows differ, up to so many times as many are played, until their mean has this standard error.
_MOST_TIMES = 4
_SHARP = 0.015


def _is_sharp(found: list[float]) -> bool:
    return len(found) > 1 and stdev(map(math.log, found)) / math.sqrt(len(found)) <= _SHARP


def speedups(cell: dict[str, Any], urls: dict[str, str], bodies: list[dict[str, Any]]) -> list[float]:
    """One for each window. The arms get the same requests in the same order, and go first in turn."""
    slots = cell["concurrency"]
    per_slot, seconds = (_ALONE, _SECONDS_ALONE) if slots == 1 else (_PER_SLOT, _SECONDS)
    baseline_window_s = per_slot * cell["latency_ms"]["baseline"] / 1e3
    windows = math.ceil(max(seconds / baseline_window_s, _REQUESTS / (per_slot * slots)))
    generator = random.Random(slots)
    found: list[float] = []
    for number in range(_MOST_TIMES * windows):
        if number >= windows and _is_sharp(found):
            break
        # Their saved order takes the kinds of task in turn, so even a few of them are a fair mix.
        first = generator.randrange(len(bodies))
        drawn = bodies[first:] + bodies[:first]
        pace = {}
        for arm in list(urls)[:: -1 if number % 2 else 1]:
            latency_s = cell["latency_ms"][arm] / 1e3
            settle_s = _SETTLE_LATENCIES * latency_s if slots > 1 else 0
            window = asyncio.run(staggered.window(urls[arm], drawn, slots, settle_s, per_slot * latency_s))
            pace[arm] = window.latency_s / window.tokens  # A window may hold a request more than its twin.
        found.append(pace["baseline"] / pace["candidate"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("result", type=Path)
    parser.add_argument("baseline")
    parser.add_argument("candidate")
    arguments = parser.parse_args()
    urls = {"baseline": arguments.baseline, "candidate": arguments.candidate}
    agrees = True
    print("| Cell | The card | staggered.py | The card's difference | Its windows |\n|" + " --- |" * 5)
    for cell in json.loads((arguments.result / "card.json").read_text())["cells"]:
        bodies = bodies_of(arguments.result, cell["workload"], model_at(arguments.baseline))
        found = speedups(cell, urls, bodies)
        other = math.exp(fmean(map(math.log, found)))
        difference = cell["latency_speedup"]["value"] / other - 1
        agrees &= abs(difference) <= _AGREES
        on_card = "{value:.2f} ({low:.2f} to {high:.2f})".format(**cell["latency_speedup"])
        windows = ", ".join(f"{each:.2f}" for each in found)
        name = f"`{cell['workload']}` at {cell['concurrency']}"
        print(f"| {name} | {on_card} | {other:.2f} | {difference:+.1%} | {windows} |", flush=True)
    sys.exit(0 if agrees else 1)


if __name__ == "__main__":
    main()
