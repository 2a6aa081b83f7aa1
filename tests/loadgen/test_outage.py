"""A bench whose server dies, and one whose server only refuses some requests."""

import itertools

import pytest
from helpers import GOOD_STREAM, cli, event, http, read
from loads import CHUNKED, chunk, only_cell, unwrapped

from paircard_loadgen import MeasureError, Record
from paircard_loadgen.playing.outage import Outage

DEATHS = {"closed": b"", "cut": CHUNKED + chunk(event("a")), "gateway": http(b"marker-text", 502)}


def bench(tmp_path, raw_server, fails, death, *flags):
    numbers = itertools.count()

    def script(head, _body, socket):
        failing = "POST" in head and fails(next(numbers))
        socket.sendall(DEATHS[death] if failing else http(GOOD_STREAM))
        return not failing or death == "gateway"

    return cli("bench", raw_server(script), "--out", tmp_path, "--model", "m", "--warmup", 0, *flags)


@pytest.mark.parametrize("death", DEATHS)
@pytest.mark.parametrize(
    "flags",
    [
        ["--concurrency", "2,4", "--requests", 12],
        ["--concurrency", 2, "--duration", 3000],
        ["--rate", 100, "--duration", 3000],
    ],
)
def test_it_stops_with_the_cause_and_the_folder_opens(tmp_path, raw_server, monkeypatch, death, flags):
    monkeypatch.setattr("paircard_loadgen.playing.outage._SILENCE_S", 0.1)
    result = bench(tmp_path, raw_server, lambda number: number > 6, death, *flags, "--private")
    assert result.exit_code == 4
    assert "stopped serving" in unwrapped(result.stderr)
    assert "marker-text" not in result.output
    assert [cell["succeeded"] for cell in read(tmp_path / "summary.json")["cells"]] == [6]
    assert cli("verify", tmp_path).exit_code == 0


def test_workers_stop_too(tmp_path, raw_server):
    flags = ("--rate", 20, "--duration", 3000, "--workers", 2, "--steady")
    result = bench(tmp_path, raw_server, lambda number: number > 6, "closed", *flags)
    assert result.exit_code == 4
    assert "stopped serving" in unwrapped(result.stderr)
    assert cli("verify", tmp_path).exit_code == 0


def test_failures_of_a_server_that_still_serves_are_a_measurement(tmp_path, raw_server):
    result = bench(
        tmp_path, raw_server, lambda number: number % 2, "gateway", "--concurrency", 1, "--requests", 8
    )
    assert result.exit_code == 0
    assert only_cell(tmp_path)["failed"] == 4


def test_a_full_server_that_still_writes_a_long_reply_is_not_gone():
    outage = Outage("the server", private=False)
    outage.sent(0, 0.0)
    for second in range(1, 60):
        outage.sent(second, second)
        outage.ended(Record(second, second, second, "http_503"))
        outage.require_server()
    outage.ended(Record(0, 0.0, 60.0, "truncated"))
    with pytest.raises(MeasureError, match="stopped serving"):
        outage.require_server()
