import csv
import signal
import subprocess
import sys

import pytest
from helpers import DONE, GOOD_STREAM, cli, event, http, lines, read, snapshot, wait_for, write

from paircard.evidence import CountedLoad, Place, Played
from paircard.figures.summary import summarise
from paircard_loadgen import Record, Timing
from paircard_servers.process import free_port

ONE_CELL = ("--model", "m", "--concurrency", 1, "--requests", 4, "--warmup", 0)


def replying(raw_server, reply):
    return raw_server(
        lambda head, _body, socket: socket.sendall(reply if "POST" in head else http(b"", 404)) or True
    )


@pytest.mark.parametrize("api", ["chat", "completions"])
@pytest.mark.parametrize("draft_tokens", [0, 3])
def test_token_counts_are_exact_at_1_and_4_per_chunk(tmp_path, simulate, api, draft_tokens):
    url, out = simulate(draft_tokens=draft_tokens, acceptance=1), tmp_path / "out"
    result = cli(
        "bench", url, "--out", out, "--api", api, "--concurrency", "1,4", "--requests", 6, "--max-tokens", 13
    )
    cells = read(out / "summary.json")["cells"]
    assert result.exit_code == 0
    assert "SIMULATED" in result.stdout
    assert [(cell["concurrency"], cell["succeeded"], cell["output_tokens"]) for cell in cells] == [
        (1, 6, 78),
        (4, 6, 78),
    ]
    assert {len(record["gaps_us"]) for record in lines(out, "records/*")} == {12 // (draft_tokens + 1)}
    assert len({request["prompt"] for request in lines(out, "requests.jsonl")}) == 4 + 12
    assert [
        row["output_tokens"] for row in csv.DictReader((out / "summary.csv").read_text().splitlines())
    ] == ["78"] * 2
    assert cli("verify", out).exit_code == 0


def test_stop_strings_reach_the_server(tmp_path, simulate):
    cli(
        "bench",
        simulate(),
        "--out",
        tmp_path / "out",
        "--concurrency",
        2,
        "--stop",
        "e",
        "--workload",
        "document",
    )
    assert {("e" in r.get("text", ""), r["finish_reason"]) for r in lines(tmp_path / "out", "records/*")} == {
        (False, "stop")
    }


def test_totals_leave_failures_out():
    records = [Record(at, 0, 1, None, None, 10, 200, 100, 20, 1, [10_000] * 19) for at in range(10)]
    records.append(Record(10, 0, 1, "server_error", "boom", 1, 2, 100, 3))
    place = Place("endpoint", 1, "timed", 1, "short", 1)
    cell = summarise([CountedLoad(place, records, Played(place, Timing(2, 0, 0, 0)))], None)
    assert (cell.output_tokens_per_s, cell.total_tokens_per_s, cell.requests_per_s) == (100, 600, 5)
    assert cell.errors == {"server_error": 1}
    assert cell.latency_ms.mean == 200
    assert cell.tpot_ms.p50 == 10
    assert cell.chunk_gap_ms.p99 == 10


def test_no_samples_are_null(tmp_path, raw_server):
    result = cli("bench", replying(raw_server, http(b"boom", 500)), "--out", tmp_path / "out", *ONE_CELL)
    (cell,) = read(tmp_path / "out" / "summary.json")["cells"]
    assert result.exit_code == 4
    assert cell["errors"] == {"http_500": 4}
    assert "boom" in result.stdout
    assert (cell["ttft_ms"]["mean"], cell["output_tokens_per_s"]) == (None, None)


def test_without_usage_token_figures_are_null(tmp_path, raw_server):
    url = replying(raw_server, http(event("a") + event("b") + DONE))
    result = cli("bench", url, "--out", tmp_path / "out", *ONE_CELL)
    (cell,) = read(tmp_path / "out" / "summary.json")["cells"]
    assert result.exit_code == 0
    assert cell["succeeded"] == 4
    assert cell["output_tokens"] is None
    assert cell["tpot_ms"]["mean"] is None


def test_wrong_url_key_or_model(tmp_path, raw_server, simulate, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "marker-key")
    several = raw_server(lambda _h, _b, socket: socket.sendall(http(b'{"data": [{"id": "a"}, {"id": "b"}]}')))
    for url, flags, status, words in (
        (f"http://127.0.0.1:{free_port()}", [], 4, "Cannot reach"),
        (f"http://127.0.0.1:{free_port()}", ["--model", "m"], 4, "Cannot reach"),
        (replying(raw_server, http(b"bad key marker-key", 401)), ["--model", "m"], 4, "OPENAI_API_KEY"),
        (simulate(), ["--model", "other"], 4, "'other'"),
        (several, [], 2, "(a, b): name one with --model"),
    ):
        result = cli("bench", url, "--out", tmp_path / "out", *flags)
        assert result.exit_code == status
        assert words in result.stderr
        assert "marker-key" not in result.output
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "flags",
    ["--concurrency=0", "--concurrency=1,x", "--concurrency=2,2", "--timeout=nan", "--top-p=0", "--stop="],
)
def test_bad_flags(tmp_path, simulate, flags):
    result = cli("bench", simulate(), "--out", tmp_path / "out", flags)
    assert result.exit_code == 2
    assert flags.partition("=")[0] in result.stderr


def test_a_folder_is_never_overwritten(tmp_path, simulate):
    mine = write(tmp_path / "mine.txt", "mine")
    for out in (tmp_path, mine, mine / "below"):
        assert cli("bench", simulate(), "--out", out).exit_code == 2
    assert snapshot(tmp_path) == {mine: b"mine"}


def test_a_password_reaches_no_file(tmp_path, raw_server):
    heads = []
    url = raw_server(lambda head, _b, socket: heads.append(head) or socket.sendall(http(GOOD_STREAM)) or True)
    assert (
        cli("bench", url.replace("//", "//me:marker@"), "--out", tmp_path / "out", *ONE_CELL).exit_code == 0
    )
    assert all("Basic bWU6bWFya2Vy" in head for head in heads)
    assert not any(b"marker" in data for data in snapshot(tmp_path).values())


def test_an_interrupted_bench_keeps_its_records(tmp_path, simulate):
    out = tmp_path / "out"
    flags = ["--out", out, "--concurrency", "1", "--requests", "5000", "--warmup", "0"]
    with subprocess.Popen([sys.executable, "-m", "paircard", "bench", simulate(), *flags]) as process:
        wait_for(lambda: len(lines(out, "records/*")) >= 3)
        process.send_signal(signal.SIGTERM)
    summary = read(out / "summary.json")
    assert process.returncode == 130
    assert summary["complete"] is False
    assert summary["cells"][0]["failed"] == 0
    assert summary["cells"][0]["succeeded"] == len(lines(out, "records/*"))


def test_a_server_that_drops_unknown_routes(tmp_path, raw_server):
    url = raw_server(lambda head, _b, socket: "POST" in head and not socket.sendall(http(GOOD_STREAM)))
    assert cli("bench", url, "--out", tmp_path / "out", *ONE_CELL).exit_code == 0
