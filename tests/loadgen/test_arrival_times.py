"""Kernel timestamps, and parsing in runs: neither may change what a record says."""

import asyncio
import itertools
import json
import os
import random
import socket as sockets
import ssl
import sys
import threading
import time
from dataclasses import replace
from unittest.mock import Mock

import pytest
import trustme
from helpers import DONE, cli, event, wait_for
from loads import CHUNKED, LAST_CHUNK, chunk, new_reply, only_cell, planned, records_from

from paircard_loadgen import CODECS, SO_TIMESTAMPNS, Fleet, InputError, Record, Request, Sink, records_of
from paircard_loadgen.playing.player import play
from paircard_loadgen.wire import intake
from paircard_loadgen.wire.connection import Connection
from paircard_loadgen.wire.reply import Reply

ODD_PIECES = [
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
# JSON escapes some of these, and others are a part of its syntax or take several bytes.
CHARACTERS = 'a0 "\\/{}[],:\n\r\t\0\x7f\x85\u00e9\u2028\ufeff\U0001f600'
WORDS = [chunk(event(f"{number} ", tokens=number + 1)) for number in range(120)]
END = chunk(DONE) + LAST_CHUNK
ERROR = chunk(b'data: {"error": {"message": "boom"}}\n\n')


def random_run(generator):
    odd_share = generator.choice([0, 0.5])
    for _ in range(generator.randint(1, 12)):
        if generator.random() < odd_share:
            yield generator.choice(ODD_PIECES)
        else:
            text = "".join(generator.choices(CHARACTERS, k=generator.randint(1, 3)))
            yield event(text, tokens=generator.choice([None, generator.randint(1, 99)]))


def test_a_run_is_parsed_as_its_pieces_are():
    for seed in range(400):
        generator = random.Random(seed)
        runs = [list(random_run(generator)) for _ in range(generator.randint(1, 4))]
        together = new_reply()
        apart = new_reply()
        clock = itertools.count(1)
        for run in [[event("first")], *runs]:
            times = [next(clock) for _ in run]
            together.put_off(run, times)
            if generator.random() < 0.5:
                together.catch_up()
            for piece, now in zip(run, times, strict=True):
                apart.feed(piece, now)
        assert together.finish(0, 1) == apart.finish(0, 1), f"seed {seed}"


def paced(pieces):
    """A script that sends each piece in a packet of its own."""

    def script(_head, _body, socket):
        socket.setsockopt(sockets.IPPROTO_TCP, sockets.TCP_NODELAY, 1)
        for piece in [CHUNKED, *pieces]:
            socket.sendall(piece)
            time.sleep(0.001)
        return True

    return script


@pytest.fixture(scope="module")
def tls_and_authority(tmp_path_factory):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    path = tmp_path_factory.mktemp("tls") / "ca.pem"
    authority.cert_pem.write_to_path(path)
    return context, path


@pytest.fixture
def trusted_tls(tls_and_authority, monkeypatch):
    context, path = tls_and_authority
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    return context


@pytest.fixture(params=["http", "https"])
def server(request, reader, raw_server, trusted_tls):
    """`raw_server`, for each reader and each scheme."""
    return lambda script: raw_server(script, trusted_tls if request.param == "https" else None)


def test_a_long_stream_keeps_every_chunk(server):
    pieces = [*WORDS[:50], WORDS[50] + WORDS[51], WORDS[52][:20], WORDS[52][20:], *WORDS[53:], END]
    (record,) = records_from(server(paced(pieces)))
    assert record.text.split() == [str(number) for number in range(120)]
    assert record.output_tokens == 120
    assert len(record.gaps_us) == 119
    assert min(record.gaps_us) >= 0


@pytest.mark.parametrize(
    ("ending", "error"),
    [
        ([chunk(DONE), LAST_CHUNK], None),
        ([chunk(DONE)], None),
        ([LAST_CHUNK], "truncated"),
        ([ERROR, END], "server_error"),
        ([ERROR, chunk(DONE)], "server_error"),
        ([b"no chunk\r\n"], "bad_http"),
    ],
)
def test_what_waits_to_be_decoded_counts_however_the_stream_ends(server, ending, error):
    wide = chunk(event("x" * 1000, tokens=21))
    (record,) = records_from(server(paced([*WORDS[:8], wide, *WORDS[8:20], *ending])), timeout=9999)
    assert record.error == error
    assert len(record.gaps_us) == 20
    assert record.text.endswith("19 ")


def test_an_error_that_silence_follows_is_not_held_back_for_good(server, monkeypatch):
    monkeypatch.setattr("paircard_loadgen.wire.pool._SWEEP_S", 0.02)
    (record,) = records_from(server(paced([*WORDS[:5], ERROR])), timeout=9999)
    assert record.error == "server_error"
    assert record.message == "boom"
    assert record.text == "0 1 2 3 4 "


def test_an_error_that_was_held_back_outranks_the_timeout():
    async def time_out():
        ended = asyncio.get_running_loop().create_future()
        connection = Connection(CODECS["chat"], on_end=lambda _, finish, __: ended.set_result(finish()))

        def hand_over(_quiet_s):
            connection.received_many([*WORDS[1:5], ERROR], times=[2.0] * 5, plain=5)
            return True

        connection.attach(Mock(), hand_over)
        connection.send(Record(0, 0, 0), b"", origin=0.0, timeout=0)
        connection.received(CHUNKED + WORDS[0], now=1.0)
        return await ended

    record = asyncio.run(time_out())
    assert record.error == "server_error"
    assert record.message == "boom"
    assert record.text == "0 1 2 3 4 "


def test_a_slot_is_refilled_before_its_reply_is_decoded(server, monkeypatch):
    order = []
    finish = Reply.finish

    def noted_finish(*args):
        order.append("decoded")
        return finish(*args)

    monkeypatch.setattr(Reply, "finish", noted_finish)
    sink = Sink(record=lambda _: None, request=lambda _: order.append("sent"))
    play(planned(server(paced([*WORDS[:20], END])), count=2), sink)
    assert order == ["sent", "sent", "decoded", "decoded"]


@pytest.fixture
def kernel_stamping():
    """Waits for the kernel to stamp packets, which it begins a moment after a first socket asks for it."""
    with (
        sockets.create_server(("127.0.0.1", 0)) as listener,
        sockets.create_connection(listener.getsockname()) as receiver,
        listener.accept()[0] as sender,
    ):
        receiver.setsockopt(sockets.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        wait_for(lambda: sender.send(b"x") and receiver.recvmsg(1, 64)[1])
        yield


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stamps a stream's bytes")
def test_a_stalled_client_still_knows_when_the_bytes_came(server, kernel_stamping):
    stalled = threading.Event()
    written = threading.Event()
    times = {}
    records = []

    def script(_head, body, socket):
        is_second = b"prompt 1" in body
        if is_second:
            stalled.wait(60)
        socket.sendall(CHUNKED + WORDS[0] + END)
        if is_second:
            times["written"] = time.perf_counter()
            written.set()
        return True

    def note_send(request):
        times[request.id] = time.perf_counter()

    def stall(record):
        records.append(record)
        if not stalled.is_set():
            stalled.set()
            written.wait(60)
            time.sleep(0.2)

    timing = play(planned(server(script), count=2, concurrency=2), Sink(record=stall, request=note_send))
    assert timing.kernel_timestamps
    assert records[1].ttft_ms / 1e3 <= times["written"] - times[1] + 0.1


@pytest.mark.parametrize("step_s", [-3600, 3600])
def test_a_wall_clock_that_was_set_gives_no_impossible_time(server, monkeypatch, step_s):
    monkeypatch.setattr("paircard_loadgen.wire.sockets.time", lambda: time.time() + step_s)
    (record,) = records_from(server(paced([*WORDS[:30], END])))
    assert 0 < record.ttft_ms <= record.latency_ms <= (record.ended_s - record.sent_s) * 1e3 + 0.01
    assert min(record.gaps_us) >= 0
    assert record.ended_s < 1000


@pytest.fixture(scope="module")
def huge_prompt():
    """It has 8 MiB, in which no kibibyte repeats."""
    return "".join(f"{number:07} " * 128 for number in range(8192))


def test_more_than_the_buffers_hold_goes_both_ways(server, huge_prompt):
    def echo(_head, body, socket):
        socket.sendall(CHUNKED + chunk(event(json.loads(body)["messages"][0]["content"], "stop")) + END)
        return True

    requests = [Request(number, "short", "copy", huge_prompt, 8) for number in range(2)]
    records = records_of(replace(planned(server(echo)), requests=requests))
    assert [record.request for record in records if record.text == huge_prompt] == [0, 1]


def test_bytes_that_are_no_tls_fail_the_reply(reader, raw_server, trusted_tls):
    def script(_head, _body, socket):
        socket.sendall(CHUNKED + WORDS[0])
        os.write(socket.fileno(), b"\x17\x03\x03\x00\x20" + b"x" * 32)
        return True

    (record,) = records_from(raw_server(script, trusted_tls))
    assert record.error == "truncated"
    assert record.text == "0 "


def test_the_result_names_its_reader(reader, simulate, tmp_path):
    cli("bench", simulate(), "--out", tmp_path, "--concurrency", 1, "--requests", 1, "--max-tokens", 2)
    assert only_cell(tmp_path)["client"]["reader"] == reader
    assert f"{reader} reader" in (tmp_path / "report.html").read_text()


def test_without_the_compiled_reader_python_reads_unless_it_is_demanded(simulate, monkeypatch):
    monkeypatch.setattr(intake, "ReadingThread", None)
    monkeypatch.delenv("PAIRCARD_READER", raising=False)
    url = simulate()
    assert play(planned(url), Sink(lambda _: None)).reader == "python"
    monkeypatch.setenv("PAIRCARD_READER", "compiled")
    with pytest.raises(InputError, match="C compiler"):
        records_from(url)


@pytest.mark.client_effort
def test_calibrate(monkeypatch):
    play_load = Fleet.play

    def play_briefly(fleet, load, sink):
        """The search for the ceiling would keep two cores busy for seconds."""
        return play_load(fleet, replace(load, duration_s=0.05), sink)

    monkeypatch.setattr(Fleet, "play", play_briefly)
    result = cli("calibrate", "--concurrency", 4)
    assert result.exit_code == 0
    assert "Ceiling: about" in result.stdout
    assert "TTFT error" in result.stdout
