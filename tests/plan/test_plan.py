import pytest
from helpers import PAIR, ROOT, cli, write

from paircard.plan import Cell, Criteria, read_plan
from paircard_servers.engines import engine_named

WORKLOAD = '[[workload]]\nname = "short"\n'
URLS = '[baseline]\nurl = "http://127.0.0.1:1"\n[candidate]\nurl = "http://127.0.0.1:2"\n'


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAIR + "[load]\nconcurency = [1]", ["load.concurency", "load.concurrency"]),
        (PAIR + "[critera]", ["critera", "criteria"]),
        (PAIR + "[engine]\nrounds = 3", ["engine.rounds", "load.rounds"]),
        (PAIR + WORKLOAD + "max_token = 1", ["workload[0].max_token", "max_tokens"]),
        (PAIR + "prompt_lookup_mx = 3", ["speculation.prompt_lookup_mx", "speculation.prompt_lookup_max"]),
        (PAIR.replace("tive_tokens", "tive_token"), ["num_speculative_tokens", "'num_speculative_token'"]),
        (PAIR.replace("draft_model", "draft-model"), ["speculation.method", "'draft_model'"]),
        (PAIR.replace("= 3", '= "3"'), ["speculation.num_speculative_tokens", "whole number"]),
        (PAIR.replace("= 3", "= 0"), ["speculation.num_speculative_tokens", "at least 1"]),
        (PAIR + 'enforce_eager = "yes"', ["speculation.enforce_eager", "bool"]),
        (PAIR + "quantization = 2026-01-01", ["speculation.quantization", "JSON"]),
        (PAIR.replace('model = "draft"', ""), ["speculation.model is missing"]),
        ('[target]\nmodel = "m"', ["[speculation] is missing"]),
        (PAIR + '[load]\nrounds = "6"', ["load.rounds", "int"]),
        (PAIR + "[load]\nrounds = true", ["load.rounds", "int"]),
        (PAIR + "[load]\nconcurrency = [1, 0]", ["load.concurrency[1]", ">= 1"]),
        (PAIR + "[load]\nconcurrency = [8, 8]", ["load.concurrency", "twice"]),
        (PAIR + "[load]\nconcurrency = []", ["load.concurrency"]),
        (PAIR + "[load]\nmax_rounds = 2", ["load.max_rounds"]),
        (PAIR + "[sampling]\ntop_p = 1.5", ["sampling.top_p"]),
        (PAIR + "[criteria]\nmax_ttft_ratio = inf", ["criteria.max_ttft_ratio", "finite"]),
        (PAIR + '[engine]\nplacement = "seperate"', ["engine.placement", "'separate'"]),
        (PAIR + '[[workload]]\nname = "shrot"', ["workload[0].name", "'short'"]),
        (PAIR + '[workload]\nname = "short"', ["[[workload]]"]),
        (PAIR + WORKLOAD * 2, ["workload[1].name", "twice"]),
        (PAIR + WORKLOAD + "decisive = [2]", ["workload[0].decisive", "load.concurrency"]),
        (PAIR + WORKLOAD + "decisive = []", ["no cell"]),
        (PAIR + WORKLOAD + "requests = [1]", ["workload[0].requests"]),
        (PAIR + '[baseline]\nurl = "http://127.0.0.1:1"', ["candidate.url"]),
        (PAIR + URLS.replace("//", "//u:hunter2@"), ["baseline.url", "OPENAI_API_KEY"]),
        (PAIR + URLS + "[diagnosis]\ncontrol = true", ["[diagnosis]"]),
        (PAIR + '[engine]\nargs = ["--port=1"]', ["--port"]),
        (PAIR + '[engine]\nargs = ["--hf-token", "hunter2"]', ["HF_TOKEN"]),
        (PAIR + '[engine]\nenv = {HF_TOKEN = "hunter2"}', ["engine.env.HF_TOKEN"]),
        (PAIR + '[engine]\nargs = ["--speculative_config.method", "ngram"]', ["[speculation]"]),
        (PAIR + '[engine]\nargs = ["--max-model-len 2048"]', ["one item"]),
        (
            PAIR + '[engine]\nargs = ["--spec-model", "x/y", "--spec-tokens=5"]',
            ['[speculation]\nmodel = "x/y"\nnum_speculative_tokens = 5'],
        ),
        (PAIR + '[engine]\nargs = ["--spec-method", "ngram"]', ['method = "ngram"']),
        (PAIR + '[engine]\npython = "/no/such/python"', ["engine.python"]),
        (PAIR.replace('"target"', '"./nowhere"'), ["target.model", "./nowhere"]),
        ("[target\n", ["TOML", "line 1"]),
        (PAIR.replace("[speculation]", "[[speculation]]"), ["speculation lists settings", "`paircard tune`"]),
        (PAIR.replace("= 3", "= [2, 3]"), ["speculation.num_speculative_tokens lists", "`paircard tune`"]),
        (PAIR.replace('"draft"', '["draft", "other"]'), ["speculation.model lists", "`paircard tune`"]),
        (PAIR + "[sampling]\nbogus = 1", ["sampling.bogus is not a plan key. The valid ones are "]),
        (PAIR + "bogus = 1", ["is not a key of vLLM. The valid ones are "]),
        (PAIR + '[engine]\nargs = ["--bogus"]', ["there is no flag --bogus; see the engine's --help"]),
    ],
)
def test_a_wrong_plan_is_refused_before_anything_starts(tmp_path, fake_engine, text, words):
    result = cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert [word for word in words if word not in result.stderr] == []
    assert "hunter2" not in result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("command", ["check", "run"])
@pytest.mark.parametrize(
    ("tail", "encoding"),
    [
        ("prompt_lookup_mx = 3 # here", "utf-8"),
        ("# rounds\n[load]\nmax_rounds = 9\nrounds = true # here\n", "utf-16"),
        ('[load]\r\n"concurrency" = [ # here\r\n1,\r\n0]', "utf-8-sig"),
        (f'{WORKLOAD}[[workload]]\nmax_tokens = 9\nname = "name" # here\n{WORKLOAD}', "utf-8"),
        ('[engine]\nargs = ["HF_TOKEN"]\nenv = {A = "HF_TOKEN", HF_TOKEN = "x"} # here', "utf-8"),
        ("[load]\n[critera] # here", "utf-8"),
    ],
)
def test_a_wrong_key_is_named_by_its_line(tmp_path, fake_engine, command, tail, encoding):
    (tmp_path / "plan.toml").write_bytes((PAIR + tail).encode(encoding))
    line = (PAIR + tail).partition("# here")[0].count("\n") + 1
    result = cli(command, tmp_path / "plan.toml", *(["--out", tmp_path / "out"] if command == "run" else []))
    assert result.exit_code == 2
    assert f"plan.toml, line {line}: " in result.stderr


def test_defaults(tmp_path):
    plan, _ = read_plan(write(tmp_path / "plan.toml", PAIR))
    assert plan.traffic.cells == [Cell(name, level) for name in ("short", "long") for level in (1, 8, 64)]
    assert [(w.answer_tokens, w.requests) for w in plan.traffic.workload] == [
        (48, [4, 16, 128]),
        (256, [2, 8, 64]),
    ]
    assert (plan.traffic.load.rounds, plan.traffic.load.max_rounds) == (3, 20)


@pytest.mark.parametrize(("load", "rounds"), [("launches = 2", 6), ("rounds = 6", 6), ("max_rounds = 9", 3)])
def test_only_one_launch_begins_with_three_rounds(tmp_path, load, rounds):
    assert read_plan(write(tmp_path / "plan.toml", f"{PAIR}[load]\n{load}"))[0].traffic.load.rounds == rounds


@pytest.mark.parametrize("load", ["concurrency = [1]", "steady = false"])
def test_concurrency_1_keeps_eight_requests_alone_or_without_steady_loads(tmp_path, load):
    plan, _ = read_plan(write(tmp_path / "plan.toml", f"{PAIR}[load]\n{load}"))
    assert plan.traffic.workload[0].requests[0] == 8


def test_requests_never_fall_below_the_concurrency(tmp_path):
    plan, _ = read_plan(write(tmp_path / "plan.toml", PAIR + WORKLOAD + "requests = 32"))
    assert plan.traffic.workload[0].requests == [32, 32, 64]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_plan_saved_on_windows(tmp_path, encoding):
    (tmp_path / "saved.toml").write_bytes(PAIR.replace("\n", "\r\n").encode(encoding))
    assert read_plan(tmp_path / "saved.toml")[0] == read_plan(write(tmp_path / "plan.toml", PAIR))[0]


def test_init_writes_the_defaults_and_overwrites_nothing(tmp_path):
    assert cli("init", tmp_path / "plan.toml").exit_code == 0
    assert read_plan(tmp_path / "plan.toml")[0].criteria == Criteria()
    assert cli("init", write(tmp_path / "mine.toml", "mine")).exit_code == 2
    assert (tmp_path / "mine.toml").read_text() == "mine"


def test_the_ready_plans_are_valid():
    assert {
        read_plan(path)[0].candidate.speculation_method
        for path in (ROOT / "plans").glob("*.toml")
        if "tune" not in path.name
    } == {
        "draft_model",
        "eagle3",
        "ngram",
        "none",
    }


def test_without_vllm_run_says_how_to_get_it(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setattr(engine_named("vllm"), "find", lambda *_: None)
    result = cli("run", write(tmp_path / "plan.toml", PAIR), "--out", tmp_path / "out")
    assert result.exit_code == 2
    assert "pip install vllm" in result.stderr
    assert not (tmp_path / "out").exists()
