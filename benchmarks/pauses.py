"""The pause between two rounds of a pair that stays undecided, early and late in a long run.

python benchmarks/pauses.py

The servers are the tests' stand-in for vLLM, with a draft that changes nothing.
"""

import json
import os
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from paircard.measure import RunOptions, run_pair
from paircard.progress import unseen
from paircard_loadgen import Fleet, Load, Sink, Timing

ROUNDS, LOADS_A_ROUND = 60, 4
PLAN = f"""
target.model = "target"
speculation = {{ method = "ngram", num_speculative_tokens = 1 }}
load = {{ concurrency = [1, 64], max_rounds = {ROUNDS} }}
criteria = {{ min_latency_speedup = 1.0, launch_allowance = 0.2, max_error_rate = 0.0 }}
workload = [{{ name = "short", max_tokens = 24 }}]
"""


@dataclass(frozen=True)
class _Watched(Fleet):
    spans: list[tuple[float, float]] = field(default_factory=list)

    def play(self, load: Load, sink: Sink) -> Timing:
        began, timing = time.perf_counter(), super().play(load, sink)
        self.spans.append((began, time.perf_counter()))
        return timing


def main() -> None:
    paces = {"all": {"step_ms": 8, "batch_cost": 0, "draft_cost": 0, "acceptance": 0.01}}
    stand_in = Path(__file__).resolve().parents[1] / "tests" / "fake_engine"
    os.environ |= {"PYTHONPATH": str(stand_in), "FAKE_PIDS": os.devnull, "FAKE_PACES": json.dumps(paces)}
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    with tempfile.TemporaryDirectory() as scratch:
        (model := Path(scratch, "target")).mkdir()
        (model / "config.json").write_text("{}")
        (plan := Path(scratch, "plan.toml")).write_text(PLAN)
        options = RunOptions(fleet=(fleet := _Watched()))
        card = run_pair(plan, Path(scratch, "out"), unseen, options).card
    if not card or {cell.rounds for cell in card.cells} != {ROUNDS}:
        raise RuntimeError("A cell ended early, as on a busy machine. Run it again.")
    spans = fleet.spans[-ROUNDS * LOADS_A_ROUND :]
    pauses = {
        n: (spans[n * LOADS_A_ROUND][0] - spans[n * LOADS_A_ROUND - 1][1]) * 1e3 for n in range(1, ROUNDS)
    }
    print(*(f"{number}: {ms:.0f} ms" for number, ms in pauses.items()), sep=", ")
    early, late = (median(pauses[n] for n in range(last - 3, last + 1)) for last in (5, 52))
    print(f"After round 50 against round 5: {pauses[50] / pauses[5]:.2f}.")
    print(f"The medians after rounds 2 to 5 and 49 to 52: {early:.0f} and {late:.0f} ms, {late / early:.2f}.")


if __name__ == "__main__":
    main()
