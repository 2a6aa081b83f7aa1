"""A bench with too many records to cache gives what a small one gives."""

import importlib
import itertools
import json
import subprocess
import sys
import tracemalloc

import pytest
from helpers import DATA, DONE, cli, event, http, lines, word_tokenizer, write

from paircard.evidence import DamagedError, Folder, rows
from paircard.result import Analysis


def summary_with_and_without_cache(path, monkeypatch):
    """Asserts that both ways give the same figures and charts."""
    cached = Analysis.of(Folder(path))
    monkeypatch.setattr(rows, "_MOST_CACHED_LINES", 0)
    requests = Folder(path).evidence().requests
    assert requests[0] is not requests[0]
    uncached = Analysis.of(Folder(path))
    assert uncached == cached
    assert uncached.chart_data() == cached.chart_data()
    return uncached.summary


@pytest.mark.parametrize("name", ["bench", "bench-method-2"])
def test_released_benches(name, monkeypatch):
    summary = summary_with_and_without_cache(DATA / "format-1" / name, monkeypatch)
    assert summary.cells[0].succeeded


@pytest.mark.parametrize(
    "flags",
    [
        "--concurrency 2,4 --requests 24 --steady --workers 2 --goodput tpot:50",
        "--rate 200 --requests 40 --mix short=1,long=1 --goodput ttft:9",
        "--workload chat --sessions --think-time 0 --concurrency 2 --requests 24",
        "--search concurrency --search-max 2 --requests 24 --goodput latency:9000",
    ],
)
def test_every_shape_of_load(tmp_path, simulate, monkeypatch, flags):
    assert cli("bench", simulate(), "--out", tmp_path, "--max-tokens", 5, *flags.split()).exit_code == 0
    assert cli("pack", tmp_path).exit_code == 0
    summary = summary_with_and_without_cache(tmp_path, monkeypatch)
    assert summary.cells[0].succeeded


def test_failures_and_tokens_that_a_tokenizer_counted(tmp_path, raw_server, monkeypatch):
    good = http(event("a b") + event(" c", "stop") + DONE)
    replies = itertools.chain([good] * 12, itertools.cycle([good, http(b"{}", 500)]))

    def script(head, _body, socket):
        socket.sendall(next(replies) if head.startswith("POST") else http(b"", 404))
        return True

    out = tmp_path / "out"
    flags = ("--model", "m", "--concurrency", 1, "--requests", 40)
    cli("bench", raw_server(script), "--out", out, *flags, "--tokenizer", word_tokenizer(tmp_path / "words"))
    (cell,) = summary_with_and_without_cache(out, monkeypatch).cells
    assert cell.failed > 10
    assert cell.output_tokens == 3 * cell.succeeded
    write(out / "requests.jsonl", "".join((out / "requests.jsonl").read_text().splitlines(True)[:-1]))
    with pytest.raises(DamagedError, match="lacks request"):
        Folder(out).evidence()


def lengthen(folder, count):
    """Replaces a bench's requests and records by so many copies of its last, a millisecond apart."""
    request = lines(folder, "requests.jsonl")[-1]
    record = [record for record in lines(folder, "records/*") if record["phase"] == "timed"][-1]
    (records_path,) = folder.glob("records/*")
    with (folder / "requests.jsonl").open("w") as requests, records_path.open("w") as records:
        for number in range(count):
            times = {name: record[name] + number / 1e3 for name in ("due_s", "sent_s", "ended_s")}
            print(json.dumps(request | {"id": number}), file=requests)
            print(json.dumps(record | times | {"request": number}), file=records)


def test_a_summary_takes_little_memory_for_each_request(tmp_path, simulate, monkeypatch):
    flags = (
        "--rate",
        1000,
        "--concurrency",
        32,
        "--requests",
        8,
        "--max-tokens",
        2,
        "--goodput",
        "ttft:9999",
    )
    assert cli("bench", simulate(), "--out", tmp_path, *flags).exit_code == 0
    lengthen(tmp_path, 2000)
    monkeypatch.setattr(rows, "_MOST_CACHED_LINES", 0)
    monkeypatch.setattr("paircard.evidence.files._MIB", 4096)
    importlib.import_module("numpy.ma")  # Or else numpy loads it while the memory is traced.
    tracemalloc.start()
    try:
        summary = Analysis.of(Folder(tmp_path)).summary
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert summary.cells[0].succeeded == 2000
    assert peak_bytes / 2000 < 250  # Held in memory, each takes well over 1,000 bytes.


def test_a_small_bench_does_not_pay_for_columns_or_frames(tmp_path, simulate):
    command = ["bench", simulate(), "--out", tmp_path, "--concurrency", "1", "--requests", "4"]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "paircard", *command, "--max-tokens", "2"],
        capture_output=True,
        text=True,
        check=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}
    assert "paircard.evidence.rows" in imported
    assert imported & {"pyarrow", "pandas"} == set()
