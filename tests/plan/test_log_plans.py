"""Plans whose workload is a log, which is one load."""

import json

import pytest
from helpers import PAIR, cli, write

from paircard.plan import read_plan
from paircard_loadgen import InputError


@pytest.fixture
def log_plan(tmp_path):
    rows = [{"timestamp": 1.8e9 + second, "prompt": f"Count to {second}."} for second in range(200)]
    write(tmp_path / "log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    return lambda text: write(tmp_path / "plan.toml", f'{PAIR}[[workload]]\ntrace = "log.jsonl"\n{text}')


def test_limits_ask_for_no_search(log_plan):
    study, _ = read_plan(log_plan("[goodput]\nttft_ms = 500"))
    assert study.traffic.goodput.ttft_ms == 500
    assert study.traffic.search_limits is None


@pytest.mark.parametrize("line", ['search = "concurrency"', 'search = "rate"', "demand = 200"])
def test_a_search_that_is_asked_for_is_refused(log_plan, line):
    with pytest.raises(InputError, match="is one load"):
        read_plan(log_plan(f"[goodput]\nttft_ms = 500\n{line}"))


@pytest.mark.parametrize(("other", "adds_loads"), [("", False), ('[[workload]]\nname = "short"\n', True)])
def test_a_sweep_adds_no_loads_to_it(log_plan, fake_engine, other, adds_loads):
    result = cli("check", log_plan(f'{other}[load]\nconcurrency = "sweep"'))
    assert result.exit_code == 0, result.output
    assert ("that the sweep adds" in " ".join(result.output.split())) == adds_loads
