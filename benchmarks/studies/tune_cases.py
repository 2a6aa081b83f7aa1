"""How near `tune` comes to the best setting: the real command, on simulated engines whose best is known.

python benchmarks/studies/tune_cases.py [--cases 20] [--at-once 2]

Each case draws three drafts with their acceptance and cost, and offers eight lengths of each. This tests the
search; it is no evidence about vLLM.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from paircard_servers import Behaviour

ROOT = Path(__file__).resolve().parents[2]
DRAFTS, LENGTHS, STREAMS, TOKENS = ["a", "b", "c"], list(range(1, 9)), 24, 80
PLAN = f"""
[target]
model = "target"
[speculation]
method = "draft_model"
model = {json.dumps(DRAFTS)}
num_speculative_tokens = {LENGTHS}
[load]
concurrency = [{STREAMS}]
[[workload]]
name = "long"
max_tokens = {TOKENS}
requests = {2 * STREAMS}
"""


def _latency(behaviour: Behaviour) -> float:
    """Expected, with every slot busy. `steps[n]` is the expected number of steps for n more tokens."""
    longest, chance, steps = behaviour.draft_tokens, behaviour.acceptance, [0.0]
    odds = [chance**n * (1 - chance if n < longest else 1) for n in range(longest + 1)]
    for left in range(1, TOKENS):
        steps.append(1 + sum(share * steps[max(0, left - 1 - n)] for n, share in enumerate(odds)))
    return behaviour.ttft_ms / 1e3 + steps[-1] * behaviour.step_s(STREAMS)


def _case(seed: int) -> tuple[str, bool, float]:
    draw = random.Random(seed)
    shared = {"ttft_ms": 20.0, "step_ms": 8.0, "batch_cost": draw.uniform(0.0005, 0.01)}
    drafts = {
        n: {"acceptance": draw.uniform(0.2, 0.92), "draft_cost": draw.uniform(0.02, 0.4)} for n in DRAFTS
    }

    def latency(name: str, length: int) -> float:
        return _latency(Behaviour(draft_tokens=length, **shared, **drafts[name]))  # type: ignore[arg-type]

    speedups = {(n, k): latency("a", 0) / latency(n, k) for n in DRAFTS for k in LENGTHS} | {("off", 0): 1.0}
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("target", *DRAFTS):
            (model := Path(scratch, name)).mkdir()
            (model / "config.json").write_text('{"architectures": ["LlamaForCausalLM"], "vocab_size": 4}')
        Path(scratch, "plan.toml").write_text(PLAN)
        env = {
            "PYTHONPATH": os.pathsep.join([str(ROOT / "tests" / "fake_engine"), str(ROOT)]),
            "FAKE_PIDS": os.devnull,
            "FAKE_PACES": json.dumps({"all": shared, **drafts}),
            "CUDA_VISIBLE_DEVICES": "",
        }
        argv = [sys.executable, "-m", "paircard", "tune", "plan.toml", "--out", "out"]
        done = subprocess.run(argv, cwd=scratch, env=os.environ | env, capture_output=True, text=True)
        if done.returncode not in (0, 1, 3):
            raise RuntimeError(done.stderr)
        tuning = json.loads(Path(scratch, "out", "tune.json").read_text())
    best, chosen = max(speedups, key=speedups.__getitem__), ("off", 0)
    if tuning["outcome"] == "deploy":
        chosen = (tuning["winner"]["model"], tuning["winner"]["num_speculative_tokens"])
    loss, share = 1 - speedups[chosen] / speedups[best], tuning["requests"] / tuning["grid_requests"]
    row = (
        f"| {seed} | {best} {speedups[best]:.2f} | {chosen} {tuning['outcome']} | {loss:.1%} | {share:.0%} |"
    )
    return row, loss <= 0.03, share


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--at-once", type=int, default=2)
    options = parser.parse_args()
    print(
        "| Seed | Best, and its speed-up | Chosen | Loss | Share of the grid's requests |\n|" + " --- |" * 5
    )
    near, shares = 0, []
    with ThreadPoolExecutor(options.at_once) as pool:
        for row, close, share in pool.map(_case, range(options.cases)):
            print(row, flush=True)
            near += close
            shares.append(share)
    print(
        f"\nWithin 3% in {near} of {options.cases}, with {min(shares):.0%} to {max(shares):.0%} of the grid."
    )


if __name__ == "__main__":
    main()
