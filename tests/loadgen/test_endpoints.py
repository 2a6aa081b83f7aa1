"""Servers as they are met in service: behind gateways, with quirks, and at the wrong address."""

import base64
import contextlib
import itertools
import json
import select
import socket as sockets
import time
from dataclasses import replace

import pytest
from helpers import (
    DONE,
    GOOD_STREAM,
    PAIR,
    SMALL_LOAD,
    cli,
    event,
    http,
    lines,
    read,
    snapshot,
    word_tokenizer,
    write,
)
from test_client import CHUNKED, answer, chunk, planned, records_from
from test_stream import play

from paircard_loadgen import Arrivals, Endpoint, MeasureError, Settings, negotiate, records_of
from paircard_servers import minimal_exchanges

ONE_CELL = ("--concurrency", 2, "--requests", 4, "--warmup", 0, "--max-tokens", 5)


def bench(tmp_path, url, *flags):
    return cli("bench", url, "--out", tmp_path / "out", *ONE_CELL, *flags)


def everything(tmp_path, result):
    return b"".join(snapshot(tmp_path / "out").values()).decode() + result.output


def posting(raw_server, reply, tls=None):
    """`reply` makes the answer to a POST from its body."""
    return raw_server(
        lambda head, body, s: s.sendall(reply(body) if head[:4] == "POST" else http(b"", 404)) or True, tls
    )


def relay(url, seen):
    """A script that passes each request on to `url`, as a gateway or a proxy does."""

    def script(head, body, client):
        seen.append((head, body))
        first, _, rest = head.partition("\n")
        with sockets.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as server:
            if tunnel := first.startswith("CONNECT"):
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                request = f"{first.replace(url, '')}\n{rest}\n".replace("\n", "\r\n")
                server.sendall(request.encode() + body)
            while tunnel and (ready := select.select([client, server], [], [], 20)[0]):
                if not (data := ready[0].recv(65536)):
                    return False
                (server if ready[0] is client else client).sendall(data)
            reply = b""
            while not (reply.endswith(b"0\r\n\r\n") and b"chunked" in reply) and (data := server.recv(65536)):
                reply += data
                client.sendall(data)
                top, _, content = reply.partition(b"\r\n\r\n")
                if top.endswith(b"Content-Length: %d" % len(content)):
                    break
            return True

    return script


@pytest.mark.parametrize("end", [b"\n", b"\r", b"\r\n"])
@pytest.mark.parametrize(
    "error",
    [
        b'event: error\ndata: {"message": "overloaded"}\n\n',
        b"data: overloaded\nevent:error\n\n",
        b'error: {"message": "overloaded"}\n\n',
    ],
)
def test_an_error_event_fails_the_reply_wherever_it_is_cut(error, end):
    stream = (event("a", tokens=1) + error + DONE).replace(b"\n", end)
    records = [play((1, stream[:cut]), (2, stream[cut:])) for cut in range(len(stream))]
    assert {(record.error, record.message) for record in records} == {("server_error", "overloaded")}


def test_named_heartbeats_multi_line_data_and_early_usage():
    split = b'event: message\ndata: {"choices":\ndata: [{"text": "b"}]}\n\n'
    record = play((1, b"event: ping\ndata: ping\n\n"), (5, event("a", tokens=2)), (6, split + DONE))
    assert (record.error, record.ttft_ms, record.text, record.output_tokens) == (None, 5, "ab", 2)


def test_tool_calls_are_part_of_the_answer():
    calls = [{"function": {"name": "add", "arguments": ""}}, {"function": {"arguments": '{"a": 1}'}}]
    record = play(*((1, event(tool_calls=[call])) for call in calls), (2, event(finish="tool_calls")))
    assert (record.error, record.text) == (None, 'add{"a": 1}')


def test_a_server_that_closes_unannounced_loses_no_request(raw_server):
    def script(head, body, socket):
        answer(head, body, socket)
        time.sleep(0.002)

    load = planned(raw_server(script), 10)
    # On a busy machine the close can come after the probe has stopped watching.
    assert any(
        negotiate(load.endpoint, load.settings, 20) and not load.endpoint.keeps_alive for _ in range(9)
    )
    assert [record.error for record in records_of(load)] == [None] * 10


def test_a_connection_closed_while_idle_is_not_used(raw_server):
    def script(head, body, socket):
        answer(head, body, socket)
        time.sleep(0.01)

    load = replace(planned(raw_server(script), 2), schedule=Arrivals(1, 1, "constant"))
    assert [record.error for record in records_of(load)] == [None, None]


def test_a_secret_at_the_cut_of_a_long_message(raw_server):
    url = raw_server(lambda _h, _b, s: s.sendall(http(b"x" * 485 + b"marker-0123456789abcdef", 500)))
    assert records_from(url, key="marker-0123456789abcdef")[0].message == "x" * 485 + "<secret>"


def test_a_server_that_wants_max_completion_tokens(tmp_path, raw_server):
    refusal = http(b'{"error": {"message": "Use \'max_completion_tokens\' instead."}}', 400)
    url = posting(raw_server, lambda body: refusal if b'"max_tokens"' in body else http(GOOD_STREAM))
    assert bench(tmp_path, url, "--model", "m").exit_code == 0
    assert read(tmp_path / "out/summary.json")["cells"][0]["succeeded"] == 4


def test_refusals_are_counted_by_kind_and_never_retried(tmp_path, raw_server):
    replies = [http(GOOD_STREAM), http(b"", 429), http(b"", 429), http(b"", 503), http(GOOD_STREAM), b"spare"]
    bench(tmp_path, posting(raw_server, lambda _: replies.pop(0)), "--model", "m", "--concurrency", 1)
    assert read(tmp_path / "out/summary.json")["cells"][0]["errors"] == {"http_429": 2, "http_503": 1}
    assert replies == [b"spare"]


MOVED = b"HTTP/1.1 308 X\r\nLocation: https://127.0.0.1/v2?key=marker\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(
    ("reply", "flags", "said"),
    [
        (http(b'{"choices": [{"message": {"content": "a"}}]}'), ["--model", "m"], "plain JSON"),
        (http(b"<!doctype html>"), ["--model", "m"], "web page"),
        (http(b"<!doctype html>"), [], "Check the URL"),
        (MOVED, [], "redirects (https://127.0.0.1/v2)"),
        (http(b"", 403), [], "OPENAI_API_KEY"),
        (http(b"The plain HTTP request was sent to HTTPS port", 400), [], "write https://"),
    ],
)
def test_a_wrong_url_fails_at_once(tmp_path, raw_server, reply, flags, said):
    result = bench(tmp_path, raw_server(lambda _h, _b, s: s.sendall(reply) or True), *flags)
    assert (result.exit_code, said in result.stderr, (tmp_path / "out").exists()) == (4, True, False)


def test_the_wrong_scheme_or_model_is_named(tmp_path, raw_server, simulate, private_tls):
    assert (
        "write https://" in bench(tmp_path, raw_server(answer, private_tls).replace("https", "http")).stderr
    )
    assert "write http://" in bench(tmp_path, simulate().replace("http", "https")).stderr
    assert "It serves simulated" in bench(tmp_path, simulate(), "--model", "other").stderr


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("secure", [False, True])
def test_headers_body_authority_and_proxy(tmp_path, raw_server, simulate, private_tls, secure, workers):
    served, proxied = [], []
    url = raw_server(relay(simulate(), served), private_tls if secure else None)
    proxy = raw_server(relay(url, proxied))
    result = bench(
        tmp_path,
        url,
        *("--header", "X-Key: marker-header", "--body", '{"top_k": 7, "user": {"api_key": "marker-body"}}'),
        *("--ca-file", tmp_path / "ca.pem", "--proxy", proxy.replace("//", "//me:marker-proxy@")),
        *("--workers", workers),
    )
    summary, token = read(tmp_path / "out/summary.json"), base64.b64encode(b"me:marker-proxy").decode()
    assert (summary["cells"][0]["succeeded"], summary["bench"]["proxy"]) == (4, proxy)
    assert summary["bench"]["header_names"] == ["X-Key"]
    assert summary["bench"]["settings"]["extra"] == {"top_k": 7, "user": {"api_key": "<secret>"}}
    assert all("X-Key: marker-header" in head and (token in head) != secure for head, _ in served)
    assert [b"marker-body" in body for _, body in served if body] == [True] * 5
    assert all(token in head and ("CONNECT" if secure else f" {url}/") in head for head, _ in proxied)
    assert "marker" not in everything(tmp_path, result)
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_a_proxy_that_refuses(raw_server):
    proxy = raw_server(lambda _h, _b, s: s.sendall(http(b"", 407)))
    for scheme in ("http", "https"):
        with pytest.raises(MeasureError, match="proxy's user and password"):
            negotiate(Endpoint(proxy.replace("http", scheme), proxy=proxy), Settings("m"), 20)


def test_an_echoed_header_is_not_saved(tmp_path, raw_server):
    url = raw_server(lambda head, _b, s: s.sendall(http(head.encode() + b" bad: marker-token", 500)) or True)
    result = bench(tmp_path, url, "--model", "m", "--header", "authorization: Token marker-token")
    assert "authorization: <secret>" in lines(tmp_path / "out", "records/*")[0]["message"]
    assert "marker" not in everything(tmp_path, result)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--header", "marker"], "no colon"),
        (["--header", "A: marker\nB: c"], "line break"),
        (["--header", "Content-Length: 1"], "Leave it out"),
        (["--body", "[1]"], "JSON object"),
        (["--body", '{"n": 2}'], "one answer"),
        (["--body", '{"stream": false}'], "to measure"),
        (["--proxy", "socks5://u:marker@127.0.0.1"], "SOCKS"),
        (["--ca-file", __file__], "no certificate"),
        (["--tokenizer", __file__], "no usable tokenizer"),
    ],
)
def test_bad_flags(tmp_path, simulate, flags, said):
    result = bench(tmp_path, simulate(), *flags)
    assert (result.exit_code, said in result.stderr, "marker" in result.output) == (2, True, False)


@pytest.mark.parametrize(("usage", "tokens", "counted"), [(None, 12, 4), (7, 28, 0)])
def test_a_tokenizer_counts_only_where_the_server_does_not(tmp_path, raw_server, usage, tokens, counted):
    url = posting(raw_server, lambda _: http(event("a b") + event(" c", "stop", usage) + DONE))
    bench(tmp_path, url, "--model", "m", "--tokenizer", word_tokenizer(tmp_path / "words"))
    (tmp_path / "words/tokenizer.json").unlink()
    summary = read(tmp_path / "out/summary.json")
    assert (summary["cells"][0]["output_tokens"], summary["cells"][0]["counted_by_tokenizer"]) == (
        tokens,
        counted,
    )
    assert (summary["bench"]["counting_tokenizer"], cli("verify", tmp_path / "out").exit_code) == ("words", 0)


def endless(raw_server, opening, piece):
    def script(_head, _body, socket):
        with contextlib.suppress(OSError):
            for data in itertools.chain([opening], itertools.repeat(piece, (200 << 20) // len(piece))):
                socket.sendall(data)

    return raw_server(script)


@pytest.mark.parametrize(
    ("opening", "piece", "error"),
    [
        (b"HTTP/1.1 200 OK\r\n", b"X-More: a\r\n" * 999, "too_large"),
        (b"HTTP/1.1 200 OK\r\nX-Long: ", b"a" * 9999, "too_large"),
        (CHUNKED, chunk(event("a" * 99999)), "too_large"),
        (
            CHUNKED,
            chunk(b'data: {"choices":[{"text":"","token_ids":[%b1]}]}\n\n' % (b"1," * 9999)),
            "too_large",
        ),
        (b"HTTP/1.1 500 X\r\n\r\n", b"a" * 9999, "http_500"),
    ],
    ids=["headers", "header", "text", "tokens", "error"],
)
def test_endless_replies_are_refused(raw_server, opening, piece, error):
    assert records_from(endless(raw_server, opening, piece))[0].error == error


def test_endless_untimed_replies_are_refused(raw_server):
    endpoint = Endpoint(endless(raw_server, b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 99999))
    with pytest.raises(MeasureError, match="more than 64 MiB"):
        endpoint.get("/v1/models")
    with pytest.raises(MeasureError, match="larger than 4 MiB"):
        minimal_exchanges(endpoint, Settings("m"), 20)


def test_attached_servers_behind_a_gateway(tmp_path, raw_server, simulate, private_tls, monkeypatch):
    served, proxied = [], []
    urls = [raw_server(relay(simulate(draft_tokens=n), served), private_tls) for n in (0, 3)]
    proxy = raw_server(relay(urls[1], proxied))
    access = 'ca_file = "ca.pem"\nheaders_env = { authorization = "GATE" }\n'
    plan = write(
        tmp_path / "plan.toml",
        f"{PAIR}{SMALL_LOAD}rounds = 2\nmax_rounds = 2\nbody = {{ top_k = 7 }}\n"
        f'[baseline]\nurl = "{urls[0]}"\n{access}[candidate]\nurl = "{urls[1]}"\nproxy_env = "VIA"\n{access}',
    )
    assert "GATE is empty or not set" in cli("run", plan, "--out", tmp_path / "out").stderr
    monkeypatch.setenv("GATE", "Token marker-header")
    monkeypatch.setenv("VIA", proxy.replace("//", "//me:marker-proxy@"))
    result = cli("run", plan, "--out", tmp_path / "out")
    assert read(tmp_path / "out/card.json")["complete"]
    assert all(head.lower().count("authorization:") == 1 and "marker-header" in head for head, _ in served)
    assert {json.loads(body)["top_k"] for _, body in served if body} == {7}
    assert any("OpenAI" in head for head, _ in served) and proxied
    assert proxy in everything(tmp_path, result) and "marker" not in everything(tmp_path, result)


@pytest.mark.parametrize(
    ("load", "server", "said"),
    [
        ('body = { api_key = "marker" }', "", "looks like a secret"),
        ("body = { temperature = 1 }", "", "setting of its own"),
        ("", 'proxy = "http://u:marker@127.0.0.1"', "proxy_env"),
        ("", 'headers_env = { A = "Bearer marker" }', "names of variables"),
    ],
)
def test_plans_hold_no_secrets(tmp_path, load, server, said):
    url = 'url = "http://127.0.0.1:1"'
    text = f"{PAIR}[load]\n{load}\n[baseline]\n{url}\n[candidate]\n{url}\n{server}\n"
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert (result.exit_code, said in result.stderr, "marker" in result.output) == (2, True, False)
