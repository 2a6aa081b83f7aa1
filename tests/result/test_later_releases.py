"""A saved result opens whole in every later release, whatever that release adds or corrects."""

import ast
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA, PAIR, ROOT, SMALL_LOAD, cli, read, snapshot, write

import paircard
from paircard.evidence import METHOD, Folder, write_json
from paircard.result import Analysis
from paircard.result.manifest import Manifest

OLD = DATA / "format-1"
SAVED = sorted(path.parent for path in DATA.glob("format-*/*/manifest.json"))
OF_TODAY = [folder for folder in SAVED if folder.name.endswith(f"-method-{METHOD}")]
SEALED = [folder for folder in SAVED if folder not in OF_TODAY]
PACKAGES = (
    "paircard",
    "loadgen/paircard_loadgen",
    "servers/paircard_servers",
    "workloads/paircard_workloads",
)
# It verifies the folders in its arguments, and draws no chart.
VERIFY = """
import sys
from paircard.cli import main
from paircard.result import Analysis

document = Analysis.document
Analysis.document = lambda analysis, brief=False, charts=False: document(analysis, brief)
for path in sys.argv[1:]:
    main(["verify", path], standalone_mode=False)
"""


def with_a_new_field_in_every_type(source):
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.ClassDef) and "msgspec.Struct" in map(ast.unparse, node.bases):
            node.body.append(ast.parse("added_later: int | None = None").body[0])
    return ast.unparse(tree)


def test_an_optional_field_in_every_saved_type_and_a_reworded_finding(tmp_path, simulate, fake_engine):
    pair, tuning, bench, later = (tmp_path / name for name in ("pair", "tuning", "bench", "later"))
    plan = f"{PAIR}{SMALL_LOAD}rounds = 2\nmax_rounds = 2\n"
    limits = "[goodput]\nttft_ms = 9000\nsearch_max = 1\n"
    cli("run", write(tmp_path / "plan.toml", plan + limits), "--out", pair)
    cli("tune", write(tmp_path / "tune.toml", plan), "--out", tuning)
    cli("bench", simulate(), "--out", bench, "--rate", 200, "--requests", 12, "--max-tokens", 4)
    for package in PACKAGES:
        shutil.copytree(ROOT / package, later / Path(package).name)
    for path in later.rglob("*.py"):
        if "msgspec.Struct" in path.read_text():
            write(path, with_a_new_field_in_every_type(path.read_text()))
    sentences = later / "paircard/verdict/gates/drafts.py"
    write(sentences, sentences.read_text().replace("The candidate made drafts.", "There were drafts."))
    folders = [pair, tuning, bench, *SEALED]
    output = subprocess.check_output([sys.executable, "-c", VERIFY, *folders], cwd=later, text=True)
    assert "added_later" in (later / "paircard/figures/capacity/of_arms.py").read_text()
    assert output.count(" verifies: ") == len(folders)
    assert output.count("But the sentences in card.json are not this version's") == 1


def test_a_fact_cannot_be_forged_and_a_changed_sentence_is_pointed_out(tmp_path):
    folder = tmp_path / "pair"
    cli("rejudge", OLD / "pair-method-3", "--out", folder)
    card = read(folder / "card.json")

    def verified(forged):
        write(folder / "card.json", json.dumps(forged))
        write_json(folder / "manifest.json", Manifest.of(Folder(folder)))
        return cli("verify", folder)

    result = verified(card | {"advice": "Deploy it."})
    assert result.exit_code == 0
    assert "Only its facts were verified" in result.stdout
    card["findings"][0]["facts"] = {"forged": 1}
    assert verified(card).exit_code == 1


def test_a_saved_result_of_today_s_method_is_recomputed():
    assert OF_TODAY
    for folder in OF_TODAY:
        result = cli("verify", folder)
        assert result.exit_code == 0, "A figure or a verdict has changed, so raise METHOD."
        assert "not recomputed" not in result.stdout


@pytest.mark.parametrize("folder", SEALED, ids=lambda path: path.name)
def test_an_older_result_is_checked_by_its_hashes_and_says_so(folder):
    result = cli("verify", folder)
    assert result.exit_code == 0
    assert "It was not recomputed" in result.stdout
    assert "paircard 0.1.0 (commit 31cc758)" in " ".join(result.stdout.split())


@pytest.mark.parametrize(
    "folder", [path for path in SEALED if "tuning" not in path.name], ids=lambda path: path.name
)
def test_an_older_result_loads_as_it_was_saved(folder):
    result = paircard.load(folder)
    files = Folder(folder)
    assert result.summary == read(folder / "summary.json")
    assert result.card == (read(folder / "card.json") if files.has("card.json") else None)
    assert len(result.records) == sum(files.read(name).count(b"\n") for name in files.names("records/"))


@pytest.mark.parametrize("name", ["tuning-method-2", "tuning-method-3"])
def test_an_older_tuning_loads_as_it_was_saved(name):
    assert paircard.TuneResult(OLD / name).tuning == read(OLD / name / "tune.json")


@pytest.mark.parametrize("name", ["pair", "bench-method-2", "private-method-3", "tuning-method-3"])
def test_a_changed_byte_in_any_file_of_an_older_result_is_caught(tmp_path, name):
    folder = shutil.copytree(OLD / name, tmp_path / name)
    for file in read(folder / "manifest.json")["files"]:
        original = (folder / file).read_bytes()
        middle = len(original) // 2
        (folder / file).write_bytes(
            original[:middle] + bytes([original[middle] ^ 1]) + original[middle + 1 :]
        )
        assert cli("verify", folder).exit_code == 1, file
        (folder / file).write_bytes(original)


def test_an_older_card_does_not_show_the_command_that_dropped_the_user_s_keys(tmp_path):
    folder = shutil.copytree(OLD / "tuning-method-3" / "confirm", tmp_path / "pair")
    assert "vllm serve" in (folder / "card.md").read_text()
    cli("report", folder)
    assert "vllm serve" not in (folder / "card.md").read_text()


def test_the_oldest_card_shows_its_hardware(tmp_path):
    """Its summary has none."""
    folder = shutil.copytree(OLD / "pair", tmp_path / "pair")
    card = read(folder / "card.json")
    card["hardware"]["gpus"] = ["NVIDIA H100 80GB HBM3"]
    write(folder / "card.json", json.dumps(card))
    assert "on 1 x NVIDIA H100 80GB HBM3" in repr(Analysis.saved(Folder(folder)).document())


def test_an_older_run_that_was_killed_is_closed_by_today_s_method(tmp_path):
    folder = shutil.copytree(OLD / "killed-method-3", tmp_path / "killed")
    assert cli("report", folder).exit_code == 0
    card = paircard.load(folder).card
    assert card["method"] == METHOD
    assert card["measured_by_method"] == 3
    assert card["complete"] is False


@pytest.mark.parametrize(
    ("command", "name", "plan", "out"),
    [
        ("run", "stopped-method-2", "plan.toml", ""),
        ("run", "killed-method-3", "plan.toml", ""),
        ("tune", "tuning-method-3", "plan.toml", ""),
        ("run", "tuning-method-3", "winner.toml", "confirm"),
    ],
)
def test_an_older_run_is_not_resumed_and_stays_as_it_is(tmp_path, command, name, plan, out):
    folder = shutil.copytree(OLD / name, tmp_path / name)
    before = snapshot(folder)
    result = cli(command, folder / plan, "--out", folder / out, "--resume")
    assert result.exit_code == 2
    assert "Resume it with paircard 0.1.0 (commit 31cc758)" in " ".join(result.stderr.split())
    assert snapshot(folder) == before
