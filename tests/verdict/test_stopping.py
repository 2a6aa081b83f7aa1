"""Between rounds the gates run seldom, and the same cells go on as if they always ran."""

import dataclasses
import random

import pytest
from studies import MadeUpPair

from paircard.evidence import RoundDone
from paircard.plan import Criteria, LoadTable
from paircard.verdict import Standing, StoppingRule


def growing(pair):
    """The evidence as it was after each timed round."""
    whole = pair.evidence()
    for number in range(1, pair.plan.load.max_rounds + 1):
        end = whole.journal.index(RoundDone(number))
        yield dataclasses.replace(whole, journal=whole.journal[: end + 1])


def noisy(latency_ms, max_rounds, **more):
    pair = MadeUpPair(load=LoadTable([1], 4, max_rounds), **more)
    pair.candidate.latency = lambda place: latency_ms * random.Random(place.round).uniform(0.9, 1.1)
    return pair


@pytest.mark.parametrize("latency_ms", [500, 860, 890, 952, 1050])
def test_a_cell_ends_in_the_same_round(latency_ms):
    rounds = growing(noisy(latency_ms, 16))
    rule = StoppingRule(next(rounds))
    while rule.open_cells:
        evidence = next(rounds)
        rule.update(evidence)
        assert rule.open_cells == Standing.of(evidence).open_cells


def test_an_undecided_cell_is_judged_whole_as_its_rounds_double():
    floor = Criteria(min_part_speedup=0.5)  # With one, a cell on its limit does not end early.
    rounds = growing(noisy(952, 40, criteria=floor))
    judged = []
    rule = StoppingRule(next(rounds))
    for evidence in rounds:
        rule.update(evidence)
        judged.append(rule.standing.cells[0].rounds)
    assert sorted(set(judged)) == [1, 4, 8, 16, 32, 40]
