"""Stalls, overload and loads that are not steady, and which looks may decide."""

import dataclasses
import random

import pytest
from msgspec.structs import replace
from studies import ATTACHED, MadeUpPair, codes_of, outcome_of, setting
from worlds import Trial, World

from paircard.evidence import Stopped
from paircard.plan import LoadTable
from paircard.verdict import Standing, new_accidents
from paircard_loadgen import Sampling


def stalling(every, usual_ms, stall_ms, rounds):
    pair = MadeUpPair(load=LoadTable([1], rounds, rounds), **ATTACHED)
    pair.candidate.latency = lambda _: usual_ms
    pair.candidate.on_record = setting(
        latency_ms=stall_ms, when=lambda record, _: record.request % every == 9
    )
    return pair


def test_rare_stalls_count_in_full():
    pair = stalling(80, 103.0, 30_103.0, rounds=20)
    pair.baseline.latency = lambda _: 309.0
    cell = pair.card().cells[0]
    assert cell.latency_ms == pytest.approx({"baseline": 309, "candidate": 478})
    assert cell.latency_speedup.value == pytest.approx(309 / 478)
    assert cell.verdict == "inconclusive"


@pytest.mark.parametrize(
    ("stall_ms", "expected"), [(9000.0, ("inconclusive", "stalls")), (2500.0, ("accept",))]
)
def test_one_stall_blocks_a_win_that_a_few_more_would_undo(stall_ms, expected):
    pair = stalling(1000, 600.0, stall_ms, rounds=12)
    card = pair.card()
    assert outcome_of(card) == expected
    assert ("stalls" in codes_of(card, "note")) == (expected == ("accept",))


def test_a_card_says_how_rare_a_stall_it_could_have_missed():
    share = MadeUpPair().card().cells[0].missable_stall_share
    assert (1 - share) ** 48 == pytest.approx(0.05)


def test_a_worse_mean_is_never_accepted_even_if_chance_made_the_answers_longer():
    pair = MadeUpPair(sampling=Sampling(0.7), **ATTACHED)
    pair.baseline.on_record = lambda record, place: setattr(
        record, "output_tokens", 20 + place.round % 2 * 28
    )
    pair.baseline.latency = lambda place: (420.0, 1000.0)[place.round % 2]
    pair.candidate.latency = lambda _: 720.0
    assert outcome_of(pair.card()) == ("inconclusive", "mean_worse")


def overloaded_in(rounds):
    return lambda played: replace(
        played, timing=replace(played.timing, overloaded=played.place.round in rounds)
    )


@pytest.mark.parametrize(
    ("baseline", "candidate", "expected", "words"),
    [
        ((), range(1, 7), ("reject", "overloaded"), "cannot hold this rate"),
        (range(1, 7), (), ("accept",), "only the candidate keeps up"),
        (range(1, 7), range(1, 7), ("inconclusive", "overloaded"), "no latency to compare"),
        ((), (2,), ("inconclusive", "overloaded_rounds"), "kept growing in 0 of the baseline's 6"),
    ],
)
def test_an_overloaded_arm(baseline, candidate, expected, words):
    pair = MadeUpPair(load=LoadTable([], 6, 6, rate=[5]))
    pair.baseline.on_play = overloaded_in(baseline)
    pair.candidate.on_play = overloaded_in(candidate)
    card = pair.card()
    assert outcome_of(card) == expected
    assert words in card.advice
    assert (card.cells[0].latency_speedup.value is None) == ("overloaded_rounds" not in expected)


def test_a_budget_that_ends_between_looks_decides_nothing_new():
    def card_after(rounds):
        pair = MadeUpPair(load=LoadTable([1], 6, 20), **ATTACHED)
        pair.rounds = rounds
        pair.stopped = Stopped("budget")
        pair.candidate.latency = lambda place: (860.0, 900.0, 940.0)[min(place.round, 7) % 3]
        return pair.card()

    between_looks = card_after(7)
    assert card_after(6).verdict == "inconclusive"
    assert between_looks.verdict == "inconclusive"
    assert "only planned looks decide" in between_looks.advice
    assert card_after(8).verdict == "accept"


def test_the_bound_that_a_rejection_needs_is_shown():
    pair = MadeUpPair(load=LoadTable([1, 8, 64], 6, 6), **ATTACHED)
    pair.candidate.latency = lambda place: (1000.0, 3000.0)[place.round % 2]
    card = pair.card()
    assert card.verdict == "inconclusive"
    assert card.cells[0].latency_speedup.high < 1.05
    assert "needs the wider interval" in card.advice


@pytest.fixture(scope="module")
def steady_run():
    trial = Trial(World("steady"), 1.5, random.Random(0))
    trial.run()
    return trial.evidence()


@pytest.mark.parametrize(("idle", "status"), [(0, "pass"), (0.2, "note"), (1, "inconclusive")])
def test_slots_that_stand_idle_between_requests(steady_run, idle, status):
    """The candidate's requests are 1.5x faster, and its slots then wait for that share of a request."""

    def delayed(record):
        wait_s = record.sent_s * idle
        return replace(record, sent_s=record.sent_s + wait_s, ended_s=record.ended_s + wait_s)

    records = {
        place: list(map(delayed, records)) if place.arm == "candidate" else records
        for place, records in steady_run.records.items()
    }
    (cell,) = Standing.of(dataclasses.replace(steady_run, records=records)).cells
    assert [finding.status for finding in cell.findings if finding.code.endswith("steady")] == [status]


@pytest.mark.parametrize(
    ("trouble", "cause"), [({"lost_workers": 1}, "worker_lost"), ({"lag_mean_ms": 50}, "client_bound")]
)
def test_an_arm_is_forgiven_an_accident_once(trouble, cause):
    pair = MadeUpPair()
    pair.candidate.on_play = lambda played: replace(played, timing=replace(played.timing, **trouble))
    evidence = pair.evidence()
    (aside,) = new_accidents(evidence, [2])
    assert aside.place.arm == "candidate"
    assert aside.place.round == 2
    assert aside.cause == cause
    evidence.journal.append(aside)
    assert new_accidents(evidence, [3]) == []
