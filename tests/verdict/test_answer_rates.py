"""A small edition of benchmarks/studies/answer_rates.py: the gate on answers, on scores from vLLM 0.36.0."""

import pytest
from answer_rates import DAMAGED, SOUND, UNSOUND, shares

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
