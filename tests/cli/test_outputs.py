"""--summary and --json."""

import json
import shutil

import pytest
from helpers import DATA, ROOT, cli, read, write
from markdown_it import MarkdownIt
from runs import EXITS, attach, plan

from paircard.evidence import Folder
from paircard.report import Bullets, Code, Document, Paragraph, Table, digest
from paircard.result import Analysis
from paircard.tuning import TuningResult

BENCH = ROOT / "tests" / "data" / "format-2" / "bench-method-4"


def rendered(markdown):
    return MarkdownIt("commonmark").enable("table").render(markdown)


def test_a_run_prints_its_card_alone_and_keeps_its_exit_code(tmp_path, simulate, nominal_time):
    path = plan(tmp_path, attach(simulate(), simulate(draft_tokens=3)))
    summary = tmp_path / "new" / "summary.md"
    result = cli("run", path, "--out", tmp_path / "out", "--json", "--summary", summary)
    card = read(tmp_path / "out" / "card.json")
    assert json.loads(result.stdout) == card
    assert result.exit_code == EXITS[card["verdict"]]
    assert "SIMULATED" in summary.read_text().splitlines()[0]
    assert "<table>" in rendered(summary.read_text())
    assert str(tmp_path) not in summary.read_text()


def test_a_comparison_prints_its_json_and_leads_its_summary_with_the_gate(tmp_path):
    flags = ["--out", tmp_path / "out", "--fail-on-regression", "--json", "--summary", tmp_path / "s.md"]
    result = cli("compare", BENCH, BENCH, *flags)
    assert result.exit_code == 3
    assert json.loads(result.stdout) == read(tmp_path / "out" / "compare.json")
    assert "**Cannot tell" in (tmp_path / "s.md").read_text()


def test_a_published_card_and_a_tuning_keep_their_answers():
    pair = Analysis.saved(Folder(ROOT / "results" / "h200-stand-in-14b"))
    tuning = TuningResult.saved(Folder(DATA / "h100-tuning"))
    summary = digest(pair.summary_document())
    assert summary.startswith(f"### {pair.card.verdict.capitalize()}: ")
    assert "**74 ms** later first token" in summary
    assert "| long at 64 | accept |" in summary
    assert digest(tuning.summary_document()).startswith("### Tuning: deploy ngram")


@pytest.mark.parametrize("rows", [1, 5, 200])
@pytest.mark.parametrize("code_lines", [1, 30])
def test_a_summary_has_at_most_twenty_lines(rows, code_lines):
    table = Table(["a", "b"], [["1", "2"]] * rows)
    blocks = [Paragraph("The\nanswer."), Code("x\n" * code_lines), table, Bullets(["why"] * rows)]
    summary = digest(Document("Title", blocks))
    assert len(summary.splitlines()) <= 20
    assert "The answer." in summary
    assert summary.count("```") % 2 == 0


def test_what_is_left_out_is_counted():
    summary = digest(Document("Title", [Table(["a"], [["row"]] * 50)]))
    assert f"And {50 - summary.count('| row |')} more" in summary


def test_text_stays_text():
    text = "<img src=x> [a](b) **c** | `d` @team #12 https://example.com www.example.com\n# e"
    summary = digest(Document(text, [Paragraph(text), Table([text], [[text]]), Bullets([text])]), text)
    page = rendered(summary)
    shown = text.replace("\n", " ").replace("<", "&lt;").replace(">", "&gt;")
    assert page.replace("\u200b", "").count(shown) == 6
    for live in ("@team", "#12"):
        assert live not in page
    for link in ("https://", "www."):
        assert link not in summary


def test_a_summary_replaces_an_earlier_one_and_follows_other_text(tmp_path, monkeypatch):
    def summaries_after(path, runs):
        for _ in range(runs):
            cli("compare", BENCH, "--summary", path)
        return rendered(path.read_text()).count("<h3>")

    notes = write(tmp_path / "notes.md", "My notes")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(write(tmp_path / "step_summary_1", "")))
    assert summaries_after(tmp_path / "own.md", 2) == 1
    assert summaries_after(tmp_path / "step_summary_1", 2) == 2
    assert summaries_after(notes, 1) == 1
    assert notes.read_text().startswith("My notes\n\n")


def test_an_earlier_summary_does_not_outlive_a_failure(tmp_path):
    cli("compare", BENCH, "--summary", tmp_path / "s.md")
    result = cli("compare", tmp_path / "missing", "--json", "--summary", tmp_path / "s.md")
    assert result.exit_code == 2
    assert result.stdout == ""
    assert (tmp_path / "s.md").read_text().startswith("### No result")


@pytest.mark.parametrize("command", ["run", "tune"])
@pytest.mark.parametrize(
    "name", ["", "plan.toml", "plan.toml/s.md", "out", "out/s.md", "old/s.md", "s" * 300]
)
def test_a_bad_path_is_refused_before_anything_else(tmp_path, command, name):
    shutil.copytree(BENCH, tmp_path / "old")
    path = write(tmp_path / "plan.toml", "not read")
    result = cli(command, path, "--out", tmp_path / "out", "--summary", tmp_path / name)
    assert result.exit_code == 2
    assert "--summary" in result.stderr
    assert sorted(entry.name for entry in tmp_path.iterdir()) == ["old", "plan.toml"]
    assert path.read_text() == "not read"


def test_a_bench_that_fails_still_gives_what_it_measured(tmp_path, simulate):
    flags = [
        "--concurrency",
        1,
        "--requests",
        2,
        "--timeout",
        0.5,
        "--max-tokens",
        200,
        "--ignore-eos",
        "--warmup",
        0,
        "--json",
    ]
    url = simulate(step_ms=20)
    result = cli("bench", url, "--out", tmp_path / "out", *flags, "--summary", tmp_path / "s.md")
    assert result.exit_code == 4
    assert json.loads(result.stdout) == read(tmp_path / "out" / "summary.json")
    assert "All 2 requests failed" in (tmp_path / "s.md").read_text()
