"""What the commands pass on to the readers of files, and what they make of a comparison's folder."""

import json
import shutil

import pytest
from helpers import ROOT, cli

from paircard.plan import Workload
from paircard_loadgen import Sampling
from paircard_workloads import WholeSessions


@pytest.fixture
def comparison(tmp_path):
    return shutil.copytree(ROOT / "results" / "h100-against-h200", tmp_path / "comparison")


def test_report_renders_a_comparison(comparison):
    (comparison / "compare.html").unlink()
    assert cli("report", comparison).exit_code == 0
    assert (comparison / "compare.html").read_text().count("<svg") == 12


@pytest.mark.parametrize("command", ["verify", "pack"])
def test_a_comparison_has_no_records(comparison, command):
    result = cli(command, comparison)
    assert result.exit_code == 2
    assert "is a comparison, which holds no records" in result.stderr


def test_a_traces_stated_unit_and_block_are_used(tmp_path):
    rows = ({"timestamp": at, "input_length": 300, "output_length": 5, "hash_ids": [1]} for at in (0, 2))
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    trace = Workload(trace="t.jsonl", trace_unit="s", trace_block=300).read_trace(tmp_path)
    assert list(trace.seconds) == [0, 2]
    assert trace.block_tokens == 300


def test_a_conversation_keeps_its_rows_seed(tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps({"turns": ["a", "b"], "seed": 7}))
    prompts = Workload(file="a.jsonl", sessions=True).prompts("a", tmp_path, Sampling(), "chat", False)
    assert [request.seed for request in WholeSessions(prompts, 0, 0, 2, slots=1)] == [7, 7]
