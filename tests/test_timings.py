"""Servers that report drafts in each reply's `timings`, as llama.cpp does, and have no counters of vLLM's."""

import pytest
from helpers import DONE, event
from msgspec.structs import replace
from studies import Study

from loadgen._record import Record
from loadgen._reply import Reply
from paircard._plan import Attached
from servers._metrics import Snapshot


def reporting(drafted, accepted, cached=0):
    def on_record(record, _):
        record.draft_tokens, record.accepted_tokens, record.cached_tokens = drafted, accepted, cached

    return on_record


def pair(baseline=(0, 0), candidate=(48, 24), metrics=None):
    study = Study(baseline=Attached("http://a"), candidate=Attached("http://b"))
    for side, counts in ((study.baseline, baseline), (study.candidate, candidate)):
        side.config, side.on_record = None, reporting(*counts)
        side.on_play = lambda played: replace(played, before=metrics, after=metrics)
    return study


@pytest.mark.parametrize(
    ("timings", "counts"),
    [
        (b'{"predicted_n": 3, "cache_n": 5, "draft_n": 4, "draft_n_accepted": 1}', (4, 1, 5)),
        (b'{"predicted_n": 3}', (0, 0, None)),
        (b'{"queue_ms": 3}', (None, None, None)),
        (b'"fast"', (None, None, None)),
    ],
)
def test_timings_are_kept_from_a_run_of_chunks(timings, counts):
    reply = Reply(Record(0, 0, 0), 0.0)
    reply.feed(event("a"), 1)
    reply.feed_run([event("b"), b'data: {"choices": [{"text": "c"}], "timings": %b}\n\n' % timings], [2, 3])
    reply.feed(DONE, 4)
    record = reply.finish(0, 5)
    assert (record.error, record.text) == (None, "abc")
    assert (record.draft_tokens, record.accepted_tokens, record.cached_tokens) == counts


@pytest.mark.parametrize("metrics", [None, Snapshot(False, {})])
def test_acceptance_from_replies(metrics):
    card = pair(metrics=metrics).card()
    cell = card.cells[0]
    assert (card.verdict, cell.acceptance_rate, cell.tokens_per_step) == ("accept", 0.5, 2.5)
    assert (cell.acceptance_by_position, cell.drafting_step_share) == (None, None)


@pytest.mark.parametrize(
    ("counts", "verdict", "code"),
    [
        ({"candidate": (0, 0)}, "reject", "speculation_inactive"),
        ({"candidate": (None, None)}, "inconclusive", "speculation_unobserved"),
        ({"baseline": (8, 1), "metrics": Snapshot(False, {})}, "inconclusive", "baseline_speculated"),
        ({"candidate": (48, 24, 8)}, "inconclusive", "prefix_cache"),
    ],
)
def test_gates_from_replies(counts, verdict, code):
    card = pair(**counts).card()
    assert (card.verdict, {reason.code for reason in card.reasons if reason.blocks}) == (verdict, {code})
