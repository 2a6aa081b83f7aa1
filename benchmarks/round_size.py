"""Whether the size of a round changes the ratios, and whether another client finds the same ones.

python benchmarks/round_size.py PLAN BASELINE_URL CANDIDATE_URL --out DIR

PLAN names the pair that the two running servers serve. Its loads and workloads are not used.
"""

import argparse
import asyncio
import math
import random
import tomllib
from pathlib import Path

import staggered
import tomli_w

import paircard
from paircard.verdict import interval_text
from paircard.verdict.statistics import ALPHA, Estimate, Interval

SLOTS, MAX_TOKENS = (8, 64), 48


def _by_paircard(options: argparse.Namespace, each: int, rounds: int) -> paircard.Result:
    pair = tomllib.loads(options.plan.read_text())
    plan = {name: pair[name] for name in ("target", "speculation")} | {
        "baseline": {"url": options.baseline},
        "candidate": {"url": options.candidate},
        "load": {"concurrency": SLOTS, "rounds": rounds, "max_rounds": rounds},
        "workload": [{"name": "short", "max_tokens": MAX_TOKENS, "requests": [each * n for n in SLOTS]}],
    }
    (path := options.out / f"{each}-a-slot.toml").write_text(tomli_w.dumps(plan))
    return paircard.run(path, path.with_suffix(""))


def _by_other_client(options: argparse.Namespace, result: paircard.Result, slots: int) -> list[Interval]:
    """On the prompts that paircard sent. The windows take turns, and each pair of them is one sample."""
    assert result.card is not None
    shared = {"model": result.card["target"]["model"], "max_tokens": MAX_TOKENS, "temperature": 0}
    prompts, logs = list(dict.fromkeys(result.records["prompt"])), []
    for number in range(options.windows):
        random.Random(number).shuffle(prompts)
        bodies = [shared | {"messages": [{"role": "user", "content": prompt}]} for prompt in prompts]
        urls = (options.baseline, options.candidate)
        seen = {
            url: asyncio.run(staggered.window(url, bodies, slots, 1.5, options.seconds))
            for url in urls[:: -1 if number % 2 else 1]
        }
        old, new = (seen[url] for url in urls)
        logs.append((math.log(old.latency_s / new.latency_s), math.log(new.tokens_per_s / old.tokens_per_s)))
    return [Estimate.of(own, [0] * len(own), 0).interval(ALPHA) for own in zip(*logs, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("baseline")
    parser.add_argument("candidate")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--windows", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=4.0, help="of each window of the other client")
    options = parser.parse_args()
    options.out.mkdir(parents=True)
    names = (f"{ratio} at {slots}" for slots in SLOTS for ratio in ("Speed-up", "Throughput ratio"))
    print(f"| Load | {' | '.join(names)} |\n|" + " --- |" * 5)
    for each, rounds in ((2, 8), (16, 4)):
        result = _by_paircard(options, each, rounds)
        cells = result.card["cells"] if result.card else []
        ratios = [
            Interval(**cell[name]) for cell in cells for name in ("latency_speedup", "throughput_ratio")
        ]
        print(f"| {each} requests a slot | {' | '.join(map(interval_text, ratios))} |", flush=True)
    ratios = [ratio for slots in SLOTS for ratio in _by_other_client(options, result, slots)]
    print(f"| Another client, staggered | {' | '.join(map(interval_text, ratios))} |")


if __name__ == "__main__":
    main()
