"""What `check` and `init` make of SGLang's plans and command lines."""

import tomllib

import pytest
from helpers import FAKE_SGLANG, checkpoint, cli, write

from paircard_servers.engines import Installation, engine_named
from paircard_servers.engines.sglang import asking
from paircard_servers.engines.sglang.profile import recorded_profile

DRAFT = 'method = "draft_model"\nmodel = "draft"\nnum_speculative_tokens = 3'
NGRAM = 'method = "ngram"\nnum_speculative_tokens = 3'


@pytest.fixture
def check(tmp_path, fake_sglang, monkeypatch):
    monkeypatch.setattr(asking, "_profiles", {})

    def checked(speculation, engine=""):
        text = (
            f'[target]\nmodel = "target"\n[speculation]\n{speculation}\n[engine]\nname = "sglang"\n{engine}'
        )
        result = cli("check", write(tmp_path / "plan.toml", text))
        return result.exit_code, " ".join(result.output.split())

    return checked


@pytest.fixture
def installed(monkeypatch):
    """An SGLang of this version that takes what the recorded one does, and needs no process."""

    def install(version):
        found = Installation("python", FAKE_SGLANG, version)
        profile = asking.SglangProfile(version, recorded_profile().flags, recorded_profile().algorithms)
        monkeypatch.setattr(engine_named("sglang"), "find", lambda *_: found)
        monkeypatch.setattr(asking, "ask", lambda *_: (profile, asking.SglangOpinion()))

    return install


@pytest.mark.parametrize(
    ("speculation", "engine", "status", "words"),
    [
        (DRAFT, 'args = ["--page-size", "many"]', 2, "argument --page-size: invalid int value"),
        (f"{DRAFT}\nuse_rejection_sampling = true", "", 1, "is only supported for EAGLE"),
        ('method = "dfly"', "", 1, 'SGLang 0.5.23 does not take method = "dfly"'),
    ],
)
def test_what_the_installation_itself_refuses(check, speculation, engine, status, words):
    exit_code, output = check(speculation, engine)
    assert exit_code == status
    assert words in output


@pytest.mark.parametrize(
    ("speculation", "engine", "words"),
    [
        ('method = "suffix"', "", "ngram"),
        ('method = "STANDALONE"\nmodel = "draft"', "", "draft_model"),
        ('method = "eagle3"', "", "eagle3 needs a checkpoint"),
        (f"{NGRAM}\nprompt_lookup_max = 4", "", "its lookup takes the longest match"),
        (f"{NGRAM}\nnum_speculative_tokens_per_batch_size = [[1, 8, 3]]", "", "no schedule"),
        (f"{NGRAM}\nngram_capasity = 9", "", "nearest valid one is speculation.ngram_capacity"),
        (f"{DRAFT}\nnum_steps = 2", "", "follows from num_speculative_tokens"),
        (f"{DRAFT}\nnum_draft_tokens = 9", "", "unless eagle_topk makes a tree"),
        (f"{DRAFT}\neagle_topk = 4", "", "the nodes to verify as num_draft_tokens"),
        (f"{DRAFT}\neagle_topk = 4\nnum_draft_tokens = 9", "", "Add --attention-backend"),
        (f"{NGRAM}\nngram_max_bfs_breadth = 4", "", "Add --attention-backend"),
        (DRAFT, 'args = ["--max-model-len", "99"]', "there is no flag --max-model-len"),
        (DRAFT, 'args = ["--chat-template", "no.jinja"]', "neither beside the plan"),
        (DRAFT, 'env = { SGLANG_SIMULATE_ACC_LEN = "3" }', "accept drafts unchecked"),
        (DRAFT, 'env = { SGLANG_RUST_SERVER = "1" }', "cannot be closed to other users"),
        (DRAFT, "[sampling]\nmin_p = 0.05", "min_p, which the candidate's engine ignores"),
    ],
)
def test_a_plan_is_refused_with_the_cause(check, installed, speculation, engine, words):
    installed("0.5.23")
    exit_code, output = check(speculation, engine)
    assert exit_code == 2
    assert words in output


@pytest.mark.parametrize(
    ("version", "more"),
    [("1.0.1", "[sampling]\nmin_p = 0.05"), ("0.5.23", "[sampling]\nmin_p = 0.05\ntemperature = 0")],
)
def test_min_p_passes_where_it_is_applied_or_has_no_effect(check, installed, version, more):
    installed(version)
    assert check(DRAFT, more)[0] == 0


def test_a_simulated_acceptance_in_the_shell_is_refused(check, installed, monkeypatch):
    installed("0.5.23")
    monkeypatch.setenv("SGLANG_SIMULATE_ACC_LEN", "2.5")
    assert "accept drafts unchecked" in check(DRAFT)[1]


def test_an_old_version_is_refused(check, installed):
    installed("0.5.9")
    assert "it has SGLang 0.5.9" in check(DRAFT)[1]


@pytest.mark.parametrize(
    ("speculation", "code"),
    [(f"{DRAFT}\naccept_threshold_single = 0.5", "lossy_sampling"), ('method = "mtp"', "mtp_missing")],
)
def test_a_finding_rejects(check, installed, speculation, code):
    installed("0.5.23")
    exit_code, output = check(speculation)
    assert exit_code == 1
    assert f"reject {code}" in output


@pytest.mark.parametrize(
    "more", ['args = ["--max-running-requests", "32"]', f"[baseline.speculation]\n{NGRAM}"]
)
def test_a_limit_that_the_service_has_is_left_alone(check, installed, more):
    installed("0.5.23")
    exit_code, output = check(DRAFT, more)
    assert exit_code == 0
    assert "limit_kept" not in output


def test_a_hybrid_model_must_state_its_limit(tmp_path, check, installed):
    installed("0.5.23")
    checkpoint(tmp_path / "target", full_attention_interval=4)
    assert "Add --max-running-requests" in check(NGRAM)[1]


def first_plan(tmp_path, text):
    result = cli("init", tmp_path / "plan.toml", "--from", write(tmp_path / "deployment", text))
    assert result.exit_code == 0
    return tomllib.loads((tmp_path / "plan.toml").read_text())


@pytest.mark.parametrize(
    "text",
    [
        "python3 -m sglang.launch_server --model-path org/m --tp 2 --port 1 --api-key marker-key-1",
        "sglang serve org/m --tp 2 --host 0.0.0.0",
        "docker run --gpus all lmsysorg/sglang:latest python3 -m sglang.launch_server --model org/m --tp 2",
        "model-path: org/m\ntp: 2\nenable-metrics: false\n",
    ],
)
def test_init_reads_its_command_lines(tmp_path, text):
    plan = first_plan(tmp_path, text)
    assert plan["target"] == {"model": "org/m"}
    assert plan["engine"] == {"name": "sglang", "args": ["--tp", "2"]}
    assert plan["speculation"] == {"method": "ngram", "num_speculative_tokens": 4}


@pytest.mark.parametrize(
    ("flags", "table"),
    [
        ("algo NEXTN num-steps 3 eagle-topk 1 num-draft-tokens 4", {"method": "mtp"}),
        ("algorithm EAGLE draft-model org/m num-steps 3", {"method": "mtp"}),
        (
            "algorithm EAGLE3 draft-model-path org/h num-steps 3 eagle-topk 8 num-draft-tokens 32",
            {"method": "eagle3", "model": "org/h", "eagle_topk": 8, "num_draft_tokens": 32},
        ),
        ("algorithm NGRAM num-draft-tokens 4", {"method": "ngram", "ngram_max_bfs_breadth": 10}),
        (
            "algorithm DFLASH draft-model-path org/h dflash-block-size 4",
            {"method": "dflash", "model": "org/h"},
        ),
    ],
)
def test_init_keeps_a_deployments_speculation_for_the_baseline(tmp_path, flags, table):
    words = flags.split()
    stated = " ".join(
        f"--speculative-{name} {value}" for name, value in zip(words[::2], words[1::2], strict=True)
    )
    plan = first_plan(tmp_path, f"sglang serve org/m {stated}")
    assert plan["baseline"]["speculation"] == table | {"num_speculative_tokens": 3}
