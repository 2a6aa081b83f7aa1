"""A new measure takes one row of the table."""

import csv
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from helpers import DATA, ROOT, cli, read

from paircard.figures import MEASURES, Spread, Summary

NEW_ROW = """
    longest_latency_ms: Annotated[
        float | None,
        Measure(
            name="longest latency",
            unit="ms",
            lower_is_better=True,
            formula=lambda sample: max((record.latency_ms for record in sample.replies), default=None),
            main_key="longest_latency_ms",
            judged=True,
        ),
    ] = None
"""
COMMANDS = """
import paircard.cli

for command in (
    "verify pair",
    "verify bench",
    "report bench",
    "report comparison",
    "rejudge pair --out later",
    "compare later later --out later-comparison",
):
    try:
        paircard.cli.main(command.split())
    except SystemExit as end:
        assert end.code in ((0, 1, 3) if "rejudge" in command else (0,)), command
"""


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_a_new_row_is_in_every_file_and_older_results_still_verify(simulate, tmp_path):
    cli("rejudge", DATA / "format-1" / "pair-method-3", "--out", tmp_path / "pair")
    cli(
        "bench",
        simulate(),
        "--out",
        tmp_path / "bench",
        "--concurrency",
        1,
        "--requests",
        6,
        "--max-tokens",
        2,
    )
    cli("compare", tmp_path / "bench", "--out", tmp_path / "comparison")
    assert read(tmp_path / "bench/summary.json")["cells"][0]["intervals"] != {}
    table = shutil.copytree(ROOT / "paircard", tmp_path / "paircard") / "figures/measures.py"
    table.write_text(table.read_text().replace("\n\ndef _row(", f"{NEW_ROW}\n\ndef _row("))

    printed = subprocess.check_output([sys.executable, "-c", COMMANDS], cwd=tmp_path, text=True)

    assert printed.count(" verifies: ") == 2
    assert "not recomputed" not in printed
    assert "Longest latency" in printed
    cell = read(tmp_path / "later/summary.json")["cells"][0]
    longest = cell["longest_latency_ms"]
    assert longest >= cell["latency_ms"]["p99"]
    line = rows(tmp_path / "later/summary.csv")[0]
    assert list(line) == [*rows(tmp_path / "pair/summary.csv")[0], "longest_latency_ms"]
    assert float(line["longest_latency_ms"]) == round(longest, 3)
    assert "| Longest latency |" in (tmp_path / "later/card.md").read_text()
    assert f'data-name="Longest latency">{longest:,.1f}<' in (tmp_path / "later/report.html").read_text()
    assert float(rows(tmp_path / "later-comparison/compare.csv")[1]["longest_latency_ms_ratio"]) == 1
    # In what was saved before the measure existed, it is unknown.
    assert 'data-name="Longest latency">unknown<' in (tmp_path / "bench/report.html").read_text()
    assert rows(tmp_path / "comparison/compare.csv")[0]["longest_latency_ms"] == ""


def test_every_measure_is_optional_in_the_schema_of_a_summary():
    cell = msgspec.json.schema(Summary)["$defs"]["CellSummary"]
    assert MEASURES.keys() <= cell["properties"].keys() - set(cell["required"])


def test_a_spread_has_the_percentiles_that_its_fields_name():
    values = [3.0, 1.0, 40.0, 7.5, 2.0]
    spread = Spread.of([*values, None])
    assert spread.mean == pytest.approx(np.mean(values))
    for name in Spread.__struct_fields__[1:]:
        assert getattr(spread, name) == pytest.approx(np.percentile(values, int(name[1:])))
