"""A sweep goes on until the server is full."""

import pytest
from helpers import PAIR, cli, lines, read, write
from runs import attach

from paircard.plan import read_plan, resolve_flags
from paircard_loadgen import InputError

pytestmark = pytest.mark.usefixtures("nominal_time")


@pytest.mark.parametrize(("batch_cost", "loads"), [(0.5, [1, 4, 16, 64]), (0.03, [1, 4, 16, 64, 256])])
def test_a_bench_goes_on_while_throughput_rises(tmp_path, simulate, batch_cost, loads):
    flags = ("--concurrency", "sweep", "--max-tokens", 2, "--requests", 1)
    result = cli("bench", simulate(batch_cost=batch_cost), "--out", tmp_path, *flags)
    summary = read(tmp_path / "summary.json")
    assert [cell["peak_in_flight"] for cell in summary["cells"]] == loads
    assert summary["sweeps"][0]["ended_by"] == "throughput"
    assert f"ended at {loads[-1]} concurrent requests, where the server is full" in result.stdout
    assert cli("verify", tmp_path).exit_code == 0


@pytest.mark.parametrize("other", [{"rate": 5}, {"max_rate": 5}])
def test_a_bench_s_sweep_cannot_be_held_to_a_rate(other):
    with pytest.raises(InputError, match="--concurrency sweep raises the load until the server is full"):
        resolve_flags({"concurrency": "sweep", **other})


def test_another_word_for_the_concurrency_is_shown_both_forms(tmp_path):
    with pytest.raises(InputError, match=r'load\.concurrency.*\[1, 8, 64\], or "sweep"'):
        read_plan(write(tmp_path / "plan.toml", f'{PAIR}[load]\nconcurrency = "sweeps"\n'))


SWEPT = """
[[workload]]
name = "short"
max_tokens = 5
[load]
concurrency = [1, 2]
sweep = true
steady = false
rounds = 2
max_rounds = 2
"""


def test_a_pair_adds_a_load_and_goes_on_with_it_after_a_stop(tmp_path, simulate):
    servers = attach(simulate(batch_cost=0.5), simulate(batch_cost=0.5, draft_tokens=3))
    plan = write(tmp_path / "plan.toml", PAIR + servers + SWEPT)
    out = tmp_path / "out"
    assert cli("run", plan, "--out", out, "--time-budget", 0.001).exit_code == 3
    assert read(out / "summary.json")["sweeps"][0]["ended_by"] == "unfinished"

    result = cli("run", plan, "--out", out, "--resume")
    played = [entry["place"] for entry in lines(out, "evidence/journal-*.jsonl") if entry["type"] == "played"]
    assert [cell["concurrency"] for cell in read(out / "card.json")["cells"]] == [1, 2, 8]
    assert [place["phase"] for place in played if place["concurrency"] == 8] == ["warmup"] * 2 + ["timed"] * 4
    assert "The sweep ended at 8 concurrent requests, where the server is full" in result.stdout
    assert cli("verify", out).exit_code == 0


def test_the_count_of_rounds_goes_on_when_a_load_is_added(tmp_path, simulate):
    servers = attach(simulate(batch_cost=0.5), simulate(batch_cost=0.5, draft_tokens=3))
    result = cli("run", write(tmp_path / "plan.toml", PAIR + servers + SWEPT), "--out", tmp_path / "out")
    assert "The timed rounds begin" not in result.stderr
    assert "1 of 3 rounds done" in result.stderr
    assert "Round 3 was the last" in result.stderr
