"""A pair is measured as it will be served: its sampling, its output limits and its prefix cache."""

import json
import statistics
from collections import Counter

import pytest
from helpers import PAIR, SMALL_LOAD, checkpoint, cli, read, write

from paircard.measure.sampling import as_served
from paircard.plan import read_plan
from paircard.preflight import check
from paircard.report import sampling_sentence
from paircard_loadgen import Endpoint, Request, Sampling, Settings
from paircard_servers import Behaviour, SimulatedEngine, Simulator, minimal_exchanges
from paircard_servers.simulated.http_server import Response
from paircard_workloads import Draw, Padding

MODEL = {"temperature": 0.6, "top_p": 0.9, "top_k": 20, "repetition_penalty": 1.05}
OVERRIDE = "--override-generation-config"
REQUEST = Request(0, "", "", "Hi", 8)


def served(tmp_path, more="", model=MODEL):
    write(checkpoint(tmp_path / "target") / "generation_config.json", json.dumps(model))
    checkpoint(tmp_path / "draft")
    plan, source = read_plan(write(tmp_path / "plan.toml", f"{PAIR}{more}"))
    return as_served(plan, source, check(plan, tmp_path), tmp_path)


def args(*words):
    return f"[engine]\nargs = {json.dumps(words)}\n"


@pytest.mark.parametrize(
    ("more", "model", "sent", "source"),
    [
        ("", {}, {"temperature": 1.0, "top_p": 1.0}, "engine"),
        ("", MODEL, MODEL, "model"),
        (args("--generation-config", "vllm"), MODEL, {"temperature": 1.0, "top_p": 1.0}, "engine"),
        (
            args(OVERRIDE, '{"temperature": 0.2, "min_p": 0.1}'),
            MODEL,
            MODEL | {"temperature": 0.2, "min_p": 0.1},
            "command",
        ),
        (args(f"{OVERRIDE}.temperature=0.3"), MODEL, MODEL | {"temperature": 0.3}, "command"),
        (
            args(OVERRIDE, '{"temperature": 0.2}') + "[sampling]\ntemperature = 0.0",
            MODEL,
            MODEL | {"temperature": 0},
            "plan",
        ),
        ("[load]\nbody = { top_k = 5 }", MODEL, MODEL | {"top_k": 5}, "model"),
    ],
)
def test_the_plan_outranks_the_command_which_outranks_the_model(tmp_path, more, model, sent, source):
    plan, sampling_from = served(tmp_path, more, model)
    body = Settings("m", sampling=plan.traffic.sampling, extra=plan.traffic.load.body).body(REQUEST)
    assert {name: body[name] for name in (*MODEL, "min_p") if name in body} == sent
    assert sampling_from["temperature"] == source


@pytest.mark.parametrize(
    ("more", "seed"), [("", None), ("[sampling]\nseed = 0", 0), ("[sampling]\ntemperature = 0", 0)]
)
def test_a_request_that_samples_has_no_seed_unless_one_is_stated(tmp_path, more, seed):
    assert (
        Settings("m", sampling=served(tmp_path, more).study.traffic.sampling).body(REQUEST).get("seed")
        == seed
    )


@pytest.mark.parametrize(
    ("shown", "temperature"),
    [
        ({"generation_config": "auto"}, 0.6),
        ({"generation_config": "vllm"}, 1.0),
        ({"generation_config": "auto", "override_generation_config": {"temperature": 0.2}}, 0.2),
    ],
)
def test_attached_servers_are_asked(tmp_path, serve, shown, temperature):
    async def respond(route, _):
        reply = {"/version": {"version": "0.36.0"}, "/server_info": {"vllm_config": {"model_config": shown}}}
        return Response(200, "application/json", json.dumps(reply.get(route, {})).encode())

    url = serve(respond)
    plan, _ = served(tmp_path, f'[baseline]\nurl = "{url}"\n[candidate]\nurl = "{url}"\n')
    assert plan.traffic.sampling.temperature == temperature


@pytest.mark.parametrize("api", ["chat", "completions"])
@pytest.mark.parametrize("setting", [{"top_k": 20}, {"min_p": 0.05}, {"repetition_penalty": 1.05}])
def test_a_server_is_proven_with_settings_that_openai_lacks(serve, api, setting):
    simulator, bodies = Simulator(SimulatedEngine(Behaviour(ttft_ms=1, step_ms=1))), []

    async def respond(route, body):
        bodies.append(json.loads(body))
        return await simulator.respond(route, body)

    settings = Settings("simulated", api=api, sampling=Sampling(0.7, **setting))
    exchanges = minimal_exchanges(Endpoint(serve(respond)), settings, 20)
    assert [one.error for one in exchanges.values()] == [None] * 4
    assert all(setting.items() <= body.items() for body in bodies)


def test_a_run_samples_as_its_rows_say_and_still_compares_greedy_answers(tmp_path, serve):
    bodies = {"baseline": [], "candidate": []}

    def arm(name, **behaviour):
        simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=1, step_ms=1, **behaviour)))

        async def respond(route, body):
            bodies[name] += [json.loads(body)] if b"Story" in body else []
            return await simulator.respond(route, body)

        return f'[{name}]\nurl = "{serve(respond)}"\n'

    write(
        tmp_path / "rows.jsonl",
        "".join(f'{{"prompt": "Story {n}", "temperature": 0.9}}\n' for n in range(300)),
    )
    load = SMALL_LOAD.replace('name = "short"', 'file = "rows.jsonl"')
    plan = f"{PAIR}{load}rounds = 2\nmax_rounds = 2\n{arm('baseline')}{arm('candidate', draft_tokens=3)}"
    cli("run", write(tmp_path / "plan.toml", plan), "--out", tmp_path / "out")
    card = read(tmp_path / "out" / "card.json")
    for sent in bodies.values():
        assert {body["temperature"] for body in sent if "return_token_ids" not in body} == {0.9}
        assert {body["temperature"] for body in sent if "return_token_ids" in body} == {0, 0.9}
        assert not any("seed" in body for body in sent if body["temperature"])
    assert "Each request samples as its row states." in (tmp_path / "out" / "card.md").read_text()
    assert "answers" in {finding["code"] for finding in card["findings"]}


def prompts_of(tmp_path, workloads):
    plan, _ = read_plan(write(tmp_path / "plan.toml", f"{PAIR}{workloads}"))
    return next(iter(plan.traffic.read_prompts(tmp_path).values()))


@pytest.mark.parametrize(("name", "usual"), [("short", 48), ("long", 256), ("document", 256), ("chat", 256)])
def test_a_built_in_workload_draws_its_output_limits(tmp_path, name, usual):
    prompts = prompts_of(tmp_path, f'[[workload]]\nname = "{name}"')
    limits = [request.max_tokens for request in Draw(prompts, 0, 0, 200)]
    assert (min(limits), max(limits)) == pytest.approx((usual / 2, usual * 1.5), abs=usual * 0.02)
    assert statistics.fmean(limits[:4]) == pytest.approx(usual, abs=1)
    assert prompts.longest_answer == usual * 1.5


def test_a_stated_limit_is_not_drawn(tmp_path):
    prompts = prompts_of(tmp_path, '[[workload]]\nname = "short"\nmax_tokens = 48')
    assert {request.max_tokens for request in Draw(prompts, 0, 0, 20)} == {48}


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize(("rows", "first", "count"), [(1, 0, 8), (10, 7, 8), (10, 3, 24), (30, 25, 16)])
def test_a_prompt_that_repeats_in_a_load_has_a_cache_of_its_own(tmp_path, rows, first, count, mixed):
    write(tmp_path / "rows.txt", "".join(f"Contract {n}\n" for n in range(rows)))
    mix = 'weight = 3\n[[workload]]\nname = "short"\nweight = 1' if mixed else ""
    draw = Draw(prompts_of(tmp_path, f'[[workload]]\nfile = "rows.txt"\n{mix}'), first, first, count)
    sent = [*draw, *(Padding(draw)[at] for at in range(60))]
    assert max(Counter((request.prompt, request.cache) for request in sent).values()) == 1


def test_prompts_that_do_not_repeat_share_one_cache(tmp_path):
    draw = Draw(prompts_of(tmp_path, '[[workload]]\nname = "short"\nprefix_tokens = 50'), 9, 9, 16)
    assert {request.cache for request in (*draw, *(Padding(draw)[at] for at in range(60)))} == {None}


OWN = "Each request samples as its row states."
OTHERS = "Rows that state their own sampling keep it. Any other requests sample at temperature 1, as set by"


@pytest.mark.parametrize(
    ("second_row", "more", "model", "told"),
    [
        ({"temperature": 0}, "", {}, OWN),
        ({"temperature": 1}, "", {"top_p": 0.9}, f"{OWN} Where that is silent, it has top_p 0.9, as set by"),
        ({"top_p": 0.5}, "", {}, OTHERS),
        ({"temperature": 0}, '[[workload]]\nname = "short"', {}, OTHERS),
    ],
)
def test_only_the_sampling_that_a_request_can_meet_is_told(tmp_path, second_row, more, model, told):
    rows = [{"prompt": "a", "temperature": 0.7}, {"prompt": "b"} | second_row]
    write(tmp_path / "rows.jsonl", "\n".join(map(json.dumps, rows)))
    plan, sampling_from = served(tmp_path, f'[[workload]]\nfile = "rows.jsonl"\n{more}', model)
    said = sampling_sentence(plan.traffic.sampling, sampling_from)
    assert said == told or said.startswith(f"{told} the ")
