"""Limits at percentiles of the user's choice."""

import numpy as np
import pytest
from helpers import PAIR, cli, lines, read, write

from paircard.figures import kept_to, shares_kept
from paircard.plan import Limits, flags_of, read_plan, resolve_flags
from paircard_loadgen import InputError, Record

# TTFTs of 1 to 100 ms. The slowest to begin are the quickest to go on, so no request misses two limits.
RECORDS = [
    Record(ms, 0, 1, ttft_ms=ms, latency_ms=101, output_tokens=2, gaps_us=[(101 - ms) * 1000])
    for ms in range(1, 101)
]


@pytest.mark.parametrize(
    ("goodput", "meets"),
    [
        ("ttft.p95:95", True),
        ("ttft.p95:94", False),
        ("ttft.p95:95,tpot.p95:95", True),
        ("ttft:95,tpot:95", False),
        ("ttft.p50:50,ttft.p99:99", True),
        ("ttft.p50:49,ttft.p99:99", False),
        ("ttft.p50:50,ttft.p99:98", False),
        ("ttft.p99.9:99", False),
        ("ttft.p7:7", True),
        ("ttft.p50:50,latency:100", False),
    ],
)
def test_each_percentile_is_held_to_its_own_limit(goodput, meets):
    limits = resolve_flags({"goodput": goodput}).goodput
    assert limits.met_by(shares_kept(limits, RECORDS)) is meets


def test_a_good_request_keeps_the_longest_limit_on_each_time():
    assert len(kept_to(Limits(ttft_ms={"p50": 10, "p99": 80}), RECORDS)) == 80


@pytest.mark.parametrize(
    "written",
    ["ttft.p95:200", "p95_ttft:200", "TTFT_P95_ms=200ms", "ttft_ms.p95:200", {"ttft": {"p95": 200}}],
)
def test_the_ways_to_write_a_percentile(written):
    assert resolve_flags({"goodput": written}).goodput.ttft_ms == {"p95": 200}


def test_the_flags_that_repeat_a_bench_keep_the_percentiles():
    traffic = resolve_flags({"goodput": "ttft.p50:200,ttft.p99.9:900.5,tpot:20"})
    texts = [value for flag, value in flags_of(traffic) if flag == "--goodput"]
    assert resolve_flags({"goodput": texts}) == traffic


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"goodput": "ttft.p100:5"}, "is no limit"),
        ({"goodput": "ttft.p0:5"}, "is no limit"),
        ({"goodput": "p50_ttft.p95:5"}, "is no limit"),
        ({"goodput": "ttft:5,ttft.p99:9"}, "only some limits on ttft name a percentile"),
        ({"goodput": "ttft.p99:9", "attainment": 0.9}, "--attainment is for limits with no percentile"),
    ],
)
def test_wrong_flags_are_refused(flags, words):
    with pytest.raises(InputError, match=words):
        resolve_flags(flags)


@pytest.mark.parametrize(
    "line", ["ttft_ms.p99.9 = 5", "ttft_ms.median = 5", "ttft_ms = {}", "ttft_ms.p95 = 0"]
)
def test_a_wrong_percentile_in_a_plan_is_shown_the_right_way(tmp_path, line):
    with pytest.raises(InputError, match=r'goodput\.ttft_ms.*"p99\.9" = 900'):
        read_plan(write(tmp_path / "plan.toml", f"{PAIR}[goodput]\n{line}\n"))


def test_the_median_may_rise_to_the_lowest_limit_that_bounds_it():
    assert Limits(ttft_ms={"p10": 50, "p95": 300, "p99": 900}).median_ttft_ms == 300


def test_a_bench_names_the_limits_that_it_missed(tmp_path, simulate):
    flags = ("--concurrency", 2, "--requests", 4, "--max-tokens", 2, "--fail-on-goodput")
    result = cli(
        "bench", simulate(), "--out", tmp_path, *flags, "--goodput", "ttft.p50:0.001,latency.p99:60000"
    )
    (cell,) = read(tmp_path / "summary.json")["cells"]
    assert result.exit_code == 1
    assert "50% of requests within TTFT 0.001 ms, and 99% within latency" in " ".join(result.stdout.split())
    assert cell["goodput"]["by_objective"] == [0, 1]
    ttfts = [record["ttft_ms"] for record in lines(tmp_path, "records/*") if record["phase"] == "timed"]
    assert cell["ttft_ms"]["p95"] == pytest.approx(np.percentile(ttfts, 95), abs=1e-3)
    assert cli("verify", tmp_path).exit_code == 0
