"""A sweep is meant to go past the gain, so it is accepted up to a load."""

import dataclasses

import pytest
from studies import MadeUpPair, markdown_of, outcome_of, setting

from paircard.evidence import Stopped, SweepRose
from paircard.figures.sweep import sweeps
from paircard.plan import Cell, LoadTable, Workload, criteria_from
from paircard.verdict import Standing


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
        ({1: 1, 4: 1, 16: 0.5}, {"criteria": criteria_from({"goal": "no-worse"}, False)}),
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
