"""What `check` makes of a plan for the vLLM that is installed. test_real_vllm.py asks a real one."""

import hashlib
import json

import pytest
from helpers import PAIR, checkpoint, cli, read, write
from msgspec.structs import replace

from paircard_servers.engines import Installation, engine_named
from paircard_servers.engines.vllm import asking
from paircard_servers.engines.vllm.asking import Opinion
from paircard_servers.engines.vllm.profile import SpeculationKey, Traits, recorded_profile

NEWEST = recorded_profile()
OLDEST = replace(
    NEWEST,
    version="0.26.0",
    speculation_keys={
        **{key: values for key, values in NEWEST.speculation_keys.items() if key != "subfolder"},
        "method": SpeculationKey(choices=[*NEWEST.speculation_keys["method"].choices, "medusa"]),
        "use_heterogeneous_vocab": SpeculationKey(types=["bool"]),
    },
    traits=Traits(
        stretches_heads=False,
        cuts_context=False,
        limits_parallel_drafting=False,
        reads_method_from_name=True,
        refuses_min_p=True,
        has_two_runners=True,
        fills_the_gpu=False,
        saves_api_key=True,
    ),
)
HEAD = {"tokens": None, "num_hidden_layers": 1, "draft_vocab_size": 2, "max_position_embeddings": 2048}
PARALLEL = {"tokens": None, "speculators_model_type": "peagle"}
RAG = '[[workload]]\nname = "rag"\nprompt_tokens = 3000\n'
MIN_P = '[engine]\nargs = ["--override-generation-config.min_p", "0.1"]'


def table(method, more="", model='model = "draft"\n', length="num_speculative_tokens = 3\n"):
    return f'[target]\nmodel = "target"\n[speculation]\nmethod = "{method}"\n{model}{length}{more}\n'


MTP = table("mtp", model="")


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """Runs `check` with a vLLM of that profile and that opinion. With no profile, none is installed."""

    def run(text, target=None, draft=None, profile=NEWEST, **opinion):
        installation = profile and Installation("python", tmp_path, profile.version)
        monkeypatch.setattr(engine_named("vllm"), "find", lambda *_: installation)
        monkeypatch.setattr(asking, "ask", lambda *_: (profile, Opinion(**opinion)))
        checkpoint(tmp_path / "target", **target or {})
        checkpoint(tmp_path / "draft", **draft or {})
        result = cli("check", write(tmp_path / "plan.toml", text))
        return result.exit_code, " ".join(result.output.split())

    return run


@pytest.mark.parametrize(
    ("text", "target", "draft", "exits", "words"),
    [
        # The exit codes are with the newest vLLM, with the oldest and with none. The words are the newest's.
        (MTP, {"model_type": "qwen3_next"}, {}, "000", "expects them"),
        (MTP, {"model_type": "qwen3"}, {}, "110", "no multi-token"),
        (MTP, {"model_type": "deepseek_v3", "num_nextn_predict_layers": 1}, {}, "000", "No fault"),
        (MTP, {"model_type": "minimax_m2", "num_mtp_modules": 3}, {}, "110", "no drafter for minimax_m2"),
        (table("eagle3", RAG), {}, HEAD, "010", "stretches the head's 2048"),
        (
            table("eagle3", RAG),
            {},
            HEAD | {"rope_scaling": {"rope_type": "dynamic"}},
            "111",
            "draft has 2048",
        ),
        (table("eagle3"), {}, {"tokens": None, "num_hidden_layers": 1}, "000", "does not show"),
        (table("eagel3"), {}, HEAD, "220", "nearest valid value is 'eagle3'"),
        (table("medusa"), {}, {"medusa_num_heads": 3}, "100", 'does not take method = "medusa"'),
        (PAIR + "parallel_drafting = true", {}, {}, "100", "parallel_drafting with draft_model"),
        (table("eagle3", "parallel_drafting = true"), {}, PARALLEL, "100", "does not take P-EAGLE"),
        (table("eagle"), {}, PARALLEL, "111", "P-EAGLE"),
        (table("dflash", length=""), {}, {"architectures": ["DFlashDraftModel"]}, "111", "draft length"),
        (table("dflash", model=""), {}, {}, "222", "speculation.model is missing"),
        (PAIR, {}, {"backbone_hidden_size": 64}, "111", 'Set method = "mtp"'),
        (table("mtp"), {}, {"backbone_hidden_size": 64, "hidden_size": 8}, "000", "checkpoint for mtp"),
        (PAIR, {}, {"max_position_embeddings": 1024}, "000", "from 4,096 to 1,024 tokens"),
        (PAIR, {}, {"vocab_size": 64}, "111", "Resize the draft's embeddings."),
        (PAIR + MIN_P, {}, {}, "010", "No fault"),
        (PAIR + "[diagnosis]\ncontrol = true", {}, {}, "000", "copy of the baseline"),
        (table("suffix", model=""), {}, {}, "000", "earlier answers"),
        (PAIR + "num_speculative_tokens_per_batch_size = [[2, 8, 3]]", {}, {}, "222", "from 1 on"),
        (PAIR + "num_speculative_tokens_per_batch_size = 3", {}, {}, "222", "from 1 on"),
        (PAIR + 'rejection_sample_method = "fly"', {}, {}, "111", "does not preserve"),
        (PAIR + "use_heterogeneous_vocab = true", {}, {}, "100", "does not take use_heterogeneous_vocab"),
        (PAIR + "prompt_lookup_mx = 3", {}, {}, "220", "line 8: speculation.prompt_lookup_mx is not a key"),
        (PAIR + 'enforce_eager = "yes"', {}, {}, "220", "expected bool"),
        (PAIR + 'quantization = "of_a_plugin"', {}, {}, "000", "No fault"),
        (PAIR + 'subfolder = "x"', {}, {}, "222", "Remove it, or the model"),
        (table("eagle3", 'subfolder = "x"', model=""), {}, {}, "222", "has no x/config.json"),
    ],
)
def test_by_version(checked, text, target, draft, exits, words):
    results = [checked(text, target, draft, profile) for profile in (NEWEST, OLDEST, None)]
    assert "".join(str(code) for code, _ in results) == exits, results
    assert words in results[0][1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PAIR + "prompt_lookup_mx = 3", "nearest valid one is speculation.prompt_lookup_max"),
        (table("eagel3"), "nearest valid value is 'eagle3'"),
        (PAIR + '[engine]\nargs = ["--enforce-eagre"]', "the nearest is --enforce-eager"),
        (MTP, "drafter for qwen3"),
    ],
)
def test_the_recording_warns_and_names_its_version(checked, text, words):
    code, output = checked(text, target={"model_type": "qwen3"}, profile=None)
    assert code == 0
    assert words in output
    assert f"vLLM {NEWEST.version}, the recorded version" in output


def test_a_key_of_a_later_version_is_a_finding_and_no_typo(checked, tmp_path):
    checkpoint(checkpoint(tmp_path / "target") / "heads", **HEAD)
    code, output = checked(table("eagle3", 'subfolder = "heads"', model=""), profile=OLDEST)
    assert code == 1
    assert "vLLM 0.26.0 does not take subfolder" in output


def test_advice_is_for_the_installed_version(checked):
    advice = "or set use_heterogeneous_vocab = true"
    assert advice in checked(PAIR, {}, {"vocab_size": 64}, OLDEST)[1]
    assert advice not in checked(PAIR, {}, {"vocab_size": 64}, NEWEST)[1]


@pytest.mark.parametrize(("folder", "key"), [("eagle3", ""), ("heads", 'subfolder = "heads"')])
def test_a_head_in_a_subfolder_is_checked_like_any_other(checked, tmp_path, folder, key):
    checkpoint(tmp_path / "target")
    for size, code in ((64, 0), (32, 1)):
        checkpoint(tmp_path / "target" / folder, **HEAD, hidden_size=size)
        assert checked(table("eagle3", key, model=""))[0] == code


def test_the_engines_word_comes_before_its_profile(checked):
    assert checked(table("my_plugin"), takes_speculation=True)[0] == 0
    assert (
        checked(MTP, {"model_type": "new", "mtp_layers": 1}, takes_speculation=True, finds_mtp=True)[0] == 0
    )
    code, output = checked(PAIR, refusal="must be divisible by 2")
    assert code == 1
    assert 'refuses this speculation: "must be divisible by 2"' in output
    code, output = checked(PAIR, doubt="no such device")
    assert code == 0
    assert "could not finish checking" in output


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
@pytest.mark.parametrize("opinion", [{}, {"takes_speculation": True}])
def test_a_dflash_head(checked, head, code, words, opinion):
    exit_code, output = checked(table("dflash"), {}, head, **opinion)
    assert words in output
    assert exit_code == code


def test_the_engines_answer_outranks_a_guess_from_the_heads_shape(checked):
    assert checked(table("eagle"), {}, HEAD)[0] == 1
    assert checked(table("eagle"), {}, HEAD, takes_speculation=True)[0] == 0
    assert "its own reason" in checked(table("eagle"), {}, HEAD, refusal="its own reason")[1]


@pytest.mark.parametrize(
    ("flags", "engine", "expected_code"),
    [
        (
            "--max-modle-len 8192 --tool-call-parser nope --chat-template missing.jinja --dtype x",
            {"faults": {"--dtype": "--dtype: no"}},
            2,
        ),
        ("--max-modle-len 8192 --tool-call-parser nope", {"profile": None}, 0),
        ("--host x --port 1 --api-key y --spec-model z", {}, 2),
    ],
)
def test_every_wrong_flag_is_named_at_once(checked, flags, engine, expected_code):
    code, output = checked(f"{PAIR}[engine]\nargs = {json.dumps(flags.split())}", **engine)
    assert code == expected_code
    assert [word for word in flags.split() if word.startswith("--") and word not in output] == []


def test_other_spellings_of_a_flag_are_taken(checked):
    flags = ["--kv-cache-memory", "1G", "--no-enable-prefix-caching", "-O3"]
    assert checked(f"{PAIR}[engine]\nargs = {json.dumps(flags)}", takes_speculation=True)[0] == 0


def test_the_arguments_that_each_arm_is_launched_with(tmp_path, fake_engine, monkeypatch):
    """A chat template is found beside the plan and hashed. A flag that needs speculation reaches one arm."""
    monkeypatch.setenv("FAKE_PROBE", "all_flags")
    monkeypatch.setattr(asking, "_profiles", {})
    template = write(tmp_path / "chat.jinja", "{{ messages }}")
    flag = "--per-request-spec-decode-metrics"
    engine = f'[engine]\nargs = ["--chat-template=chat.jinja", "{flag}", "detailed"]\n'
    load = '[load]\nconcurrency = [1]\n[[workload]]\nname = "short"\nmax_tokens = 4\nrequests = 2\n'
    path = write(tmp_path / "plan.toml", PAIR + engine + load)
    out = tmp_path / "out"
    assert cli("run", path, "--out", out, "--time-budget", 0.01).exit_code == 3
    argv = read(out / "evidence/baseline/launch-01/command.json")["argv"]
    assert flag not in argv
    assert "detailed" in read(out / "evidence/candidate/launch-01/command.json")["argv"]
    assert argv[argv.index("--chat-template") + 1].endswith(f"{tmp_path.name}/chat.jinja")
    digest = hashlib.sha256(template.read_bytes()).hexdigest()
    assert read(out / "run.json")["pins"]["chat-template"]["files"] == {"chat.jinja": digest}
    write(template, "{{ other }}")
    assert "chat.jinja" in cli("run", path, "--out", out, "--resume").stderr
