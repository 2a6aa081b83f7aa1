"""Starts that overlap each other and the check, with stand-ins for vLLM and for a GPU."""

import threading
from pathlib import Path

import pytest
from fake_gpu import FakeGpu
from helpers import PAIR, checkpoint, cli, read, wait_for, write
from runs import plan, survivors

from paircard.evidence import Folder
from paircard.measure.launching.head_start import HeadStart
from paircard.measure.launching.light_load import has_light_load
from paircard.measure.launching.placement import Footprint, Tenant, lay_out
from paircard.preflight import read_study
from paircard_loadgen import SettingError
from paircard_servers import Checkpoint, Pin, minimal_exchanges
from paircard_servers.engines import Installation, Serving, engine_named, identify

FLAG = "--kv-cache-memory-bytes"
VLLM = engine_named("vllm")


def tenant(weights, *args, demand=30_000, flag=FLAG, **size):
    """A token takes 128 KiB, so the usual demand is 3.7 GiB."""
    size = Footprint(weights, **{"target_token_bytes": 2**17, "demand_tokens": demand} | size)
    return Tenant(VLLM, VLLM.needs(args), size, 1.0, flag)


def overlapped(baseline, candidate, wanted="auto"):
    arms = {"baseline": baseline, "candidate": candidate}
    return lay_out(arms, wanted, [FakeGpu("0"), FakeGpu("1")][: baseline.needs.gpus], 200).overlapped


def value(args, flag):
    return float(args[args.index(flag) + 1])


@pytest.mark.parametrize(("weights", "placement"), [(1, "together"), (15, "together"), (30, "swap")])
def test_arms_that_start_at_once_fit_at_once_and_have_more_cache_than_their_load_needs(weights, placement):
    layout = overlapped(tenant(weights), tenant(weights))
    args = layout.args["candidate"]
    cache_gib = value(args, FLAG) / 2**30
    assert layout.placement == placement
    assert layout.args["baseline"] == args
    assert cache_gib >= 1.25 * 30_000 / 2**13
    assert 2 * (weights + cache_gib + 4) <= 80
    assert value(args, "--gpu-memory-utilization") * 80 <= weights + cache_gib
    assert cache_gib + layout.withheld_kv_tokens["candidate"] / 2**13 == pytest.approx(
        80 - weights - 3, abs=0.01
    )


@pytest.mark.parametrize(
    ("baseline", "candidate"),
    [
        (tenant(30), tenant(30, demand=60_000)),
        (tenant(30), tenant(30, request_gib=6)),
        (tenant(34), tenant(34)),
        (tenant(30), tenant(30, flag=None)),
        (tenant(30), tenant(30, hybrid=True)),
        (tenant(30), tenant(None)),
        (tenant(30, "-tp", "2"), tenant(30, "-tp", "2")),
        (tenant(30), tenant(30, "--gpu-memory-utilization", "0.7")),
        (tenant(30), tenant(30, FLAG, "1000000000")),
    ],
)
def test_other_arms_start_one_after_the_other(baseline, candidate):
    assert overlapped(baseline, candidate, "swap") is None


@pytest.mark.parametrize(
    ("args", "speculation", "flag"),
    [
        (["--max-num-seqs", "64"], {"method": "ngram"}, FLAG),
        (["--cpu_offload_gb=4"], None, None),
        (["--num-gpu-blocks", "100"], None, None),
        ([], {"method": "dspark", "enable_adaptive_verification": True}, None),
    ],
)
def test_vllm_s_cache_is_fixed_only_where_nothing_else_depends_on_its_start(args, speculation, flag):
    assert VLLM.cache_bytes_flag(Serving("m", {}, args, speculation)) == flag


def test_an_unknown_flag_waits_for_the_check(tmp_path):
    serving = Serving("m", {"target": Checkpoint(Pin("m"), tmp_path)}, ["--max-num-seqs", "8"], None)
    installation = Installation("python", tmp_path, "0.36.0")
    assert "--max-num-seqs" in VLLM.likely_command(serving, installation).argv
    assert VLLM.likely_command(serving._replace(args=["--serve-everyone"]), installation) is None


@pytest.fixture
def large_models(tmp_path, fake_engine, monkeypatch):
    """Two arms fit the GPU only with small caches. It gives the file of the servers' process ids."""
    checkpoint(tmp_path / "target", num_attention_heads=4)
    monkeypatch.setattr(Checkpoint, "weights_gib", lambda self: 25 if self.folder.name == "target" else 1)
    monkeypatch.setattr("paircard.measure.launching.launcher.visible_gpus", lambda: [FakeGpu()])
    monkeypatch.setattr("paircard.measure.launching.launcher.free_host_gib", lambda: 200)
    return fake_engine


def commands(out):
    return [read(path)["argv"] for path in out.glob("evidence/*/launch-01/command.json")]


def test_both_arms_start_during_the_check_and_are_kept(tmp_path, large_models, monkeypatch):
    monkeypatch.setattr(type(VLLM), "default_memory_share", lambda *_: 1.0)
    monkeypatch.setattr(type(VLLM), "likely_command", type(VLLM).command)  # The stand-in is an older version.
    monkeypatch.setattr("paircard.measure.launching.launcher.ServerProcess", None)  # None may start later.
    cli("run", plan(tmp_path), "--out", out := tmp_path / "out")
    card = read(out / "card.json")
    assert card["placement"] == "swap"
    assert card["complete"] is True
    assert [FLAG in argv for argv in commands(out)] == [True, True]
    for log in out.glob("evidence/*/launch-01/server.log"):
        assert "Model loading took" in log.read_text()
    assert survivors(large_models) == []
    # The weights take 1 GiB once loaded, and a token 2 KiB. The service's cache has the rest, less 3 GiB.
    (baseline,) = Folder(out).evidence().launches_of("baseline")
    fixed_gib = value(commands(out)[0], FLAG) / 2**30
    assert fixed_gib + baseline.ready.log.withheld_kv_tokens / 2**19 == pytest.approx(76, abs=0.01)
    evidence = Folder(out).evidence()
    assert {"checks", "starts", "warm-up", "rounds"} <= evidence.stopped.stages_s.keys()
    assert all(arm.ready.log.start_s > 0 for arm in evidence.arms)


@pytest.mark.parametrize(
    ("more", "free_gib", "sleeps"),
    [("", 6, False), ("", 5, True), ('[engine]\nplacement = "swap"\n', 40, True)],
)
def test_arms_stay_awake_only_if_their_start_left_room(
    tmp_path, large_models, monkeypatch, more, free_gib, sleeps
):
    monkeypatch.setattr(type(VLLM), "default_memory_share", lambda *_: 1.0)
    monkeypatch.setattr("paircard.measure.launching.launcher._free_gib", lambda _: free_gib)
    cli("run", plan(tmp_path, more), "--out", out := tmp_path / "out")
    card = read(out / "card.json")
    assert (card["placement"], card["complete"]) == ("swap", True)
    assert [FLAG in argv for argv in commands(out)] == [True, True]
    logs = out.glob("evidence/*/launch-01/server.log")
    assert ["/sleep" in log.read_text() for log in logs] == [sleeps, sleeps]


@pytest.mark.parametrize(
    ("tables", "args", "is_light"),
    [
        ("", [], True),
        ("[load]\nconcurrency = [1, 65]", [], False),
        ("[load]\nconcurrency = [1, 256]", ["--max-num-seqs", "64"], True),
        ('[load]\nconcurrency = "sweep"', [], False),
        ("[load]\nrate = [2]", [], False),
        ("[goodput]\nttft_ms = 100\ndemand = 5", [], False),
        ("", ["--max-num-batched-tokens", "32k"], False),
        ('[[workload]]\nname = "short"\nimage_size = "64x64"', [], False),
    ],
)
def test_only_a_light_load_is_trusted_to_fit_the_headroom(tmp_path, tables, args, is_light):
    study, _ = read_study(write(tmp_path / "plan.toml", f"{PAIR}{tables}\n"), None, {})
    assert has_light_load(study, study.traffic.read_prompts(tmp_path), VLLM.needs(args)) is is_light


@pytest.mark.parametrize(
    ("env", "folder"),
    [
        ({}, Path.home() / ".cache/vllm/triton"),
        ({"XDG_CACHE_HOME": "/caches"}, Path("/caches/vllm/triton")),
        ({"XDG_CACHE_HOME": "/caches", "VLLM_CACHE_ROOT": "/mine"}, Path("/mine/triton")),
    ],
)
def test_triton_s_kernels_are_shared_within_vllm_s_own_cache(env, folder):
    assert Path(VLLM.quick_start_env(env)["TRITON_CACHE_DIR"]) == folder


def test_an_arm_keeps_its_own_cache_of_kernels(tmp_path, large_models):
    cli(
        "run", plan(tmp_path, '[engine]\nenv = {TRITON_CACHE_DIR = "mine"}'), "--out", out := tmp_path / "out"
    )
    assert read(out / "evidence/baseline/launch-01/command.json")["env"]["TRITON_CACHE_DIR"] == "mine"


def test_a_tuning_s_baseline_starts_during_the_check(tmp_path, large_models, monkeypatch):
    taken = []
    take = HeadStart.take
    monkeypatch.setattr(HeadStart, "take", lambda *args: taken.append(take(*args)) or taken[-1])
    monkeypatch.setattr(type(VLLM), "default_memory_share", lambda *_: 1.0)
    monkeypatch.setattr(type(VLLM), "likely_command", type(VLLM).command)
    cli("tune", plan(tmp_path), "--out", tmp_path / "out", "--time-budget", "0.001")
    assert [process.name for process in taken] == ["baseline"]
    assert survivors(large_models) == []


def test_a_start_that_fails_beside_another_is_tried_alone(tmp_path, large_models, monkeypatch):
    monkeypatch.setenv("FAKE_TROUBLE", "crowded")
    result = cli("run", plan(tmp_path), "--out", out := tmp_path / "out")
    assert "one after the other" in result.stderr
    assert read(out / "card.json")["complete"] is True
    assert [FLAG in argv for argv in commands(out)] == [False, False]
    assert "out of memory" not in (out / "evidence/candidate/launch-01/server.log").read_text()
    assert survivors(large_models) == []


def test_a_server_is_greeted_while_it_gathers_its_configuration(tmp_path, fake_engine, monkeypatch):
    greeted, overlapped_with_greeting = threading.Event(), []

    def slow_identify(endpoint):
        overlapped_with_greeting.append(greeted.wait(20))
        return identify(endpoint)

    def greet(*arguments):
        greeted.set()
        return minimal_exchanges(*arguments)

    monkeypatch.setattr("paircard.measure.serving.identify", slow_identify)
    monkeypatch.setattr("paircard.measure.serving.minimal_exchanges", greet)
    cli("run", plan(tmp_path), "--out", tmp_path / "out")
    assert overlapped_with_greeting == [True, True]
    assert read(tmp_path / "out" / "card.json")["complete"] is True


def test_a_failed_check_stops_the_servers_and_leaves_no_folder(tmp_path, large_models, monkeypatch):
    def refuse(*_, **__):
        wait_for(lambda: len(large_models.read_text().split()) == 4)
        raise SettingError("engine.args", ": no.")

    monkeypatch.setattr(type(VLLM), "assess", refuse)
    result = cli("run", plan(tmp_path), "--out", out := tmp_path / "out")
    assert result.exit_code == 2
    assert survivors(large_models) == []
    assert not out.exists()
