import hashlib
import json
import shutil

import pytest
from helpers import PAIR, checkpoint, cli, read, write

from paircard.plan import read_plan
from paircard.preflight import check
from paircard_servers import resolve
from paircard_servers.engines import engine_named

HEAD = {"tokens": None, "num_hidden_layers": 1}
BRIDGED = PAIR + "use_heterogeneous_vocab = true\n"
MTP = '[target]\nmodel = "target"\n[speculation]\nmethod = "mtp"\nnum_speculative_tokens = 1\n'
EAGLE, EAGLE3, MEDUSA = (PAIR.replace("draft_model", method) for method in ("eagle", "eagle3", "medusa"))


@pytest.fixture
def findings(tmp_path, monkeypatch):
    def run(text=PAIR, target=None, draft=None, installed=False):
        if not installed:
            monkeypatch.setattr(engine_named("vllm"), "find", lambda *_: None)
        checkpoint(tmp_path / "target", **target or {})
        checkpoint(tmp_path / "draft", **draft or {})
        plan, _ = read_plan(write(tmp_path / "plan.toml", text))
        return {finding.code: finding for finding in check(plan, tmp_path).findings}

    return run


@pytest.mark.parametrize(
    ("text", "target", "draft", "code"),
    [
        (PAIR, {}, {}, None),
        (PAIR, {}, {"tokens": "acb"}, "vocab_mismatch"),
        (PAIR, {}, {"added": ["<end>"]}, "vocab_mismatch"),
        (PAIR, {}, {"added": ["<eos>", "<tool>"]}, "vocab_mismatch"),
        (PAIR, {}, {"vocab_size": 64}, "vocab_padding"),
        (BRIDGED, {}, {"tokens": "xy", "vocab_size": 3}, None),
        (
            BRIDGED + 'draft_sample_method = "probabilistic"',
            {},
            {"tokens": "xy"},
            "heterogeneous_vocab_sampling",
        ),
        (EAGLE + "use_heterogeneous_vocab = true", {}, HEAD, "heterogeneous_vocab_unsupported"),
        (PAIR + 'rejection_sample_method = "synthetic"', {}, {}, "lossy_sampling"),
        (PAIR, {}, HEAD, "method_mismatch"),
        (PAIR, {}, {"architectures": ["Eagle3LlamaForCausalLM"]}, "method_mismatch"),
        (PAIR, {}, {"medusa_num_heads": 4}, "method_mismatch"),
        (EAGLE, {}, {}, "method_mismatch"),
        (MEDUSA, {}, {}, "method_mismatch"),
        (EAGLE, {}, HEAD | {"draft_vocab_size": 2}, "method_mismatch"),
        (EAGLE, {}, HEAD, None),
        (EAGLE, {}, HEAD | {"hidden_size": 128}, "hidden_size_mismatch"),
        (EAGLE3, {}, HEAD | {"draft_vocab_size": 2, "hidden_size": 32, "target_hidden_size": 64}, None),
        (MTP, {}, {}, "mtp_missing"),
        (MTP, {"num_nextn_predict_layers": 0}, {}, "mtp_missing"),
        (MTP, {"text_config": {"num_nextn_predict_layers": 1}}, {}, None),
        (PAIR, {"speculators_config": {}}, {}, "target_speculates"),
        (PAIR, {}, {"max_position_embeddings": 256}, "draft_context_too_short"),
        (PAIR, {}, {"max_position_embeddings": 256, "rope_scaling": {"factor": 4}}, None),
        (PAIR + "max_model_len = 256", {}, {}, "draft_context_too_short"),
        (PAIR + '[engine]\nargs = ["--max-model-len", "256"]', {}, {}, "context_too_short"),
        (PAIR + '[engine]\nargs = ["--max-model-len", "2k"]', {}, {}, None),
    ],
)
def test_faults(findings, text, target, draft, code):
    blocking = [finding for finding in findings(text, target, draft).values() if finding.blocks]
    assert [finding.code for finding in blocking] == ([code] if code else [])
    assert all(finding.remedy for finding in blocking)


def test_the_first_differing_ids_are_shown(findings):
    assert "1: 'b' / 'c'; 2: 'c' / 'b'" in findings(draft={"tokens": "acb"})["vocab_mismatch"].message


def test_a_missing_tokenizer_is_not_taken_for_a_match(findings):
    by_code = findings(draft={"tokens": None})
    assert "vocab_unchecked" in by_code
    assert "vocab" not in by_code


def test_other_tokenizer_formats(findings, tmp_path):
    checkpoint(tmp_path / "draft")
    write(tmp_path / "draft" / "vocab.json", '{"a": 0, "b": 1, "c": 2}')
    settings = {"added_tokens_decoder": {"3": {"content": "<eos>", "special": True}}, "eos_token": "c"}
    write(tmp_path / "draft" / "tokenizer_config.json", json.dumps(settings))
    by_code = findings(draft={"tokens": None})
    assert by_code["vocab"].status == "pass"
    assert "eos_token None / 'c'" in by_code["special_tokens_differ"].message


def test_the_installed_version_comes_before_the_recording(findings, fake_engine):
    assert "installed vLLM 0.26.0" in findings(installed=True)["schema"].message
    assert findings(BRIDGED, installed=True)["heterogeneous_vocab_unsupported"].blocks
    assert findings(PAIR + "fly_window_size = 2", installed=True)["speculation_unsupported"].blocks


def test_check_exits_1_and_run_rejects_without_launching(tmp_path, fake_engine):
    plan = write(tmp_path / "plan.toml", PAIR)
    assert cli("check", plan).exit_code == 0
    checkpoint(tmp_path / "draft", tokens="acb")
    assert cli("check", plan).exit_code == 1
    assert cli("run", plan, "--out", tmp_path / "out").exit_code == 1
    findings = read(tmp_path / "out" / "card.json")["findings"]
    assert [finding["code"] for finding in findings if finding["status"] == "reject"] == ["vocab_mismatch"]
    assert fake_engine.read_text() == ""
    assert cli("verify", tmp_path / "out").exit_code == 0


@pytest.mark.parametrize("damage", ["{", "[]", '{"model": 3}'])
def test_a_damaged_tokenizer_is_named(tmp_path, monkeypatch, damage):
    monkeypatch.setattr(engine_named("vllm"), "find", lambda *_: None)
    checkpoint(tmp_path / "target")
    write(checkpoint(tmp_path / "draft") / "tokenizer.json", damage)
    result = cli("check", write(tmp_path / "plan.toml", PAIR))
    assert result.exit_code == 2
    assert "tokenizer" in result.stderr
    assert "draft" in result.stderr


def test_models_in_the_offline_cache_are_pinned_to_commits(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    commits = {"target": "a" * 40, "draft": "b" * 40}
    for name, commit in commits.items():
        repo = tmp_path / "hub" / f"models--org--{name}"
        shutil.copytree(tmp_path / name, repo / "snapshots" / commit)
        (repo / "refs").mkdir()
        write(repo / "refs" / "main", commit)
    text = PAIR.replace('"target"', '"org/target"').replace('"draft"', '"org/draft"')
    text += (
        '[load]\nconcurrency = [1]\nrounds = 1\nmax_rounds = 1\n[[workload]]\nname = "short"\nmax_tokens = 4'
    )
    assert cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out").exit_code == 3
    card = read(tmp_path / "out" / "card.json")
    assert {name: card[name]["revision"] for name in commits} == commits
    digest = hashlib.sha256((tmp_path / "draft" / "tokenizer.json").read_bytes()).hexdigest()
    assert card["draft"]["files"]["tokenizer.json"] == digest
    argv = read(tmp_path / "out" / "evidence/candidate/launch-01/command.json")["argv"]
    assert argv[argv.index("--revision") + 1] == commits["target"]
    assert json.loads(argv[-1])["revision"] == commits["draft"]


def test_a_pinned_commit_is_found_in_the_cache_without_the_hub(tmp_path, monkeypatch):
    def download(_model, revision, local_files_only, **_):
        if not local_files_only:
            raise ConnectionError
        return checkpoint(tmp_path / revision)

    monkeypatch.setattr("huggingface_hub.snapshot_download", download)
    assert resolve("org/model", "a" * 40, tmp_path).pin.revision == "a" * 40
