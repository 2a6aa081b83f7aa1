"""The client over real sockets."""

import contextlib
import dataclasses
import itertools
import json
import resource
import signal
import ssl
import subprocess
import sys
import threading
import time

import pytest
import trustme
from helpers import GOOD_STREAM, event, http
from msgspec.structs import replace

from paircard_loadgen import (
    Dialect,
    Endpoint,
    InputError,
    Load,
    MeasureError,
    Request,
    Sampling,
    Schedule,
    Settings,
    Sink,
    Slots,
    negotiate,
    on_stop_signal,
    raise_if_stopped,
    records_of,
)
from paircard_loadgen.player import play
from paircard_loadgen.schedule import Turn

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


def planned(url, count=1, concurrency=1, timeout=20, key=None):
    requests = [Request(at, "short", "copy", f"prompt {at}", 8) for at in range(count)]
    return Load(
        Endpoint(url, headers=key and {"Authorization": f"Bearer {key}"}),
        Settings("simulated"),
        requests,
        Slots(concurrency),
        timeout,
    )


def records_from(*args, **kwargs):
    return records_of(planned(*args, **kwargs))


def chunk(data):
    return b"%x\r\n%b\r\n" % (len(data), data)


def answer(_head, _body, socket):
    socket.sendall(http(GOOD_STREAM))
    return True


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


@pytest.mark.parametrize("api", ["chat", "completions"])
def test_sampling_is_sent_in_full(api):
    body = Settings("m", api, Sampling()).body(Request(0, "short", "copy", "p", 9))
    assert body.items() >= {"temperature": 0, "top_p": 1, "seed": 0, "stop": (), "ignore_eos": False}.items()
    assert ("messages" in body, "prompt" in body) == (api == "chat", api == "completions")


def test_a_free_slot_refills_while_another_waits(raw_server):
    others, release = itertools.count(1), threading.Event()

    def script(head, body, socket):
        if b"prompt 0" in body:
            release.wait(15)
        elif next(others) == 39:
            release.set()
        return answer(head, body, socket)

    records = records_from(raw_server(script), 40, 4)
    assert release.is_set()
    assert 0 in [record.request for record in records[-4:]]
    assert sorted(record.request for record in records if not record.error) == list(range(40))


def test_concurrency_is_reached_and_never_passed(raw_server):
    full, sockets = threading.Barrier(5, timeout=15), set()

    def script(head, body, socket):
        sockets.add(socket)
        full.wait()
        return answer(head, body, socket)

    assert [record.error for record in records_from(raw_server(script), 20, 5)] == [None] * 20
    assert len(sockets) == 5


@pytest.mark.parametrize(
    ("reply", "error"),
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
def test_servers_that_close_are_never_retried(raw_server, reply, error):
    seen = []
    records = records_from(raw_server(lambda _h, body, socket: seen.append(body) or socket.sendall(reply)), 3)
    assert ([record.error for record in records], len(seen)) == ([error] * 3, 3)


def test_a_silent_stream_times_out_alone(raw_server):
    def script(head, body, socket):
        if b"prompt 2" not in body:
            return answer(head, body, socket)
        socket.sendall(CHUNKED + chunk(event("a")))
        return True

    assert [r.error for r in records_from(raw_server(script), 5, timeout=1)] == [
        None,
        None,
        "timeout",
        None,
        None,
    ]


def test_done_ends_a_reply_that_the_server_leaves_open(raw_server):
    url = raw_server(lambda _h, _b, socket: socket.sendall(CHUNKED + chunk(GOOD_STREAM)) or True)
    assert [record.error for record in records_from(url, 2, timeout=9999)] == [None, None]


def test_https_and_an_untrusted_certificate(raw_server, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    url = raw_server(answer, context)
    assert "SSL_CERT_FILE" in records_from(url)[0].message
    with pytest.raises(MeasureError, match="certificate"):
        Endpoint(url).get("/v1/models")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert [record.text for record in records_from(url, 4, 2)] == ["ab"] * 4


def test_the_key_reaches_the_server_and_no_record(raw_server):
    url = raw_server(lambda head, _b, socket: socket.sendall(http(head.encode(), 500)))
    assert "Authorization: <secret>" in records_from(url, key="marker-key")[0].message


@pytest.mark.parametrize(
    ("refused", "dialect"),
    [
        ("nothing", Dialect.EXTENDED),
        ("ignore_eos", Dialect.RUNNING_USAGE),
        ("continuous_usage_stats", Dialect.USAGE),
        ("stream_options", Dialect.PLAIN),
    ],
)
def test_refused_fields_are_dropped(raw_server, refused, dialect):
    url = raw_server(
        lambda _h, b, s: s.sendall(http(b"no", 400) if refused.encode() in b else http(GOOD_STREAM))
    )
    assert negotiate(Endpoint(url), Settings("m"), 20).dialect == dialect


def test_a_wanted_ignore_eos_is_never_dropped(raw_server):
    def script(_head, body, socket):
        socket.sendall(
            http(b"unknown: ignore_eos", 400) if "ignore_eos" in json.loads(body) else http(GOOD_STREAM)
        )

    with pytest.raises(MeasureError, match="ignore_eos"):
        negotiate(Endpoint(raw_server(script)), Settings("m", sampling=Sampling(ignore_eos=True)), 20)


def test_a_stalled_loop_is_measured(raw_server):
    assert play(planned(raw_server(answer), 2), Sink(lambda _: time.sleep(0.2))).lag_max_ms >= 150


@pytest.mark.parametrize(("hard", "status"), [(resource.getrlimit(resource.RLIMIT_NOFILE)[1], 0), (128, 2)])
def test_the_open_file_limit_is_raised_or_refused(simulate, tmp_path, hard, status):
    code = f"import resource as r, paircard.cli as c; r.setrlimit(r.RLIMIT_NOFILE, (128, {hard})); c.main()"
    flags = ["--concurrency", "300", "--requests", "300", "--max-tokens", "2", "--out", tmp_path / "out"]
    done = subprocess.run(
        [sys.executable, "-c", code, "bench", simulate(), *flags], capture_output=True, text=True
    )
    assert done.returncode == status
    assert "ulimit" in done.stderr if status else "300/300" in done.stdout


def test_a_signal_swallowed_by_a_finalizer_still_stops_the_next_load(raw_server):
    seen = []
    pending = planned(raw_server(lambda *request: seen.append(request) or answer(*request)))
    with pytest.raises(KeyboardInterrupt), on_stop_signal(raise_if_stopped):
        with contextlib.suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        records_of(pending)
    assert seen == []


def test_a_schedule_may_wait_for_replies(simulate):
    class Conversation(Schedule):
        """Each request quotes the reply before it."""

        def turns(self, requests, _share):
            self.said = [""]
            for at in range(len(requests)):
                while len(self.said) <= at:
                    yield None
                sent.append(self.said[at])
                yield Turn(replace(requests[at], prompt=f"After{self.said[at]}"))

        def ended(self, record):
            self.said.append(record.text)

    sent = []
    records = records_of(dataclasses.replace(planned(simulate(), 4), schedule=Conversation(3)))
    assert sent == ["", *(record.text for record in records[:3])] and len(records) == 4
