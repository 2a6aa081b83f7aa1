"""OPENAI_API_KEY goes only to a server that asks for it."""

import pickle

import pytest
from helpers import GOOD_STREAM, http
from loads import bench, saved_and_printed

import paircard
from paircard_loadgen import Endpoint

KEY = "marker-key"


@pytest.fixture
def guarded(raw_server, monkeypatch):
    """Starts a server that refuses routes which hold `route` without the key. Gives its URL and its log."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)

    def start(route, refusal=None):
        heads = []

        def script(head, _body, socket):
            heads.append(head)
            if route in head.split()[1] and f"Bearer {KEY}" not in head:
                socket.sendall(refusal or http(b"no", 401))
            else:
                socket.sendall(http(GOOD_STREAM if "POST" in head else b'{"data": [{"id": "m"}]}'))
            return True

        return raw_server(script), heads

    return start


def test_a_server_that_never_asks_never_gets_it(tmp_path, guarded):
    url, heads = guarded("no such route")
    result = bench(tmp_path, url)
    assert result.exit_code == 0
    assert KEY not in "".join(heads)
    assert "OPENAI_API_KEY" not in result.output


@pytest.mark.parametrize(
    ("route", "refusal", "flags"),
    [
        ("/", None, []),
        ("/models", http(b"no", 403), []),
        ("/completions", None, ["--workers", 2]),
        ("/completions", http(b'{"error": "Missing Authorization header."}', 400), []),
    ],
)
def test_a_server_that_refuses_gets_it_and_the_run_says_so(tmp_path, guarded, route, refusal, flags):
    url, heads = guarded(route, refusal)
    result = bench(tmp_path, url, *flags)
    assert result.exit_code == 0
    assert KEY in heads[-1]
    assert result.stderr.count("OPENAI_API_KEY") == 1
    assert KEY not in saved_and_printed(tmp_path, result)


def test_a_refusal_of_the_metrics_alone_is_met_and_said(guarded):
    url, _ = guarded("/metrics")
    endpoint = Endpoint(url, KEY)
    messages = []
    endpoint.announce_key(messages.append)
    assert endpoint.get("/metrics")[0] == 200
    assert len(messages) == 1


def test_another_refusal_does_not_get_it(guarded):
    url, heads = guarded("/", http(b"unknown field", 400))
    Endpoint(url, KEY).get("/metrics")
    assert KEY not in "".join(heads)


def test_a_header_is_never_replaced_by_it(guarded):
    endpoint = Endpoint(guarded("/")[0], KEY, {"authorization": "Bearer another"})
    assert endpoint.get("/v1/models")[0] == 401


def test_a_worker_is_not_handed_a_key_that_nobody_asked_for():
    assert KEY.encode() not in pickle.dumps(Endpoint("http://127.0.0.1:1", KEY))


def test_a_key_that_is_given_to_the_function_is_always_sent(tmp_path, guarded):
    url, heads = guarded("no such route")
    paircard.bench(url, tmp_path, api_key="given", header={"X-Team": "a"}, concurrency=1, requests=1)
    assert [head for head in heads if "Bearer given" not in head or "X-Team" not in head] == []
