"""Which warm-ups allow a short lead-in, and what a load then gets wrong."""

import pytest
from brief_loads import ANSWERS, bias
from helpers import ROOT, cli, lines

from paircard.evidence import Folder
from paircard.measure.warm_up import WarmUp
from paircard_loadgen import Record


def answer(wait_ms=50, steps=200, first_step_ms=10, last_step_ms=10):
    rise_ms = (last_step_ms - first_step_ms) / steps
    gaps_us = [round(1e3 * (first_step_ms + rise_ms * step)) for step in range(steps)]
    latency_ms = wait_ms + sum(gaps_us) / 1e3
    return Record(
        0,
        0,
        latency_ms / 1e3,
        ttft_ms=wait_ms,
        latency_ms=latency_ms,
        output_tokens=steps + 1,
        gaps_us=gaps_us,
    )


def warm_up_of(records):
    warm_up = WarmUp()
    for record in records:
        warm_up.add(record)
    return warm_up


SLOW_STEPS = {"steps": 20, "first_step_ms": 100, "last_step_ms": 100}
SILENT = Record(0, 0, 3, latency_ms=3000.0, output_tokens=300)
CASES = {
    "a brief burst and even steps": ([answer(), answer(wait_ms=150)], True),
    "steps that get a little slower": ([answer(last_step_ms=11)] * 2, True),
    "steps that get much slower": ([answer(last_step_ms=12)] * 2, False),
    "the same, hidden from the last answers by the drain": (
        [answer(steps=100, last_step_ms=11.5)] * 2 + [answer()] * 8,
        False,
    ),
    "a burst of many steps": ([answer(), answer(wait_ms=200)], False),
    "a burst of one long step": ([answer(wait_ms=800)] * 2, False),
    "a burst of a quarter of the latency": ([answer(wait_ms=500, steps=150)] * 2, True),
    "a burst of just over that": ([answer(wait_ms=501, steps=150)] * 2, False),
    "an answer that showed no token": ([*[answer()] * 2, SILENT], False),
    "quick answers": ([answer(steps=90)] * 2, False),
    "too few steps to tell": ([answer(**SLOW_STEPS)] * 2, False),
    "all in one chunk": ([answer(first_step_ms=0, last_step_ms=0, wait_ms=2000)] * 2, False),
    "only failures": ([Record(0, 0, 1, error="timeout")], False),
}


@pytest.mark.parametrize("case", CASES)
def test_a_load_settles_at_once_after_a_brief_burst_if_its_steps_stay_even(case):
    records, settles = CASES[case]
    assert warm_up_of(records).settles_at_once is settles


def test_an_answer_that_showed_no_token_still_tells_its_length():
    assert warm_up_of([answer(steps=99), SILENT]).answer_tokens == 200


def test_on_an_h100_long_answers_settle_at_once_and_short_ones_do_not():
    records = Folder(ROOT / "results" / "h100-stand-in-14b").evidence().records
    found = {
        (place.workload, warm_up_of(of_load).settles_at_once)
        for place, of_load in records.items()
        if place.phase == "warmup" and place.concurrency == 64
    }
    assert found == {("short", False), ("long", True)}


def test_a_server_that_spends_half_a_step_on_its_cache_is_not_judged_on_a_young_batch():
    found = bias(ANSWERS["Drawn limits"], 64, slots=8, judged=4, loads=60, cache_ms=13)
    assert found.baseline_latency == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize(("warm_up", "lead_in"), [(4, 4), (2, 6)])
def test_only_a_warm_up_of_all_slots_shortens_a_bench_s_lead_in(
    tmp_path, simulate, monkeypatch, warm_up, lead_in
):
    monkeypatch.setattr(WarmUp, "settles_at_once", True)
    flags = f"--concurrency 4 --requests 8 --max-tokens 8 --warmup {warm_up} --steady"
    cli("bench", simulate(), *flags.split(), "--out", out := tmp_path / "out")
    assert sum(record["phase"] == "lead-in" for record in lines(out, "records/*")) == lead_in
