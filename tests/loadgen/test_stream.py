"""The parser and the reply, on a clock that the tests set."""

import random
from itertools import pairwise

import pytest
from helpers import CAPTURES, DONE, GOOD_STREAM, event
from loads import record_of

from paircard_loadgen import CODECS, Record
from paircard_loadgen.wire.reply import Reply
from paircard_loadgen.wire.sse import MAX_EVENT_BYTES, EventParser


def events(*pieces):
    parser = EventParser()
    return [data for piece in pieces for data in parser.feed(piece)]


PARTS = [b"data: ", b"data:", b"data", b": hb", b"x", b" ", b"\n", b"\n\n", b"\r", b"\r\n", b"\xef\xbb\xbf"]


def test_any_cut_gives_the_same_events():
    for seed in range(600):
        generator = random.Random(seed)
        data = b"".join(generator.choices(PARTS, k=generator.randrange(26)))
        cuts = sorted(generator.choices(range(len(data) + 1), k=generator.randrange(10)))
        pieces = [data[start:end] for start, end in pairwise([0, *cuts, len(data)])]
        assert events(*pieces) == events(data), pieces
        assert events(*(bytes([byte]) for byte in data)) == events(data), data


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
def test_legal_forms(end):
    stream = b"\xef\xbb\xbfdata:a\n\n: note\nevent: x\ndata: b\ndata:  c\n\n".replace(b"\n", end)
    assert events(stream) == [b"a", b"b\n c"]


def test_characters_cut_across_reads():
    stream = event("h\u00e9\U0001f600", "stop", tokens=3)
    assert record_of(*((1, bytes([byte])) for byte in stream)).text == "h\u00e9\U0001f600"


def test_an_endless_event_is_refused():
    assert record_of((1, b"data: " + b"x" * MAX_EVENT_BYTES)).error == "bad_stream"


def test_heartbeat_role_and_empty_chunks_are_no_first_token():
    record = record_of(
        (5, event("", role="assistant")), (10, b": hb\n\n"), (300, event("a", "stop", 1)), (400, DONE)
    )
    assert record.error is None
    assert record.ttft_ms == 300
    assert record.latency_ms == 300
    assert record.tpot_ms is None


@pytest.mark.parametrize("first", [{"reasoning": "hm"}, {"reasoning_content": "hm"}, {"tool_calls": [{}]}])
def test_reasoning_and_tool_calls_are_output(first):
    assert record_of((50, event(**first)), (2000, event("a", "stop"))).ttft_ms == 50


@pytest.mark.parametrize("size", [1, 4])
@pytest.mark.parametrize("running", [True, False])
def test_tokens_are_not_chunks(size, running):
    chunks = [(10 * count, event("x", tokens=count if running else None)) for count in range(size, 101, size)]
    # With several tokens in a chunk and no running count, a late finish may hold tokens that have no text.
    finished_ms = 1500 if running or size == 1 else 1000
    record = record_of(*chunks, (finished_ms, event(finish="length", tokens=100)), (1600, DONE))
    assert record.output_tokens == 100
    assert record.latency_ms == 1000
    assert record.tpot_ms == pytest.approx(10)
    assert set(record.gaps_us) == {10_000 * size}


def test_without_usage_tokens_are_unknown():
    record = record_of((1, event("", tokens=0)), (2, event("a")), (3, event("b", "stop")))
    assert record.error is None
    assert record.output_tokens is None
    assert record.tpot_ms is None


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
    record = record_of((1, event("a", tokens=3)), (2, tail))
    assert record.error == error
    assert (b"engine died" in tail) == (record.message == "engine died")


def test_nothing_counts_after_done():
    assert record_of((1, GOOD_STREAM + event("c", tokens=9))).output_tokens == 2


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
    record = record_of((1, (CAPTURES / f"{arm}.{api}.sse").read_bytes()), api=api)
    prompt_tokens, text = {
        "chat": (123, "item 0: blue box, shelf 0\nitem 1: blue box, shelf 1\nitem "),
        "completions": (23, " 5, 1, 2, 3, 4, 5, 6, 1,"),
    }[api]
    assert record.error is None
    assert record.finish_reason == "length"
    assert record.first_chunk_tokens == 1
    assert record.output_tokens == 24
    assert len(record.token_ids) == 24
    assert len(record.gaps_us) == chunks - 1
    assert record.prompt_tokens == prompt_tokens
    assert record.text == text


@pytest.mark.parametrize("half", [b"\xf0\x9f", b"\\ud83d"])
def test_half_a_character_and_a_refusal_are_output(half):
    record = record_of((1, event("aXb").replace(b"X", half) + event(refusal="no") + DONE))
    assert record.error is None
    assert record.text in ("a\ufffdbno", "a?bno")
    assert len(record.gaps_us) == 1


def test_content_as_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm "}]}
    text = [{"type": "text", "text": "a"}, {"type": "image_url"}, "b"]
    record = record_of((1, event([])), (2, event([thinking])), (3, event(text, "stop") + DONE))
    assert record.error is None
    assert record.ttft_ms == 2
    assert record.text == "hm ab"
    assert record.content == "ab"


@pytest.mark.parametrize("line_end", [b"\n", b"\r", b"\r\n"])
@pytest.mark.parametrize(
    "error",
    [
        b'event: error\ndata: {"message": "overloaded"}\n\n',
        b"data: overloaded\nevent:error\n\n",
        b'error: {"message": "overloaded"}\n\n',
    ],
)
def test_an_error_event_fails_the_reply_wherever_it_is_cut(error, line_end):
    stream = (event("a", tokens=1) + error + DONE).replace(b"\n", line_end)
    records = [record_of((1, stream[:cut]), (2, stream[cut:])) for cut in range(len(stream))]
    assert {record.error for record in records} == {"server_error"}
    assert {record.message for record in records} == {"overloaded"}


def test_named_heartbeats_multi_line_data_and_early_usage():
    split = b'event: message\ndata: {"choices":\ndata: [{"text": "b"}]}\n\n'
    record = record_of((1, b"event: ping\ndata: ping\n\n"), (5, event("a", tokens=2)), (6, split + DONE))
    assert record.error is None
    assert record.ttft_ms == 5
    assert record.text == "ab"
    assert record.output_tokens == 2


def test_tool_calls_are_part_of_the_answer():
    calls = [{"function": {"name": "add", "arguments": ""}}, {"function": {"arguments": '{"a": 1}'}}]
    record = record_of(*((1, event(tool_calls=[call])) for call in calls), (2, event(finish="tool_calls")))
    assert record.error is None
    assert record.text == 'add{"a": 1}'


@pytest.mark.parametrize(
    "chunk",
    [
        b'{"choices": [{"text": "c", "prompt_token_ids": [7]}]}',
        b'{"choices": [{"delta": {"content": "c"}}], "prompt_token_ids": [7]}',
    ],
)
def test_the_prompt_s_ids_are_kept_among_chunks_that_are_read_together(chunk):
    reply = Reply(Record(0, 0, 0), 0.0, CODECS["chat"])
    reply.feed(event("a"), 1)
    reply.put_off([event("b"), b"data: %b\n\n" % chunk, event("d")], [2, 3, 4])
    assert reply.finish(0.0, 5.0).prompt_token_ids == [7]
