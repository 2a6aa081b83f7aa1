"""Seeded studies of the gate and of a history. With -s they print the figures that the docs give."""

import math
import random
from dataclasses import replace as changed
from itertools import chain
from statistics import mean

import pytest
from benches import gate, load

from paircard.comparison.data import Contender, MeasuredCell, Measurements, Setup, compared_figures
from paircard.comparison.history.judging import compare_history
from paircard.comparison.regression.watched import (
    DRAFT_ACCEPTANCE,
    WATCHED,
    acceptance_noise,
    figures_of_unit,
    tails_of_cell,
)
from paircard.comparison.statistics import noise
from paircard.figures import Output, blocks, total_tokens
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE, Cell

pytestmark = pytest.mark.study
LAUNCH = DEFAULT_LAUNCH_ALLOWANCE / math.sqrt(2)
# Whether each wave of 8 requests is a round of its own, the waves, and the share of requests that stall.
RUNS = {
    "6 rounds of 8": (True, 6, 0),
    "32 requests": (False, 4, 0),
    "192 requests": (False, 24, 0),
    "192 requests, 3% stall": (False, 24, 0.03),
}


def unit(records, seconds):
    return figures_of_unit(records, Output(total_tokens(records), seconds))


def made_up_cell(draw, run, slow_share=0.0, acceptance=0.7):
    """Noise and stalls that a wave of requests shares, and a request's own."""
    in_rounds, count, stalls = RUNS[run]

    def latency(shared):
        slowed = (5 if draw.random() < stalls else 1) * (2 if draw.random() < slow_share else 1)
        return 100 * shared * slowed * math.exp(draw.gauss(0, 0.1))

    shared = [math.exp(draw.gauss(0, 0.04)) * (1.3 if draw.random() < 0.05 else 1) for _ in range(count)]
    waves = [[latency(each) for _ in range(8)] for each in shared]
    loads = [load(wave, 8) for wave in waves] if in_rounds else [load(list(chain(*waves)), 8)]
    walls = [max(record.ended_s for record in records) for records in loads]
    units = list(map(unit, loads, walls) if in_rounds else blocks(loads[0], (), figures_of_unit))
    records = list(chain(*loads))
    for record in records:
        record.draft_tokens = 100
        record.accepted_tokens = round(100 * draw.betavariate(8 * acceptance, 8 * (1 - acceptance)))
    rate = sum(record.accepted_tokens for record in records) / (100 * len(records))
    spread = noise(units, [1] * len(units), DEFAULT_LAUNCH_ALLOWANCE)
    spread[DRAFT_ACCEPTANCE.key] = acceptance_noise(rate, records, DEFAULT_LAUNCH_ALLOWANCE)
    main = {key: value for key, value in unit(records, sum(walls)).items() if "_p9" not in key}
    figures = compared_figures({}) | main | tails_of_cell(records) | {DRAFT_ACCEPTANCE.key: rate}
    return MeasuredCell(Cell("w", 8), "endpoint", len(records), {}, figures, conditions={}, noise=spread)


def slowed(cell, factor):
    """The cell as a server would give it that takes `factor` times as long."""
    by = {watched.key: factor**watched.sign for watched in WATCHED if watched is not DRAFT_ACCEPTANCE}
    return changed(
        cell,
        figures={key: value and value * by.get(key, 1) for key, value in cell.figures.items()},
        noise={
            key: changed(each, mean=each.mean + math.log(by.get(key, 1))) for key, each in cell.noise.items()
        },
    )


@pytest.mark.parametrize("run", RUNS)
def test_equal_servers_seldom_regress_and_slow_ones_do(run):
    draw = random.Random(0)

    def result(slowdown=1, **faults):
        cell = slowed(made_up_cell(draw, run, **faults), slowdown * math.exp(draw.gauss(0, LAUNCH)))
        return Measurements(Setup("bench", ""), [cell])

    def regressions(comparisons):
        return sum(each.gate.outcome == "regression" for each in comparisons) / len(comparisons)

    equal = [gate(result(), result()) for _ in range(1000)]
    ranked = sum(bool(each.rankings[0].faster or each.rankings[0].slower) for each in equal) / len(equal)
    slower, tail, drafts = (
        regressions([gate(result(), result(**fault)) for _ in range(200)])
        for fault in ({"slowdown": 1.5}, {"slow_share": 0.1}, {"acceptance": 0.56})
    )
    print(f"\n| {run} | {ranked:.1%} | {regressions(equal):.1%} | {slower:.0%} | {tail:.0%} | {drafts:.0%} |")
    assert ranked < 0.05
    assert regressions(equal) < 0.05
    assert slower > 0.9
    assert drafts > 0.5


# The true slowdown of each result, and the first result after the step, if there is one.
HISTORIES = {
    "Nothing changes, 4 results": ([1] * 4, None),
    "Nothing changes, 20 results": ([1] * 20, None),
    "The last of 20 is 20% slower": ([1] * 19 + [1.2], 19),
    "The last 8 of 20 are 10% slower": ([1] * 12 + [1.1] * 8, 12),
    "Each of 20 is 1% slower than the one before": ([1.01**day for day in range(20)], None),
}
# The run, and how much a result's speed varies from day to day.
MACHINES = {
    "calm": ("192 requests", LAUNCH),
    "stalling": ("192 requests, 3% stall", LAUNCH),
    "noisy": ("192 requests", 0.06),
}


@pytest.mark.parametrize("machine", MACHINES)
@pytest.mark.parametrize("name", HISTORIES)
def test_a_level_history_seldom_fails_and_a_step_or_a_drift_does(name, machine):
    draw = random.Random(0)
    slowdowns, step = HISTORIES[name]
    run, daily = MACHINES[machine]
    pool = [made_up_cell(draw, run) for _ in range(200)]
    is_level = max(slowdowns) == 1

    def history():
        """Each result has three loads, which share the day's speed."""
        results = []
        for day, slowdown in enumerate(slowdowns):
            factor = slowdown * math.exp(draw.gauss(0, daily))
            cells = [changed(slowed(draw.choice(pool), factor), cell=Cell("w", size)) for size in (1, 8, 64)]
            setup = Setup("bench", "", created=f"2026-01-{day + 1:02}T00:00:00+00:00")
            results.append(Contender(str(day), str(day), Measurements(setup, cells)))
        return compare_history(results, tolerance=0.05)

    histories = [history() for _ in range(200 if is_level else 50)]
    failing = mean(each.gate.outcome == "regression" for each in histories)
    moved = mean(not each.answer[0].startswith("No figure") for each in histories)
    dated = mean(each.answer[0].startswith(f"Between {step - 1} (") for each in histories) if step else None
    print(f"\n{name}, {machine}: fails {failing:.1%}, a move is told {moved:.1%}, dated exactly {dated}")
    if is_level:
        assert failing < (0.1 if machine == "noisy" else 0.05)
        assert moved < (0.15 if machine == "noisy" else 0.1)
    elif machine == "noisy":
        assert failing > 0
    else:
        assert failing > 0.8
        assert not step or dated > 0.6
