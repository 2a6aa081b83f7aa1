"""Small editions of the seeded studies in benchmarks/error_rates.py."""

import pytest
from error_rates import SOUND, WORLDS, rates

pytestmark = pytest.mark.study
BY_NAME = {world.name: world for world in WORLDS}


@pytest.mark.parametrize("name", ["attached", "2.5% stall for 10 latencies, at 8"])
def test_a_pair_on_its_threshold_is_seldom_accepted(name):
    edge = rates(BY_NAME[name], 1.05, 40)
    assert (edge["accept"] <= 0.05, edge["accepted_though_worse"]) == (True, 0)


@pytest.mark.parametrize("name", ["launched", "sampled lengths"])
def test_a_gain_of_15_percent_is_accepted(name):
    assert rates(BY_NAME[name], 1.15, 20)["accept"] >= 0.9


@pytest.mark.parametrize("world", SOUND, ids=lambda world: world.name)
def test_the_gates_let_a_sound_candidate_through(world):
    assert rates(world, 1.4, 8)["accept"] == 1
