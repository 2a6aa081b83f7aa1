"""`tune` on the stand-in for vLLM. benchmarks/studies/tune_cases.py measures how often it finds the best."""

import json
import shlex
import subprocess

import pytest
from helpers import checkpoint, cli, lines, read, snapshot, wait_for, write
from runs import PAIRCARD_IN_NOMINAL_TIME, survivors

from paircard.tuning.model import _predicted
from paircard.tuning.trials import CellTrial

PLAN = """
[target]
model = "target"
[[speculation]]
method = "draft_model"
model = ["draft", "foreign"]
num_speculative_tokens = [1, 3, 4]
[[speculation]]
method = "ngram"
num_speculative_tokens = [2, 3, 4]
[engine]
args = ["--max-model-len", "999"]
[load]
concurrency = [2]
rounds = 4
max_rounds = 8
[criteria]
ttft_slack_ms = 500
[[workload]]
name = "short"
max_tokens = 13
requests = 2
"""
HOPELESS = {"acceptance": 0.05, "draft_cost": 0.6}


@pytest.fixture
def tune(tmp_path, fake_engine, nominal_time, monkeypatch):
    checkpoint(tmp_path / "foreign", tokens=("x", "y", "z"))

    def run(*flags, text=PLAN, **paces):
        monkeypatch.setenv("FAKE_PACES", json.dumps({"all": {"step_ms": 1}, "ngram": HOPELESS} | paces))
        return cli("tune", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out", *flags)

    return run


def test_it_skips_the_hopeless_and_confirms_the_winner(tmp_path, tune, fake_engine):
    result, out = tune(draft={"longest": 3}), tmp_path / "out"
    tuning = read(out / "tune.json")
    statuses = [outlook["status"] for outlook in tuning["settings"]]
    assert statuses == ["skipped", "measured", "failed", *["failed"] * 3, "skipped", "skipped", "measured"]
    assert "vocab_mismatch" in tuning["settings"][3]["failure"]
    assert "out of memory" in tuning["settings"][2]["failure"]
    assert (result.exit_code, tuning["outcome"], tuning["holds_at"]) == (0, "deploy", ["2"])
    answer, _ = result.stdout.split("\nSearch\n")
    assert "deploy draft_model with" in answer.splitlines()[0]
    *words, config = shlex.split(next(line for line in answer.splitlines() if line.startswith("--")))
    assert words == ["--speculative-config"]
    assert json.loads(config) == {"method": "draft_model", "model": "draft", "num_speculative_tokens": 3}
    searched, confirmed = (
        {r["prompt"] for r in lines(out / part, "requests.jsonl") if r["id"] >= 0}
        for part in ("search", "confirm")
    )
    assert (len(searched), searched & confirmed, survivors(fake_engine)) == (14, set(), [])
    assert len(list(out.glob("search/evidence/baseline/*"))) == 1
    assert [cli(command, out).exit_code for command in ("pack", "report", "verify")] == [0, 0, 0]
    assert cli("verify", out / "confirm").exit_code == 0
    write(out / "tune.json", json.dumps(tuning | {"holds_at": ["2", "64"]}))
    assert cli("verify", out).exit_code == 1


def test_it_leaves_speculation_off(tmp_path, tune):
    result = tune(draft=HOPELESS)
    assert result.exit_code == 1
    assert "leave speculation off\n" in result.stdout
    assert "as fast at best" in result.stdout
    assert not (tmp_path / "out" / "confirm").exists()


PRODUCTION = """
[target]
model = "target"
[baseline.speculation]
method = "draft_model"
model = "draft"
num_speculative_tokens = 1
[[speculation]]
method = "draft_model"
model = "draft"
num_speculative_tokens = [1, 4]
""" + PLAN[PLAN.index("[engine]") :]


def test_it_keeps_a_production_that_no_setting_beats(tmp_path, tune):
    result = tune(text=PRODUCTION, draft={"acceptance": 0.5, "draft_cost": 0.3})
    assert result.exit_code == 1
    assert "keep what you have\n" in result.stdout
    assert "No setting pays." in result.stdout
    (tried,) = read(tmp_path / "out" / "tune.json")["settings"]
    assert tried["speculation"]["num_speculative_tokens"] == 4


def test_it_turns_off_a_speculation_that_does_harm(tune):
    result = tune(text=f'{PRODUCTION}[[speculation]]\nmethod = "none"\n', draft=HOPELESS)
    assert result.exit_code == 0
    assert "turn speculation off\n" in result.stdout
    assert "holds on fresh prompts at concurrency 2." in result.stdout


def test_a_spent_budget_is_no_answer(tmp_path, tune):
    result = tune("--time-budget", 0.1)
    assert result.exit_code == 3
    assert "were not tried" in result.stdout
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_a_tuning_is_resumed_wherever_it_was_stopped(tmp_path, tune, fake_engine):
    text, out = PLAN.replace("[1, 3, 4]", "[3]").replace("[2, 3, 4]", "[2]"), tmp_path / "out"
    assert tune("--help", text=text).exit_code == 0
    for begun in ("search/records/baseline-01.jsonl", "confirm/records/baseline-01.jsonl"):
        argv = [*PAIRCARD_IN_NOMINAL_TIME, "tune", tmp_path / "plan.toml", "--out", out, "--resume"]
        with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
            wait_for((out / begun).exists, 120)
            process.kill()
        wait_for(lambda: not survivors(fake_engine))
    assert cli("report", out).exit_code == 0
    before = snapshot(out)
    changed = tune("--resume", text=text.replace("= 13", "= 14"))
    assert changed.exit_code == 2
    assert "plan has changed" in changed.stderr
    assert snapshot(out) == before
    assert tune("--resume", text=text).exit_code == 0
    assert cli("verify", out).exit_code == 0
    assert len(list(out.glob("search/evidence/candidate/*"))) == 2
    played = [
        {r["request"] for r in lines(out, f"search/records/{arm}-*") if r["request"] >= 0}
        for arm in ("baseline", "candidate")
    ]
    assert played == [set(range(14))] * 2
    (out / "manifest.json").unlink()
    write(out / "winner.toml", (out / "winner.toml").read_text().replace('"999"', '"998"'))
    assert "not of this plan" in tune("--resume", text=text).stderr


def test_a_confirmation_that_run_resumes_gives_the_tuning_its_answer(tmp_path, tune, fake_engine):
    text, out = BY_LOAD.replace("[1, 8]", "[2]").replace("[4]", "[3]"), tmp_path / "out"
    assert tune("--help", text=text).exit_code == 0
    argv = [*PAIRCARD_IN_NOMINAL_TIME, "tune", tmp_path / "plan.toml", "--out", out]
    with subprocess.Popen(argv, stderr=subprocess.DEVNULL) as process:
        wait_for((out / "confirm/records/baseline-01.jsonl").exists, 120)
        process.terminate()
    assert cli("verify", out).exit_code == 0
    assert read(out / "tune.json")["outcome"] == "inconclusive"
    winner = write(tmp_path / "winner.toml", (out / "winner.toml").read_text())
    assert cli("run", winner, "--out", out / "confirm", "--resume").exit_code == 0
    assert cli("verify", out).exit_code == 0
    assert read(out / "tune.json")["outcome"] == "deploy"


BY_LOAD = """
[target]
model = "target"
[speculation]
method = "draft_model"
model = "draft"
num_speculative_tokens = [4]
[load]
concurrency = [1, 8]
rounds = 4
max_rounds = 6
steady = false
[criteria]
ttft_slack_ms = 500
[[workload]]
name = "short"
max_tokens = 13
requests = 2
"""


def test_a_schedule_turns_drafts_off_where_they_lose(tmp_path, tune):
    # The speed-ups are 2.2 and 0.5 with a fixed length, and 4 and 1 with the schedule.
    result = tune(text=BY_LOAD, draft={"batch_cost": 0.2, "draft_cost": 0}, scheduled={"batch_cost": 0.005})
    tuning, card = read(tmp_path / "out/tune.json"), read(tmp_path / "out/confirm/card.json")
    assert [(one["concurrency"], one["num_speculative_tokens"]) for one in tuning["by_load"]] == [
        (1, 4),
        (8, 0),
    ]
    assert tuning["winner"]["num_speculative_tokens_per_batch_size"] == [[1, 1, 4], [2, 8, 0]]
    assert card["speculation"] == tuning["winner"]
    assert "4 tokens, none from 2 requests on" in result.stdout
    assert "speculation_inactive" not in str(card)
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_a_prompt_that_the_server_finds_too_long_stops_the_search(tmp_path, tune, fake_engine):
    write(tmp_path / "mine.txt", "Hello\n" + "enormous " * 5000)
    result = tune(text=PLAN.replace('name = "short"', 'file = "mine.txt"').replace('"999"', '"99999"'))
    assert result.exit_code == 2
    assert "mine.txt, line 2 has 1000000 tokens" in result.stderr
    assert (list(tmp_path.glob("out/search/records/*")), survivors(fake_engine)) == ([], [])


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("[1, 3, 4]", "[]", "empty list"),
        ("[1, 3, 4]", "[0]", "draft lengths"),
        ("[engine]", "prompt_lookup_mx = 3\n[engine]", "line 11: speculation.prompt_lookup_mx"),
        ('"ngram"', '"none"', "always the alternative"),
        (
            "[engine]",
            '[baseline]\nurl = "http://a"\n[candidate]\nurl = "http://b"\n[engine]',
            "launches a server",
        ),
        ('"999"', '"9"', "No setting can run"),
    ],
)
def test_bad_plans(tmp_path, tune, old, new, words):
    result = tune(text=PLAN.replace(old, new))
    assert result.exit_code == 2
    assert words in result.stderr
    assert not (tmp_path / "out").exists()


def test_a_shorter_draft_is_predicted_from_a_longer_one():
    measured = CellTrial("short", 1, None, 2 / 2.2, 1, [0.5, 0.25, 0.15, 0.1], 2.2, 1)
    assert _predicted(2, {4: measured}).latency_speedup == pytest.approx(1.75 / 1.6)


def test_a_small_cell_of_the_search_meets_every_kind(tmp_path, tune):
    text = PLAN.replace('"short"', '"long"').replace("concurrency = [2]", "concurrency = [1, 2]")
    tune("--time-budget", 0.1, text=text)
    search = tmp_path / "out" / "search"
    kinds = {request["id"]: request["kind"] for request in lines(search, "requests.jsonl")}
    timed = [record for record in lines(search, "records/baseline-*") if record["phase"] == "timed"]
    met = [{kinds[r["request"]] for r in timed if r["concurrency"] == slots} for slots in (1, 2)]
    assert list(map(len, met)) == [4, 4]
