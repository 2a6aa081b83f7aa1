"""A comparison's folder is rendered again from compare.json alone."""

import json

import pytest
from benches import bench_writer
from helpers import cli, read, snapshot

from paircard.comparison import is_comparison, render_comparison
from paircard_loadgen import InputError


@pytest.fixture
def folder(tmp_path):
    bench = bench_writer(tmp_path)
    loads = {"concurrency": [1, 2], "requests": [12, 12]}
    paths = bench("a", **loads), bench("b", ms=50, failed=1, **loads)
    cli("compare", *paths, "--price", 2, "--goodput", "ttft:50", "--out", tmp_path / "out")
    return tmp_path / "out"


def test_only_a_comparison_is_one(folder):
    assert [path.name for path in folder.parent.iterdir() if is_comparison(path)] == ["out"]


def test_it_is_rendered_as_it_was_with_its_charts(folder):
    before = snapshot(folder)
    for suffix in ("csv", "md", "html"):
        (folder / f"compare.{suffix}").unlink()
    render_comparison(folder)
    assert snapshot(folder) == before
    assert (folder / "compare.html").read_text().count("<svg") == 4


def test_one_of_the_first_release_is_rendered(folder):
    saved = read(folder / "compare.json")
    first = {key: saved[key] for key in ("format", "results", "rows", "gate")}
    verdict = {"load": "short at 1", "latency_speedup": {"value": 2.0}, "verdict": "accept", "marks": []}
    first["results"][0]["setup"] |= {"verdict": "accept", "verdicts": [verdict]}
    (folder / "compare.json").write_text(json.dumps(first))
    render_comparison(folder)
    assert (folder / "compare.html").read_text().count("<svg") == 5


@pytest.mark.parametrize("latency", [-1, 1e-320, 1.7e308])
def test_an_absurd_figure_is_not_drawn(folder, latency):
    saved = read(folder / "compare.json")
    for row in saved["rows"]:
        row["figures"]["latency_mean_ms"] = latency
    (folder / "compare.json").write_text(json.dumps(saved))
    render_comparison(folder)
    assert (folder / "compare.html").read_text().count("<svg") == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text[:-9], "is damaged"),
        (lambda text: text.replace('"name": "b"', '"name": "c"'), "is damaged"),
        (lambda text: text.replace('"rows":', f'"x": {"[" * 10**5}{"]" * 10**5}, "rows":'), "is damaged"),
        (lambda text: text.replace('"format": ', '"format": 9'), "a later paircard"),
    ],
)
def test_one_that_cannot_be_read_is_left_as_it_is(folder, change, words):
    (folder / "compare.json").write_text(change((folder / "compare.json").read_text()))
    before = snapshot(folder)
    with pytest.raises(InputError, match=words):
        render_comparison(folder)
    assert snapshot(folder) == before
