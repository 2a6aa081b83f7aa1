"""Asking a vLLM: how often it is done, and what happens when it gives no answer or half of one."""

import json
import sys
from types import SimpleNamespace
from typing import Literal

import msgspec
import pytest
from helpers import PAIR, cli, write

from paircard.plan import read_plan
from paircard.preflight import check
from paircard_loadgen import SettingError
from paircard_servers.engines import Installation
from paircard_servers.engines.vllm import asking, probe
from paircard_servers.engines.vllm.asking import ServerPlan, ask
from paircard_servers.engines.vllm.profile import recorded_profile

PRINT_PROFILE = f"print('noise\\npaircard-profile', {msgspec.json.encode(recorded_profile()).decode()!r})"
SERVER = ServerPlan("m", [], None)


@pytest.fixture(autouse=True)
def _nothing_is_known_yet(monkeypatch):
    monkeypatch.setattr(asking, "_profiles", {})


@pytest.fixture
def questions(monkeypatch):
    """The plan of each question that is put to an engine."""
    plans = []

    def ask_and_note(installation, env, plan):
        plans.append(plan)
        return ask(installation, env, plan)

    monkeypatch.setattr(asking, "ask", ask_and_note)
    return plans


def scripted(tmp_path, *lines):
    """An installation whose interpreter runs these lines in place of the probe."""
    python = write(tmp_path / "python", "\n".join([f"#!{sys.executable} -S", *lines]))
    python.chmod(0o755)
    return Installation(str(python), tmp_path, "1")


def checked(tmp_path, text=PAIR, **options):
    study, _ = read_plan(write(tmp_path / "plan.toml", text))
    return check(study, tmp_path, **options)


def command_of(arm):
    return arm.engine.command(arm.serving, arm.installation)


def test_an_installation_is_asked_once(tmp_path, fake_engine, questions):
    first = checked(tmp_path, consult=True)
    later = checked(tmp_path, PAIR.replace("= 3", "= 5"))
    for arm in later.arms.values():
        command_of(arm)
        arm.engine.default_memory_share(arm.installation, {})
    assert len(questions) == 1
    assert later.abilities == first.abilities


def test_a_resumed_run_asks_for_the_profile_alone(tmp_path, fake_engine, questions):
    resumed = checked(tmp_path)
    assert questions == [None]
    assert not resumed.abilities.is_guessed
    assert "VLLM_API_KEY" in command_of(resumed.candidate).lock.variables
    with pytest.raises(SettingError, match="prompt_lookup_max"):
        checked(tmp_path, PAIR + "prompt_lookup_mx = 3")


def test_a_plugins_method_stands_if_the_plan_is_not_judged_again(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setattr(asking, "ask", lambda *_: (recorded_profile(), asking.Opinion()))
    findings = checked(tmp_path, PAIR.replace("draft_model", "my_plugin")).findings
    assert [finding.code for finding in findings if finding.blocks] == []


def test_a_vllm_that_cannot_be_asked_is_still_locked(tmp_path, fake_engine, monkeypatch, questions):
    monkeypatch.setenv("FAKE_PROBE", "fails")
    command = command_of(checked(tmp_path).candidate)
    assert len(questions) == 1
    assert command.argv[command.argv.index("--middleware") + 1] == "paircard_secret.RequireSecret"
    assert command.lock.variables == ["PAIRCARD_SERVER_SECRET"]
    assert command.lock.removed_variables == ["VLLM_API_KEY"]
    assert "--per-request-spec-decode-metrics" not in command.argv


def test_a_vllm_that_cannot_be_asked_gives_its_cause_and_refuses_nothing(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setenv("FAKE_PROBE", "fails")
    result = cli("check", write(tmp_path / "plan.toml", PAIR + "prompt_lookup_mx = 3"))
    output = " ".join(result.output.split())
    assert result.exit_code == 0
    assert "ImportError: This module has moved." in output
    assert "speculation.prompt_lookup_max" in output


def test_the_profile_outlasts_a_crash_over_the_plan(tmp_path):
    profile, opinion = ask(scripted(tmp_path, PRINT_PROFILE, "raise SystemExit(9)"), {}, SERVER)
    assert profile == recorded_profile()
    assert "exit status 9" in opinion.doubt


def test_an_error_about_the_machine_refuses_nothing(tmp_path):
    answer = json.dumps({"refusal": "fp8 is not supported in cpu."})
    _, opinion = ask(scripted(tmp_path, PRINT_PROFILE, f"print('paircard-opinion', {answer!r})"), {}, SERVER)
    assert opinion.refusal is None
    assert opinion.doubt == "fp8 is not supported in cpu."


def test_the_probe_gets_a_secret_and_its_complaint_does_not(tmp_path, monkeypatch):
    monkeypatch.setenv("WORD", "marker-word")
    installation = scripted(
        tmp_path,
        PRINT_PROFILE,
        "import json, sys",
        "flag, value = json.load(sys.stdin)['flags'][0]",
        "print('paircard-opinion', json.dumps({'faults': {flag: f'{value.upper()} {value}'}}))",
    )
    _, opinion = ask(installation, {}, ServerPlan("m", ["--a", "${WORD}"], None))
    assert opinion.faults == {"--a": "MARKER-WORD <secret>"}


def test_the_probe_judges_the_baseline_too(monkeypatch):
    def build(words):
        if "--speculative-config" in words:
            return SimpleNamespace(method="ngram"), None
        return None, ValueError("--flag requires speculation")

    monkeypatch.setattr(probe, "_build", build)
    serve = SimpleNamespace(parse=lambda words: words)
    opinion = probe._judge(serve, ["m", "--flag"], ["m", "--flag"], {"method": "ngram"})
    assert "baseline" in opinion["faults"][""]


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (int | None, {"types": ["int"], "choices": []}),
        (list[float], {"types": ["list"], "choices": []}),
        (Literal["a", "b"] | str | None, {"types": ["str"], "choices": ["a", "b"]}),
        (SimpleNamespace | None, {}),
    ],
)
def test_the_probe_reads_a_keys_values_from_its_annotation(annotation, values):
    assert probe._speculation_key(annotation) == values
