"""What a bench makes of a rate that its server does not hold."""

import asyncio

import pytest
from helpers import GOOD_STREAM, cli, read, write

from paircard.evidence import CountedLoad, Place, Played
from paircard.figures import Probe
from paircard.plan import Limits
from paircard_loadgen import Record, Timing
from paircard_servers.simulated.http_server import Response

GATE = ("--model", "m", "--warmup", 0, "--goodput", "latency:60000", "--fail-on-goodput")


def server(serve, slots, seconds):
    room = asyncio.Semaphore(slots)

    async def respond(route, _body):
        async with room:
            await asyncio.sleep(seconds * route.endswith("completions"))
        return Response(200, "text/event-stream", GOOD_STREAM)

    return serve(respond)


@pytest.mark.parametrize(
    ("slots", "flags"),
    [
        (1, ["--rate", 50]),
        (1, ["--rate", 50, "--workers", 2]),
        (99, ["--rate", 50, "--concurrency", 1]),
        (1, ["--trace", "trace.jsonl", "--max-tokens", 2]),
    ],
)
def test_it_misses_limits_that_only_its_brevity_kept(tmp_path, serve, monkeypatch, slots, flags):
    monkeypatch.chdir(tmp_path)
    rows = (f'{{"timestamp": {20 * at}, "input_length": 8, "output_length": 2}}\n' for at in range(40))
    write(tmp_path / "trace.jsonl", "".join(rows))
    more = ["--trace-unit", "ms"] if "--trace" in flags else ["--requests", 40]
    result = cli("bench", server(serve, slots, 0.05), "--out", "out", *GATE, *flags, *more)
    (cell,) = read(tmp_path / "out" / "summary.json")["cells"]
    assert result.exit_code == 1
    assert cell["overloaded"] == 1
    assert cell["intervals"] == {}


def test_a_rate_that_ends_before_the_first_reply_cannot_pass(tmp_path, serve):
    result = cli("bench", server(serve, 99, 0.3), "--out", tmp_path, *GATE, "--rate", 100, "--requests", 8)
    assert result.exit_code == 3


def test_a_search_does_not_take_it():
    records = [Record(at, at, at + 1, ttft_ms=1, latency_ms=1000) for at in range(8)]
    timing = Timing(9, 0, 0, 0, overloaded=True)
    place = Place("endpoint", 1, "search", 1, "short", None, 1)
    assert (
        Probe.of(Limits(latency_ms=2000), CountedLoad(place, records, Played(place, timing))).meets is False
    )
