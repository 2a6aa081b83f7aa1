"""A pair on SGLang, held against SGLang's own figures and against another client on the very same servers.

python benchmarks/sglang_agreement.py plans/smollm2-sglang-draft.toml --out DIR [--windows 6] [--label TEXT]

It makes an ordinary run. Before the servers stop, staggered.py plays fresh prompts on them, in windows as
long as the run's own loads.
"""

import argparse
import asyncio
import contextlib
import itertools
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, NamedTuple
from unittest import mock

import staggered

from paircard.cli import main as paircard_main
from paircard.evidence import Evidence, Folder, Store
from paircard.figures import ARMS, CellData, reported_counters
from paircard.measure.arms import LiveArm
from paircard.measure.pairs import protocol
from paircard.measure.serving import serving
from paircard.plan import Cell, PairStudy
from paircard.preflight import Checked

# No run reaches this prompt.
_FIRST_FRESH_PROMPT = 1_000_000
_PROMPTS_PER_SLOT = 40


class _Window(NamedTuple):
    latency_s: float
    # By SGLang's scheduler, since the flush before the window.
    accept_length: float | None


def _window(
    arm: LiveArm, bodies: list[dict[str, Any]], slots: int, settle_s: float, seconds: float
) -> _Window:
    arm.take_turn()
    arm.engine.forget(arm.endpoint, 60)
    arm.settle()
    credentials = arm.endpoint.headers["Authorization"]
    window = asyncio.run(staggered.window(arm.endpoint.url, bodies, slots, settle_s, seconds, credentials))
    (state,) = json.loads(arm.endpoint.get("/server_info")[1])["internal_states"]
    return _Window(window.latency_s, state.get("avg_spec_accept_length"))


def _windows(
    data: CellData, checked: Checked, arms: dict[str, LiveArm], count: int, first_prompts: Iterator[int]
) -> dict[str, list[_Window]]:
    slots = data.cell.concurrency or 1
    prompts = checked.prompts[data.cell.workload]
    windows = defaultdict(list)
    for turn, first in enumerate(itertools.islice(first_prompts, count)):
        requests = [prompts.request(first + index, index) for index in range(_PROMPTS_PER_SLOT * slots)]
        for name in ARMS[:: -1 if turn % 2 else 1]:
            latency_s = fmean(record.latency_ms or 0 for record in data.records(name)) / 1e3
            judged = len(data.records(name)) / len(data.loads(name))
            settle_s = 2 * latency_s if slots > 1 else 0
            bodies = list(map(arms[name].settings.body, requests))
            windows[name].append(_window(arms[name], bodies, slots, settle_s, latency_s * judged / slots))
    return windows


def _ratio(numerators: list[float], denominators: list[float]) -> str:
    """With two standard errors on either side."""
    logs = [math.log(above / below) for above, below in zip(numerators, denominators, strict=True)]
    margin = 2 * stdev(logs) / math.sqrt(len(logs))
    return "{:.3f} ({:.3f} to {:.3f})".format(
        *(math.exp(fmean(logs) + each) for each in (0, -margin, margin))
    )


def _print_cell(data: CellData, on_card: dict[str, Any], windows: dict[str, list[_Window]]) -> None:
    baseline, candidate = (windows[name] for name in ARMS)
    loads = data.loads("candidate")
    by_round = [counters for load in loads if (counters := reported_counters(load.records))]
    rises = [load.played.counter_rises or {} for load in loads if load.played]
    whole_replies = [record for load in loads for record in load.all_records if not record.cut]
    requests = sum(len(load.all_records) for load in loads)
    counted_steps = sum(rise.get("drafts", 0) for rise in rises)
    counted_tokens = sum(rise.get("generated", 0) for rise in rises) - requests
    lengths = [window.accept_length for window in candidate if window.accept_length]
    rows = {
        "Latency speed-up, card": "{value:.3f} ({low:.3f} to {high:.3f})".format(
            **on_card["latency_speedup"]
        ),
        "Latency speed-up, staggered.py": _ratio(
            [each.latency_s for each in baseline], [each.latency_s for each in candidate]
        ),
        "Tokens a step, card": f"{on_card['tokens_per_step']:.3f}",
        "Tokens a step, SGLang's counters over the same loads": f"{counted_tokens / counted_steps:.3f}",
        "Tokens a step, SGLang's scheduler over the windows": f"{fmean(lengths):.3f}"
        if lengths
        else "unknown",
        "Steps, in the replies that were not cut": sum(sum(each.steps_by_accepted) for each in whole_replies),
        "Steps, SGLang's counter": counted_steps,
        "Acceptance by round": ", ".join(
            f"{each['accepted'] / each['draft_tokens']:.0%}" for each in by_round
        ),
    }
    print(f"\n| {data.cell.workload} at {data.cell.concurrency} | |\n| --- | --- |")
    for name, value in rows.items():
        print(f"| {name} | {value} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--windows", type=int, default=6)
    options, further_words = parser.parse_known_args()
    measured: dict[Cell, dict[str, list[_Window]]] = {}

    @contextlib.contextmanager
    def serving_longer(study: PairStudy, checked: Checked, *others: Any) -> Iterator[dict[str, LiveArm]]:
        store = next(each for each in others if isinstance(each, Store))
        with serving(study, checked, *others) as arms:
            yield arms
            first_prompts = itertools.count(_FIRST_FRESH_PROMPT, 10_000)
            try:
                for cell in study.traffic.cells:
                    data = CellData(store.evidence(), cell)
                    measured[cell] = _windows(data, checked, arms, options.windows, first_prompts)
            except Exception as error:  # The run's own result must not be lost with it.
                print(f"The other client failed: {error!r}")

    with mock.patch.object(protocol, "serving", serving_longer), contextlib.suppress(SystemExit):
        paircard_main(["run", options.plan, "--out", str(options.out), *further_words])
    evidence: Evidence = Folder(options.out).evidence()
    card = json.loads((options.out / "card.json").read_text())
    for cell, on_card in zip(measured, card["cells"], strict=False):
        _print_cell(CellData(evidence, cell), on_card, measured[cell])


if __name__ == "__main__":
    main()
