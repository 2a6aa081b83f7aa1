"""`rejudge`: saved evidence under other criteria."""

import pytest
from helpers import DATA, ROOT, cli, read, snapshot

from paircard.evidence import METHOD

PAIR = DATA / "format-1" / "pair-method-3"
OLDER = DATA / "format-1" / "pair"


def rejudged(source, out, *settings):
    return cli("rejudge", source, "--out", out, *(f"--set={setting}" for setting in settings))


def test_other_decisive_cells_give_another_verdict_and_say_so(tmp_path):
    before = snapshot(PAIR)
    out = tmp_path / "out"
    result = rejudged(PAIR, out, "workload.decisive=1", "workload.long.decisive=[]")
    old = read(PAIR / "card.json")
    new = read(out / "card.json")
    assert result.exit_code == 0
    assert old["verdict"] == "reject"
    assert new["verdict"] == "accept"
    assert new["criteria_declared_first"] is False
    assert new["method"] == METHOD
    assert [cell["latency_speedup"]["value"] for cell in new["cells"]] == [
        pytest.approx(cell["latency_speedup"]["value"]) for cell in old["cells"]
    ]
    for text in (result.stdout, (out / "card.md").read_text(), (out / "report.html").read_text()):
        assert "chosen after the measurement" in " ".join(text.split())
    assert cli("verify", out).exit_code == 0
    assert snapshot(PAIR) == before


@pytest.mark.parametrize(("gpu", "later_ms"), [("h100", 52), ("h200", 74)])
def test_the_stand_in_of_method_3_is_accepted_by_today_s_defaults(tmp_path, gpu, later_ms):
    result = rejudged(ROOT / "results" / f"{gpu}-stand-in-14b", tmp_path)
    card = read(tmp_path / "card.json")
    assert result.exit_code == 0
    assert card["verdict"] == "accept"
    assert f"a first token up to {later_ms} ms later" in card["advice"]
    assert card["method"] == METHOD
    assert card["measured_by_method"] == 3
    assert card["criteria_declared_first"] is True


@pytest.mark.parametrize(
    ("setting", "verdict"),
    [("criteria.max_p99_ttft_ms=500", "accept"), ("criteria.ttft_slack_ms=20", "reject")],
)
def test_a_real_card_under_a_stated_limit_on_ttft(tmp_path, setting, verdict):
    rejudged(ROOT / "results" / "h200-stand-in-14b", tmp_path, setting)
    assert read(tmp_path / "card.json")["verdict"] == verdict


def test_stated_criteria_stay_and_the_others_get_today_s_defaults(tmp_path):
    rejudged(DATA / "format-1" / "rejudged-method-3", tmp_path / "stated")
    criteria = read(tmp_path / "stated" / "card.json")["criteria"]
    assert criteria["ttft_slack_ms"] == 30
    assert criteria["min_latency_speedup"] == 1.01
    rejudged(OLDER, tmp_path / "unstated")
    assert read(OLDER / "card.json")["criteria"]["ttft_slack_ms"] == 10
    assert read(tmp_path / "unstated" / "card.json")["criteria"]["ttft_slack_ms"] == 250


@pytest.mark.parametrize(
    ("name", "lacking"),
    [
        ("pair", {"served_sampling", "steady_loads"}),
        ("private-method-3", {"served_sampling", "private_markers"}),
        ("rejudged-method-3", {"greedy_answers"}),
    ],
)
def test_a_gate_that_lacks_its_evidence_says_so(tmp_path, name, lacking):
    rejudged(DATA / "format-1" / name, tmp_path)
    card = read(tmp_path / "card.json")
    assert card["complete"]
    notes = [finding for finding in card["findings"] if finding["code"] == "not_recorded"]
    assert {note["facts"]["case"] for note in notes} == lacking | {"scores"}


def test_settings_add_up_over_several_steps(tmp_path):
    rejudged(PAIR, tmp_path / "first", "workload.decisive=1")
    assert rejudged(tmp_path / "first", tmp_path / "second", "criteria.min_latency_speedup=9").exit_code == 1
    card = read(tmp_path / "second" / "card.json")
    assert card["rejudged_with"] == ["workload.decisive=1", "criteria.min_latency_speedup=9"]
    assert {cell["concurrency"] for cell in card["cells"] if cell["decisive"]} == {1}


@pytest.mark.parametrize(
    ("source", "setting", "words"),
    [
        (PAIR, "load.rounds=3", "without measuring again"),
        (PAIR, "criteria.ttft_slack=3", "criteria.ttft_slack_ms"),
        (PAIR, "ttft_slak_ms=3", "The nearest such key is criteria.ttft_slack_ms."),
        (PAIR, "bogus=1", "again. Those are criteria."),
        (PAIR, "criteria.bogus=1", "again. Those are criteria."),
        (PAIR, "criteria.ttft_slack_ms", "has no value"),
        (PAIR, "criteria.ttft_slack_ms=much", "'much' is no value"),
        (PAIR, "criteria.ttft_slack_ms=-1", "ttft_slack_ms"),
        (PAIR, "workload.decisive=7", "decisive"),
        (PAIR, "workload.mine.decisive=1", "no workload mine"),
        (DATA / "format-1" / "bench", "criteria.ttft_slack_ms=1", "holds a bench"),
    ],
)
def test_bad_settings_write_nothing(tmp_path, source, setting, words):
    result = rejudged(source, tmp_path / "out", setting)
    assert result.exit_code == 2
    assert words in result.stderr
    assert not (tmp_path / "out").exists()
