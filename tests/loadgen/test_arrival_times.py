"""Kernel timestamps, and parsing in runs: neither may change what a record says."""

import json
import os
import sys
import threading
import time
from dataclasses import replace

import pytest
from helpers import DONE, cli, event, read
from hypothesis import given, settings
from hypothesis import strategies as st
from test_client import CHUNKED, chunk, planned, records_from

from paircard_loadgen import InputError, Record, Request, Sink, records_of
from paircard_loadgen.player import play
from paircard_loadgen.wire import intake, sockets
from paircard_loadgen.wire.reply import Reply

ODD = [
    event("a") + event("b"),
    event(""),
    event(reasoning="r"),
    event("z", "stop"),
    event("c")[:9],
    event("c")[9:],
    event("d").replace(b"\n", b"\r\n"),
    b": beat\n\n",
    b'data: {"error": {"message": "boom"}}\n\n',
    b'data: {"choices": [{"text": "t"}], "usage": {"prompt_tokens": 7}}\n\n',
    b'data: {"choices": [{"text": "t"}]},{"choices": [{"text": "u"}]}\n\n',
    DONE,
]
PLAIN = st.builds(event, st.text(min_size=1, max_size=3), tokens=st.none() | st.integers(1, 99))


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.lists(PLAIN, min_size=1) | st.lists(PLAIN | st.sampled_from(ODD), min_size=1), max_size=4))
def test_a_run_is_parsed_as_its_pieces_are(runs):
    together, apart, clock = Reply(Record(0, 0, 0), 0), Reply(Record(0, 0, 0), 0), iter(range(1, 10**6))
    for run in [[event("first")], *runs]:
        times = [next(clock) for _ in run]
        together.put_off(run, times)
        for piece, now in zip(run, times, strict=True):
            apart.feed(piece, now)
    assert together.finish(0, 1) == apart.finish(0, 1)


def paced(pieces):
    def script(_head, _body, socket):
        socket.setsockopt(6, 1, 1)
        for piece in [CHUNKED, *pieces]:
            socket.sendall(piece)
            time.sleep(0.002)
        return True

    return script


WORDS = [chunk(event(f"{at} ", tokens=at + 1)) for at in range(120)]
END = chunk(DONE) + b"0\r\n\r\n"
BOOM = chunk(b"data: %b\n\n" % json.dumps({"error": {"message": "boom"}}).encode())


@pytest.fixture(params=["http", "https"])
def server(request, reader, raw_server, private_tls, tmp_path, monkeypatch):
    """`raw_server`, for each reader and each scheme."""
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return lambda script: raw_server(script, private_tls if request.param == "https" else None)


def test_a_long_stream_keeps_every_chunk(server):
    pieces = [*WORDS[:50], WORDS[50] + WORDS[51], WORDS[52][:20], WORDS[52][20:], *WORDS[53:], END]
    (record,) = records_from(server(paced(pieces)))
    assert (record.text.split(), record.output_tokens) == ([str(at) for at in range(120)], 120)
    assert (len(record.gaps_us), min(record.gaps_us) >= 0) == (119, True)


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([chunk(DONE), b"0\r\n\r\n"], None),
        ([chunk(DONE)], None),
        ([b"0\r\n\r\n"], "truncated"),
        ([BOOM, END], "server_error"),
        ([BOOM, chunk(DONE)], "server_error"),
        ([b"no chunk\r\n"], "bad_http"),
    ],
)
def test_what_waits_to_be_decoded_counts_however_the_stream_ends(server, ending, error):
    wide = chunk(event("x" * 1000, tokens=61))
    (record,) = records_from(server(paced([*WORDS[:20], wide, *WORDS[20:60], *ending])), timeout=9999)
    assert (record.error, len(record.gaps_us), record.text[-3:]) == (error, 60, "59 ")


@pytest.mark.parametrize("timeout", [1, 9999])
def test_an_error_that_silence_follows_is_not_held_back_for_good(server, timeout):
    (record,) = records_from(server(paced([*WORDS[:5], BOOM])), timeout=timeout)
    assert (record.error, record.message, record.text) == ("server_error", "boom", "0 1 2 3 4 ")


def test_a_slot_is_refilled_before_its_reply_is_decoded(server, monkeypatch):
    order, finish = [], Reply.finish
    monkeypatch.setattr(Reply, "finish", lambda *args: order.append("decoded") or finish(*args))
    sink = Sink(lambda _: None, lambda _: order.append("sent"))
    play(planned(server(paced([*WORDS[:20], END])), 2), sink)
    assert order == ["sent", "sent", "decoded", "decoded"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stamps a stream's bytes")
def test_a_stalled_client_still_knows_when_the_bytes_came(server):
    stalled, written, woke, records = threading.Event(), threading.Event(), [], []

    def script(_head, body, socket):
        if b"prompt 1" in body:
            stalled.wait(20)
        else:
            time.sleep(0.2)  # The kernel turns stamping on a moment after it is first asked.
        socket.sendall(CHUNKED + WORDS[0] + END)
        if b"prompt 1" in body:
            woke.append(time.perf_counter())
            written.set()
        return True

    def stall(record):
        records.append(record)
        stalled.set()
        written.wait(20)
        time.sleep(0.5)

    began = time.perf_counter()
    timing = play(planned(server(script), 2, 2), Sink(stall))
    assert (timing.kernel_timestamps, records[1].ttft_ms / 1e3 <= woke[0] - began + 0.1) == (True, True)


@pytest.mark.parametrize("step", [-3600, 3600])
def test_a_wall_clock_that_was_set_gives_no_impossible_time(server, monkeypatch, step):
    monkeypatch.setattr(sockets, "time", lambda: time.time() + step)
    (record,) = records_from(server(paced([*WORDS[:30], END])))
    assert 0 < record.ttft_ms <= record.latency_ms <= (record.ended_s - record.sent_s) * 1e3 + 0.01
    assert (min(record.gaps_us) >= 0, record.ended_s < 100) == (True, True)


def test_more_than_the_buffers_hold_goes_both_ways(server):
    def echo(_head, body, socket):
        socket.sendall(CHUNKED + chunk(event(json.loads(body)["messages"][0]["content"], "stop")) + END)
        return True

    prompt = "".join(f"{at:07} " for at in range(1 << 20))
    requests = [Request(at, "short", "copy", prompt, 8) for at in range(2)]
    records = records_of(replace(planned(server(echo)), requests=requests))
    assert [record.text == prompt for record in records] == [True, True]


def test_bytes_that_are_no_tls_fail_the_reply(reader, raw_server, private_tls, tmp_path, monkeypatch):
    def script(_head, _body, socket):
        socket.sendall(CHUNKED + WORDS[0])
        os.write(socket.fileno(), b"\x17\x03\x03\x00\x20" + b"x" * 32)
        return True

    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    (record,) = records_from(raw_server(script, private_tls))
    assert (record.error, record.text) == ("truncated", "0 ")


def test_the_result_names_its_reader(reader, simulate, tmp_path):
    cli("bench", simulate(), "--out", tmp_path, "--concurrency", 1, "--requests", 1, "--max-tokens", 2)
    assert read(tmp_path / "summary.json")["cells"][0]["client"]["reader"] == reader
    assert f"{reader} reader" in (tmp_path / "report.html").read_text()


def test_without_the_compiled_reader_python_reads_unless_it_is_demanded(simulate, monkeypatch):
    monkeypatch.setattr(intake, "ReadingThread", None)
    monkeypatch.delenv("PAIRCARD_READER", raising=False)
    url = simulate()
    assert play(planned(url), Sink(lambda _: None)).reader == "python"
    monkeypatch.setenv("PAIRCARD_READER", "compiled")
    with pytest.raises(InputError, match="C compiler"):
        records_from(url)


def test_calibrate():
    result = cli("calibrate", "--concurrency", 4)
    assert (result.exit_code, "Ceiling: about" in result.stdout, "TTFT error" in result.stdout) == (
        0,
        True,
        True,
    )
