"""The names that paircard exports."""

import asyncio
import shutil
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from helpers import DATA, PAIR, ROOT, SMALL_LOAD, checkpoint, cli, lines, read, wait_for, write

import paircard
from paircard_servers.process import free_port


def test_bench_inside_a_running_event_loop(tmp_path, simulate):
    async def notebook():
        flags = {"requests": 4, "max_tokens": 3, "ignore_eos": True, "stop": ["-x", "y,z"], "warmup": 1}
        return paircard.bench(simulate(), tmp_path, concurrency=[1, 2], goodput={"ttft": 9999}, **flags)

    result = asyncio.run(notebook())
    assert result.verdict is None
    assert result.ratios.empty is True
    assert "SIMULATED" in repr(result)
    assert result.cells[["concurrency", "output_tokens", "goodput_share"]].values.tolist() == [
        [1, 12, 1],
        [2, 12, 1],
    ]
    assert result.goodput_met is not False
    assert result.summary["bench"]["settings"]["sampling"]["stop"] == ["-x", "y,z"]
    timed = result.records[result.records.counted]
    assert (len(result.records), timed.prompt.nunique()) == (9, 8)
    assert timed.groupby("concurrency").ttft_ms.mean().tolist() == pytest.approx(
        result.cells.ttft_ms_mean.tolist()
    )


def test_run_returns_a_rejection_too(tmp_path, simulate):
    text = (
        f'{PAIR}{SMALL_LOAD}rounds = 2\n[baseline]\nurl = "{simulate()}"\n[candidate]\nurl = "{simulate()}"\n'
    )
    result = paircard.run(write(tmp_path / "plan.toml", text), tmp_path / "out", label="two simulators")
    assert (result.verdict, result.ratios.verdict.tolist()) == ("reject", ["reject"] * 2)
    assert result.summary["label"] == "two simulators"
    assert result.ratios.acceptance_rate.isna().all()


def test_check_and_tune(tmp_path, fake_engine):
    checked = paircard.check(write(tmp_path / "plan.toml", PAIR + SMALL_LOAD))
    assert checked.ok is True
    assert "requests" in checked.forecast
    checkpoint(tmp_path / "draft", tokens=("a", "c", "b"))
    refused = paircard.check(tmp_path / "plan.toml")
    assert refused.ok is False
    assert refused.forecast is None
    assert [one["code"] for one in refused.findings if one["status"] == "reject"] == ["vocab_mismatch"]
    with pytest.raises(paircard.InputError, match="rounds"):
        paircard.check(write(tmp_path / "wrong.toml", f"{PAIR}[load]\nrounds = 0"))
    checkpoint(tmp_path / "draft")
    plan = write(tmp_path / "plan.toml", f"{PAIR}{SMALL_LOAD}rounds = 2\nmax_rounds = 2")
    tuned = paircard.tune(plan, tmp_path / "tuned")
    assert tuned.tuning == read(tmp_path / "tuned" / "tune.json")
    assert tuned.outcome in repr(tuned)
    assert tuned.tuning["settings"][0]["status"] == "measured"


def test_a_saved_tuning():
    tuned = paircard.TuneResult(DATA / "format-1" / "tuning-method-2")
    assert tuned.outcome == "inconclusive"
    assert tuned.confirmation.verdict == "inconclusive"
    assert tuned.command is None
    with pytest.raises(paircard.InputError, match="holds no tuning"):
        paircard.TuneResult(DATA / "format-1" / "pair")


def test_rejudge_and_compare(tmp_path):
    first = paircard.load(ROOT / "results" / "h100-stand-in-14b")
    only = {"workload.short.decisive": (64,), "workload.long.decisive": [], "criteria.max_p99_ttft_ms": None}
    second = paircard.rejudge(first, tmp_path / "second", set=only | {"criteria.ttft_slack_ms": 20})
    assert first.verdict == "accept"
    assert second.verdict == "reject"
    with pytest.raises(paircard.InputError, match=r"criteria\.ttft_slack_ms"):
        paircard.rejudge(first, tmp_path / "third", set=["criteria.ttft_slak_ms=5"])
    found = paircard.compare(first, second, price=[1, 2], fail_on_regression=True, goodput={"ttft": 200})
    assert found.gate == "pass"
    assert "neither" in found.answer
    assert len(found.comparison["within_limits"]) == 8
    assert set(found.rows.ratios_latency_mean_ms_value.dropna()) == {1}
    with pytest.raises(paircard.InputError, match="is not a result"):
        paircard.compare(first, tmp_path / "missing")


def test_errors_are_exceptions(tmp_path, simulate):
    with pytest.raises(paircard.InputError, match="--concurrency"):
        paircard.bench(simulate(), tmp_path, concurrency=0)
    with pytest.raises(paircard.MeasureError, match="Cannot reach"):
        paircard.bench(f"http://127.0.0.1:{free_port()}", tmp_path)
    copy = shutil.copytree(DATA / "format-1" / "pair", tmp_path / "copy")
    assert len(paircard.load(copy).ratios) == 4
    write(copy / "card.json", "{}")
    with pytest.raises(paircard.InputError, match="does not verify"):
        paircard.load(copy)


def test_an_interrupt_reaches_the_child(tmp_path, simulate, request):
    # A shell's background job ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt():
        wait_for(lambda: lines(tmp_path, "records/*"))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        paircard.bench(simulate(), tmp_path, concurrency=1, duration=100)
    assert paircard.load(tmp_path).summary["complete"] is False
    assert psutil.Process().children() == []


def test_files_beside_the_users_script_hide_no_package(tmp_path, simulate):
    for name in ("servers", "loadgen", "workloads"):
        write(tmp_path / f"{name}.py", "raise SystemExit('imported')")
    call = f"paircard.bench('{simulate()}', 'out', concurrency=2, requests=2, max_tokens=2, workers=2)"
    script = write(tmp_path / "mine.py", f"import paircard\nprint({call}.cells.succeeded[0])")
    assert subprocess.check_output([sys.executable, script], cwd=tmp_path, text=True) == "2\n"


def test_an_engine_gets_the_same_environment_as_from_the_command_line(tmp_path, fake_engine):
    python = write(tmp_path / "python", f'#!/bin/sh\nenv > {tmp_path}/env\nexec {sys.executable} "$@"\n')
    python.chmod(0o755)
    plan = write(
        tmp_path / "plan.toml", f'{PAIR}[engine]\npython = "{python}"\nargs = ["--max-model-len", "9"]'
    )
    seen = []
    for way in (lambda out: cli("run", plan, "--out", out), lambda out: paircard.run(plan, out)):
        way(tmp_path / f"out-{len(seen)}")
        seen.append(sorted(line for line in (tmp_path / "env").read_text().splitlines() if "PYTHON" in line))
        (tmp_path / "env").unlink()
    assert seen[0] == seen[1] != []


def test_a_failure_is_not_read_from_what_was_printed(tmp_path, simulate):
    with pytest.raises(paircard.InputError, match=r"^--workload: 'Error: Could not x' is not valid"):
        paircard.bench(simulate(), tmp_path, workload="Error: Could not x")
