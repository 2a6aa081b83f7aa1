"""Tokens that have no text take time too."""

import pytest
from helpers import DONE, event
from loads import record_of, usage

from paircard_loadgen.playing.plausibility import Asked, cross_check


def reply(with_text, running, sends_blanks=True, tokens=50):
    """A token every 20 ms. Those whose number is not in `with_text` have none."""
    chunks = [(1, event("", role="assistant"))]
    for number in range(1, tokens + 1):
        text = " word" if number in with_text else ""
        finish = "length" if number == tokens else None
        if text or finish or sends_blanks:
            chunks.append((20 * number, event(text, finish, number if running else None)))
    record = record_of(*chunks, (9000, usage(completion_tokens=tokens) + DONE))
    cross_check(record, Asked(least_words=10, exact_tokens=None))
    return record


@pytest.mark.parametrize("running", [True, False])
@pytest.mark.parametrize(
    "with_text", [range(1, 11), [*range(1, 6), *range(45, 51)], range(41, 51), range(21, 31), range(1, 50)]
)
def test_wherever_they_are_the_pace_is_the_true_one(with_text, running):
    record = reply(with_text, running)
    assert record.latency_ms == 1000
    assert record.tpot_ms == pytest.approx(20)
    assert set(record.gaps_us) == {20_000}


@pytest.mark.parametrize("running", [True, False])
def test_when_no_chunk_is_sent_for_them_the_finish_shows_their_time(running):
    record = reply(range(1, 11), running, sends_blanks=False)
    assert record.latency_ms == 1000
    assert record.tpot_ms == pytest.approx(20, rel=0.1)


def test_hundreds_of_them_still_have_a_pace():
    assert reply(range(1, 4), running=True, tokens=500).tpot_ms == pytest.approx(20)


def test_with_no_finish_reason_the_usage_shows_their_time():
    assert record_of((20, event("a")), (1000, usage(completion_tokens=50) + DONE)).latency_ms == 1000


def test_an_empty_chunk_that_adds_no_token_hides_no_stall():
    record = record_of((10, event("a", tokens=1)), (500, event("", tokens=1)), (1010, event("b", "stop", 2)))
    assert record.gaps_us == [1_000_000]
