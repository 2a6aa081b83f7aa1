"""Between rounds the gates run seldom, and the same cells go on as if they always ran."""

import random

import pytest
from studies import Study

from paircard.plan import Criteria, LoadTable
from paircard.verdict import Lookout
from paircard.verdict.card import Standing


def growing(study):
    for rounds in range(1, study.plan.load.max_rounds + 1):
        study.rounds = rounds
        yield study.evidence()


def noisy(latency_ms, max_rounds, **more):
    study = Study(load=LoadTable([1], 4, max_rounds), **more)
    study.candidate.latency = lambda place: latency_ms * random.Random(place.round).uniform(0.9, 1.1)
    return study


@pytest.mark.parametrize("latency_ms", [500, 860, 890, 952, 1050])
def test_a_cell_ends_in_the_same_round(latency_ms):
    rounds = growing(noisy(latency_ms, 16))
    lookout = Lookout(next(rounds))
    while lookout.open_cells:
        lookout.update(evidence := next(rounds))
        assert lookout.open_cells == Standing.of(evidence).open_cells


def test_an_undecided_cell_is_judged_whole_as_its_rounds_double():
    floor = Criteria(min_part_speedup=0.5)  # With one, a cell on its limit does not end early.
    rounds, judged = growing(noisy(952, 40, criteria=floor)), []
    lookout = Lookout(next(rounds))
    for evidence in rounds:
        lookout.update(evidence)
        judged.append(lookout.standing.cells[0].rounds)
    assert sorted(set(judged)) == [1, 4, 8, 16, 32, 40]
