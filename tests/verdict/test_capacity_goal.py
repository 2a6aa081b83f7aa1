"""What a card makes of two capacities."""

import pytest
from studies import MadeUpPair, outcome_of, setting

from paircard.figures import Capacity
from paircard.plan import Criteria, Limits

LIMITS = Limits(ttft_ms=200, search="rate", demand=200)
NO_LOAD = (None, None, None, "no_load")


def about(rate):
    return rate, 0.92 * rate, 1.08 * rate, "limits"


@pytest.fixture
def card_with(monkeypatch):
    def card(pair, *arms):
        found = [
            Capacity(arm, "short", "rate", value or low, None, ending, None, [], low, high)
            for arm, (value, low, high, ending) in zip(("baseline", "candidate"), arms, strict=True)
        ]
        monkeypatch.setattr("paircard.verdict.card.capacities", lambda _: found)
        return pair.card()

    return card


def seeking_capacity():
    return MadeUpPair(goodput=LIMITS, criteria=Criteria(goal="capacity"))


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict", "opening"),
    [
        (about(13), about(21), "accept", "Turn speculation on"),
        (about(13), about(14), "inconclusive", "Do not switch yet"),
        (about(13), about(9), "reject", "Leave speculation off"),
        (about(13), (None, 20, None, "search_max"), "accept", "Turn speculation on"),
        ((None, 20, None, "search_max"), (None, 30, None, "search_max"), "inconclusive", "Do not switch yet"),
        (NO_LOAD, about(9), "accept", "Turn speculation on"),
        (about(13), NO_LOAD, "reject", "Leave speculation off"),
        (NO_LOAD, NO_LOAD, "inconclusive", "Do not switch yet"),
    ],
)
def test_the_capacities_decide(card_with, baseline, candidate, verdict, opening):
    card = card_with(seeking_capacity(), baseline, candidate)
    assert outcome_of(card)[0] == verdict
    assert card.advice.startswith(opening)


def test_slower_answers_do_not_reject_more_capacity(card_with):
    pair = seeking_capacity()
    pair.candidate.latency = lambda _: 1500.0
    assert card_with(pair, about(13), about(21)).verdict == "accept"


def test_more_capacity_does_not_excuse_a_fault(card_with):
    pair = seeking_capacity()
    pair.candidate.on_record = setting(lambda record, place: place.phase == "timed", error="http_500")
    card = card_with(pair, about(13), about(21))
    assert card.verdict == "reject"
    assert "GPUs" not in card.advice


def test_a_faster_candidate_that_serves_less_is_pointed_out(card_with):
    card = card_with(MadeUpPair(goodput=LIMITS), about(13), about(9))
    assert card.verdict == "accept"
    assert "The price is less capacity within your limits." in card.advice
    assert "take 23 GPUs instead of 16" in card.advice


def test_a_result_without_a_search_cannot_be_judged_by_capacity():
    assert outcome_of(MadeUpPair(criteria=Criteria(goal="capacity")).card()) == ("inconclusive", "capacity")
