"""The client over real sockets."""

import contextlib
import dataclasses
import math
import resource
import signal
import subprocess
import sys
import threading
import time

import pytest
from helpers import GOOD_STREAM, event, http
from loads import CHUNKED, always, answer, chunk, errors_from, planned, records_from
from msgspec.structs import replace

from paircard_loadgen import (
    Endpoint,
    InputError,
    MeasureError,
    Schedule,
    Sink,
    Turn,
    on_stop_signal,
    raise_if_stopped,
    records_of,
)
from paircard_loadgen.playing.player import play
from paircard_loadgen.wire.connection import Connection


@pytest.mark.parametrize(
    ("path", "prefix"),
    [("", ""), ("/", ""), ("/v1", ""), ("/v1/", ""), ("/gw/v1", "/gw"), ("/v1/chat/completions", "")],
)
def test_url_joining(path, prefix):
    head = Endpoint(f"http://[::1]:81{path}").post_head("/v1/completions")
    assert head.startswith(f"POST {prefix}/v1/completions HTTP/1.1\r\nHost: [::1]:81\r\n".encode())


@pytest.mark.parametrize(
    "url", ["localhost:8000", "ftp://u:hunter2@h", "http://", "http://h:port", "http://a b"]
)
def test_bad_urls(url):
    with pytest.raises(InputError, match="http://") as error:
        Endpoint(url)
    assert "hunter2" not in str(error.value)


def test_a_free_slot_refills_while_another_waits(raw_server):
    release = threading.Event()
    records = []

    def script(head, body, socket):
        if b"prompt 0" in body:
            release.wait(60)
        return answer(head, body, socket)

    def release_after_the_others(record):
        records.append(record)
        if len(records) == 39:
            release.set()

    play(planned(raw_server(script), count=40, concurrency=4), Sink(release_after_the_others))
    assert records[-1].request == 0
    assert sorted(record.request for record in records if not record.error) == list(range(40))


def test_concurrency_is_reached_and_never_passed(raw_server):
    full = threading.Barrier(5, timeout=60)
    sockets = set()

    def script(head, body, socket):
        sockets.add(socket)
        full.wait()
        return answer(head, body, socket)

    assert errors_from(raw_server(script), count=20, concurrency=5) == [None] * 20
    assert len(sockets) == 5


@pytest.mark.parametrize(
    ("response", "error"),
    [
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + GOOD_STREAM, None),
        (b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\n" + GOOD_STREAM, None),
        (CHUNKED + chunk(GOOD_STREAM), None),
        (CHUNKED + chunk(event("a")), "truncated"),
        (b"HTTP/1.0 429 X\r\n\r\nslow down", "http_429"),
        (b"SSH-2.0\r\n", "bad_http"),
        (b"", "disconnected"),
    ],
)
def test_servers_that_close_are_never_retried(raw_server, response, error):
    bodies = []

    def script(_head, body, socket):
        bodies.append(body)
        socket.sendall(response)

    assert errors_from(raw_server(script), count=3) == [error] * 3
    assert len(bodies) == 3


def test_a_silent_stream_times_out_alone(raw_server, monkeypatch):
    send = Connection.send

    def send_with_a_quick_clock_for_the_third(self, record, payload, origin, timeout):
        send(self, record, payload, origin, timeout / 1000 if record.request == 2 else timeout)

    def script(head, body, socket):
        if b"prompt 2" not in body:
            return answer(head, body, socket)
        socket.sendall(CHUNKED + chunk(event("a")))
        return True

    monkeypatch.setattr(Connection, "send", send_with_a_quick_clock_for_the_third)
    records = records_from(raw_server(script), count=5, timeout=100)
    assert [record.error for record in records] == [None, None, "timeout", None, None]
    assert records[2].message == "no end after 0.1 s"


def test_done_ends_a_reply_that_the_server_leaves_open(raw_server):
    url = raw_server(always(CHUNKED + chunk(GOOD_STREAM)))
    assert errors_from(url, count=2, timeout=9999) == [None, None]


def test_https_and_an_untrusted_certificate(raw_server, private_tls, tmp_path, monkeypatch):
    url = raw_server(answer, private_tls)
    assert "SSL_CERT_FILE" in records_from(url)[0].message
    with pytest.raises(MeasureError, match="certificate"):
        Endpoint(url).get("/v1/models")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert [record.text for record in records_from(url, count=4, concurrency=2)] == ["ab"] * 4


def test_the_key_reaches_the_server_and_no_record(raw_server):
    url = raw_server(lambda head, _body, socket: socket.sendall(http(head.encode(), 500)))
    assert "Authorization: <secret>" in records_from(url, key="marker-key")[0].message


def test_a_stalled_loop_is_measured(raw_server):
    timing = play(planned(raw_server(answer)), Sink(lambda _: time.sleep(0.2)))
    assert timing.lag_max_ms >= 150


def bench_with_128_files(url, out, hard_limit):
    """It is a process of its own, because a hard limit cannot be raised again."""
    code = (
        "import resource, paircard.cli; "
        f"resource.setrlimit(resource.RLIMIT_NOFILE, (128, {hard_limit})); paircard.cli.main()"
    )
    flags = ["--concurrency", "150", "--requests", "150", "--max-tokens", "1", "--warmup", "0", "--out", out]
    return subprocess.run([sys.executable, "-c", code, "bench", url, *flags], capture_output=True, text=True)


def test_the_open_file_limit_is_raised(simulate, tmp_path):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    done = bench_with_128_files(simulate(), tmp_path / "out", hard_limit)
    assert done.returncode == 0
    assert "150/150" in done.stdout


def test_a_hard_limit_on_open_files_is_named(simulate, tmp_path):
    done = bench_with_128_files(simulate(), tmp_path / "out", hard_limit=128)
    assert done.returncode == 2
    assert "ulimit" in done.stderr


def test_a_signal_swallowed_by_a_finalizer_still_stops_the_next_load(raw_server):
    bodies = []

    def script(head, body, socket):
        bodies.append(body)
        return answer(head, body, socket)

    load = planned(raw_server(script))
    with pytest.raises(KeyboardInterrupt), on_stop_signal(raise_if_stopped):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        records_of(load)
    assert bodies == []


def test_a_schedule_may_wait_for_replies(simulate):
    replies = [""]
    quoted = []

    class Conversation(Schedule):
        """Each request quotes the reply before it."""

        def turns(self, requests, _share):
            for index in range(len(requests)):
                while len(replies) <= index:
                    yield None
                quoted.append(replies[index])
                yield Turn(replace(requests[index], prompt=f"After{replies[index]}"))

        def ended(self, record):
            replies.append(record.text)

    records = records_of(dataclasses.replace(planned(simulate(), count=4), schedule=Conversation(3)))
    assert len(records) == 4
    assert quoted == ["", *(record.text for record in records[:3])]


def test_a_connection_closed_while_idle_is_not_used(raw_server, monkeypatch):
    replied = threading.Event()
    closed = threading.Event()
    connection_lost = Connection.connection_lost

    def note_loss(self, error):
        connection_lost(self, error)
        closed.set()

    def script(head, body, socket):
        answer(head, body, socket)
        replied.wait(60)

    class SecondAfterTheClose(Schedule):
        def turns(self, requests, _share):
            yield Turn(requests[0])
            while not closed.is_set():
                self.wake_s = self.now_s + 0.01
                yield None
            self.wake_s = math.inf
            yield Turn(requests[1])

        def ended(self, _record):
            replied.set()

    monkeypatch.setattr(Connection, "connection_lost", note_loss)
    load = dataclasses.replace(planned(raw_server(script), count=2), schedule=SecondAfterTheClose(1))
    assert [record.error for record in records_of(load)] == [None, None]
