"""A small edition of benchmarks/studies/answer_rates.py: the gate on answers, on scores from vLLM 0.36.0."""

import dataclasses

import pytest
from answer_rates import DAMAGED, DILUTED, DILUTED_MARGIN, SOUND, UNSOUND, recorded, shares
from msgspec.structs import replace
from studies import MadeUpPair, outcome_of

from paircard.evidence import Scored
from paircard.plan import Criteria, Workload
from paircard.verdict import make_card
from paircard.verdict.answers.drift import DEFAULT_MAX_DRIFT, Judgement

TRIALS = 200


@pytest.mark.parametrize("case", SOUND, ids=str)
def test_a_sound_pair_passes(case):
    assert shares(case, TRIALS)["pass"] >= 0.99


@pytest.mark.parametrize("case", UNSOUND, ids=str)
def test_a_lossy_pair_is_rejected(case):
    assert shares(case, TRIALS)["reject"] >= 0.99


@pytest.mark.parametrize("case", DAMAGED, ids=str)
def test_damage_that_begins_late_in_one_answer_of_twenty_is_caught(case):
    assert shares(case, TRIALS)["reject"] >= 0.96


def test_trivial_answers_do_not_excuse_a_workload_that_drifts():
    assert shares(DILUTED, TRIALS, max_drift=DILUTED_MARGIN)["pass"] == 0


def test_light_loads_do_not_excuse_a_load_that_drifts():
    short, long = recorded("fp8").values()
    judgement = Judgement.of({"w": {"w at 1": short * 4, "w at 64": long}}, DILUTED_MARGIN)
    assert judgement.workloads[0].status == "pass"
    assert (judgement.status, judgement.worst.name) == ("reject", "w at 64")


def test_a_workload_with_noisy_numbers_lends_no_margin_to_another():
    scores = {"noisy": {"": recorded("fp8-ngram")["long"] * 20}, "quiet": {"": recorded("fp8")["long"]}}
    judgement = Judgement.of(scores, None)
    assert (judgement.status, judgement.worst.name) == ("reject", "quiet")


@pytest.mark.parametrize(("barely_scored", "status"), [((), "inconclusive"), (["rare"], "pass")])
def test_each_workload_needs_enough_answers_unless_other_tests_stand_in(barely_scored, status):
    short, long = recorded("fp8").values()
    scores = {"short": {"": short}, "rare": {"": long[:1]}}
    assert Judgement.of(scores, DEFAULT_MAX_DRIFT, barely_scored).status == status


@pytest.mark.parametrize(("weight", "place"), [(None, "long"), (1, "the part code")], ids=["apart", "mixed"])
def test_a_card_names_the_traffic_that_drifts(weight, place):
    workloads = [Workload(name, 48, weight=weight) for name in ("short", "long")]
    criteria = Criteria(max_answer_drift=DILUTED_MARGIN)
    evidence = MadeUpPair(workload=workloads, criteria=criteria).evidence()
    places = [place for place in evidence.records if (place.arm, place.phase) == ("candidate", "timed")]
    short, long = recorded("fp8").values()
    # A made-up request with an odd number is of the kind "code".
    scores = [
        Scored(places[0], [replace(pair, request=0) for pair in short * 4], {}, []),
        Scored(places[-1], [replace(pair, request=1) for pair in long], {}, []),
    ]
    card = make_card(dataclasses.replace(evidence, journal=[*scores, *evidence.journal]), "")
    assert outcome_of(card) == ("reject", "answers_differ")
    assert card.drift.place == place
    assert card.drift.candidate == pytest.approx(0.0128, abs=1e-4)
