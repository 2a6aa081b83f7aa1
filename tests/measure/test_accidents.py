"""A full disk, a kill at an awkward moment, and folders from strangers."""

import gzip
import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import DATA, cli, lines, read, snapshot, write
from runs import plan, survivors


@pytest.mark.parametrize("room", [600, 7000, 12000])
def test_a_full_disk_loses_nothing_and_resumes(tmp_path, fake_engine, room):
    path, out = plan(tmp_path, rounds=6), tmp_path / "out"
    code = f"import resource as r, paircard.cli as c; r.setrlimit(r.RLIMIT_FSIZE, ({room}, -1)); c.main()"
    argv = [sys.executable, "-c", code, "run", path, "--out", out]
    # The servers inherit the limit, and the bytecode that it cut short would break later tests.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    full = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert full.returncode == 4
    assert "free space" in full.stderr
    assert "Traceback" not in full.stderr
    assert not (out / "card.json").exists()
    kept = lines(out, "records/*")
    assert cli("run", path, "--out", out, "--resume").exit_code in (0, 1, 3)
    now = lines(out, "records/*")
    assert all(record in now for record in kept)
    assert {cell["requests"] for cell in read(out / "summary.json")["cells"]} == {12}
    assert cli("verify", out).exit_code == 0
    assert survivors(fake_engine) == []


@pytest.mark.parametrize("damage", ["packed", "cut"])
def test_resuming_a_run_with_nothing_left_to_do_keeps_it_whole(tmp_path, fake_engine, damage):
    path, out = plan(tmp_path), tmp_path / "out"
    cli("run", path, "--out", out)
    cells = read(out / "card.json")["cells"]
    if damage == "packed":
        cli("pack", out)
    else:
        (out / "manifest.json").unlink()
        os.truncate(journal := out / "evidence" / "journal-01.jsonl", journal.stat().st_size - 5)
    cli("run", path, "--out", out, "--resume")
    assert read(out / "card.json")["cells"] == cells
    assert cli("verify", out).exit_code == 0


def test_resume_never_starts_an_engine_that_only_the_folder_names(tmp_path, fake_engine):
    path, out = plan(tmp_path, rounds=6), tmp_path / "out"
    cli("run", path, "--out", out, "--time-budget", 0.01)
    program = write(tmp_path / "program", f"#!/bin/sh\ntouch {tmp_path}/ran\n")
    program.chmod(0o755)
    header = read(out / "run.json")
    header["study"]["arms"]["candidate"]["launch"]["python"] = str(program)
    write(out / "run.json", json.dumps(header))
    (out / "manifest.json").unlink()
    assert cli("run", path, "--out", out, "--resume").exit_code == 2
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def theirs(tmp_path):
    """Not sealed, so that no hash stands between a command and what is in it."""
    copy = shutil.copytree(DATA / "format-1" / "pair", tmp_path / "theirs")
    (copy / "manifest.json").unlink()
    return copy


def test_links_in_a_folder_are_never_written_through(tmp_path, theirs):
    (outside := tmp_path / "outside").mkdir()
    mine = write(outside / "mine", "mine")
    for name in ("report.html", ".report.html.partial", "card.json"):
        (theirs / name).unlink(missing_ok=True)
        (theirs / name).symlink_to(mine)
    assert cli("report", theirs).exit_code == 0
    assert snapshot(outside) == {mine: b"mine"}


@pytest.mark.parametrize("trap", ["bomb", "pipe", "nesting", "path", "nonsense"])
def test_a_crafted_folder_is_refused(tmp_path, theirs, trap):
    journal = theirs / "evidence" / "journal-01.jsonl.gz"
    text = gzip.decompress(journal.read_bytes())
    if trap == "pipe":
        os.mkfifo(theirs / "records" / "pipe.jsonl")
    elif trap == "bomb":
        journal.write_bytes(gzip.compress(b" " * 2**24) * 10)
    else:
        changes = {
            "nesting": (b'"gpus":[', b'"x":' + b"[" * 100_000),
            "path": (b'"arm":"baseline","engine', b'"arm":"../..","engine'),
            "nonsense": (b'"accepted":{"0":', b'"accepted":{"1":1e308,"2":1e308,"0":'),
        }
        assert changes[trap][0] in text
        journal.write_bytes(gzip.compress(text.replace(*changes[trap])))
    result = cli("report", theirs)
    assert result.exit_code == 2
    assert "Restore" in result.stderr
