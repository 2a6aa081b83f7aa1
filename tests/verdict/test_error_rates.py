"""Small editions of the seeded studies in benchmarks/studies/error_rates.py."""

import pytest
from error_rates import SOUND, UPGRADES, WORLDS, run_trials

pytestmark = pytest.mark.study
BY_NAME = {world.name: world for world in WORLDS}


@pytest.mark.parametrize("name", ["attached", "2.5% stall for 10 latencies, at 8"])
def test_a_pair_on_its_threshold_is_seldom_accepted(name):
    on_threshold = run_trials(BY_NAME[name], 1.05, 40)
    assert on_threshold.share("accept") <= 0.05
    assert on_threshold.accepted_though_worse == 0


@pytest.mark.parametrize("name", ["launched", "sampled lengths"])
def test_a_gain_of_15_percent_is_accepted(name):
    assert run_trials(BY_NAME[name], 1.15, 20).share("accept") >= 0.9


def test_an_equal_candidate_is_no_worse_and_one_on_the_tolerance_is_not():
    assert run_trials(UPGRADES[0], 1.0, 5).share("accept") >= 0.8
    assert run_trials(UPGRADES[0], 1 / 1.1, 5).share("accept") == 0


@pytest.mark.parametrize("world", SOUND, ids=lambda world: world.name)
def test_the_gates_let_a_sound_candidate_through(world):
    assert run_trials(world, 1.4, 8).share("accept") == 1
