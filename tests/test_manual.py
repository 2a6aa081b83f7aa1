"""The commands of the README and the manual work, on the simulator and the stand-in for vLLM."""

import json
import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib
from datetime import datetime, timedelta
from pathlib import Path

import psutil
import pytest
import tomli_w
from helpers import ROOT, blocks, checkpoint, cli, page, read, wait_for, write
from runs import PAIRCARD_IN_NOMINAL_TIME

import paircard
from paircard.plan import read_plan
from paircard_servers import own_servers

TARGET = 'target.model = "HuggingFaceTB/SmolLM2-360M-Instruct"'
# In the place of the manual's loads, to keep the tests short.
SMALL = """
load = { concurrency = [1, 4], rounds = 2, max_rounds = 2 }
workload = [{ name = "short", max_tokens = 13, requests = 4 }]
"""


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a script in tmp_path, with a `paircard` whose figures a busy machine does not change."""
    (tools := tmp_path / "bin").mkdir()
    script = f'#!/bin/sh\nexec {shlex.join(map(str, PAIRCARD_IN_NOMINAL_TIME))} "$@"\n'
    write(tools / "paircard", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    return lambda script: subprocess.run(["sh", "-ec", script], capture_output=True, text=True)


@pytest.fixture(autouse=True)
def _in_a_clone(tmp_path, monkeypatch):
    (tmp_path / "results").symlink_to(ROOT / "results")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def models(fake_engine, tmp_path):
    """The manual's two models, as folders that the stand-in for vLLM serves."""
    (tmp_path / "HuggingFaceTB").mkdir()
    for size in ("135M", "360M"):
        checkpoint(tmp_path / "HuggingFaceTB" / f"SmolLM2-{size}-Instruct")


@pytest.fixture
def served(simulate):
    """Gives a page with the addresses of this test's own servers, of which the second drafts."""
    urls = {"8000": simulate(), "8001": simulate(draft_tokens=3)}
    return lambda name: re.sub(r"http://127.0.0.1:(800[01])", lambda usual: urls[usual[1]], page(name))


def in_process(command, exits=(0,)):
    result = cli(*shlex.split(command, comments=True)[1:])
    assert result.exit_code in exits, result.stdout + result.stderr
    return result


def commands(text, name):
    """The lines of a page's scripts that give this command."""
    return re.findall(rf"^paircard {name} .*", "".join(blocks(text)), re.M)


def change_plan(path, *tables):
    """Puts these tables in the place of the plan's own."""
    plan = tomllib.loads(Path(path).read_text()) if Path(path).exists() else {}
    for text in tables:
        plan |= tomllib.loads(text)
    write(Path(path), tomli_w.dumps(plan))


def card_of(command):
    """Runs a pair to its end. On a busy machine, its verdict may be any."""
    in_process(command, exits=(0, 1, 3))
    card = read(Path(re.search(r"--out (\S+)", command)[1], "card.json"))
    assert all(cell["latency_speedup"]["value"] for cell in card["cells"]), card["reasons"]
    return card


def attached(served):
    """The plan of the two simulated servers."""
    return blocks(served("docs/change.md"), "toml")[-1]


def test_the_page_on_comparing():
    published = [line for line in commands(page("docs/compare.md"), "compare") if " results/" in line]
    assert published
    for command in published:
        assert "H200" in in_process(command).stdout


def test_the_readmes_real_pair_runs_on_the_stand_in(models):
    plan, out = re.search(r"paircard run (\S+) --out (\S+)", blocks(page("README.md"))[0]).groups()
    change_plan("plan.toml", (ROOT / plan).read_text(), SMALL)
    assert len(card_of(f"paircard run plan.toml --out {out}")["cells"]) == 2


def test_the_readmes_demo_shows_a_win_and_a_loss_and_says_simulated(tmp_path, monkeypatch, nominal_time):
    def in_nominal_time(modules):
        return own_servers({arm: ["nominal_time", *words] for arm, (_, *words) in modules.items()})

    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    monkeypatch.setattr("paircard.measure.demonstration.own_servers", in_nominal_time)
    (command,) = re.findall(r"paircard demo.*", "".join(blocks(page("README.md"))))
    children = psutil.Process().children()
    result = in_process(command)
    out = tmp_path / "paircard-demo"
    card = read(out / "card.json")
    assert card["simulated"]
    assert read(out / "summary.json")["simulated"]
    assert [cell["latency_speedup"]["value"] > 1 for cell in card["cells"]] == [True, True, False, False]
    texts = [(out / name).read_text() for name in ("card.md", "report.html", "summary.csv", "plan.toml")]
    assert all("SIMULATED" in text for text in (*texts, result.stdout, cli("verify", out).stdout))
    assert psutil.Process().children() == children


def test_switching_speculation_on(shell, models):
    guide = page("docs/speculation.md")
    begin = shell(blocks(guide)[0])
    assert begin.returncode == 0, begin.stderr
    change_plan("plan.toml", blocks(guide, "toml")[0])
    assert read_plan(Path("plan.toml"))[0] == read_plan(ROOT / "plans" / "smollm2-draft.toml")[0]
    in_process(*commands(guide, "check"))
    change_plan("plan.toml", SMALL)
    assert len(card_of(*commands(guide, "run"))["cells"]) == 2
    in_process(*commands(guide, "share"))
    in_process(*commands(guide, "verify"))


def test_finding_the_best_setting(models):
    guide = page("docs/speculation.md")
    change_plan("plan.toml", TARGET, blocks(guide, "toml")[1], SMALL)
    in_process(*commands(guide, "tune"), exits=(0, 1, 3))
    assert read(Path("tuned", "tune.json"))["by_load"]


def test_changing_a_setting_from_two_deployments(shell, models):
    text = page("docs/change.md")
    begin = shell(blocks(text)[0])
    assert begin.returncode == 0, begin.stderr
    change_plan("fp8.toml", SMALL)
    card_of(commands(text, "run")[0])
    assert read(Path("fp8-card", "run.json"))["study"]["criteria"]["goal"] == "faster"
    assert "--quantization" in Path("fp8-card", "card.md").read_text()


@pytest.mark.parametrize("example", [0, 1], ids=["draft length", "upgrade"])
def test_changing_a_setting_by_hand(models, example):
    for version in ("old", "new"):
        (folder := Path(f"vllm-{version}", "bin")).mkdir(parents=True)
        write(folder / "python", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@"\n').chmod(0o755)
    change_plan("plan.toml", TARGET, blocks(page("docs/change.md"), "toml")[example], SMALL)
    assert len(card_of("paircard run plan.toml --out card")["cells"]) == 2


def test_attaching_to_two_simulated_servers(served, nominal_time):
    write(Path("attached.toml"), attached(served))
    assert card_of(commands(page("docs/change.md"), "run")[1])["verdict"] == "accept"


def test_sizing_a_fleet_by_a_bench(served):
    text = served("docs/capacity.md")
    (command,) = commands(text, "bench")
    in_process(f"{command} --max-tokens 8 --search-max 100 --search-seconds 2")
    (row,) = read(Path("sized", "summary.json"))["sizing"]
    documented = re.findall(r"`(\w+)`", "".join(re.findall(r"^\| (`.*?) \|", text, re.M)))
    assert set(row) >= {"workload", "arm", "rate", *documented}


def test_sizing_both_arms_of_a_pair(served):
    limits = blocks(page("docs/capacity.md"), "toml")[0] + "search_max = 100\nsearch_seconds = 2"
    change_plan("plan.toml", attached(served), limits, SMALL)
    card = card_of("paircard run plan.toml --out card --gpus 1")
    assert [row["arm"] for row in card["sizing"]] == ["baseline", "candidate"]


@pytest.fixture
def gateway_log():
    """The page's first row, again every five seconds for two hours."""
    row = json.loads(blocks(page("docs/logs.md"), "json")[0].splitlines()[0])
    start = datetime.fromisoformat(row["timestamp"])
    times = (start + timedelta(seconds=seconds) for seconds in range(0, 7200, 5))
    write(Path("gateway.jsonl"), "\n".join(json.dumps(row | {"timestamp": str(time)}) for time in times))


def test_replaying_a_log_in_a_bench(served, gateway_log):
    (command,) = commands(served("docs/logs.md"), "bench")
    in_process(command.replace("--speed 2", "--speed 60"))
    assert list(paircard.load("replay").records.query("counted").output_tokens) == [40] * 12


def test_replaying_a_log_in_a_pair(served, gateway_log):
    workload = blocks(page("docs/logs.md"), "toml")[0].replace("speed = 2", "speed = 60")
    change_plan("plan.toml", attached(served), workload, "load = { rounds = 2, max_rounds = 2 }")
    in_process("paircard run plan.toml --out card", exits=(0, 1, 3))
    assert set(paircard.load("card").records.query("counted").workload) == {"gateway"}


def test_benching_an_endpoint(served):
    by_slots, by_rate = commands(served("docs/bench.md"), "bench")
    in_process(f"{by_slots} --max-tokens 8")
    in_process(by_rate.replace("--duration 60", "--duration 1"))
    assert list(paircard.load("by-slots").cells.concurrency) == [1, 8, 64]
    assert list(paircard.load("by-rate").cells.rate) == [5, 20]


@pytest.mark.parametrize(
    ("name", "flag", "texts"),
    [("traffic", "--workload", ["rivers", "slippery"]), ("logs", "--trace", ["Hello", "river"])],
)
def test_the_example_rows_are_sent(simulate, name, flag, texts):
    write(Path("rows.jsonl"), blocks(page(f"docs/{name}.md"), "json")[0])
    in_process(f"paircard bench {simulate()} --out out {flag} rows.jsonl --concurrency 1 --requests 2")
    sent = paircard.load("out").records.query("counted")[["prompt", "messages"]].to_csv()
    assert [text for text in texts if text not in sent] == []


def test_judging_a_published_card_again():
    in_process(*commands(page("docs/commands.md"), "rejudge"))
    assert read(Path("second-look", "card.json"))["criteria_declared_first"] is False


def test_the_python_example(served, capsys):
    exec(blocks(served("docs/commands.md"), "python")[0], {})
    assert "latency_speedup_value" in capsys.readouterr().out


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_the_example_job_passes_a_first_release_and_fails_a_slower_one(shell, tmp_path):
    text = page("docs/ci.md")
    ports = {usual: free_port() for usual in ("8000", "8001")}
    job, servers, rehearsal = blocks(re.sub(r"\b800[01]\b", lambda usual: str(ports[usual[0]]), text))
    write(tmp_path / "speed-gate.sh", job)
    with (log := tmp_path / "log").open("w") as out:
        started = subprocess.Popen(["sh", "-c", servers + "wait"], stdout=out, stderr=out, process_group=0)
    try:
        wait_for(lambda: all(f":{port}" in log.read_text() for port in ports.values()))
        for line in rehearsal.splitlines():
            done = shell(line)
            assert done.returncode == int(line.rpartition("# exits ")[2]), done.stdout + done.stderr
    finally:
        os.killpg(started.pid, signal.SIGTERM)
        started.wait()
    assert read(tmp_path / "slower-comparison" / "compare.json")["gate"]["outcome"] == "regression"
