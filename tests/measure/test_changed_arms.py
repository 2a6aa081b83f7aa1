"""Whole runs whose arms differ in more than speculation."""

import json
import shlex

from helpers import SMALL_LOAD, checkpoint, cli, read, write
from runs import attach, simulated

from paircard_servers.simulated.http_server import Response

ROUNDS = f"{SMALL_LOAD}rounds = 3\nmax_rounds = 3\n"
NO_WORSE = '[criteria]\ngoal = "no-worse"\n'


def test_each_launched_arm_gets_its_own_model_flags_and_variables(tmp_path, fake_engine, nominal_time):
    checkpoint(tmp_path / "other")
    text = f"""
        [target]
        model = "target"
        [engine]
        args = ["--max-model-len", "999", "--max-num-seqs", "8"]
        [baseline.speculation]
        method = "draft_model"
        model = "draft"
        num_speculative_tokens = 1
        [candidate]
        model = "other"
        args = ["--max-num-seqs", "16"]
        env = {{ FAST = "1" }}
        {NO_WORSE}{ROUNDS}"""
    out = tmp_path / "out"
    command = ["run", write(tmp_path / "plan.toml", text), "--out", out]
    result = cli(*command)
    assert result.exit_code == 0, result.output
    baseline, candidate = (
        read(out / f"evidence/{arm}/launch-01/command.json") for arm in ("baseline", "candidate")
    )
    assert "--max-num-seqs 8" in shlex.join(baseline["argv"])
    assert "--max-model-len 999 --max-num-seqs 16" in shlex.join(candidate["argv"])
    assert "FAST" not in baseline["env"]
    assert candidate["env"]["FAST"] == "1"
    assert read(out / "run.json")["pins"].keys() == {"target", "draft", "baseline.target", "baseline.draft"}
    card = read(out / "card.json")
    assert [change["setting"] for change in card["changes"]] == ["model", "--max-num-seqs", "$FAST"]
    assert card["cells"][0]["baseline_drafts"]["acceptance_rate"] == 1
    assert cli("verify", out).exit_code == 0
    assert cli("share", out, "--out", tmp_path / "shared").exit_code == 0
    write(tmp_path / "target" / "config.json", "{}")
    assert "The model has changed since this run began" in cli(*command, "--resume").stderr


def test_a_fault_of_the_baseline_alone_is_found_before_the_launch(tmp_path, fake_engine):
    checkpoint(tmp_path / "foreign", tokens=("x", "y", "z"))
    text = """
        [target]
        model = "target"
        [baseline.speculation]
        method = "draft_model"
        model = "foreign"
        num_speculative_tokens = 1
        [speculation]
        method = "none"
        """
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert result.exit_code == 1
    assert "vocab_mismatch: The baseline: " in result.stdout


def test_a_change_of_the_default_sampling_is_not_vouched_for(tmp_path, fake_engine):
    text = """
        [target]
        model = "target"
        [candidate]
        args = ["--override-generation-config", '{"temperature": 0.2}']
        """
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert result.exit_code == 2
    assert "line 5: candidate.args changes the default of temperature" in result.stderr


def test_a_difference_that_was_meant_can_be_stated_afterwards(tmp_path, serve, nominal_time):
    def server(sequences):
        simulator = simulated()
        info = {"vllm_config": {"scheduler_config": {"max_num_seqs": sequences}}}

        async def respond(route, body):
            if route.startswith("/server_info"):
                return Response(200, "application/json", json.dumps(info).encode())
            return await simulator(route, body)

        return serve(respond)

    text = f'[target]\nmodel = "simulated"\n{attach(server(8), server(16))}{NO_WORSE}{ROUNDS}'
    out = tmp_path / "out"
    assert cli("run", write(tmp_path / "plan.toml", text), "--out", out).exit_code == 3
    (reason,) = read(out / "card.json")["reasons"]
    setting = shlex.split(reason["remedy"].removesuffix("."))[-1]
    result = cli("rejudge", out, "--set", setting, "--out", tmp_path / "again")
    assert result.exit_code == 0
    assert "The change: scheduler.max_num_seqs 16 instead of 8." in result.stdout
