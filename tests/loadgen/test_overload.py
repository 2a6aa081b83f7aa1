"""Which rates are called overloaded, on made-up servers whose capacity is known."""

import math
from dataclasses import replace

import pytest
from queues import Answers, Server, played

from paircard_loadgen import Arrivals, Recorded, SteadyArrivals
from paircard_loadgen.backlog import Backlog

FOUR_SLOTS = Server(slots=4, step_s=0.005)
# It takes every request at once, and each makes the steps longer.
ONE_BATCH = Server(slots=math.inf, step_s=0.005, each_s=0.0005)


def is_overloaded(schedule, requests, server):
    backlog = Backlog(schedule.rate, from_due=True)
    for record in played(schedule, requests, server):
        backlog.hear(record)
    return schedule.overloaded or backlog.kept_growing()


def overloaded_seeds(server, share, arrival, steady=False, seeds=3):
    """The seeds with which ten seconds overload the server at that share of its capacity."""
    rate = share * server.capacity
    overloaded = []
    for seed in range(seeds):
        schedule = Arrivals(None, rate, arrival, seed=seed)
        if steady:
            schedule = SteadyArrivals(None, padding=Answers(10**6, 0.5, seed + 100), arrivals=schedule)
        if is_overloaded(schedule, Answers(math.ceil(10 * rate), 0.5, seed), server):
            overloaded.append(seed)
    return overloaded


@pytest.mark.parametrize("steady", [False, True])
@pytest.mark.parametrize("arrival", ["constant", "poisson", "bursty"])
@pytest.mark.parametrize("server", [FOUR_SLOTS, ONE_BATCH], ids=["slots", "batch"])
class TestRates:
    def test_a_quarter_over_capacity_is_overloaded(self, server, arrival, steady):
        assert overloaded_seeds(server, 1.25, arrival, steady) == [0, 1, 2]

    def test_a_tenth_under_capacity_is_held(self, server, arrival, steady):
        assert overloaded_seeds(server, 0.9, arrival, steady) == []


@pytest.mark.parametrize("arrival", ["constant", "poisson", "bursty"])
def test_a_stall_near_the_end_is_no_overload(arrival):
    assert overloaded_seeds(replace(FOUR_SLOTS, stall=(7, 9)), 0.5, arrival, seeds=10) == []


def test_a_server_that_is_still_filling_is_not_overloaded():
    roomy = Server(slots=math.inf, step_s=0.2)
    assert not is_overloaded(Arrivals(None, 10), Answers(100, 0.5, 0), roomy)


@pytest.mark.parametrize(("speed", "overloaded"), [(1, False), (2, True)])
def test_a_trace_may_end_in_a_peak_that_queues(speed, overloaded):
    seconds = [*(index / 4 for index in range(60)), *(15 + index / 12 for index in range(60))]
    trace = Recorded(None, speed * 119 / seconds[-1], seconds=seconds, speed=speed)
    assert is_overloaded(trace, Answers(120, 0, 0), FOUR_SLOTS) is overloaded


@pytest.mark.parametrize(("rate", "overloaded"), [(7.5, False), (9, True)])
def test_a_sample_of_a_long_load_tells_the_same(monkeypatch, rate, overloaded):
    monkeypatch.setattr("paircard_loadgen.backlog._MOST_KEPT", 1024)
    assert is_overloaded(Arrivals(None, rate), Answers(3000, 0.5, 0), FOUR_SLOTS) is overloaded
