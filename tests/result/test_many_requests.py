"""A bench whose records stay on disk gives what one in memory gives."""

import itertools
import tracemalloc

import pytest
from helpers import DATA, DONE, cli, event, http, read, word_tokenizer, write
from test_endpoints import posting

from paircard.evidence import DamagedError, Folder, folder
from paircard.result import Analysis


def both_ways(path, monkeypatch):
    held = Analysis.of(Folder(path))
    monkeypatch.setattr(folder, "_MOST_HELD", 0)
    assert not isinstance(Folder(path).evidence_to_summarise().requests, dict)
    from_disk = Analysis.of(Folder(path))
    assert from_disk.chart_data() == held.chart_data()
    return held, from_disk


@pytest.mark.parametrize("name", ["bench", "bench-method-2"])
def test_released_benches(name, monkeypatch):
    held, from_disk = both_ways(DATA / "format-1" / name, monkeypatch)
    assert from_disk == held


@pytest.mark.parametrize(
    "flags",
    [
        "--concurrency 2,4 --requests 24 --steady --workers 2 --goodput tpot:50",
        "--rate 200 --requests 40 --mix short=1,long=1 --goodput ttft:9",
        "--workload chat --sessions --think-time 0 --concurrency 2 --requests 24",
        "--search concurrency --search-max 2 --goodput latency:9000",
    ],
)
def test_every_shape_of_load(tmp_path, simulate, monkeypatch, flags):
    assert cli("bench", simulate(), "--out", tmp_path, "--max-tokens", 5, *flags.split()).exit_code == 0
    assert cli("pack", tmp_path).exit_code == 0
    held, from_disk = both_ways(tmp_path, monkeypatch)
    assert from_disk == held and held.summary.cells[0].succeeded


def test_failures_and_tokens_that_a_tokenizer_counted(tmp_path, raw_server, monkeypatch):
    good, out = http(event("a b") + event(" c", "stop") + DONE), tmp_path / "out"
    replies = itertools.chain([good] * 12, itertools.cycle([good, http(b"{}", 500)]))
    flags = (
        "--model",
        "m",
        "--concurrency",
        1,
        "--requests",
        40,
        "--tokenizer",
        word_tokenizer(tmp_path / "w"),
    )
    cli("bench", posting(raw_server, lambda _: next(replies)), "--out", out, *flags)
    held, from_disk = both_ways(out, monkeypatch)
    (cell,) = from_disk.summary.cells
    assert from_disk == held and cell.failed > 10 and cell.output_tokens == 3 * cell.succeeded
    write(out / "requests.jsonl", "".join((out / "requests.jsonl").read_text().splitlines(True)[:-1]))
    with pytest.raises(DamagedError, match="lacks request"):
        Folder(out).evidence_to_summarise()


def test_a_summary_takes_little_memory_for_each_request(tmp_path, simulate, monkeypatch):
    monkeypatch.setattr(folder, "_MOST_HELD", 0)
    monkeypatch.setattr("paircard.evidence.files._MIB", 4096)
    flags = (
        "--rate",
        5000,
        "--concurrency",
        32,
        "--requests",
        2000,
        "--max-tokens",
        2,
        "--goodput",
        "ttft:9999",
    )
    assert cli("bench", simulate(), "--out", tmp_path, *flags).exit_code == 0
    tracemalloc.start()
    try:
        summary = Analysis.of(Folder(tmp_path)).summary
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert summary.cells[0].succeeded == read(tmp_path / "summary.json")["cells"][0]["succeeded"] == 2000
    assert peak / 2000 < 250  # Held in memory, each takes well over 1,000 bytes.
