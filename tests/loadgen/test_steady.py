"""Steady schedules, against servers whose time is reckoned and not waited for."""

import functools
import heapq
import itertools
from statistics import fmean

import pytest

from paircard_loadgen import Arrivals, Record, Request, SteadyArrivals, SteadySlots
from paircard_loadgen.schedule import WorkerShare
from paircard_loadgen.steady import _Settling


@functools.cache
def requests(count, first=0):
    return tuple(Request(index, "w", "k", "", 100) for index in range(first, first + count))


def played(schedule, judged, servers, share=None):
    """A token takes 10 ms at one of so many servers. Gives the records of those that ended."""
    free = [0.0] * servers
    flying = []
    done = []
    now = 0.0
    for order, turn in enumerate(schedule.turns(judged, share or WorkerShare())):
        while flying and (len(flying) == schedule.concurrency or flying[0][0] <= (turn.due_s or 0)):
            now, _, record = heapq.heappop(flying)
            schedule.ended(record)
            done.append(record)
        if schedule.over:
            return done
        sent = max(now, turn.due_s or 0)
        tokens = turn.request.max_tokens
        ended = max(sent, free[0]) + tokens / 100
        heapq.heapreplace(free, ended)
        record = Record(turn.request.id, sent, ended, output_tokens=tokens, due_s=turn.due_s, part=turn.part)
        heapq.heappush(flying, (ended, order, record))
    raise AssertionError("the schedule ran dry")


def test_the_judged_requests_meet_slots_that_are_out_of_step_and_busy_to_the_end():
    records = played(SteadySlots(concurrency=8, padding=requests(99, 100)), requests(16), 8)
    judged = [record for record in records if record.part == "judged"]
    assert sorted(record.request for record in judged) == list(range(16))
    assert {record.output_tokens for record in judged} == {100}
    sends = sorted(record.sent_s for record in judged)
    assert max(later - earlier for earlier, later in itertools.pairwise(sends)) <= 2 / 8
    # While the last judged request ran, each of the other slots was refilled.
    turns = SteadySlots(concurrency=8, padding=requests(99, 100)).turns(requests(16), WorkerShare())
    parts = [turn.part for turn in itertools.islice(turns, 40)]
    assert parts == ["lead-in"] * 12 + ["judged"] * 16 + ["tail"] * 12


@pytest.mark.parametrize(("slots", "lead_in"), [(2, 2), (8, 8), (64, 68)])
def test_a_load_that_settles_at_once_has_a_short_lead_in(slots, lead_in):
    schedule = SteadySlots(concurrency=slots, padding=requests(99, 100), settles_at_once=True)
    turns = itertools.islice(schedule.turns(requests(8), WorkerShare()), lead_in + 10)
    assert [turn.part for turn in turns] == ["lead-in"] * lead_in + ["judged"] * 8 + ["tail"] * 2


@pytest.mark.parametrize(
    ("limits_are_random", "count", "order"),
    [(True, 6, [0, 1, 5, 4, 3, 2]), (True, 2, [1, 0]), (False, 6, [0, 1, 2, 3, 4, 5])],
)
def test_the_last_half_wave_goes_longest_first_if_limits_are_random(limits_are_random, count, order):
    rising = [Request(index, "w", "k", "", 50 + index) for index in range(count)]
    schedule = SteadySlots(concurrency=8, padding=requests(99, 100), limits_are_random=limits_are_random)
    turns = itertools.islice(schedule.turns(rising, WorkerShare()), 30)
    assert [turn.request.id for turn in turns if turn.part == "judged"] == order


def test_first_answers_are_cut_to_what_answers_usually_take():
    schedule = SteadySlots(concurrency=4, padding=requests(99, 100), answer_tokens=20)
    first = itertools.islice(schedule.turns(requests(4), WorkerShare()), 4)
    assert sorted((turn.request.max_tokens - 1) // 5 for turn in first) == [0, 1, 2, 3]


def test_a_window_in_seconds_ends_a_closed_loop():
    schedule = SteadySlots(concurrency=4, padding=requests(99, 9000), window_s=10)
    assert 40 <= sum(record.part == "judged" for record in played(schedule, requests(1000), 4)) <= 48


@pytest.mark.parametrize(
    ("rate", "overloaded"), [(0.3, False), (10, False), (16, False), (36, True), (90, True)]
)
def test_a_rate_settles_or_overloads(rate, overloaded):
    """The server takes 20 requests a second."""
    for seed in range(20):
        schedule = SteadyArrivals(None, padding=requests(9000, 100), arrivals=Arrivals(None, rate, seed=seed))
        judged = [record for record in played(schedule, requests(40), 20) if record.part == "judged"]
        assert schedule.overloaded is overloaded
        assert len(judged) == (0 if overloaded else 40)
        if judged:
            assert min(record.sent_s for record in judged) >= 1
            assert fmean(record.ended_s - record.sent_s for record in judged) < 1.5


@pytest.mark.parametrize(("paces", "overloaded"), [((1.1, 1.2, 9), False), ((1.1, 3, 9), True)])
def test_one_slow_span_is_no_overload(paces, overloaded):
    settling = _Settling(due=[index / 10 for index in range(900)])
    now = 1.0
    for seconds, replies in ((1, 1), *((pace, 4) for pace in (1, *paces))):
        now += seconds + 0.1
        for _ in range(replies):
            settling.hear(Record(0, now - seconds, now, output_tokens=1, due_s=now - seconds))
    assert not settling.settled
    assert settling.overloaded is overloaded


@pytest.mark.parametrize(("slots", "workers"), [(2, 2), (8, 2), (8, 4), (None, 2)])
def test_each_worker_gets_every_kind_of_task(slots, workers):
    shares = [
        [index for index in range(64) if WorkerShare(worker, workers).owns(index, slots)]
        for worker in range(workers)
    ]
    assert sorted(itertools.chain(*shares)) == list(range(64))
    assert [sum(index % 2 for index in share) / len(share) for share in shares] == [0.5] * workers
