"""Which rates are called overloaded, on made-up servers whose capacity is known."""

import math
import random
from dataclasses import replace

import pytest
from queues import Answers, Server, played

from paircard_loadgen import Arrivals, Record, Recorded, SteadyArrivals
from paircard_loadgen.backlog import Backlog

FOUR_SLOTS = Server(slots=4, step_s=0.005)
# It takes every request at once, and each makes the steps longer.
ONE_BATCH = Server(slots=math.inf, step_s=0.005, each_s=0.0005)


def kept_growing(rate, records):
    backlog = Backlog(rate, from_due=True)
    for record in records:
        backlog.hear(record)
    return backlog.kept_growing()


def is_overloaded(schedule, requests, server):
    records = played(schedule, requests, server)
    return schedule.overloaded or kept_growing(schedule.rate, records)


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
@pytest.mark.parametrize(
    "server", [FOUR_SLOTS, ONE_BATCH, replace(FOUR_SLOTS, streams=False)], ids=["slots", "batch", "one chunk"]
)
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


@pytest.mark.parametrize("streams", [True, False])
@pytest.mark.parametrize("spread", [0, 0.5])
@pytest.mark.parametrize(
    "server",
    [Server(slots=1, step_s=0.005), FOUR_SLOTS, Server(slots=math.inf, step_s=0.001, each_s=0.002)],
    ids=["one slot", "four slots", "batch"],
)
@pytest.mark.parametrize("share", [0.5, 1.5, 2.6])
def test_forty_requests_tell_whether_replies_stream_or_not(server, share, spread, streams):
    server = replace(server, streams=streams)
    for seed in range(5):
        schedule = Arrivals(None, share * server.capacity, seed=seed)
        assert is_overloaded(schedule, Answers(40, spread, seed), server) is (share > 1), seed


def in_one_chunk(index, sent_s, ended_s, tokens):
    return Record(index, sent_s, ended_s, ttft_ms=(ended_s - sent_s) * 1e3, output_tokens=tokens)


@pytest.mark.parametrize("seed", range(8))
def test_a_queue_is_found_where_the_time_goes_into_the_prompts(seed):
    draw = random.Random(seed)
    records = []
    free_s = 0.0
    for index, sent_s in enumerate(Arrivals(None, 2.5, seed=seed).due_times(40)):
        free_s = max(free_s, sent_s) + draw.uniform(0.7, 1.3)
        records.append(in_one_chunk(index, sent_s, free_s, tokens=draw.randint(2, 6)))
    assert kept_growing(2.5, records)


@pytest.mark.parametrize("usual_s", [0.5, 1, 3])
def test_replies_in_one_chunk_that_outlast_the_load_show_no_queue(usual_s):
    for seed in range(40):
        draw = random.Random(seed)
        times = enumerate(Arrivals(None, 40, seed=seed).due_times(40))
        records = [
            in_one_chunk(index, sent_s, sent_s + usual_s * draw.lognormvariate(0, 0.3), tokens=100)
            for index, sent_s in times
        ]
        assert not kept_growing(40, records), seed


@pytest.mark.parametrize("arrival", ["constant", "poisson", "bursty"])
def test_a_stall_is_no_overload_with_replies_in_one_chunk(arrival):
    server = replace(FOUR_SLOTS, stall=(7, 9), streams=False)
    assert overloaded_seeds(server, 0.5, arrival, seeds=10) == []


@pytest.mark.parametrize(("speed", "overloaded"), [(1, False), (2, True)])
@pytest.mark.parametrize("streams", [True, False])
def test_a_trace_may_end_in_a_peak_that_queues(speed, overloaded, streams):
    seconds = [*(index / 4 for index in range(60)), *(15 + index / 12 for index in range(60))]
    trace = Recorded(None, speed * 119 / seconds[-1], seconds=seconds, speed=speed)
    assert is_overloaded(trace, Answers(120, 0, 0), replace(FOUR_SLOTS, streams=streams)) is overloaded


@pytest.mark.parametrize(("rate", "overloaded"), [(7.5, False), (9, True)])
def test_a_sample_of_a_long_load_tells_the_same(monkeypatch, rate, overloaded):
    monkeypatch.setattr("paircard_loadgen.backlog._MOST_KEPT", 1024)
    assert is_overloaded(Arrivals(None, rate), Answers(3000, 0.5, 0), FOUR_SLOTS) is overloaded
