"""Small cells that play their heavy cell's prompts, from end to end on attached simulators."""

import pytest
from helpers import PAIR, cli, lines, read, write
from runs import attach, simulated

LOAD = """
[load]
concurrency = [1, 8]
max_rounds = 3
[[workload]]
name = "short"
max_tokens = 24
requests = [3, 12]
"""


@pytest.mark.parametrize(("temperature", "borrowed"), [(0, 9), (0.7, 0)])
def test_only_greedy_requests_are_borrowed(tmp_path, serve, nominal_time, temperature, borrowed):
    servers = attach(serve(simulated()), serve(simulated(draft_tokens=3, acceptance=0.6, draft_cost=0)))
    plan = write(tmp_path / "plan.toml", f"{PAIR}{servers}[sampling]\ntemperature = {temperature}\n{LOAD}")
    cli("run", plan, "--out", out := tmp_path / "out")
    timed = [record for record in lines(out, "records/candidate*") if record["phase"] == "timed"]
    light, heavy = ({each["request"] for each in timed if each["concurrency"] == slots} for slots in (1, 8))
    assert len(light) == 9
    assert len(light & heavy) == borrowed
    findings = read(out / "card.json")["cells"][0]["findings"]
    assert "prompt_luck" in [finding["code"] for finding in findings]
    assert cli("verify", out).exit_code == 0
