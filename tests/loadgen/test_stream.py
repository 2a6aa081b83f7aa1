"""The parser and the reply, on a clock that the tests set."""

import pytest
from helpers import CAPTURES, DONE, GOOD_STREAM, event
from hypothesis import given, settings
from hypothesis import strategies as st

from paircard_loadgen import Record
from paircard_loadgen.wire.reply import Reply
from paircard_loadgen.wire.sse import MAX_EVENT_BYTES, EventParser


def play(*timed):
    """Pairs of arrival time in ms and bytes."""
    reply = Reply(Record(0, 0, 0), 0.0)
    for ms, data in timed:
        reply.feed(data, ms / 1e3)
    return reply.finish(0.0, 99.0)


def events(*pieces):
    parser = EventParser()
    return [found for piece in pieces for found in parser.feed(piece)]


PARTS = [b"data: ", b"data:", b"data", b": hb", b"x", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"\xef\xbb\xbf"]


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.lists(st.sampled_from(PARTS), max_size=25).map(b"".join), st.lists(st.integers(0, 80)))
def test_any_cut_gives_the_same_events(data, cuts):
    edges = [0, *sorted(cuts), len(data) + 99]
    pieces = [data[start:end] for start, end in zip(edges, edges[1:], strict=False)]  # noqa: RUF007
    assert events(*pieces) == events(data) == events(*(bytes([byte]) for byte in data))


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_legal_forms(end):
    stream = b"\xef\xbb\xbfdata:a\n\n: note\nevent: x\ndata: b\ndata:  c\n\n".replace(b"\n", end)
    assert events(stream) == [b"a", b"b\n c"]


def test_characters_cut_across_reads():
    stream = event("h\u00e9\U0001f600", "stop", tokens=3)
    assert play(*((1, bytes([byte])) for byte in stream)).text == "h\u00e9\U0001f600"


def test_an_endless_event_is_refused():
    assert play((1, b"data: " + b"x" * MAX_EVENT_BYTES)).error == "bad_stream"


def test_heartbeat_role_and_empty_chunks_are_no_first_token():
    record = play(
        (5, event("", role="assistant")), (10, b": hb\n\n"), (300, event("a", "stop", 1)), (400, DONE)
    )
    assert (record.error, record.ttft_ms, record.latency_ms, record.tpot_ms) == (None, 300, 300, None)


@pytest.mark.parametrize("first", [{"reasoning": "hm"}, {"reasoning_content": "hm"}, {"tool_calls": [{}]}])
def test_reasoning_and_tool_calls_are_output(first):
    assert play((50, event(**first)), (2000, event("a", "stop"))).ttft_ms == 50


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("running", [True, False])
def test_tokens_are_not_chunks(size, running):
    chunks = [(10 * n, event("x", tokens=n if running else None)) for n in range(size, 101, size)]
    # With several tokens in a chunk and no running count, a late finish may hold tokens that have no text.
    finished_ms = 1500 if running or size == 1 else 1000
    record = play(*chunks, (finished_ms, event(finish="length", tokens=100)), (1600, DONE))
    assert (record.output_tokens, record.latency_ms, record.tpot_ms) == (100, 1000, pytest.approx(10))
    assert set(record.gaps_us) == {10_000 * size}


def test_without_usage_tokens_are_unknown():
    record = play((1, event("", tokens=0)), (2, event("a")), (3, event("b", "stop")))
    assert (record.error, record.output_tokens, record.tpot_ms) == (None, None, None)


@pytest.mark.parametrize(
    ("tail", "error"),
    [
        (b'data: {"error": {"message": "engine died"}}\n\n' + DONE, "server_error"),
        (b'data: {"object": "error", "message": "engine died"}\n\n' + DONE, "server_error"),
        (event(finish="abort") + DONE, "server_error"),
        (b"", "truncated"),
        (b'data: {"choi', "truncated"),
        (b"data: <html>\n\n" + DONE, "bad_stream"),
        (b'data: {"usage": {"completion_tokens": -1}}\n\n' + DONE, "bad_stream"),
        (DONE, None),
        (b"data: [DONE]", None),
        (event(finish="stop"), None),
    ],
)
def test_endings(tail, error):
    record = play((1, event("a", tokens=3)), (2, tail))
    assert record.error == error
    assert (b"engine died" in tail) == (record.message == "engine died")


def test_nothing_counts_after_done():
    assert play((1, GOOD_STREAM + event("c", tokens=9))).output_tokens == 2


def test_logprobs_in_both_shapes():
    chat = b'{"content": [{"top_logprobs": [{"token": "token_id:7", "logprob": -0.25}]}]}'
    for shape in (chat, b'{"top_logprobs": [{"token_id:7": -0.25}]}'):
        record = play(
            (1, b'data: {"choices": [{"text": "a", "token_ids": [7], "logprobs": %b}]}\n\n' % shape)
        )
        assert (record.token_ids, record.logprobs) == ([7], [{7: -0.25}])


@pytest.mark.parametrize(
    ("arm", "api", "chunks"),
    [
        ("baseline", "chat", 24),
        ("draft", "chat", 7),
        ("ngram", "chat", 6),
        ("baseline", "completions", 24),
        ("draft", "completions", 7),
        ("ngram", "completions", 13),
    ],
)
def test_real_streams(arm, api, chunks):
    record = play((1, (CAPTURES / f"{arm}.{api}.sse").read_bytes()))
    assert (record.error, record.finish_reason, record.first_chunk_tokens) == (None, "length", 1)
    assert (record.output_tokens, len(record.token_ids), len(record.gaps_us) + 1) == (24, 24, chunks)
    assert (record.prompt_tokens, record.text) == {
        "chat": (123, "item 0: blue box, shelf 0\nitem 1: blue box, shelf 1\nitem "),
        "completions": (23, " 5, 1, 2, 3, 4, 5, 6, 1,"),
    }[api]


@pytest.mark.parametrize("half", [b"\xf0\x9f", b"\\ud83d"])
def test_half_a_character_and_a_refusal_are_output(half):
    reply = Reply(Record(0, 0, 0), 0.0)
    reply.feed(event("aXb").replace(b"X", half) + event(refusal="no") + DONE, 1.0)
    record = reply.finish(0, 1)
    assert (record.error, record.text[::2], len(record.gaps_us)) == (None, "abo", 1)
