"""A candidate that computes differently is not rejected for its wording, and still is for gross faults."""

import pytest
from studies import MadeUpPair, answer, codes_of, outcome_of, setting, words

from paircard.plan import Criteria, LoadTable

CLOSE = Criteria(answers="close")
MANY_ROUNDS = LoadTable([1], 30, 30)


def reworded(record, place):
    """A third of the answers part at their third token."""
    if record.request % 3 == 0:
        answer(record, words(record.request)[:2] + words(record.request + 10**6)[2:])


def wordier(record, place):
    record.output_tokens += 4


def ends_sooner(record, place):
    if place.phase == "timed" and record.request % 10 == 0:
        answer(record, words(record.request)[:-1])
        record.finish_reason = "stop"


@pytest.mark.parametrize("change", [reworded, wordier, ends_sooner])
def test_what_rejects_the_same_answers_passes_as_close(change):
    verdicts = []
    for criteria in (Criteria(), CLOSE):
        pair = MadeUpPair(criteria=criteria, load=MANY_ROUNDS)
        pair.candidate.on_record = change
        verdicts.append(pair.card().verdict)
    assert verdicts == ["reject", "accept"]


def test_longer_close_answers_are_noted_and_judged_at_equal_length():
    pair = MadeUpPair(criteria=CLOSE)
    pair.candidate.on_record = wordier
    card = pair.card()
    assert {"length_shifted", "answers_close"} <= codes_of(card, "note")
    assert card.cells[0].latency_ms["candidate"] == pytest.approx(20 + 480 * 41 / 45)


@pytest.mark.parametrize(
    ("fields", "code"),
    [({"output_tokens": 20}, "length_mismatch"), ({"finish_reason": "stop"}, "parts_differ")],
)
def test_a_gross_shift_rejects_close_answers_too(fields, code):
    pair = MadeUpPair(criteria=CLOSE)
    pair.candidate.on_record = setting(**fields)
    assert code in outcome_of(pair.card())
