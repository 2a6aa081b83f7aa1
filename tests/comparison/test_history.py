"""`compare --history`."""

import json
import math
import re
import shlex

import pytest
import yaml
from benches import GATE, bench_writer, load
from helpers import DATA, ROOT, cli, read, snapshot

import paircard
from paircard.cli import main
from paircard.comparison.history.moves import Scatter, Term, clearest_rise, fit_moves
from paircard.evidence import Declared
from paircard_loadgen import Settings


@pytest.fixture
def nights(tmp_path):
    """Writes a bench for each day, from its latency in ms or its keywords. Later ones have earlier names."""
    bench = bench_writer(tmp_path / "all")

    def write(*days):
        return [
            bench(f"r{99 - day}", created=f"2026-03-{day + 1:02}T02:00:00+00:00", **fields)
            for day, each in enumerate(days)
            for fields in [each if isinstance(each, dict) else {"ms": each}]
        ]

    return write


def history(*arguments):
    result = cli("compare", "--history", GATE, "--json", *arguments)
    return result.exit_code, json.loads(result.stdout)


def fit(values, expected=0.025):
    wobbly = [math.log(value) + 0.01 * (-1) ** place for place, value in enumerate(values)]
    return fit_moves(wobbly, Scatter(expected, least=0.02), alpha=0.005)


@pytest.mark.parametrize(
    ("values", "terms", "since"),
    [
        ([1] * 12, [], None),
        ([1, 1.5], [Term("step", 0, 1)], 0),
        ([1] * 5 + [1.2] * 5, [Term("step", 4, 5)], 4),
        ([1] * 5 + [0.8] * 5, [Term("step", 4, 5)], None),
        ([1] * 5 + [1.4] * 4 + [1] * 3, [Term("step", 4, 5), Term("step", 8, 9)], None),
        ([1] * 4 + [0.7] * 4 + [0.9] * 4, [Term("step", 3, 4), Term("step", 7, 8)], 7),
        ([1, 1, 3, 1, 1, 1, 1, 1, 1.3, 1.3], [Term("outlier", 1, 2), Term("step", 7, 8)], 7),
        ([1, 1, 0.5, 1, 1], [Term("outlier", 1, 2)], None),
        ([1, *(1.02**day for day in range(12))], [Term("drift", 1, 12)], 1),
    ],
)
def test_moves_are_found_where_they_are(values, terms, since):
    fitted = fit(values)
    rise = clearest_rise(fitted)
    assert fitted.terms == terms
    assert (rise.since if rise else None) == since


def test_a_series_with_no_word_on_its_noise_needs_five_values():
    assert fit([1, 1, 1, 2], expected=None).terms == []
    assert fit([1, 1, 1, 1, 2], expected=None).terms == [Term("step", 3, 4)]


def test_a_step_is_dated_with_what_changed_then(nights, tmp_path):
    paths = nights(100, 101, 100, *[{"ms": 130, "engine_version": "2"}] * 2)
    status, comparison = history(
        *sorted(paths), "--out", out := tmp_path / "out", "--summary", tmp_path / "s.md"
    )
    assert status == 1
    assert [result["name"] for result in comparison["results"]] == [path.name for path in paths]
    assert comparison["answer"][0].startswith(
        "Between r97 (2026-03-03) and r96 (2026-03-04), mean latency rose 30% on short at 1, and 3 other"
    )
    assert comparison["answer"][0].endswith("What changed then: v1 to v2.")
    assert "**REGRESSION" in (tmp_path / "s.md").read_text()
    assert len((out / "compare.csv").read_text().splitlines()) == 6
    assert (out / "compare.html").read_text().count("<svg") == 4
    rendered = snapshot(out)
    assert cli("report", out).exit_code == 0
    assert snapshot(out) == rendered
    assert paircard.compare(tmp_path / "all", history=True, fail_on_regression=True).comparison == comparison


def test_a_drift_fails_though_no_two_neighbours_do(nights):
    paths = nights(*(100 * 1.025**day for day in range(9)))
    status, comparison = history(*paths)
    assert cli("compare", *paths[-2:], GATE).exit_code == 0
    assert status == 1
    assert comparison["answer"][0].startswith(
        "In a slow drift from about r99 (2026-03-01) to r91 (2026-03-09)"
    )


@pytest.mark.parametrize(
    ("days", "status", "words"),
    [
        ([100], 3, "no history yet"),
        ([100, 101, 99], 0, "No figure is shown to have moved in these 3 results"),
        ([100, 100, 60], 0, "mean latency fell 40%"),
        ([100, 200, 100, 100], 0, "No figure is shown to have moved"),
        ([100, 100, {"failed": 1}], 1, "in the earlier results 0 of 24"),
        ([100, {"end": "interrupted"}], 3, "short at 1: partial"),
        ([{"ms": 50, "end": "interrupted"}, 100, 100], 0, "Left out: r99: partial"),
        ([{"ms": 50, "max_tokens": 9}, 100, 100], 0, "r99: NOT comparable with the last, in max_tokens"),
        ([100, 100, {"settings": Settings("other")}], 3, "r98: NOT comparable with the last, in model"),
        ([{"ms": 50, "simulated": True}, 100, 100], 0, "r99: SIMULATED, and the last is real"),
        ([{"simulated": True}] * 2, 3, "add --rehearse"),
        ([{"concurrency": [1, 2]}, 100], 3, "r98 lacks short at 2"),
        ([{"requests": [4]}] * 3, 3, "too few results or requests"),
        ([{"gpus": ["A"]}, {"gpus": ["B"]}], 0, "ran on different GPUs (A, B)"),
    ],
)
def test_the_gate_of_a_history(nights, days, status, words):
    result = cli("compare", "--history", *nights(*days), GATE)
    assert result.exit_code == status, result.output
    assert words in " ".join(result.output.split())


def test_one_stall_in_the_last_result_is_no_step(nights):
    stalled = {"records": lambda ids: load([100] * 11 + [900], 1, ids)}
    status, comparison = history(*nights(*[100] * 7, stalled))
    assert status == 0
    assert "mean latency is 1.65x" in comparison["gate"]["doubts"][0]


def test_a_result_that_is_named_twice_counts_once(nights):
    (path,) = nights({"declared": Declared("<b>")})
    status, comparison = history(path, path)
    assert status == 3
    assert "the same measurement as" in comparison["answer"][1]


def test_bad_input(nights, tmp_path):
    paths = nights(100, 100)
    assert (
        "sglang.jsonl has no date"
        in cli("compare", "--history", *paths, DATA / "peers" / "sglang.jsonl").stderr
    )
    assert "--price is for results side by side" in cli("compare", "--history", *paths, "--price", 2).stderr
    cli("compare", "--history", *paths, "--out", tmp_path / "out")
    saved = read(tmp_path / "out" / "compare.json")
    saved["history"]["series"][0]["places"] = [0, 7]
    (tmp_path / "out" / "compare.json").write_text(json.dumps(saved))
    assert "is damaged" in cli("report", tmp_path / "out").stderr


def test_the_workflows_commands_are_taken():
    steps = yaml.safe_load((ROOT / "docs" / "workflow.yml").read_text())["jobs"]["speed"]["steps"]
    scripts = "\n".join(step.get("run", "") for step in steps).replace("\\\n", "")
    commands = [shlex.split(line) for line in re.findall(r"^\s*paircard (.*)", scripts, re.M)]
    contexts = [main.commands[name].make_context(name, words) for name, *words in commands]
    assert [context.info_name for context in contexts] == ["bench", "compare"]
    assert contexts[1].params["history"]
