"""What lets a bench stand alone: intervals, like loads, timelines and the goodput gate."""

import gzip
import json
import math
import random
import shlex
from collections import Counter

import pytest
from helpers import CAPTURES, DATA, cli, lines, read, write
from msgspec.structs import replace

from paircard.evidence import CountedLoad, Folder, Place
from paircard.figures import Output, Timeline, blocks, judged_figures, total_tokens
from paircard.figures.intervals import bounds_of
from paircard.figures.summary import Goodput
from paircard.plan import Limits
from paircard.report import Charts, Code
from paircard.result import Analysis
from paircard.verdict import goodput_met
from paircard_loadgen import Record
from paircard_servers import Behaviour, ServerState, SimulatedEngine, Simulator
from paircard_servers.engines.gauges import parse_state


def reply(request, sent, ms, **more):
    """Ten tokens, the first after a tenth of its time."""
    gaps = [round(ms * 100)] * 9
    return Record(request, sent, sent + ms / 1e3, None, None, ms / 10, ms, 20, 10, 1, gaps, **more)


@pytest.mark.parametrize(("slots", "each"), [(1, 8), (8, 4), (8, 24)])
def test_intervals_hold_the_truth(slots, each):
    """Each wave of requests shares 5% of noise, and each request has 20% of its own."""
    draw, hits, mean_ms = random.Random(0), Counter(), 100 * math.exp((0.05**2 + 0.2**2) / 2)
    for _ in range(400):
        free, records = [0.0] * slots, []
        for wave in (math.exp(draw.gauss(0, 0.05)) for _ in range(each)):
            for _ in range(slots):
                sent = free.pop(free.index(min(free)))
                records.append(reply(len(records), sent, 100 * wave * math.exp(draw.gauss(0, 0.2))))
                free.append(records[-1].ended_s)
        bounds = bounds_of(
            judged_figures(records, Output(total_tokens(records), max(free))), list(blocks(records))
        )
        truth = {"latency_mean_ms": mean_ms, "ttft_p50_ms": 10, "tokens_per_s": slots * 1e4 / mean_ms}
        hits.update(name for name, own in bounds.items() if own.low < truth[name] < own.high)
    print(slots, each, {name: count / 400 for name, count in hits.items()})
    assert len(hits) == 3
    assert min(hits.values()) / 400 > 0.9
    assert hits["latency_mean_ms"] / 400 < 0.985


def test_a_load_too_short_for_an_interval_says_so(simulate, tmp_path):
    result = cli("bench", simulate(), "--out", tmp_path, "--concurrency", "1,8", "--requests", 12)
    narrow, wide = read(tmp_path / "summary.json")["cells"]
    bounds = narrow["intervals"]["latency_mean_ms"]
    assert bounds["low"] < narrow["latency_ms"]["mean"] < bounds["high"]
    assert wide["intervals"] == {}
    assert "(no interval)" in result.stdout
    assert "An interval needs" in result.stdout


def test_a_timeline_shows_a_stall():
    stalled = replace(reply(1, 0, 4000), ttft_ms=50, gaps_us=[1000] * 8 + [3_942_000])
    timeline = Timeline.of(
        CountedLoad(Place("endpoint", 1, "timed", 1, "w", 2), [reply(0, 0, 1000), stalled], None)
    )
    assert timeline.in_flight == pytest.approx([2] * 10 + [1] * 30)
    assert sum(timeline.tokens_per_s) * 0.1 == pytest.approx(20)
    assert timeline.tokens_per_s[11:] == pytest.approx([0] * 28 + [10])
    counts = [ServerState(at, preemptions=count) for at, count in enumerate([7, 9, 0, 1])]
    assert timeline._replace(server=counts).preemptions == [(0, 0), (1, 2), (2, 2), (3, 3)]


@pytest.mark.parametrize("name", ["baseline.metrics.txt.gz", "0.35.0/draft.metrics.txt.gz"])
def test_real_metrics_have_every_gauge(name):
    state = parse_state(gzip.decompress((CAPTURES / name).read_bytes()).decode(), 1)
    assert state.waiting == 0
    assert state.preemptions == 0
    assert 0 <= state.kv_share < 1


def test_gauges_of_several_engines_and_absurd_ones():
    text = "".join(
        f'vllm:num_requests_waiting{{engine="{at}"}} {queue}\n'
        f'vllm:kv_cache_usage_perc{{engine="{at}"}} {used}\n'
        for at, (queue, used) in enumerate([(3, 0.5), (4, 1), ("NaN", -1)])
    )
    assert parse_state(text + "vllm:num_requests_waiting_by_reason 7\n", 1) == ServerState(1, 7, 0.75)
    assert parse_state("<html>", 1) is parse_state('vllm:num_requests_waiting{a="', 1) is None


def test_the_servers_queue_is_in_the_timeline(serve, tmp_path, monkeypatch):
    monkeypatch.setattr("paircard_servers.engines.gauges._PERIOD_S", 0.05)
    simulator, routes = Simulator(SimulatedEngine(Behaviour(max_batch=2))), Counter()

    async def respond(route, body):
        routes[route] += 1
        return await simulator.respond(route, body)

    flags = [url := serve(respond), "--concurrency", 8, "--requests", 40, "--max-tokens", 16]
    assert cli("bench", *flags, "--out", tmp_path / "off", "--no-server-metrics").exit_code == 0
    assert routes["/metrics"] == 0
    assert f"{url} " in (page := (tmp_path / "off/report.html").read_text())
    assert "--no-server-metrics" in page
    assert "no readings of the server" in page
    assert cli("bench", *flags, "--out", tmp_path / "on").exit_code == 0
    result = Analysis.of(Folder(tmp_path / "on"))
    (timeline,) = result.chart_data().timelines
    assert timeline.server[0].at_s < 0 < timeline.edges[-1] < timeline.server[-1].at_s + 1
    assert (timeline.server[0].waiting, max(state.waiting for state in timeline.server)) == (0, 6)
    *_, last = (block for block in result.document(charts=True).blocks if isinstance(block, Charts))
    assert "8 in flight; 6 in the server's queue" in last.charts[0].alternative


def sorted_by_kind(tmp_path):
    rows = [
        {"prompt": f"{kind} {at} {'word ' * words}", "category": kind}
        for kind, count, words in (("chat", 10, 3), ("math", 10, 30), ("rag", 40, 300))
        for at in range(count)
    ]
    return write(tmp_path / "sorted.jsonl", "\n".join(map(json.dumps, rows)))


def test_every_load_gets_the_same_kinds(simulate, tmp_path):
    flags = ["--workload", sorted_by_kind(tmp_path), "--concurrency", "1,4", "--max-tokens", 2]
    result = cli("bench", simulate(), "--out", out := tmp_path / "out", *flags)
    cells = read(out / "summary.json")["cells"]
    assert [[kind["requests"] for kind in cell["kinds"]] for cell in cells] == [[2, 2, 8], [3, 3, 12]]
    assert "cannot be compared" not in result.stdout
    assert len({request["prompt"] for request in lines(out, "requests.jsonl")}) == 4 + 12 + 18
    (code,) = [block for block in Analysis.of(Folder(out)).document().blocks if isinstance(block, Code)]
    assert "--requests" not in shlex.split(code.text)


def test_loads_with_other_work_say_so(simulate, tmp_path):
    growing = write(tmp_path / "growing.txt", "\n".join(f"{at} {'word ' * 9 * at}" for at in range(40)))
    flags = ["--concurrency", "1,2", "--max-tokens", 2, "--warmup", 0]
    result = cli("bench", url := simulate(), "--out", tmp_path / "a", "--workload", growing, *flags)
    assert "cannot be compared by load alone: their prompts average" in result.stdout
    flags += ["--workload", sorted_by_kind(tmp_path), "--requests", 3]
    assert "of their requests are of other kinds" in cli("bench", url, "--out", tmp_path / "b", *flags).stdout


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        ("--goodput ttft:9000", 0, "goodput is met"),
        ("--goodput ttft:9000,latency:5", 1, "latency 5 ms was missed on short at 2"),
        ("--goodput ttft:9000 --requests 1", 3, "could not be judged for short at 2"),
        ("--goodput latency:5 --search concurrency --requests 4", 1, "no load met the limits"),
        ("--goodput ttft:9000 --search concurrency --search-max 2 --requests 4", 0, "meets the limits"),
        ("", 2, "--fail-on-goodput needs limits"),
    ],
)
def test_the_goodput_gate(simulate, tmp_path, flags, status, words):
    words_of = ["--concurrency", 2, "--max-tokens", 8, "--fail-on-goodput", *flags.split()]
    result = cli("bench", simulate(ttft_ms=100), "--out", tmp_path / "out", *words_of)
    assert result.exit_code == status, result.output
    assert words in result.output, result.output


@pytest.mark.parametrize(
    ("change", "met"),
    [
        ({}, True),
        ({"goodput": Goodput(0.94, 1, 1)}, False),
        ({"goodput": None, "overloaded": 1}, False),
        ({"goodput": None}, None),
        ({"valid": False}, None),
        ({"client": None}, None),
        ({"cached_prompts": 3}, None),
    ],
)
def test_only_a_measured_load_meets_or_misses(change, met):
    summary = Analysis.of(Folder(DATA / "format-1" / "bench")).summary
    cell = summary.cells[0]
    good = replace(cell, goodput=Goodput(0.95, 1, 1), client=replace(cell.client, bound=False))
    summary = replace(summary, limits=Limits(200, search="none"), cells=[good, replace(good, **change)])
    assert goodput_met(summary) is met
    assert goodput_met(replace(summary, complete=False)) is (False if met is False else None)
    bound = replace(good, goodput=Goodput(0, 0, 0), client=replace(cell.client, bound=True))
    assert goodput_met(replace(summary, cells=[bound])) is None
