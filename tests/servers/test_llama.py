"""Servers that report drafts in each reply's `timings`, as llama.cpp does, and have no counters of vLLM's."""

import pytest
from helpers import CAPTURES, DONE, event, read
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.plan.tables import ArmTable
from paircard_loadgen import CODECS, Record
from paircard_loadgen.wire.reply import Reply
from paircard_servers import Snapshot
from paircard_servers.engines.counters import parse_snapshot
from paircard_servers.engines.llama import Llama, llama_config, llama_version


def reporting(drafted, accepted, cached=0):
    def on_record(record, _):
        record.draft_tokens, record.accepted_tokens, record.cached_tokens = drafted, accepted, cached

    return on_record


def pair(baseline=(0, 0), candidate=(48, 24), metrics=None):
    study = MadeUpPair(baseline=ArmTable("http://a"), candidate=ArmTable("http://b"))
    study.engine = Llama()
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
    reply = Reply(Record(0, 0, 0), 0.0, CODECS["chat"])
    reply.feed(event("a"), 1)
    reply.put_off([event("b"), b'data: {"choices": [{"text": "c"}], "timings": %b}\n\n' % timings], [2, 3])
    reply.feed(DONE, 4)
    record = reply.finish(0, 5)
    assert record.error is None
    assert record.text == "abc"
    assert (record.draft_tokens, record.accepted_tokens, record.cached_tokens) == counts


@pytest.mark.parametrize("metrics", [None, Snapshot(False, {})])
def test_acceptance_from_replies(metrics):
    card = pair(metrics=metrics).card()
    cell = card.cells[0]
    assert card.verdict == "accept"
    assert cell.acceptance_rate == 0.5
    assert cell.tokens_per_step == 2.5
    assert cell.acceptance_by_position is None
    assert cell.drafting_step_share is None


@pytest.mark.parametrize(
    ("counts", "verdict", "code"),
    [
        ({"candidate": (0, 0)}, "reject", "speculation_inactive"),
        ({"candidate": (None, None)}, "inconclusive", "speculation_unobserved"),
        ({"baseline": (8, 1), "metrics": Snapshot(False, {})}, "inconclusive", "baseline_speculated"),
        ({"candidate": (48, 24, 4)}, "inconclusive", "prefix_cache"),
        ({"baseline": (0, 0, 8), "candidate": (48, 24, 8)}, "inconclusive", "stale_cache"),
    ],
)
def test_gates_from_replies(counts, verdict, code):
    card = pair(**counts).card()
    assert card.verdict == verdict
    assert {reason.code for reason in card.reasons if reason.blocks} == {code}


@pytest.mark.parametrize(("cached", "verdict"), [(0, "reject"), (4, "inconclusive")])
def test_a_baseline_cannot_win_on_its_cache(cached, verdict):
    study = pair(baseline=(0, 0, cached))
    study.candidate.latency = lambda _: 2000.0
    assert study.card().verdict == verdict


@pytest.mark.parametrize(
    ("api", "prompt", "drafted", "text"),
    [("chat", 37, 9, "The sea is a vast and"), ("completions", 11, 8, " 5, 6, 7, 8,")],
)
def test_real_streams(api, prompt, drafted, text):
    reply = Reply(Record(0, 0, 0), 0.0, CODECS[api])
    reply.feed((CAPTURES / f"llama.{api}.sse").read_bytes(), 1)
    record = reply.finish(0, 2)
    assert record.error is None
    assert record.finish_reason == "length"
    assert record.text[: len(text)] == text
    assert record.prompt_tokens == prompt
    assert record.output_tokens == 12
    assert len(record.gaps_us) + 1 == 12
    assert record.draft_tokens == drafted
    assert record.accepted_tokens == 8
    assert record.cached_tokens == 0


def real_config():
    return llama_config(read(CAPTURES / "llama.props.json"), read(CAPTURES / "llama.models.json"))


def test_real_properties():
    config = real_config()
    assert config["model.model"] == "target.gguf"
    assert config["model.parameters"] == 361_821_120
    assert config["scheduler.max_num_seqs"] == 2
    assert config["sampling.defaults"]["top_k"] == 40
    assert llama_version(read(CAPTURES / "llama.props.json")) == "llama.cpp b1-3c585b3"
    assert llama_version({"status": "ok"}) is llama_config({"status": "ok"}, {}) is None


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({}, "accepted"),
        ({"model.weights_bytes": 200_000_000}, "arms_differ"),
        ({"scheduler.max_num_seqs": 8}, "arms_differ"),
        ({"sampling.defaults": {"top_k": 1}}, "arms_differ"),
    ],
)
def test_a_candidate_that_is_lighter_in_other_ways(change, code):
    study = pair()
    study.baseline.config, study.candidate.config = real_config(), real_config() | change
    card = study.card()
    assert [reason.code for reason in card.reasons] == [code]
    assert "as_declared" in {finding.code for finding in card.findings}


def test_its_token_counter_shows_other_traffic():
    before, after = (parse_snapshot(f"llamacpp:tokens_predicted_total {n}\n") for n in (28, 90))
    assert not after.counts_drafts
    assert after.since(before) == {"generated": 62}
