"""Servers as they are met in service: behind gateways and proxies, and with replies that never end."""

import base64
import contextlib
import json
import select
import socket as sockets

import pytest
from helpers import DONE, GOOD_STREAM, cli, event, http, lines, read, word_tokenizer
from loads import (
    CHUNKED,
    LAST_CHUNK,
    always,
    attached_plan,
    bench,
    chunk,
    errors_from,
    only_cell,
    posting,
    records_from,
    saved_and_printed,
)

from paircard_loadgen import Endpoint, MeasureError, Settings
from paircard_servers import minimal_exchanges


def relay(url, seen):
    """A script that notes each request in `seen` and passes it on to `url`, as a gateway or a proxy does."""

    def script(head, body, client):
        seen.append((head, body))
        request_line, _, headers = head.partition("\n")
        with sockets.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as server:
            if request_line.startswith("CONNECT"):
                tunnel(client, server)
                return False
            request = f"{request_line.replace(url, '')}\n{headers}\n".replace("\n", "\r\n")
            server.sendall(request.encode() + body)
            pass_on_response(server, client)
            return True

    return script


def tunnel(client, server):
    client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
    while True:
        source = select.select([client, server], [], [])[0][0]
        data = source.recv(65536)
        if not data:
            return
        (server if source is client else client).sendall(data)


def pass_on_response(server, client):
    response = b""
    while data := server.recv(65536):
        response += data
        client.sendall(data)
        head, _, body = response.partition(b"\r\n\r\n")
        if b"chunked" in head and body.endswith(LAST_CHUNK):
            return
        if head.endswith(b"Content-Length: %d" % len(body)):
            return


def test_a_secret_at_the_cut_of_a_long_message(raw_server):
    url = raw_server(always(http(b"x" * 485 + b"marker-0123456789abcdef", 500)))
    assert records_from(url, key="marker-0123456789abcdef")[0].message == "x" * 485 + "<secret>"


def test_refusals_are_counted_by_kind_and_never_retried(tmp_path, raw_server):
    good = http(GOOD_STREAM)
    responses = [good, http(b"", 429), http(b"", 429), http(b"", 503), good, b"spare"]
    bench(tmp_path, posting(raw_server, lambda _: responses.pop(0)), "--model", "m", "--concurrency", 1)
    assert only_cell(tmp_path / "out")["errors"] == {"http_429": 2, "http_503": 1}
    assert responses == [b"spare"]


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("secure", [False, True])
def test_headers_body_authority_and_proxy(tmp_path, raw_server, simulate, private_tls, secure, workers):
    served = []
    proxied = []
    url = raw_server(relay(simulate(), served), private_tls if secure else None)
    proxy = raw_server(relay(url, proxied))
    result = bench(
        tmp_path,
        url,
        *("--header", "X-Key: marker-header", "--body", '{"top_k": 7, "user": {"api_key": "marker-body"}}'),
        *("--ca-file", tmp_path / "ca.pem", "--proxy", proxy.replace("//", "//me:marker-proxy@")),
        *("--workers", workers),
    )
    summary = read(tmp_path / "out/summary.json")
    setup = summary["bench"]
    (arm,) = summary["study"]["arms"].values()
    assert only_cell(tmp_path / "out")["succeeded"] == 4
    assert arm["address"]["proxy"] == proxy
    assert setup["header_names"] == ["X-Key"]
    assert setup["settings"]["extra"] == {"top_k": 7, "user": {"api_key": "<secret>"}}
    proxy_token = base64.b64encode(b"me:marker-proxy").decode()
    for head, _ in served:
        assert "X-Key: marker-header" in head
        assert (proxy_token in head) is not secure
    bodies = [body for _, body in served if body]
    assert len(bodies) == 5
    assert all(b"marker-body" in body for body in bodies)
    for head, _ in proxied:
        assert proxy_token in head
        assert ("CONNECT" if secure else f" {url}/") in head
    assert "marker" not in saved_and_printed(tmp_path, result)
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_an_echoed_header_is_not_saved(tmp_path, raw_server):
    def script(head, _body, socket):
        socket.sendall(http(head.encode() + b" bad: marker-token", 500))
        return True

    flags = ("--model", "m", "--header", "authorization: Token marker-token")
    result = bench(tmp_path, raw_server(script), *flags)
    assert "authorization: <secret>" in lines(tmp_path / "out", "records/*")[0]["message"]
    assert "marker" not in saved_and_printed(tmp_path, result)


@pytest.mark.parametrize(
    ("flags", "message"),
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
def test_bad_flags(tmp_path, simulate, flags, message):
    result = bench(tmp_path, simulate(), *flags)
    assert result.exit_code == 2
    assert message in result.stderr
    assert "marker" not in result.output


@pytest.mark.parametrize(("server_count", "tokens", "counted"), [(None, 12, 4), (7, 28, 0)])
def test_a_tokenizer_counts_only_where_the_server_does_not(
    tmp_path, raw_server, server_count, tokens, counted
):
    url = posting(raw_server, lambda _: http(event("a b") + event(" c", "stop", server_count) + DONE))
    bench(tmp_path, url, "--model", "m", "--tokenizer", word_tokenizer(tmp_path / "words"))
    (tmp_path / "words/tokenizer.json").unlink()
    cell = only_cell(tmp_path / "out")
    assert cell["output_tokens"] == tokens
    assert cell["counted_by_tokenizer"] == counted
    assert read(tmp_path / "out/summary.json")["bench"]["counting_tokenizer"] == "words"
    assert cli("verify", tmp_path / "out").exit_code == 0


def endless(raw_server, opening, piece):
    """Its response repeats the piece for 200 MiB, which is past every limit."""

    def script(_head, _body, socket):
        with contextlib.suppress(OSError):
            socket.sendall(opening)
            for _ in range((200 << 20) // len(piece)):
                socket.sendall(piece)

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
    assert errors_from(endless(raw_server, opening, piece)) == [error]


def test_endless_untimed_replies_are_refused(raw_server):
    endpoint = Endpoint(endless(raw_server, b"HTTP/1.1 200 OK\r\n\r\n", b"a" * 99999))
    with pytest.raises(MeasureError, match="more than 64 MiB"):
        endpoint.get("/v1/models", timeout=120)
    with pytest.raises(MeasureError, match="larger than 4 MiB"):
        minimal_exchanges(endpoint, Settings("m"), timeout_s=120)


def test_attached_servers_behind_a_gateway(tmp_path, raw_server, simulate, private_tls, monkeypatch):
    served = []
    proxied = []
    baseline_url = raw_server(relay(simulate(), served), private_tls)
    candidate_url = raw_server(relay(simulate(draft_tokens=3), served), private_tls)
    proxy = raw_server(relay(candidate_url, proxied))
    access = 'ca_file = "ca.pem"\nheaders_env = { authorization = "GATE" }'
    plan = attached_plan(
        tmp_path,
        baseline_url,
        candidate_url,
        load="body = { top_k = 7 }",
        baseline=access,
        candidate=f'proxy_env = "VIA"\n{access}',
    )
    assert "GATE is empty or not set" in cli("run", plan, "--out", tmp_path / "out").stderr
    monkeypatch.setenv("GATE", "Token marker-header")
    monkeypatch.setenv("VIA", proxy.replace("//", "//me:marker-proxy@"))
    result = cli("run", plan, "--out", tmp_path / "out")
    assert read(tmp_path / "out/card.json")["complete"]
    for head, _ in served:
        assert head.lower().count("authorization:") == 1
        assert "marker-header" in head
    bodies = [json.loads(body) for _, body in served if body]
    assert {body["top_k"] for body in bodies if "messages" in body} == {7}
    assert any("OpenAI" in head for head, _ in served)
    assert proxied
    assert proxy in saved_and_printed(tmp_path, result)
    assert "marker" not in saved_and_printed(tmp_path, result)


@pytest.mark.parametrize(
    ("load", "candidate", "message"),
    [
        ('body = { api_key = "marker" }', "", "looks like a secret"),
        ("body = { temperature = 1 }", "", "setting of its own"),
        ("", 'proxy = "http://u:marker@127.0.0.1"', "proxy_env"),
        ("", 'headers_env = { A = "Bearer marker" }', "names of variables"),
    ],
)
def test_plans_hold_no_secrets(tmp_path, simulate, load, candidate, message):
    url = simulate()
    result = cli("check", attached_plan(tmp_path, url, url, load=load, candidate=candidate))
    assert result.exit_code == 2
    assert message in result.stderr
    assert "marker" not in result.output
