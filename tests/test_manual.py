"""The manual: its references are complete, its links lead somewhere, and its commands work."""

import os
import re
import shlex
import signal
import socket
import subprocess
import sys
import tomllib
import typing

import click
import msgspec
import psutil
import pytest
import tomli_w
from helpers import NEVER_CLIENT_BOUND, ROOT, checkpoint, cli, read, wait_for, write

import paircard
from paircard.cli import main
from paircard.plan import Plan, read_plan

PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("results/**/README.md"),
]


def page(name):
    return (ROOT / name).read_text()


def blocks(text, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def flags_of(command):
    return {
        name
        for option in command.get_params(click.Context(command))
        for name in (*option.opts, *option.secondary_opts)
        if name.startswith("--") and name not in ("--help", "--verbose")
    }


def test_the_reference_has_each_flag_under_its_command_and_no_other():
    listed = {name: set() for name in main.commands}
    for section in page("docs/flags.md").split("\n## ")[1:]:
        first_cells = "".join(re.findall(r"^\| (.*?) \|", section, re.M))
        for name in section.partition("\n")[0].split(", "):
            listed[name] |= set(re.findall(r"`(--[\w-]+)", first_cells))
    assert listed == {name: flags_of(command) for name, command in main.commands.items()}
    assert set(re.findall(r"^\| `([a-z]+)[ `]", page("docs/commands.md"), re.M)) == set(main.commands)


def tables_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return [annotation]
    return [table for inner in typing.get_args(annotation) for table in tables_in(inner)]


def test_the_reference_has_each_key_of_a_plan_and_no_other():
    keys = {
        f"{table.encode_name}.{key.encode_name}"
        for table in msgspec.structs.fields(Plan)
        for struct in tables_in(table.type)
        for key in msgspec.structs.fields(struct)
    }
    listed = set()
    for cell in re.findall(r"^\| (`\w+\.\w+`.*?) \|", page("docs/plan.md"), re.M):
        table = cell[1:].partition(".")[0]
        listed |= {f"{table}.{key}" for key in re.findall(r"(\w+)`", cell)}
    # The two arms' tables are of one type, and the reference has each of its keys once.
    listed |= {key.replace("baseline.", "candidate.") for key in listed}
    listed |= {key.replace("candidate.", "baseline.") for key in listed}
    assert listed == keys


def test_the_api_page_names_all_that_is_exported():
    assert [name for name in paircard.__all__ if f"`{name}" not in page("docs/python.md")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere_and_examples_use_real_flags(path):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for name, words in re.findall(r"paircard (\w+)([^\n&|]*)", "".join(blocks(path.read_text()))):
        assert set(re.findall(r" (--[\w-]+)", words)) <= flags_of(main.commands[name])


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
    guide = page("docs/guide.md").partition("\n## A server in a container")[0]
    begin, *steps = blocks(guide)
    done = shell(begin)
    assert done.stdout + done.stderr == blocks(guide, "text")[0]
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


def test_the_card_in_the_guide_is_what_its_command_prints(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "results").symlink_to(ROOT / "results")
    printed = in_process(re.search(r"`(paircard rejudge results/.*?)`", page("docs/guide.md"))[1]).stdout

    def words(text):
        return [word for word in text.split() if word != "\\"]

    for line in blocks(page("docs/guide.md"), "text")[2].splitlines():
        if line.strip(".-"):
            assert " ".join(words(line)) in " ".join(words(printed))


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
