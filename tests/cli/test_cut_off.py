"""Commands that lose their reader or their disk, and flags that no one means."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA, cli, read
from runs import EXITS, attach, plan

from paircard.evidence import Folder, write_file


def unread(*words):
    """Runs a command whose output and errors go to a pipe that is closed."""
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing, "wb") as pipe:
        return subprocess.call([sys.executable, "-m", "paircard", *words], stdout=pipe, stderr=pipe)


def test_a_closed_pipe_changes_no_verdict(tmp_path, simulate):
    path, out = plan(tmp_path, attach(simulate(), simulate(draft_tokens=3))), tmp_path / "out"
    assert unread("run", path, "--out", out) == EXITS[read(out / "card.json")["verdict"]]
    assert read(out / "card.json")["complete"] is True
    assert unread("verify", out) == 0
    assert unread("--help") == 0


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("step", [0, 2])
def test_a_second_pack_finishes_the_first(tmp_path, simulate, monkeypatch, fault, whole, step):
    cli("bench", simulate(), "--out", tmp_path / "a", "--concurrency", 1, "--requests", 2, "--max-tokens", 2)
    cut, steps = shutil.copytree(tmp_path / "a", tmp_path / "b"), iter(range(99))

    def failing(path, blocks):
        last = next(steps) == step
        if whole or not last:
            write_file(path, blocks)
        if last:
            raise fault

    with monkeypatch.context() as patch:
        patch.setattr("paircard.result.sealing.write_file", failing)
        assert cli("pack", cut).exit_code in (4, 130)
    assert [cli(command, cut).exit_code for command in ("verify", "pack", "verify")] == [0, 0, 0]
    cli("pack", tmp_path / "a")
    assert read(cut / "manifest.json") == read(tmp_path / "a" / "manifest.json")


@pytest.mark.parametrize(
    ("words", "made"),
    [(["rejudge", "--set", "criteria.min_latency_speedup=1.2"], "card.json"), (["compare"], "compare.html")],
)
def test_a_killed_copy_leaves_no_half_result_and_can_be_made_again(tmp_path, words, made):
    words = [*words, DATA / "format-1" / "pair-method-3", "--out", tmp_path]
    dying = "import os, pathlib, paircard.cli as c; pathlib.Path.replace = lambda *_: os._exit(9); c.main()"
    assert subprocess.call([sys.executable, "-c", dying, *words]) == 9
    assert (Folder(tmp_path).files(), len(list(tmp_path.glob(".*")))) == ([], 1)
    assert cli(*words).exit_code in (0, 1, 3)
    assert (tmp_path / made).exists()
    assert list(tmp_path.glob(".*")) == []


def test_pack_compresses_the_logs_of_a_tunings_servers(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "tuning-method-2", tmp_path / "tuning")
    logs = {path: path.read_bytes() for path in folder.rglob("server.log")}
    assert [cli(command, folder).exit_code for command in ("pack", "verify")] == [0, 0]
    assert logs
    assert not any(map(Path.exists, logs))
    assert {path: gzip.decompress(path.with_suffix(".log.gz").read_bytes()) for path in logs} == logs


def test_a_half_packed_folder_hides_no_change(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "pair", tmp_path / "pair")
    (folder / "requests.jsonl").write_text("")
    assert cli("verify", folder).exit_code == 1


def test_a_label_that_is_no_text(tmp_path, simulate):
    result = cli("bench", simulate(), "--out", tmp_path / "out", "--label", "caf\udce9")
    assert result.exit_code == 2
    assert "not UTF-8" in result.stderr
    assert not (tmp_path / "out").exists()


def test_more_requests_than_can_be_counted(tmp_path, simulate):
    result = cli("bench", simulate(), "--out", tmp_path / "out", "--requests", 10**20, "--duration", 0.1)
    assert result.exit_code == 2
    assert "--requests" in result.stderr


def test_a_criterion_that_is_all_but_zero(tmp_path):
    result = cli("check", plan(tmp_path, "[criteria]\nmin_latency_speedup = 1e-320\n"))
    assert result.exit_code == 2
    assert "criteria.min_latency_speedup" in result.stderr
