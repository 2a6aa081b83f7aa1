"""The placement `swap`. The stand-in for vLLM dies if it is loaded asleep, or woken beside another."""

import pytest
from helpers import cli, read, wait_for
from runs import places, plan, start, survivors

SWAP = '[engine]\nplacement = "swap"\n'


def test_each_arm_starts_once_and_plays_its_cells_in_one_turn(tmp_path, fake_engine):
    cli("run", plan(tmp_path, SWAP, rounds=4), "--out", out := tmp_path / "out")
    card = read(out / "card.json")
    assert card["placement"] == "swap"
    assert card["complete"] is True
    assert [cell["rounds"] for cell in card["cells"]] == [4, 4]
    assert [(place["arm"][0], place["launch"]) for place in places(out)] == [(arm, 1) for arm in "bccbbccb"]
    logs = [path.read_text() for path in out.glob("evidence/*/launch-*/server.log")]
    # Three to prove the arms, five more before the rounds, and one in each round after a first for both.
    assert (len(logs), sum(log.count("/wake_up") for log in logs)) == (2, 14)
    assert survivors(fake_engine) == []
    assert cli("verify", out).exit_code == 0


def test_the_further_arms_take_turns_too(tmp_path, fake_engine):
    cli("run", plan(tmp_path, f"{SWAP}[diagnosis]\ncontrol = true"), "--out", out := tmp_path / "out")
    assert read(out / "card.json")["cells"][0]["mode_split"]["mode_matched"]


def test_a_server_that_does_not_wake_is_not_loaded(tmp_path, fake_engine, monkeypatch):
    monkeypatch.setenv("FAKE_TROUBLE", "coma")
    monkeypatch.setattr("paircard.measure.launching.running.DYING_S", 0)
    result = cli("run", plan(tmp_path, SWAP), "--out", tmp_path / "out")
    assert result.exit_code == 4
    assert "candidate server did not wake" in result.stderr
    assert survivors(fake_engine) == []


@pytest.mark.timeout(240)
def test_a_kill_leaves_no_sleeper_and_the_run_resumes(tmp_path, fake_engine):
    path, out = plan(tmp_path, SWAP, rounds=8), tmp_path / "out"
    with start(tmp_path) as process:
        wait_for(lambda: len(places(out)) >= 2)
        process.kill()
    wait_for(lambda: not survivors(fake_engine))
    (tmp_path / "pids.gpu").unlink(missing_ok=True)
    cli("run", path, "--out", out, "--resume")
    assert read(out / "card.json")["complete"] is True
    assert cli("verify", out).exit_code == 0
