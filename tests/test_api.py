"""The names that paircard exports."""

import asyncio
import shutil
import signal
import threading

import psutil
import pytest
from helpers import DATA, PAIR, SMALL_LOAD, lines, wait_for, write

import paircard
from paircard_servers.process import free_port


def test_bench_inside_a_running_event_loop(tmp_path, simulate):
    async def notebook():
        flags = {"requests": 4, "max_tokens": 3, "ignore_eos": True, "stop": ["-x", "y,z"], "warmup": 1}
        return paircard.bench(simulate(), tmp_path, concurrency=[1, 2], goodput={"ttft": 9999}, **flags)

    result = asyncio.run(notebook())
    assert (result.verdict, result.ratios.empty, "SIMULATED" in repr(result)) == (None, True, True)
    assert result.cells[["concurrency", "output_tokens", "goodput_share"]].values.tolist() == [
        [1, 12, 1],
        [2, 12, 1],
    ]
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
    assert (result.summary["label"], result.ratios.acceptance_rate.isna().all()) == ("two simulators", True)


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
    assert (paircard.load(tmp_path).summary["complete"], psutil.Process().children()) == (False, [])
