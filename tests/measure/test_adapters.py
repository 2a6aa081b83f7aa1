"""LoRA adapters in benches and pairs: the one that is named answers, or nothing is measured."""

import json
import re
from collections import Counter

import pytest
from helpers import PAIR, SMALL_LOAD, cli, lines, read, write
from runs import attach, simulated

from paircard.plan import read_plan, resolve_flags
from paircard.preflight import AskedModels, with_adapters
from paircard.preflight.adapters import require_adapters_named
from paircard_loadgen import InputError, Request, ServedModel, Settings
from paircard_servers.simulated.http_server import Response
from paircard_workloads import Draw

ADAPTERS = ("sql", "chat")
SMALL = ("--concurrency", 2, "--requests", 8, "--warmup", 0, "--max-tokens", 2)


@pytest.fixture
def counting(serve):
    """Starts a simulator. Gives its URL, and a count of the models that workloads' requests named."""

    def start(listing=None, takes_any=False, **behaviour):
        respond = simulated(**{"adapters": ADAPTERS} | behaviour)
        asked = Counter()

        async def handler(route, body):
            if route == "/v1/models" and listing is not None:
                cards = [{"id": name} for name in listing]
                return Response(200, "application/json", json.dumps({"data": cards}).encode())
            request = json.loads(body or "{}")
            if request.get("cache_salt", "paircard") != "paircard" and "messages" in request:
                asked[request["model"]] += 1
            if takes_any and request:
                body = json.dumps(request | {"model": "simulated"}).encode()
            return await respond(route, body)

        return serve(handler), asked

    return start


def bench(tmp_path, url, *flags, out="out"):
    return cli("bench", url, "--out", tmp_path / out, *SMALL, *flags)


@pytest.mark.parametrize(
    ("adapter", "expected"),
    [
        ("sql", {"sql": 8}),
        ("sql=3,chat=1", {"sql": 6, "chat": 2}),
        ("sql,simulated", {"sql": 4, "simulated": 4}),
    ],
)
def test_a_bench_asks_its_adapters_by_weight(tmp_path, counting, adapter, expected):
    url, asked = counting()
    assert bench(tmp_path, url, "--adapter", adapter).exit_code == 0
    assert asked == expected


def test_a_bench_names_its_adapters_and_can_be_repeated(tmp_path, counting):
    url, _ = counting()
    assert "LoRA adapter(s) sql, chat" in " ".join(
        bench(tmp_path, url, "--adapter", "sql=3,chat").stdout.split()
    )
    assert "--adapter sql=3,chat=1" in (tmp_path / "out" / "report.html").read_text()


def test_a_server_with_adapters_is_not_benched_on_its_base_model_unasked(tmp_path, counting):
    assert "serves several models" in bench(tmp_path, counting()[0]).stderr


@pytest.mark.parametrize("server", [{}, {"takes_any": True}, {"listing": ["simulated"], "takes_any": True}])
def test_an_adapter_that_the_server_lacks_is_refused_before_any_load(tmp_path, counting, server):
    url, asked = counting(**server)
    result = bench(tmp_path, url, "--adapter", "sql=9,sq=1")
    assert result.exit_code == 2
    assert "lists no LoRA adapter 'sq'" in result.stderr
    assert not asked


@pytest.mark.parametrize("listing", [[], ["simulated", "sql"]])
def test_a_gateway_need_not_say_what_is_an_adapter(tmp_path, counting, listing):
    url, asked = counting(listing=listing)
    assert bench(tmp_path, url, "--model", "simulated", "--adapter", "sql").exit_code == 0
    assert asked == {"sql": 8}


@pytest.mark.parametrize(("model", "named"), [("base", "sql"), ("sql", None)])
def test_sglang_is_asked_for_an_adapter_through_its_base(model, named):
    served = [ServedModel("base"), ServedModel("sql", parent="base", owned_by="sglang")]
    asked = AskedModels(frozenset(), Counter([named]))
    settings = with_adapters(None, Settings(model), served, asked, timeout_s=1)
    assert settings.body(Request(0, "", "", "", 1, model=named))["model"] == "base:sql"


def requests_of(tmp_path, count, **flags):
    (prompts,) = resolve_flags(flags).read_prompts(tmp_path).values()
    return list(Draw(prompts, 0, 0, count))


def test_each_adapter_meets_every_kind_of_prompt(tmp_path):
    requests = requests_of(tmp_path, 200, adapter={"sql": 1, "chat": 1})
    kinds = {request.kind for request in requests}
    assert len({(request.kind, request.model) for request in requests}) == 2 * len(kinds)


def test_a_conversation_stays_with_its_adapter(tmp_path):
    requests = requests_of(tmp_path, 60, workload="chat", adapter="sql,chat")
    assert {request.model for request in requests} == set(ADAPTERS)
    for index, request in enumerate(requests):
        assert request.model == requests[index - (request.turn - 1)].model


@pytest.mark.parametrize("adapter", ["a=x", "a,a", "a=1,", "a=0,b=1", "a=100000,b=1"])
def test_weights_that_cannot_be_played_are_refused(adapter):
    with pytest.raises(InputError, match="--adapter"):
        resolve_flags({"adapter": adapter})


def test_benches_of_other_adapters_in_a_mix_are_not_comparable(tmp_path, counting):
    url, _ = counting()
    for adapter in ADAPTERS:
        bench(tmp_path, url, "--mix", "short=1,long=1", "--adapter", adapter, out=adapter)
    assert "not comparable" in cli("compare", tmp_path / "sql", tmp_path / "chat").output


def pair_plan(tmp_path, more, model=""):
    load = SMALL_LOAD.replace("requests = 2", f"requests = 4\n{model}").replace("[1, 2]", "[2]")
    text = f"{PAIR}{load}rounds = 2\nmax_rounds = 2\n[sampling]\ntemperature = 0.0\n{more}"
    return write(tmp_path / "plan.toml", text)


def test_each_arm_of_a_pair_answers_by_the_adapter_or_by_its_own_base(tmp_path, counting, nominal_time):
    baseline, asked_baseline = counting(model="blue")
    candidate, asked_candidate = counting(model="green", draft_tokens=3)
    plan = pair_plan(tmp_path, attach(baseline, candidate), "model = { sql = 1, target = 1 }")
    cli("run", plan, "--out", tmp_path / "out")
    assert asked_baseline.keys() == {"sql", "blue"}
    assert asked_candidate.keys() == {"sql", "green"}
    findings = {finding["code"]: finding for finding in read(tmp_path / "out" / "card.json")["findings"]}
    assert findings["adapters"]["facts"] == {"adapters": ["sql"]}
    assert findings["answers"]["status"] == "pass"


def test_a_pair_whose_candidate_lacks_the_adapter_plays_no_load(tmp_path, counting):
    arms = attach(counting(model="target")[0], counting(model="target", adapters=())[0])
    result = cli("run", pair_plan(tmp_path, arms, 'model = "sql"'), "--out", tmp_path / "out")
    assert "lists no LoRA adapter 'sql'" in result.stderr
    assert lines(tmp_path / "out", "records/*") == []


LORA = 'args = ["--enable-lora", "--lora-modules", "sql=org/sql", "chat=org/chat"]\n'


@pytest.mark.parametrize(
    ("more", "model", "words"),
    [
        (f"[engine]\n{LORA}", "", "workload[0].model is missing. Say which of 'sql', 'chat', 'target'"),
        (f"[engine]\n{LORA}", 'model = "sq"', "will have no 'sq'"),
        (f"[engine]\n{LORA}", "model = { sql = 1, sq = 1 }", "will have no 'sq'"),
        ("", 'model = "sql"', "will have no 'sql'"),
        (f"[baseline]\n{LORA}", 'model = "sql"', "The candidate lacks the LoRA adapter 'sql'"),
    ],
)
def test_a_plan_that_misses_its_adapters_is_refused_before_a_launch(tmp_path, more, model, words):
    study, _ = read_plan(pair_plan(tmp_path, more, model))
    with pytest.raises(InputError, match=re.escape(words)):
        require_adapters_named(study, study.traffic.read_prompts(tmp_path))
