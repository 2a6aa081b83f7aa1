"""`rejudge`: saved evidence under other criteria."""

import pytest
from helpers import DATA, ROOT, cli, read, snapshot

PAIR = DATA / "format-1" / "pair-method-3"
OLDER = DATA / "format-1" / "pair"


def rejudged(source, out, *settings):
    return cli("rejudge", source, "--out", out, *(f"--set={setting}" for setting in settings))


@pytest.mark.parametrize("source", [PAIR, OLDER])
def test_other_decisive_cells_give_another_verdict_and_say_so(tmp_path, source):
    before, out = snapshot(source), tmp_path / "out"
    settings = ["workload.decisive=1", "workload.long.decisive=[]"]
    result = rejudged(source, out, *settings)
    old, new = read(source / "card.json"), read(out / "card.json")
    assert (old["verdict"], new["verdict"], result.exit_code) == ("reject", "accept", 0)
    assert (new["criteria_declared_first"], new["method"]) == (False, old["method"])
    assert [cell["latency_speedup"] for cell in new["cells"]] == [
        pytest.approx(cell["latency_speedup"]) for cell in old["cells"]
    ]
    texts = (result.stdout, *((out / name).read_text() for name in ("card.md", "report.html")))
    assert all("chosen after the measurement" in " ".join(text.split()) for text in texts)
    assert (cli("verify", out).exit_code, snapshot(source)) == (0, before)


@pytest.mark.parametrize(("slack_ms", "verdict"), [(100, "accept"), (20, "reject")])
def test_a_real_cell_on_its_limit_is_decided_by_another_limit(tmp_path, slack_ms, verdict):
    source = ROOT / "results" / "h100-stand-in-14b"
    rejudged(source, tmp_path, f"criteria.ttft_slack_ms={slack_ms}")
    assert [read(folder / "card.json")["verdict"] for folder in (source, tmp_path)] == [
        "inconclusive",
        verdict,
    ]


def test_settings_add_up_over_several_steps(tmp_path):
    rejudged(PAIR, tmp_path / "one", "workload.decisive=1")
    assert rejudged(tmp_path / "one", tmp_path / "two", "criteria.min_latency_speedup=9").exit_code == 1
    card = read(tmp_path / "two" / "card.json")
    assert card["rejudged_with"] == ["workload.decisive=1", "criteria.min_latency_speedup=9"]
    assert {cell["concurrency"] for cell in card["cells"] if cell["decisive"]} == {1}


@pytest.mark.parametrize(
    ("source", "setting", "words"),
    [
        (PAIR, "load.rounds=3", "without measuring again"),
        (PAIR, "criteria.ttft_slack=3", "criteria.ttft_slack_ms"),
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
    assert (result.exit_code, words in result.stderr, (tmp_path / "out").exists()) == (2, True, False)
