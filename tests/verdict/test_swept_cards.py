"""A sweep is meant to go past the gain, so it is accepted up to a load."""

import dataclasses
import re

import pytest
from msgspec.structs import replace
from studies import MadeUpPair, markdown_of, outcome_of, setting

from paircard.evidence import Stopped, SweepRose
from paircard.figures.sweep import sweeps
from paircard.plan import Cell, Limits, LoadTable, Workload, criteria_from
from paircard.verdict import Standing

NO_WORSE = criteria_from({"goal": "no-worse"}, False)


def swept(speedups, **tables):
    """`speedups` are by concurrency."""
    pair = MadeUpPair(load=LoadTable(list(speedups), 6, 6, sweep=True), **tables)
    pair.candidate.latency = lambda place: 1000 / speedups[place.concurrency]
    return pair


def test_a_loss_at_the_heaviest_loads_is_accepted_up_to_the_last_gain():
    pair = swept({1: 2, 4: 2, 16: 1.5, 64: 0.8, 256: 0.5})
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert card.gain_ends_at == {"short": 64}
    assert markdown_of(pair).startswith("# Accept: turn speculation on up to 16 concurrent requests")
    assert card.advice.startswith("Turn speculation on up to 16 concurrent requests")
    assert "The gain ends between 16 and 64 concurrent requests." in markdown_of(pair)
    assert "On short at 256 the speed-up is 0.50" in markdown_of(pair)
    assert "[[1, 16, 3], [17, 17, 0]]" in card.deploy_command


@pytest.mark.parametrize(
    ("speedups", "between"),
    [({1: 2, 4: 1.5, 16: 1.0, 64: 0.8}, "4 and 64"), ({1: 2, 4: 1.5}, None), ({1: 0.8, 4: 0.7}, None)],
)
def test_a_sweep_under_the_goal_capacity_still_says_where_the_gain_ends(speedups, between):
    goal = criteria_from({"goal": "capacity"}, False)
    text = markdown_of(swept(speedups, criteria=goal, goodput=Limits(ttft_ms=500, demand=10)))
    assert re.findall(r"The gain in latency ends between (\d+ and \d+)", text) == (
        [between] if between else []
    )


@pytest.mark.parametrize(("heaviest", "is_said"), [(0.99, True), (1.5, False)])
def test_it_also_says_so_where_no_load_is_surely_slower(heaviest, is_said):
    goal = criteria_from({"goal": "capacity"}, False)
    pair = swept({1: 2, 4: 1.5, 16: heaviest}, criteria=goal, goodput=Limits(ttft_ms=500, demand=10))
    sentence = "Above 4 concurrent requests no gain in latency is shown. On short at 16 the speed-up is"
    assert (sentence in markdown_of(pair)) == is_said


def test_heavier_loads_that_are_no_worse_need_no_schedule():
    card = swept({1: 2, 4: 2, 16: 1.04}).card()
    assert outcome_of(card) == ("accept",)
    assert card.pays_up_to is None
    assert "It does no harm at the heavier loads." in card.advice
    assert "per_batch_size" not in card.deploy_command


def test_a_gain_that_returns_above_a_loss_does_not_count():
    assert swept({1: 2, 4: 2, 16: 0.7, 64: 2}).card().pays_up_to.concurrency == 4


@pytest.mark.parametrize(
    ("speedups", "tables"),
    [
        ({1: 2, 4: 0.7, 16: 0.5}, {}),
        ({1: 0.7, 4: 2, 16: 0.5}, {}),
        ({1: 2, 4: 2, 16: 0.5}, {"workload": [Workload("short", 48, decisive=[1, 4, 16])]}),
        ({1: 1, 4: 1, 16: 0.5}, {"criteria": NO_WORSE}),
    ],
    ids=[
        "only a lone request gains",
        "the lightest loses",
        "the plan needs that load",
        "nothing may get worse",
    ],
)
def test_what_a_sweep_still_rejects(speedups, tables):
    assert swept(speedups, **tables).card().verdict == "reject"


def test_a_fault_past_the_gain_rejects():
    pair = swept({1: 2, 4: 2, 16: 0.8, 64: 0.5})
    fails = setting(lambda _, place: place.concurrency == 64 and place.phase == "timed", error="http_500")
    pair.candidate.on_record = fails
    assert pair.card().verdict == "reject"
    assert pair.card().deploy_command is None


def test_one_server_is_advised_up_to_the_load_that_every_workload_gains_at():
    pair = swept({1: 2, 4: 2, 16: 2, 64: 0.5}, workload=[Workload("short", 48), Workload("long", 48)])
    last_gain = {"short": 4, "long": 16}
    pair.candidate.latency = lambda place: 500 if place.concurrency <= last_gain[place.workload] else 1500
    card = pair.card()
    assert card.gain_ends_at == {"short": 16, "long": 64}
    assert card.pays_up_to.concurrency == 4


@pytest.mark.parametrize(
    ("limit", "ended_by", "following"), [(16, "batch_limit", None), (24, "unfinished", 24)]
)
def test_it_goes_no_higher_than_the_server_takes_at_once(limit, ended_by, following):
    pair = swept({4: 2, 16: 2})
    for arm in (pair.baseline, pair.candidate):
        arm.config = arm.config | {"scheduler.max_num_seqs": limit}
        arm.latency = lambda place: 4000 / place.concurrency  # A made-up load takes its latencies' sum.
    (sweep,) = sweeps(pair.evidence())
    assert sweep.ended_by == ended_by
    assert sweep.next_concurrency == following


def test_an_added_load_that_time_ran_out_for_leaves_the_gain_up_to_there():
    pair = swept({1: 2, 4: 2})
    evidence = pair.evidence()
    journal = [*evidence.journal[:-1], SweepRose("short", 16), Stopped("budget")]
    pair.evidence = lambda: dataclasses.replace(evidence, journal=journal)
    card = pair.card()
    assert Standing.of(pair.evidence()).open_cells == [Cell("short", 16)]
    assert card.advice.startswith("Turn speculation on up to 4 concurrent requests")
    assert not card.complete


@pytest.mark.parametrize(
    ("speedups", "begins_at", "opening"),
    [
        ({1: 1, 4: 1, 16: 1.5, 64: 2}, 16, "Turn speculation on. It pays at 16 and 64"),
        ({1: 0.97, 4: 1.3, 16: 1.5}, 4, "Turn speculation on. It pays at 4 and 16"),
        ({1: 1, 4: 1.5, 16: 1.5, 64: 0.5}, 4, "Turn speculation on up to 16"),
    ],
)
def test_a_gain_may_begin_under_load_if_lighter_loads_are_no_worse(speedups, begins_at, opening):
    card = swept(speedups).card()
    assert outcome_of(card) == ("accept",)
    assert card.gain_begins_at == {"short": begins_at}
    assert card.advice.startswith(opening)


@pytest.mark.parametrize(
    "speedups",
    [{1: 1, 4: 1, 16: 1}, {1: 1, 4: 1.12, 16: 1}, {1: 0.85, 4: 1, 16: 2}],
    ids=["nothing gains", "one load barely passes", "a lighter load is harmed"],
)
def test_what_is_no_gain_under_load(speedups):
    assert swept(speedups).card().verdict != "accept"


def test_a_late_gain_is_undecided_while_a_light_load_may_be_harmed():
    card = swept({1: 0.91, 4: 1, 16: 1.5, 64: 2}).card()
    assert outcome_of(card) == ("inconclusive", "harm_undecided")
    assert card.advice.startswith("Do not switch yet. It is undecided at 1 concurrent request.")


def refusing(one_in):
    def is_refused(record, place):
        return place.concurrency == 64 and place.phase == "timed" and record.request % one_in == 0

    return setting(is_refused, error="http_429")


def client_at_its_limit(played):
    timing = replace(played.timing, cpu_s=99, lag_mean_ms=500, lag_max_ms=900)
    return replace(played, timing=timing) if played.place.concurrency == 64 else played


@pytest.mark.parametrize("hook", [{"on_record": refusing(2)}, {"on_play": client_at_its_limit}])
def test_a_load_that_only_shows_a_limit_leaves_an_upgrade_decided(hook):
    pair = swept({1: 1, 4: 1, 16: 1, 64: 1}, criteria=NO_WORSE)
    pair.baseline = dataclasses.replace(pair.baseline, **hook)
    pair.candidate = dataclasses.replace(pair.candidate, **hook)
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "It could not be measured at 64 concurrent requests." in card.advice


def test_a_limit_excuses_neither_more_failures_nor_a_loss():
    failing = swept({1: 1, 4: 1, 64: 1}, criteria=NO_WORSE)
    failing.baseline.on_record = refusing(4)
    failing.candidate.on_record = refusing(2)
    slower = swept({1: 1, 4: 1, 64: 0.5}, criteria=NO_WORSE)
    slower.baseline.on_play = client_at_its_limit
    assert failing.card().verdict == slower.card().verdict == "inconclusive"
