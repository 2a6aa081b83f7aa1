"""The smaller rounds with which a pair begins: which plans get them, and that a run plays them."""

from collections import Counter

import pytest
from brief_loads import ANSWERS, bias
from helpers import PAIR, cli, lines, read, write
from runs import attach

from paircard.plan import read_plan
from paircard.verdict import planned_analyses
from paircard_loadgen import InputError

SHORT = '[[workload]]\nname = "short"\n'
LONG = '[[workload]]\nname = "long"\n'


def planned(tmp_path, more=""):
    return read_plan(write(tmp_path / "plan.toml", PAIR + more))[0]


def first_round(study, placement="swap"):
    is_opening = planned_analyses(study, placement).is_opening(0)
    return [study.traffic.requests_in_round(cell, is_opening) for cell in study.traffic.cells]


@pytest.mark.parametrize(
    ("more", "requests"),
    [
        ("", [1, 8, 128, 1, 4, 32]),
        ("[criteria]\nlaunch_allowance = 0.05\n", [1, 8, 128, 1, 4, 32]),
        (f"{SHORT}{LONG}prompt_tokens = 2000\n", [1, 8, 128, 1, 8, 64]),
        (f"{SHORT}{LONG}requests = [2, 8, 64]\n", [1, 8, 128, 2, 8, 64]),
    ],
)
def test_a_cell_opens_with_fewer_requests_where_that_will_do(tmp_path, more, requests):
    assert first_round(planned(tmp_path, more)) == requests


@pytest.mark.parametrize(
    ("more", "placement"),
    [
        (LONG, "swap"),  # Three smaller rounds would have too few requests to win.
        ("[load]\nconcurrency = [64]\n", "swap"),
        ("[load]\nsteady = false\n", "swap"),
        ("[load]\nlaunches = 3\n", "swap"),
        ("", "alternate"),
        (attach("http://127.0.0.1:1", "http://127.0.0.1:2"), "attached"),
        ("[criteria]\nlaunch_allowance = 0.0\n", "swap"),
        ("[criteria]\nlaunch_allowance = 0.01\n", "swap"),
        ("[criteria]\nmax_p99_latency_ms = 900\n", "swap"),
        ("[criteria]\nmax_p99_ttft_ms = 900\n", "swap"),
    ],
)
def test_other_plans_have_rounds_of_one_size(tmp_path, more, placement):
    study = planned(tmp_path, more)
    assert planned_analyses(study, placement).opening_rounds == 0
    assert first_round(study, placement) == list(map(study.traffic.requests_per_round, study.traffic.cells))


def test_a_vague_win_may_play_as_many_requests_as_without_an_opening(tmp_path):
    study = planned(tmp_path)
    analyses, cell = planned_analyses(study, "swap"), study.traffic.cells[-1]
    rounds = range(analyses.last_sharpening_round)
    sizes = [study.traffic.requests_in_round(cell, analyses.is_opening(done)) for done in rounds]
    assert sizes == [32] * 4 + [64] * 5


def test_a_plan_cannot_set_them(tmp_path):
    with pytest.raises(InputError, match=r"opening_requests is no setting\. Set requests instead"):
        planned(tmp_path, f"{SHORT}opening_requests = [1, 2, 3]\n")


def test_a_run_goes_on_from_the_opening_to_the_full_size(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setattr("paircard.verdict.stopping._SHARP", 1.0)  # No win is sharp enough to stop.
    load = "[load]\nconcurrency = [1, 68]\nmax_rounds = 5\n[sampling]\ntemperature = 0.0\n"
    plan = write(tmp_path / "plan.toml", f"{PAIR}{load}{SHORT}max_tokens = 12\n")
    cli("run", plan, "--out", out := tmp_path / "out")
    timed = [record for record in lines(out, "records/baseline*") if record["phase"] == "timed"]
    light = [record for record in timed if record["concurrency"] == 1]
    assert list(Counter(record["round"] for record in light).values()) == [1, 1, 1, 1, 4]
    assert len({record["request"] for record in light}) == len(light)
    assert read(out / "card.json")["cells"][0]["rounds"] == 5
    assert cli("verify", out).exit_code == 0


@pytest.mark.parametrize("answers", ["Drawn limits", "One limit"])
def test_half_a_wave_gives_the_speed_up_of_an_endless_load_sooner(answers):
    half, whole = (bias(ANSWERS[answers], 64, slots=8, judged=judged, loads=60) for judged in (4, 8))
    assert half.speedup == pytest.approx(1, abs=0.03)
    assert half.length < 0.85 * whole.length
