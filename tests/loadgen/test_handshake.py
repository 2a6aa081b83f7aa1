"""APIs that differ from OpenAI's in their address, the fields that they take, or their form of content."""

import json

import pytest
from helpers import DONE, GOOD_STREAM, cli, event, http, read
from test_endpoints import bench, everything, posting
from test_run import attach, plan
from test_stream import play

from paircard_servers import Behaviour, SimulatedEngine, Simulator
from paircard_servers.simulated.http_server import Response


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
    url = raw_server(lambda head, _, s: s.sendall(routes.get(head.split()[1], http(b"", 404))) or True)
    assert bench(tmp_path, url + base + ending + query).exit_code == 0
    assert read(tmp_path / "out" / "summary.json")["cells"][0]["succeeded"] == 4


def test_a_key_in_the_query_is_sent_and_never_saved(tmp_path, raw_server):
    def script(head, _body, socket):
        socket.sendall(http(GOOD_STREAM) if "?v=1&key=hunter22 " in head else http(b"", 401))
        return True

    result = bench(tmp_path, (url := raw_server(script)) + "/v1?v=1&key=hunter22", "--model", "m")
    assert (result.exit_code, "hunter22" in everything(tmp_path, result)) == (0, False)
    refused = cli("check", plan(tmp_path, attach(f"{url}?key=hunter22", url)))
    assert (refused.exit_code, "credentials" in refused.stderr, "hunter22" in refused.output) == (
        2,
        True,
        False,
    )


def refusing(raw_server, fields, taken):
    def reply(body):
        if set(fields) & set(asked := json.loads(body)):
            return http(b'{"error": "unknown field"}', 400)
        taken.append(asked)
        return http(GOOD_STREAM)

    return posting(raw_server, reply)


@pytest.mark.parametrize("fields", [["seed"], ["top_p"], ["seed", "top_p"]])
def test_only_what_is_refused_is_left_out_and_it_is_said(tmp_path, raw_server, fields):
    result = bench(tmp_path, refusing(raw_server, fields, taken := []), "--model", "m")
    assert (result.exit_code, f"hold {' or '.join(fields)}," in " ".join(result.stdout.split())) == (0, True)
    assert {"seed", "top_p", "stream_options"} - set(taken[-1]) == set(fields)


def test_a_top_p_that_was_chosen_is_never_dropped(tmp_path, raw_server):
    result = bench(tmp_path, refusing(raw_server, ["top_p"], []), "--model", "m", "--top-p", 0.9)
    assert (result.exit_code, "unknown field" in result.stderr) == (4, True)


@pytest.mark.parametrize("flags", [["--unseeded"], ["--body", '{"seed": null}']])
def test_no_seed_is_sent_on_request(tmp_path, raw_server, flags):
    result = bench(tmp_path, refusing(raw_server, [], taken := []), "--model", "m", *flags)
    assert (result.exit_code, len(taken) > 4, any("seed" in body for body in taken)) == (0, True, False)


def test_what_one_arm_refuses_neither_gets(tmp_path, serve):
    last = {}

    def server(name, **behaviour):
        simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=1, step_ms=1, **behaviour)))

        async def respond(route, body):
            if name == "candidate" and b'"seed"' in body:
                return Response(400, "application/json", b'{"error": "no seed"}')
            last[name] = body if b'"stream"' in body else last.get(name)
            return await simulator.respond(route, body)

        return serve(respond)

    arms = attach(server("baseline"), server("candidate", draft_tokens=3))
    assert cli("run", plan(tmp_path, arms), "--out", tmp_path / "out").exit_code in (0, 1, 3)
    (said,) = [f for f in read(tmp_path / "out" / "card.json")["findings"] if f["code"] == "fields_omitted"]
    assert (said["facts"]["fields"], b'"seed"' in last["baseline"]) == (["seed"], False)


def test_content_as_parts():
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "hm "}]}
    text = [{"type": "text", "text": "a"}, {"type": "image_url"}, "b"]
    record = play((1, event([])), (2, event([thinking])), (3, event(text, "stop") + DONE))
    assert (record.error, record.ttft_ms, record.text, record.content) == (None, 2, "hm ab", "ab")
