"""First contact with servers that differ from OpenAI's in their address or in the fields that they take."""

import json

import pytest
from helpers import DONE, GOOD_STREAM, cli, event, http, read, wait_for
from loads import (
    always,
    answer,
    attached_plan,
    bench,
    only_cell,
    planned,
    posting,
    saved_and_printed,
    unwrapped,
    usage,
)
from msgspec.structs import replace

from paircard_loadgen import (
    CODECS,
    Capabilities,
    Endpoint,
    ExtraFields,
    MeasureError,
    Request,
    Sampling,
    Settings,
    negotiate,
    records_of,
)
from paircard_servers import Behaviour, SimulatedEngine, Simulator
from paircard_servers.engines import known_extra_fields
from paircard_servers.simulated.http_server import Response

REQUEST = Request(0, "short", "copy", "p", 9)
PLAIN = {
    "model": "m",
    "stream": True,
    "max_tokens": 9,
    "temperature": 0.0,
    "top_p": 1.0,
    "seed": 0,
    "messages": [{"role": "user", "content": "p"}],
}
USAGE = {"stream_options": {"include_usage": True}}
RUNNING_USAGE = {"stream_options": {"include_usage": True, "continuous_usage_stats": True}}
VLLM = {
    "stop": (),
    "ignore_eos": False,
    **RUNNING_USAGE,
    "cache_salt": "salt",
    "return_token_ids": True,
    "return_tokens_as_token_ids": True,
    "logprobs": True,
    "top_logprobs": 5,
}
REDIRECT = b"HTTP/1.1 308 X\r\nLocation: https://127.0.0.1/v2?key=marker\r\nContent-Length: 0\r\n\r\n"


def negotiated(url, settings=None, engine_fields=None, **access):
    engine_fields = engine_fields or known_extra_fields()
    return negotiate(Endpoint(url, **access), settings or Settings("m"), 120, engine_fields)


def refusing(raw_server, names):
    """Gives the URL of a server that refuses any body with one of these names, and the bodies it took."""
    taken = []

    def respond(body):
        for name in names:
            if f'"{name}"'.encode() in body:
                return http(f'{{"error": "unknown field {name}"}}'.encode(), 400)
        taken.append(json.loads(body))
        return http(GOOD_STREAM)

    return posting(raw_server, respond), taken


@pytest.mark.parametrize("api", CODECS)
def test_sampling_is_sent_in_full(raw_server, api):
    body = negotiated(raw_server(answer), Settings("m", api)).body(REQUEST)
    expected = {"temperature": 0, "top_p": 1, "seed": 0, "stop": [], "ignore_eos": False}
    assert json.loads(json.dumps(body)).items() >= expected.items()


@pytest.mark.parametrize(
    ("refused", "added"),
    [
        ("nothing", VLLM),
        ("ignore_eos", RUNNING_USAGE),
        ("continuous_usage_stats", USAGE),
        ("stream_options", {}),
    ],
)
def test_refused_fields_are_dropped(raw_server, refused, added):
    url, _ = refusing(raw_server, [refused])
    settings = replace(negotiated(url), cache_salt="salt", token_ids=True, top_logprobs=5)
    assert settings.body(REQUEST) == PLAIN | added


@pytest.mark.parametrize(
    ("refused", "kept"),
    [([], {"salt_a": "salt"}), (["salt_a"], {"salt_b": "salt"}), (["salt_a", "salt_b"], {})],
)
def test_the_first_engines_fields_that_the_server_takes_are_kept(raw_server, refused, kept):
    url, _ = refusing(raw_server, refused)
    engine_fields = [ExtraFields(), ExtraFields(cache_salt="salt_a"), ExtraFields(cache_salt="salt_b")]
    settings = replace(negotiated(url, engine_fields=engine_fields), cache_salt="salt")
    assert settings.body(REQUEST) == PLAIN | USAGE | kept


def test_a_wanted_ignore_eos_is_never_dropped(raw_server):
    url, _ = refusing(raw_server, ["ignore_eos"])
    with pytest.raises(MeasureError, match="ignore_eos"):
        negotiated(url, Settings("m", sampling=Sampling(ignore_eos=True)))


@pytest.mark.parametrize(("details", "asked"), [(None, True), ({"reasoning_tokens": 0}, False)])
def test_a_server_with_a_reasoning_parser_is_not_asked_for_running_usage(raw_server, details, asked):
    stream = event("a", "stop") + usage(completion_tokens=1, completion_tokens_details=details) + DONE
    settings = negotiated(raw_server(always(http(stream))))
    assert ("continuous_usage_stats" in settings.body(REQUEST)["stream_options"]) is asked
    assert settings.capabilities.extra_fields.cache_salt == "cache_salt"
    assert settings.capabilities.omitted == ()


def test_the_arms_of_a_pair_get_the_same_fields():
    rich = Capabilities(extra_fields=ExtraFields(cache_salt="salt", token_ids="ids", empty_stop=True))
    poor = Capabilities(usage=False, extra_fields=ExtraFields(running_usage="running"), omitted=("seed",))
    arms = [Settings("m", capabilities=rich), Settings("m", capabilities=poor)]
    agreed = Settings("m", capabilities=Capabilities(usage=False, omitted=("seed",)))
    assert [arm.agreed_with(arms) for arm in arms] == [agreed, agreed]


def test_each_arm_keeps_its_own_names_for_what_both_can_do():
    first = Capabilities(extra_fields=ExtraFields(cache_salt="salt_a"), limit_field="max_tokens")
    second = Capabilities(extra_fields=ExtraFields(cache_salt="salt_b"), limit_field="max_completion_tokens")
    assert first.shared_with([second]) == first
    assert second.shared_with([first]) == second


@pytest.mark.parametrize("names", [["seed"], ["top_p"], ["seed", "top_p"]])
def test_only_what_is_refused_is_left_out_and_it_is_said(tmp_path, raw_server, names):
    url, taken = refusing(raw_server, names)
    result = bench(tmp_path, url, "--model", "m")
    assert result.exit_code == 0
    assert f"hold {' or '.join(names)}," in unwrapped(result.stdout)
    assert {"seed", "top_p", "stream_options"} - set(taken[-1]) == set(names)


def test_a_top_p_that_was_chosen_is_never_dropped(tmp_path, raw_server):
    url, _ = refusing(raw_server, ["top_p"])
    result = bench(tmp_path, url, "--model", "m", "--top-p", 0.9)
    assert result.exit_code == 4
    assert "unknown field" in unwrapped(result.stderr)


@pytest.mark.parametrize("flags", [["--unseeded"], ["--body", '{"seed": null}']])
def test_no_seed_is_sent_on_request(tmp_path, raw_server, flags):
    url, taken = refusing(raw_server, [])
    assert bench(tmp_path, url, "--model", "m", *flags).exit_code == 0
    assert len(taken) > 4
    assert [body for body in taken if "seed" in body] == []


def test_what_one_arm_refuses_neither_gets(tmp_path, serve):
    last_streamed = {}

    def server(name, **behaviour):
        simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=0, step_ms=0.2, **behaviour)))

        async def respond(route, body):
            if name == "candidate" and b'"seed"' in body:
                return Response(400, "application/json", b'{"error": "no seed"}')
            if b'"stream"' in body:
                last_streamed[name] = body
            return await simulator.respond(route, body)

        return serve(respond)

    plan = attached_plan(tmp_path, server("baseline"), server("candidate", draft_tokens=3))
    assert cli("run", plan, "--out", tmp_path / "out").exit_code in (0, 1, 3)
    findings = read(tmp_path / "out" / "card.json")["findings"]
    (finding,) = [finding for finding in findings if finding["code"] == "fields_omitted"]
    assert finding["facts"]["fields"] == ["seed"]
    assert b'"seed"' not in last_streamed["baseline"]


def test_a_server_that_wants_max_completion_tokens(tmp_path, raw_server):
    refusal = http(b'{"error": {"message": "Use \'max_completion_tokens\' instead."}}', 400)
    url = posting(raw_server, lambda body: refusal if b'"max_tokens"' in body else http(GOOD_STREAM))
    assert bench(tmp_path, url, "--model", "m").exit_code == 0
    assert only_cell(tmp_path / "out")["succeeded"] == 4


def test_a_server_that_closes_unannounced_loses_no_request(raw_server):
    load = planned(raw_server(always(http(GOOD_STREAM), keep_open=False)), count=10)

    def close_was_noticed():
        negotiate(load.endpoint, load.settings, 120, known_extra_fields())
        return not load.endpoint.keeps_alive

    wait_for(close_was_noticed)  # On a busy machine the close can come after a probe has stopped watching.
    assert [record.error for record in records_of(load)] == [None] * 10


@pytest.mark.parametrize("ending", ["", "/", "/chat/completions"])
@pytest.mark.parametrize(
    ("base", "query"),
    [("/v1beta/openai", ""), ("/openai/deployments/m", "?api-version=2024-10-21"), ("/a/v1", "?b=c")],
)
def test_the_api_is_found_under_any_base(tmp_path, raw_server, base, query, ending):
    routes = {
        f"{base}/chat/completions{query}": http(GOOD_STREAM),
        f"{base}/models{query}": http(b'{"data": [{"id": "m"}]}'),
    }

    def script(head, _body, socket):
        socket.sendall(routes.get(head.split()[1], http(b"", 404)))
        return True

    assert bench(tmp_path, raw_server(script) + base + ending + query).exit_code == 0
    assert only_cell(tmp_path / "out")["succeeded"] == 4


def test_a_key_in_the_query_is_sent_and_never_saved(tmp_path, raw_server):
    def script(head, _body, socket):
        socket.sendall(http(GOOD_STREAM) if "?v=1&key=hunter22 " in head else http(b"", 401))
        return True

    url = raw_server(script)
    result = bench(tmp_path, f"{url}/v1?v=1&key=hunter22", "--model", "m")
    assert result.exit_code == 0
    assert "hunter22" not in saved_and_printed(tmp_path, result)
    refused = cli("check", attached_plan(tmp_path, f"{url}?key=hunter22", url))
    assert refused.exit_code == 2
    assert "credentials" in refused.stderr
    assert "hunter22" not in refused.output


@pytest.mark.parametrize(
    ("response", "flags", "message"),
    [
        (http(b'{"choices": [{"message": {"content": "a"}}]}'), ["--model", "m"], "plain JSON"),
        (http(b"<!doctype html>"), ["--model", "m"], "web page"),
        (http(b"<!doctype html>"), [], "Check the URL"),
        (REDIRECT, [], "redirects (https://127.0.0.1/v2)"),
        (http(b"", 403), [], "OPENAI_API_KEY"),
        (http(b"The plain HTTP request was sent to HTTPS port", 400), [], "write https://"),
    ],
)
def test_a_wrong_url_fails_at_once(tmp_path, raw_server, response, flags, message):
    result = bench(tmp_path, raw_server(always(response)), *flags)
    assert result.exit_code == 4
    assert message in result.stderr
    assert not (tmp_path / "out").exists()


def test_the_wrong_scheme_or_model_is_named(tmp_path, raw_server, simulate, private_tls):
    secure_url = raw_server(answer, private_tls)
    plain_url = simulate()
    assert "write https://" in bench(tmp_path, secure_url.replace("https", "http")).stderr
    assert "write http://" in bench(tmp_path, plain_url.replace("http", "https")).stderr
    assert "It serves simulated" in bench(tmp_path, plain_url, "--model", "other").stderr


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_proxy_that_refuses(raw_server, scheme):
    proxy = raw_server(always(http(b"", 407), keep_open=False))
    with pytest.raises(MeasureError, match="proxy's user and password"):
        negotiated(proxy.replace("http", scheme), proxy=proxy)
