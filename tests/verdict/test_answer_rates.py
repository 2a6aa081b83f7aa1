"""A small edition of benchmarks/studies/answer_rates.py: the gate on answers, on scores from vLLM 0.36.0."""

import pytest
from answer_rates import DAMAGED, DILUTED, DILUTED_MARGIN, SOUND, UNSOUND, recorded, shares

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
