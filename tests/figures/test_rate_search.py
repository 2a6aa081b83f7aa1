"""The search for a capacity, on made-up servers in simulated time."""

import dataclasses
import random

import pytest
from batching import Lengths, Server
from capacities import WORLDS, World, run_trials, search

from paircard.figures.capacity.rate_interval import RateOutcome, rate_interval
from paircard.figures.capacity.wander import USUAL_WANDER
from paircard.plan import Cell, Limits

BY_NAME = {world.name: world for world in WORLDS}
# It serves 64 requests of about 21 steps at a time, and so at most about 180 a second.
# A lone request's step takes 10.7 ms.
QUICK = Server(slots=64, answers=Lengths(20))


def searched(limits, server=QUICK, wander=0.0):
    return search(World("", server, limits, truth=0, wander=wander), random.Random(0))


def outcome(rate, misses, requests=600, overloaded=False):
    return RateOutcome(rate, requests, misses, allowed=0.05, variability=1.1, overloaded=overloaded)


def test_loads_on_one_side_give_one_bound():
    assert rate_interval([outcome(10, 0), outcome(20, 0)]).high is None
    assert rate_interval([outcome(10, 600), outcome(20, 600)]).low is None


def test_a_pass_and_a_miss_close_together_do_not_make_a_narrow_interval():
    _, low, high = rate_interval([outcome(20, 0, requests=100), outcome(20.1, 100, requests=100)])
    assert high / low > 1.3


def test_more_requests_narrow_the_interval():
    few = rate_interval([outcome(19, 0), outcome(21, 300)])
    many = rate_interval([outcome(19, 0, 6000), outcome(21, 3000, 6000)])
    assert few.low < many.low < many.high < few.high


def test_a_growing_queue_is_a_miss_though_every_request_kept_the_limits():
    assert rate_interval([outcome(18, 0), outcome(20, 0, overloaded=True)]).high < 22


def test_loose_limits_give_no_more_than_the_server_can_serve():
    state = searched(Limits(latency_ms=600_000))
    saturated = max(trial.served_per_s for trial in state.trials if not trial.cell.rate)
    assert state.interval.low < saturated
    assert state.interval.value == pytest.approx(saturated, rel=0.1)


def test_limits_that_a_lone_request_misses_need_no_rate():
    state = searched(Limits(ttft_ms=5))
    assert state.ending == "no_load"
    assert state.rates == []


def test_no_rate_above_the_highest_is_played():
    state = searched(Limits(latency_ms=5000, search_max=30))
    assert state.ending == "search_max"
    assert max(trial.cell.rate for trial in state.rates) == 30
    assert state.interval.high is None


def test_a_search_that_is_out_of_time_ends_with_a_wider_interval():
    hurried = searched(Limits(ttft_ms=100, search_seconds=1)).interval
    patient = searched(Limits(ttft_ms=100)).interval
    assert patient.high / patient.low <= 1.1**2 < hurried.high / hurried.low


def test_a_client_at_its_limit_ends_the_search_only_the_second_time():
    state = searched(Limits(ttft_ms=100))
    rounds = [trial for trial in state.trials if not trial.spent_s]
    spoiled = state.rates[0]._replace(usable=False)
    assert dataclasses.replace(state, trials=[*rounds, spoiled]).ending == "unfinished"
    assert dataclasses.replace(state, trials=[*rounds, spoiled, spoiled]).ending == "not_judged"


@pytest.mark.parametrize("slots", [1, 4, 16])
def test_a_closed_loop_that_cannot_be_judged_is_not_played_for_ever(slots):
    state = searched(Limits(ttft_ms=100))
    lone = state.trials[0]
    trials = [
        lone._replace(cell=Cell(state.workload, size), usable=size < slots)
        for size in (1, 4, 16)
        if size <= slots
    ]
    cell, _ = dataclasses.replace(state, trials=trials).next_load()
    assert cell not in [trial.cell for trial in trials]


@pytest.mark.parametrize(
    ("server", "limits"),
    [
        (Server(prompts=Lengths(2000, 0.7), answers=Lengths(20)), Limits(ttft_ms=1000)),
        (Server(16, step_ms=20, each_ms=4, prompt_token_ms=0.2, answers=Lengths(30)), Limits(tpot_ms=50)),
        (QUICK, Limits(ttft_ms=100)),
    ],
    ids=["long prompts", "few requests at once", "full slots"],
)
def test_a_load_s_luck_is_no_wander(server, limits):
    assert searched(limits, server).wander == USUAL_WANDER


@pytest.mark.parametrize(
    ("limits", "is_sensitive"),
    [
        (Limits(tpot_ms=14), True),
        (Limits(ttft_ms=500, tpot_ms=14), True),
        (Limits(ttft_ms=500), False),
        # The slots are full before any request misses this TPOT.
        (Limits(ttft_ms=100, tpot_ms=25), False),
        (Limits(tpot_ms=40), False),
    ],
)
def test_only_the_limit_that_is_missed_first_counts(limits, is_sensitive):
    assert searched(limits).sensitivity > 3 if is_sensitive else searched(limits).sensitivity < 1.3


def test_a_search_ends_though_a_wander_keeps_it_from_its_precision():
    quiet, noisy = (searched(Limits(tpot_ms=14), wander=wander) for wander in (0, 0.1))
    assert noisy.interval.margin > 1.5 * quiet.interval.margin
    assert sum(trial.spent_s for trial in noisy.trials) < noisy.limits.search_seconds


@pytest.mark.study
@pytest.mark.parametrize(
    "name", ["short answers", "a wandering host", "limits that only a slowly growing queue breaks"]
)
def test_the_interval_holds_the_true_capacity(name):
    tally = run_trials(BY_NAME[name], 20)
    assert sum(tally.covered) >= 18
    assert len(tally.margins) == 20
