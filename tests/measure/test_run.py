"""`run` from end to end, on the stand-in for vLLM and on attached simulators."""

import os
import signal

import pytest
from fake_gpu import FakeGpu
from helpers import FAKE_ENGINE, blocking_codes, checkpoint, cli, lines, read, snapshot, wait_for, write
from runs import EXITS, attach, places, plan, start, survivors

from paircard.evidence import Folder, locked
from paircard_servers import Behaviour, Hardware, ServerProcess, SimulatedEngine, Simulator
from paircard_servers.simulated.http_server import Response


def test_a_launched_pair(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "marker-token")
    monkeypatch.setenv("HOME", "/home/marker-home")
    monkeypatch.setenv("FAKE_TROUBLE", "stubborn")
    out, proxy = tmp_path / "out", "http://127.0.0.1:1"
    monkeypatch.setenv("HTTP_PROXY", proxy)
    result = cli("run", plan(tmp_path, rounds=4), "--out", out)
    card = read(out / "card.json")
    assert result.exit_code == EXITS[card["verdict"]]
    assert card["complete"] is True
    assert card["placement"] == "together"
    assert [(cell["acceptance_rate"], cell["tokens_per_step"], cell["rounds"]) for cell in card["cells"]] == [
        (1, 4, 4)
    ] * 2
    assert {"config", "answers", "reply_format"} <= {
        f["code"] for f in card["findings"] if f["status"] == "pass"
    }
    assert result.stderr.count("The timed rounds begin.") == 1
    assert "left" in result.stderr
    assert "Latency speed-up" in result.stdout
    for words in ("2 server starts", "candidate/launch-01/server.log", "s: ready.", "It took"):
        assert words in result.stderr
    assert survivors(fake_engine) == []

    commands = [read(out / f"evidence/{arm}/launch-01/command.json") for arm in ("baseline", "candidate")]
    assert commands[1]["argv"][:-1] == [*commands[0]["argv"], "--speculative-config"]
    assert commands[0]["argv"][2:4] == ["vllm.entrypoints.cli.main", "serve"]
    assert commands[1]["env"] == commands[0]["env"]
    assert read(out / "evidence/candidate/launch-01/minimal.json")["exchanges"]["whole"]["replies"][0][
        "choices"
    ]
    assert not any(b"marker-" in data for data in snapshot(out).values())

    assert [place["arm"][0] for place in places(out)] == list("bccbbccb")
    records = [
        record
        for record in lines(out, "records/*")
        if record["phase"] in ("warmup", "greedy", "samples", "timed")
    ]
    sent = [
        [(r["round"], r["request"]) for r in records if r["arm"] == arm] for arm in ("baseline", "candidate")
    ]
    assert sorted(sent[0]) == sorted(sent[1])
    prompts = [request["prompt"] for request in lines(out, "requests.jsonl") if request["id"] >= 0]
    assert len(set(prompts)) == len(prompts) == len(sent[0])
    assert cli("verify", out).exit_code == 0


@pytest.mark.parametrize(
    ("more", "order", "launches"),
    [
        ('[engine]\nplacement = "alternate"', "bbccccbb", [1] * 4 + [2] * 4),
        ('launches = 4\n[engine]\nplacement = "alternate"', "bccbbccb", [1, 1, 2, 2, 3, 3, 4, 4]),
        ("launches = 2", "bccbbccb", [1] * 4 + [2] * 4),
    ],
)
def test_several_launches(tmp_path, fake_engine, more, order, launches):
    cli("run", plan(tmp_path, more, rounds=4), "--out", out := tmp_path / "out")
    assert [(place["arm"][0], place["launch"]) for place in places(out)] == list(
        zip(order, launches, strict=True)
    )
    assert read(out / "card.json")["cells"][0]["launches"] == launches[-1]
    assert survivors(fake_engine) == []
    assert cli("verify", out).exit_code == 0


def test_separate_gpus(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setattr(
        "paircard.measure.launching.launcher.visible_gpus",
        lambda: [FakeGpu(label, Name="G") for label in "47"],
    )
    cli("run", plan(tmp_path, '[engine]\nplacement = "separate"'), "--out", out := tmp_path / "out")
    commands = [read(out / f"evidence/{arm}/launch-01/command.json") for arm in ("baseline", "candidate")]
    assert [command["env"]["CUDA_VISIBLE_DEVICES"] for command in commands] == ["4", "7"]
    assert read(out / "card.json")["complete"] is True
    assert read(out / "card.json")["hardware"]["gpus"] == ["G"]


@pytest.mark.parametrize("placement", ["together", "alternate"])
def test_the_further_arms_run_in_the_candidates_mode(tmp_path, fake_engine, placement):
    more = f'[engine]\nplacement = "{placement}"\n[diagnosis]\ncontrol = true\ndraft_alone = true'
    cli("run", plan(tmp_path, more), "--out", out := tmp_path / "out")
    card = read(out / "card.json")
    assert card["cells"][0]["mode_split"]["mode_matched"]
    assert {d["setting"] for d in card["differences"]} == {
        "engine.model_runner",
        "scheduler.async_scheduling",
    }
    assert [cell["arm"] for cell in read(out / "summary.json")["cells"][:4]] == [
        "baseline",
        "candidate",
        "control",
        "draft",
    ]


@pytest.mark.parametrize(
    ("trouble", "code", "words"),
    [
        ("oom", "not_started", "out of memory"),
        ("hang", "not_started", "Capturing CUDA graphs"),
        ("dies", "not_measured", "out of memory"),
    ],
)
def test_a_server_that_fails_gives_its_cause(tmp_path, fake_engine, monkeypatch, trouble, code, words):
    monkeypatch.setenv("FAKE_TROUBLE", trouble)
    is_ready = ServerProcess.is_ready
    # The time for a start is over once the log shows that it hangs, however long the machine took until then.
    monkeypatch.setattr(
        ServerProcess,
        "is_ready",
        lambda server, timeout_s: is_ready(server, 0 if "Capturing" in server.log() else timeout_s),
    )
    result = cli("run", plan(tmp_path, rounds=9), "--out", out := tmp_path / "out")
    assert result.exit_code == 4
    assert "candidate" in result.stderr
    assert words in result.stderr
    card = read(out / "card.json")
    assert (card["verdict"], [reason["code"] for reason in card["reasons"]]) == ("inconclusive", [code])
    assert survivors(fake_engine) == []
    assert cli("verify", out).exit_code == 0


def test_ctrl_c_during_start_up(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setenv("FAKE_TROUBLE", "hang")
    plan(tmp_path)
    with start(tmp_path) as process:
        wait_for(lambda: len(fake_engine.read_text().split()) == 4)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode == 130
    assert survivors(fake_engine) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_leaves_no_process_and_resumes(tmp_path, fake_engine, number):
    plan(tmp_path, rounds=8)
    out = tmp_path / "out"
    with start(tmp_path) as process:
        # On a busy machine, a round may be set aside.
        wait_for(lambda: len(places(out)) >= 5 and Folder(out).evidence().completed_loads("timed")[7:])
        process.send_signal(number)
        assert "Traceback" not in process.communicate()[1]
    if number == signal.SIGKILL:
        wait_for(lambda: not survivors(fake_engine))
        with (
            (out / "requests.jsonl").open("a") as requests,
            (out / "records/baseline-01.jsonl").open("a") as records,
        ):
            requests.write('{"id": 9'), records.write('{"arm": "ba')
        assert cli("verify", out).exit_code == 1
        assert cli("report", out).exit_code == 0
    else:
        assert (process.returncode, survivors(fake_engine)) == (130, [])
    card = read(out / "card.json")
    assert card["verdict"] == "inconclusive"
    assert card["complete"] is False
    assert card["cells"][0]["rounds"] >= 2
    cli("run", tmp_path / "plan.toml", "--out", out, "--resume")
    assert [cell["requests"] for cell in read(out / "summary.json")["cells"]] == [16] * 4
    assert read(out / "card.json")["cells"][0]["launches"] == 2
    assert cli("verify", out).exit_code == 0


def test_time_budget_and_what_resume_refuses(tmp_path, fake_engine, monkeypatch):
    path, out = plan(tmp_path, rounds=3), tmp_path / "out"
    assert cli("run", path, "--out", out, "--time-budget", 0.01).exit_code == 3
    card = read(out / "card.json")
    assert (card["reasons"][0]["code"], [cell["rounds"] for cell in card["cells"]]) == ("time_budget", [1, 1])
    assert cli("pack", out).exit_code == 0
    before = snapshot(out)

    def refusal(plan_path=path, *flags):
        result = cli("run", plan_path, "--out", out, *flags or ["--resume"])
        assert (result.exit_code, snapshot(out)) == (2, before)
        return result.stderr

    assert "never overwritten" in refusal(path, "--time-budget", 9)
    assert "only by a load.max_rounds above 3" in refusal(
        write(tmp_path / "other.toml", path.read_text().replace("\nrounds = 3", "\nrounds = 2"))
    )
    with locked(out):
        assert "Another paircard" in refusal()
    with monkeypatch.context() as patch:
        (info := tmp_path / "newer" / "vllm-9.dist-info").mkdir(parents=True)
        write(info / "METADATA", "Name: vllm\nVersion: 9\n")
        patch.setenv("PYTHONPATH", f"{info.parent}{os.pathsep}{FAKE_ENGINE}")
        assert "engine version" in refusal()
    with monkeypatch.context() as patch:
        patch.setattr("paircard.measure.launching.launcher.local_hardware", lambda _: Hardware(["Other GPU"]))
        assert "GPU model" in refusal()
    checkpoint(tmp_path / "draft", hidden_size=8)
    assert "draft.files.config.json" in refusal()
    checkpoint(tmp_path / "draft")

    cli("run", write(path, f"# A comment changes nothing.\n{path.read_text()}"), "--out", out, "--resume")
    assert [(place["arm"][0], place["launch"]) for place in places(out)] == [(arm, 2) for arm in "cbbc"]
    card = read(out / "card.json")
    assert card["complete"] is True
    assert card["cells"][0]["rounds"] == 3
    assert cli("verify", out).exit_code == 0


def test_an_attached_pair_that_does_not_speculate(tmp_path, simulate):
    result = cli(
        "run", plan(tmp_path, attach(simulate(step_ms=5), simulate())), "--out", out := tmp_path / "out"
    )
    card = read(out / "card.json")
    assert (result.exit_code, blocking_codes(card)) == (1, {"speculation_inactive"})
    assert card["simulated"] is True
    assert card["hardware"]["cpu"] is None
    assert card["target"]["revision"] is None


def test_resume_refuses_another_attached_engine(tmp_path, serve, simulate):
    simulator, version = (
        Simulator(SimulatedEngine(Behaviour(step_ms=1, draft_tokens=3))),
        [b'{"version": "1"}'],
    )

    async def respond(route, body):
        return (
            Response(200, "application/json", version[0])
            if route == "/version"
            else await simulator.respond(route, body)
        )

    path = plan(tmp_path, attach(simulate(), serve(respond)))
    assert cli("run", path, "--out", tmp_path / "out", "--time-budget", 0.01).exit_code == 3
    version[0] = b'{"version": "2"}'
    result = cli("run", path, "--out", tmp_path / "out", "--resume")
    assert result.exit_code == 2
    assert "version '1' against '2'" in result.stderr


def test_a_pair_that_does_not_serve_is_not_called_slow(tmp_path, serve, simulate):
    async def broken(_route, _body):
        return Response(500, "text/plain", b"engine dead")

    result = cli("run", plan(tmp_path, attach(simulate(), serve(broken))), "--out", tmp_path / "out")
    assert result.exit_code == 4
    assert "candidate does not serve" in result.stderr
    assert "engine dead" in result.stderr
    assert lines(tmp_path / "out", "records/*") == []
