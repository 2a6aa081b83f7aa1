"""What a later release may change without making a saved result look forged."""

import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import DATA, PAIR, ROOT, SMALL_LOAD, cli, read, write

import paircard
from paircard.evidence import Folder, write_json
from paircard.evidence.header import METHOD
from paircard.result import METHODS, Analysis
from paircard.result.differences import as_json
from paircard.result.integrity import Manifest

PACKAGES = (
    "paircard",
    "loadgen/paircard_loadgen",
    "servers/paircard_servers",
    "workloads/paircard_workloads",
)
CHANGES = [
    ("paircard/report/sentences.toml", "The client kept up.", "All was well with the client."),
    ("paircard/report/sentences.toml", "The speculation keys fit", "The keys suit"),
    (
        "paircard_loadgen/request.py",
        "    ignore_eos: bool = False\n",
        "    ignore_eos: bool = False\n    top_k: int = 0\n",
    ),
    (
        "paircard/plan/tables.py",
        "\n\n\nclass DiagnosisTable",
        "\n    max_cost: float = 9.0\n\n\nclass DiagnosisTable",
    ),
]
VERIFY = (
    "import sys, paircard.cli as c\nfor path in sys.argv[1:]: c.main(['verify', path], standalone_mode=False)"
)


def test_a_reworded_finding_and_a_new_optional_key(tmp_path, simulate):
    urls = f'[baseline]\nurl = "{simulate()}"\n[candidate]\nurl = "{simulate(draft_tokens=3)}"\n'
    plan = write(tmp_path / "plan.toml", f"{PAIR}{SMALL_LOAD}rounds = 1\nmax_rounds = 1\n{urls}")
    cli("run", plan, "--out", pair := tmp_path / "pair")
    cli("bench", simulate(), "--out", bench := tmp_path / "bench", "--concurrency", 1)
    assert "The speculation keys fit" in (pair / "card.json").read_text()
    later = tmp_path / "later"
    for package in PACKAGES:
        shutil.copytree(ROOT / package, later / Path(package).name)
    for name, old, new in CHANGES:
        text = (later / name).read_text()
        assert old in text
        write(later / name, text.replace(old, new))
    saved = [path.parent for path in DATA.glob("format-1/*/manifest.json")]
    said = subprocess.check_output([sys.executable, "-c", VERIFY, pair, bench, *saved], cwd=later, text=True)
    assert said.count(" verifies: ") == len(saved) + 2
    assert said.count("But the sentences in card.json are not this version's") == 2  # of method 3


def test_facts_cannot_be_forged_and_sentences_are_never_trusted(tmp_path):
    folder = shutil.copytree(DATA / "format-1" / "pair-method-3", tmp_path / "pair")
    card = read(folder / "card.json")

    def verified(forged):
        write(folder / "card.json", json.dumps(forged))
        write_json(folder / "manifest.json", Manifest.of(Folder(folder)))
        return cli("verify", folder)

    result = verified(card | {"headline": "Deploy it."})
    assert (result.exit_code, "Only its facts were verified" in result.stdout) == (0, True)
    assert paircard.load(folder).card["headline"] != "Deploy it."
    card["reasons"][0]["facts"] = {"forged": 1}
    assert verified(card).exit_code == 1


def test_the_current_method_saves_every_field():
    """A field that is added after its release is listed as optional too."""
    result = Analysis.of(Folder(DATA / "format-1" / "pair-method-3"))
    bench = Analysis.of(Folder(DATA / "format-1" / "bench-method-2")).summary
    for value in (result.card, result.summary, bench):
        assert as_json(METHODS[METHOD].saved(value)) == as_json(value)


@pytest.mark.parametrize("method", [1, 2])
def test_a_stopped_run_of_an_old_method_goes_on_under_it(tmp_path, simulate, method):
    out = shutil.copytree(DATA / "format-1" / "stopped-method-2", tmp_path / "out")
    assert paircard.load(out).card["complete"] is False
    # The servers of that run are gone, so the folder is pointed at two that are alike.
    plan, header = (out / "plan.toml").read_text(), (out / "run.json").read_text()
    for old, new in (("18801", simulate()), ("18802", simulate(draft_tokens=3))):
        plan, header = (text.replace(f"http://127.0.0.1:{old}", new) for text in (plan, header))
    changes = {"method": method, "plan_sha256": hashlib.sha256(plan.encode()).hexdigest()}
    write(out / "run.json", json.dumps(json.loads(header) | changes))
    (out / "manifest.json").unlink()
    cli("run", write(out / "plan.toml", plan), "--out", out, "--resume")
    card = read(out / "card.json")
    assert (card["method"], card["complete"], card["cells"][0]["rounds"]) == (method, True, 3)
    assert "facts" not in card["reasons"][0] and cli("verify", out).exit_code == 0
