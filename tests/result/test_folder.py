"""Saved results: they open in every release, and `verify` notices what was changed."""

import gzip
import hashlib
import json
import random
import shutil

import pytest
from helpers import DATA, ROOT, cli, read, snapshot, write

from paircard.evidence import Folder
from paircard.report import Bullets, Document, Paragraph, Table, to_html, to_markdown, to_terminal
from paircard.result import Analysis

SAVED = sorted(path.parent for place in (DATA, ROOT / "results") for path in place.rglob("manifest.json"))


@pytest.fixture
def folder(unpacked, tmp_path):
    return shutil.copytree(unpacked, tmp_path / "pair")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    """A pair that was judged by today's method, with no packed file."""
    copy = tmp_path_factory.mktemp("unpacked") / "pair"
    cli("rejudge", DATA / "format-1" / "pair", "--out", copy)
    for path in copy.rglob("*.gz"):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    rehash(copy)
    assert cli("verify", copy).exit_code == 0
    return copy


def rehash(folder):
    names = [name.removesuffix(".gz") for name in read(folder / "manifest.json")["files"]]
    files = {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}
    write(folder / "manifest.json", json.dumps({"format": 1, "files": files}))


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_saved_results_verify_and_render(path, tmp_path, draw_charts):
    assert cli("verify", path).exit_code == 0
    copy = shutil.copytree(path, tmp_path / "copy")
    (copy / "report.html").unlink()
    draw_charts()
    assert cli("report", copy).exit_code == 0
    assert (copy / "report.html").exists()
    assert (copy / "manifest.json").read_bytes() == (path / "manifest.json").read_bytes()


@pytest.mark.parametrize("rehashed", [False, True])
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("card.json", '"verdict": "', '"verdict": "not '),
        ("card.json", '"value": ', '"value": 1'),
        ("card.json", '"simulated": true', '"simulated": false'),
        ("card.json", '"min_latency_speedup": 1.05', '"min_latency_speedup": 0.5'),
        ("card.json", '"criteria":', '"gone":'),
        ("summary.json", '"p50": ', '"p50": 1'),
        ("run.json", '"min_latency_speedup": 1.05', '"min_latency_speedup": 0.5'),
        ("plan.toml", "rounds = 6", "rounds = 5"),
        ("records/candidate-01.jsonl", '"latency_ms":', '"latency_ms":1'),
        ("records/candidate-01.jsonl", '"text":"', '"text":"x'),
        ("records/candidate-01.jsonl", '"arm"', "broken"),
        ("requests.jsonl", "Repeat", "Recite"),
        ("evidence/journal-01.jsonl", '"wall_s":', '"wall_s":-'),
    ],
)
def test_a_change_is_caught(folder, name, old, new, rehashed):
    head, match, tail = (folder / name).read_text().rpartition(old)
    assert match
    write(folder / name, head + new + tail)
    if rehashed:
        rehash(folder)
    assert cli("verify", folder).exit_code == 1
    if not rehashed or not name.startswith(("card", "summary")):  # Only `verify` computes those two again.
        before = snapshot(folder)
        assert cli("report", folder).exit_code == 2
        assert cli("pack", folder).exit_code == 2
        assert snapshot(folder) == before


def test_missing_added_and_linked_files(folder, tmp_path):
    write(folder / "records" / "extra.jsonl", "")
    assert "extra.jsonl is not in the manifest" in cli("verify", folder).stdout
    (folder / "requests.jsonl").rename(tmp_path / "outside")
    assert "requests.jsonl is missing" in cli("verify", folder).stdout
    (folder / "requests.jsonl").symlink_to(tmp_path / "outside")
    assert "no file of this folder" in cli("verify", folder).stdout


def test_an_edited_rendering_is_pointed_out_and_renewed(folder):
    cli("report", folder)
    original = (folder / "card.md").read_text()
    write(folder / "card.md", "# Pair card: accept")
    assert "card.md is not what" in cli("verify", folder).stdout
    assert cli("report", folder).exit_code == 0
    assert (folder / "card.md").read_text() == original


def test_figures_do_not_depend_on_the_order_of_records(folder):
    before = Analysis.of(Folder(folder))
    for path in folder.glob("records/*"):
        records = path.read_text().splitlines(keepends=True)
        random.Random(0).shuffle(records)
        write(path, "".join(records))
    after = Analysis.of(Folder(folder))
    assert after.card.cells == before.card.cells
    assert after.summary.cells == before.summary.cells


def test_other_folders_and_newer_formats_are_refused(folder, tmp_path):
    assert "not a result folder" in cli("verify", tmp_path / "nowhere").stderr
    write(folder / "run.json", json.dumps(read(folder / "run.json") | {"format": 99}))
    rehash(folder)
    result = cli("verify", folder)
    assert result.exit_code == 2
    assert "Upgrade" in result.stderr


def test_text_stays_text(capsys):
    text = "<script>[a](b)|`c`\x1b[2J[red]x"
    document = Document(text, [Paragraph(text), Bullets([text]), Table([text], [[text]])])
    assert "<script>" not in to_html(document)
    assert to_markdown(document).count(r"&lt;script&gt;\[a\](b)\|\`c\` \[2J\[red\]x") == 5
    to_terminal(document)
    assert capsys.readouterr().out.count(text.replace("\x1b", " ")) >= 4
