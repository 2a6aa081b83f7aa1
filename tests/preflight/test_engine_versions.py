"""What `check` makes of a plan for the vLLM that is installed. test_real_vllm.py asks a real one."""

import hashlib
import json
import sys
from types import SimpleNamespace

import pytest
from helpers import PAIR, checkpoint, cli, read, write
from msgspec.structs import replace
from paircard_servers.engines.vllm.opinion import ask, recorded_opinion
from paircard_servers.engines.vllm.schema import Schema, recorded_schemas
from paircard_servers.engines.vllm.traits import Traits
from test_run import plan as small_plan

from paircard_servers.engines import Installation, engine_named
from paircard_servers.engines.vllm import probe

OLD = Traits(False, False, False, False, True, True, True)
HEAD = {"tokens": None, "num_hidden_layers": 1, "draft_vocab_size": 2, "max_position_embeddings": 2048}
PARALLEL = {"tokens": None, "speculators_model_type": "peagle"}
RAG = '[[workload]]\nname = "rag"\nprompt_tokens = 3000\n'
MIN_P = '[engine]\nargs = ["--override-generation-config.min_p", "0.1"]'


def table(method, more="", model='model = "draft"\n', length="num_speculative_tokens = 3\n"):
    return f'[target]\nmodel = "target"\n[speculation]\nmethod = "{method}"\n{model}{length}{more}\n'


MTP = table("mtp", model="")


@pytest.fixture
def checked(tmp_path, monkeypatch):
    def run(text, target=None, draft=None, version="0.35.0", **said):
        opinion = replace(recorded_opinion()[1], **said) if said else None
        monkeypatch.setattr(
            engine_named("vllm"), "find", lambda _: version and Installation("python", tmp_path, version)
        )
        monkeypatch.setattr(Schema, "of_package", lambda _: recorded_schemas()[version])
        monkeypatch.setattr(Traits, "of", lambda _: OLD if version == "0.26.0" else Traits())
        monkeypatch.setattr("paircard_servers.engines.vllm.engine.ask", lambda *_: opinion)
        checkpoint(tmp_path / "target", **target or {})
        checkpoint(tmp_path / "draft", **draft or {})
        result = cli("check", write(tmp_path / "plan.toml", text))
        return result.exit_code, result.output

    return run


@pytest.mark.parametrize(
    ("text", "target", "draft", "exits", "words"),
    [
        # The exit codes are those with 0.35.0, with 0.26.0, and with none installed. The words are 0.35.0's.
        (MTP, {"model_type": "qwen3_next"}, {}, "000", "expects them"),
        (MTP, {"model_type": "qwen3"}, {}, "111", "no multi-token"),
        (MTP, {"model_type": "deepseek_v3", "num_nextn_predict_layers": 1}, {}, "000", "No fault"),
        (MTP, {"model_type": "minimax_m2", "num_mtp_modules": 3}, {}, "111", "no drafter for minimax_m2"),
        (table("eagle3", RAG), {}, HEAD, "010", "stretches the head's 2048"),
        (
            table("eagle3", RAG),
            {},
            HEAD | {"rope_scaling": {"rope_type": "dynamic"}},
            "111",
            "draft has 2048",
        ),
        (table("eagle3"), {}, {"tokens": None, "num_hidden_layers": 1}, "000", "does not show"),
        (table("eagel3"), {}, HEAD, "222", "nearest valid value is 'eagle3'"),
        (table("medusa"), {}, {"medusa_num_heads": 3}, "100", 'does not take method = "medusa"'),
        (PAIR + "parallel_drafting = true", {}, {}, "100", "parallel_drafting with draft_model"),
        (table("eagle3", "parallel_drafting = true"), {}, PARALLEL, "100", "does not take P-EAGLE"),
        (table("eagle"), {}, PARALLEL, "111", "P-EAGLE"),
        (table("dflash", length=""), {}, {"architectures": ["DFlashDraftModel"]}, "111", "draft length"),
        (table("dflash", model=""), {}, {}, "222", "speculation.model is missing"),
        (PAIR, {}, {"backbone_hidden_size": 64}, "111", 'Set method = "mtp"'),
        (table("mtp"), {}, {"backbone_hidden_size": 64, "hidden_size": 8}, "000", "checkpoint for mtp"),
        (PAIR, {}, {"max_position_embeddings": 1024}, "000", "from 4,096 to 1,024 tokens"),
        (PAIR, {}, {"vocab_size": 64}, "111", "Resize the draft's embeddings.\n"),
        (PAIR + MIN_P, {}, {}, "010", "No fault"),
        (PAIR + "[diagnosis]\ncontrol = true", {}, {}, "000", "copy of the baseline"),
        (table("suffix", model=""), {}, {}, "000", "earlier answers"),
        (PAIR + "num_speculative_tokens_per_batch_size = [[2, 8, 3]]", {}, {}, "222", "from 1 on"),
        (PAIR + 'subfolder = "x"', {}, {}, "222", "Remove it, or the model"),
        (table("eagle3", 'subfolder = "x"', model=""), {}, {}, "222", "has no x/config.json"),
    ],
)
def test_by_version(checked, text, target, draft, exits, words):
    results = [checked(text, target, draft, version) for version in ("0.35.0", "0.26.0", None)]
    assert ("".join(str(code) for code, _ in results), words in results[0][1]) == (exits, True), results


def test_advice_is_for_the_installed_version(checked):
    assert "or set use_heterogeneous_vocab = true" in checked(PAIR, {}, {"vocab_size": 64}, "0.26.0")[1]


@pytest.mark.parametrize(("folder", "key"), [("eagle3", ""), ("heads", 'subfolder = "heads"')])
def test_a_head_in_a_subfolder_is_checked_like_any_other(checked, tmp_path, folder, key):
    checkpoint(tmp_path / "target")
    for size, code in ((64, 0), (32, 1)):
        checkpoint(tmp_path / "target" / folder, **HEAD, hidden_size=size)
        assert checked(table("eagle3", key, model=""))[0] == code


def test_the_engines_word_comes_before_its_source(checked):
    assert checked(table("my_plugin"), takes_speculation=True)[0] == 0
    assert (
        checked(MTP, {"model_type": "new", "mtp_layers": 1}, takes_speculation=True, finds_mtp=True)[0] == 0
    )
    code, said = checked(PAIR, refusal="must be divisible by 2")
    assert (code, 'refuses this speculation: "must be divisible by 2"' in said) == (1, True)
    code, said = checked(PAIR, doubt="no such device")
    assert (code, "could not finish checking" in said) == (0, True)


DFLASH = {"tokens": None, "num_hidden_layers": 5, "architectures": ["DFlashDraftModel"]}
SPECULATORS = {"tokens": None, "architectures": [], "draft_vocab_size": 2}


@pytest.mark.parametrize(
    ("head", "code", "words"),
    [
        (DFLASH | {"num_target_layers": 8, "dflash_config": {"target_layer_ids": [1, 7]}}, 0, "for dflash"),
        (DFLASH | {"hidden_size": 32, "target_hidden_size": 64}, 0, "for dflash"),
        (DFLASH | {"hidden_size": 32}, 1, "hidden size 32"),
        (DFLASH | {"num_target_layers": 36}, 1, "a target of 36 layers"),
        (DFLASH | {"dflash_config": {"target_layer_ids": [1, 8]}}, 1, "reads layer 9"),
        (DFLASH | {"vocab_size": 1000}, 1, "a vocabulary of 1000"),
        (SPECULATORS, 0, "does not show"),
        (SPECULATORS | {"speculators_config": {"algorithm": "dflash"}}, 0, "for dflash"),
        (SPECULATORS | {"speculators_model_type": "dspine"}, 0, "for dflash"),
        (SPECULATORS | {"aux_hidden_state_layer_ids": [2, 30]}, 1, "reads layer 30"),
        (SPECULATORS | {"speculators_model_type": "eagle3"}, 1, "a checkpoint for eagle3"),
    ],
)
@pytest.mark.parametrize("said", [{}, {"takes_speculation": True}])
def test_a_dflash_head(checked, head, code, words, said):
    exit_code, output = checked(table("dflash"), {}, head, **said)
    assert words in output
    assert exit_code == code


def test_the_engines_answer_outranks_a_guess_from_the_heads_shape(checked):
    assert checked(table("eagle"), {}, HEAD)[0] == 1
    assert checked(table("eagle"), {}, HEAD, takes_speculation=True)[0] == 0
    assert "its own reason" in checked(table("eagle"), {}, HEAD, refusal="its own reason")[1]


def test_a_flag_that_needs_speculation_reaches_only_the_candidate(tmp_path, fake_engine):
    flag = "--per-request-spec-decode-metrics"
    path, out = small_plan(tmp_path, f'[engine]\nargs = ["{flag}", "detailed"]'), tmp_path / "out"
    assert cli("run", path, "--out", out, "--time-budget", 0.01).exit_code == 3
    assert flag not in read(out / "evidence/baseline/launch-01/command.json")["argv"]
    assert "detailed" in read(out / "evidence/candidate/launch-01/command.json")["argv"]


def test_the_probe_judges_the_baseline_too(monkeypatch):
    def build(words):
        if "--speculative-config" in words:
            return SimpleNamespace(method="ngram"), None
        return None, ValueError("--flag requires speculation")

    monkeypatch.setattr(probe, "_parse", lambda _, words: words)
    monkeypatch.setattr(probe, "_build", build)
    opinion = probe._judge(None, ["m", "--flag"], ["m", "--flag"], {"method": "ngram"})
    assert "baseline" in opinion["faults"][""]


def test_an_error_about_the_machine_refuses_nothing(tmp_path):
    answer = json.dumps({"flags": [], "parsers": {}, "refusal": "fp8 is not supported in cpu."})
    write(python := tmp_path / "python", f"#!{sys.executable}\nprint('noise')\nprint({answer!r})").chmod(
        0o755
    )
    opinion = ask(Installation(str(python), tmp_path, "1"), "m", [], None, {})
    assert (opinion.refusal, opinion.doubt) == (None, "fp8 is not supported in cpu.")


def test_every_wrong_flag_is_named_at_once(checked):
    def faults(flags, **said):
        code, text = checked(f"{PAIR}[engine]\nargs = {json.dumps(flags.split())}", **said)
        return code, [word for word in flags.split() if word.startswith("--") and word not in text]

    wrong = "--max-modle-len 8192 --tool-call-parser nope"
    assert faults(f"{wrong} --chat-template missing.jinja --dtype x", faults={"--dtype": "--dtype: no"}) == (
        2,
        [],
    )
    assert faults(wrong) == (0, [])  # With no answer from the engine, it is a warning.
    assert faults("--host x --port 1 --api-key y --speculative-model z") == (2, [])
    assert faults("--kv-cache-memory 1G --no-enable-prefix-caching -O3", takes_speculation=True)[0] == 0


def test_a_chat_template_is_found_beside_the_plan_and_hashed(tmp_path, fake_engine):
    template = write(tmp_path / "chat.jinja", "{{ messages }}")
    path, out = small_plan(tmp_path, '[engine]\nargs = ["--chat-template=chat.jinja"]'), tmp_path / "out"
    assert cli("run", path, "--out", out, "--time-budget", 0.01).exit_code == 3
    argv = read(out / "evidence/baseline/launch-01/command.json")["argv"]
    assert argv[argv.index("--chat-template") + 1].endswith(f"{tmp_path.name}/chat.jinja")
    digest = hashlib.sha256(template.read_bytes()).hexdigest()
    assert read(out / "run.json")["pins"]["chat-template"]["files"] == {"chat.jinja": digest}
    write(template, "{{ other }}")
    assert "chat.jinja" in cli("run", path, "--out", out, "--resume").stderr
