"""The commands of the README and the manual work as they are written."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib

import psutil
import pytest
import tomli_w
from helpers import NEVER_CLIENT_BOUND, ROOT, blocks, checkpoint, cli, page, read, wait_for, write

from paircard.plan import read_plan


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a script in tmp_path, with a `paircard` that never finds this busy machine to be the limit."""
    (tools := tmp_path / "bin").mkdir()
    program = (
        "import sys, paircard.figures.client as limits, paircard.cli;"
        f"vars(limits).update({NEVER_CLIENT_BOUND}); paircard.cli.main(prog_name='paircard')"
    )
    script = f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", program])} "$@"\n'
    write(tools / "paircard", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tools}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    return lambda script: subprocess.run(["sh", "-ec", script], capture_output=True, text=True)


def in_process(command):
    return cli(*shlex.split(command, comments=True)[1:])


def test_the_comparisons_of_the_readme_and_of_their_page(tmp_path, monkeypatch):
    (tmp_path / "results").symlink_to(ROOT / "results")
    monkeypatch.chdir(tmp_path)
    scripts = "".join(blocks(page("README.md")) + blocks(page("docs/compare.md")))
    commands = re.findall(r"paircard compare .*", scripts)
    assert len(commands) >= 2
    for command in commands:
        result = in_process(command)
        assert result.exit_code == 0, result.stderr
    assert all((ROOT / plan).exists() for plan in re.findall(r"paircard run (\S+)", scripts))


def test_the_readmes_demo_shows_a_win_and_a_loss_and_says_simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (command,) = re.findall(r"paircard demo.*", "".join(blocks(page("README.md"))))
    children = psutil.Process().children()
    result = in_process(command)
    out = tmp_path / "paircard-demo"
    card = read(out / "card.json")
    assert result.exit_code == 0
    assert card["simulated"]
    assert read(out / "summary.json")["simulated"]
    assert [cell["latency_speedup"]["value"] > 1 for cell in card["cells"]] == [True, True, False, False]
    texts = [(out / name).read_text() for name in ("card.md", "report.html", "summary.csv", "plan.toml")]
    assert all("SIMULATED" in text for text in (*texts, result.stdout, cli("verify", out).stdout))
    assert psutil.Process().children() == children


def test_the_guide_leads_to_a_card(shell, tmp_path, fake_engine):
    (tmp_path / "HuggingFaceTB").mkdir()
    for size in ("135M", "360M"):
        checkpoint(tmp_path / "HuggingFaceTB" / f"SmolLM2-{size}-Instruct")
    guide = page("docs/speculation.md").partition("\n## Find the best setting")[0]
    begin, *steps = blocks(guide)
    done = shell(begin)
    assert done.returncode == 0, done.stderr
    plan = tmp_path / "plan.toml"
    kept = {
        name: table for name, table in tomllib.loads(plan.read_text()).items() if name in ("target", "engine")
    }
    write(plan, text := tomli_w.dumps(kept) + blocks(guide, "toml")[0])
    assert read_plan(plan)[0] == read_plan(ROOT / "plans" / "smollm2-draft.toml")[0]
    # A smaller load, to keep the test short.
    write(
        plan,
        text.replace("8, 64", "4").replace("8, 128", "8").replace("= 128", "= 16").replace("= 12", "= 3"),
    )
    for command in "".join(steps).splitlines():
        result = in_process(command)
        assert result.exit_code in ((0, 1, 3) if "paircard run" in command else (0,)), result.stderr
    cells = read(tmp_path / "first-card" / "card.json")["cells"]
    assert [cell["concurrency"] for cell in cells if cell["latency_speedup"]["value"]] == [1, 4] * 2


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
