"""Rates, durations, ceilings, lengths and goodput; and the figures that follow from them."""

import itertools
import statistics
import time

import pytest
from helpers import PAIR, cli, lines, read, write

from paircard.evidence import CountedLoad, Place, Played
from paircard.figures import client_load
from paircard.figures.summary import summarise
from paircard.measure.tally import Tally
from paircard.plan import Limits
from paircard_loadgen import Arrivals, Record, Timing
from paircard_workloads import Prompts, ProseSource


def bench(url, out, *flags):
    result = cli("bench", url, "--out", out, "--warmup", 0, "--max-tokens", 2, *flags)
    assert result.exit_code == 0, result.output
    assert cli("verify", out).exit_code == 0, result.output
    return read(out / "summary.json")["cells"], sorted(lines(out, "records/*"), key=lambda r: r["request"])


def reply(at, sent, seconds, tokens=11):
    """Its first token comes at once, and the others evenly."""
    gaps = [round(seconds / (tokens - 1) * 1e6)] * (tokens - 1)
    return Record(at, sent, sent + seconds, None, None, 0.001, seconds * 1e3, 5, tokens, 1, gaps)


def summarised(records, cell=("short", 4), limits=None):
    timing = Timing(max(record.ended_s for record in records), 0, 0, 0)
    place = Place("endpoint", 1, "timed", 1, *cell)
    return summarise([CountedLoad(place, records, Played(place, timing))], limits)


@pytest.mark.parametrize(("arrival", "variation"), [("constant", 0), ("poisson", 1), ("bursty", 2)])
def test_arrivals_keep_their_rate_and_have_their_spread(arrival, variation):
    times = list(Arrivals(None, 500, arrival).due_times(2000))
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert (len(times), times[0], times[-1]) == (2000, 0, pytest.approx(1999 / 500))
    assert statistics.pstdev(gaps) * 500 == pytest.approx(variation, rel=0.1, abs=1e-6)
    assert times == list(Arrivals(None, 500, arrival).due_times(2000))


def test_arrivals_do_not_wait_for_replies(tmp_path, simulate):
    (cell,), records = bench(simulate(ttft_ms=1500), tmp_path, "--rate", 100, "--duration", 0.3)
    assert cell["concurrency"] is None
    assert cell["rate"] == 100
    assert cell["requests"] == 30
    assert cell["peak_in_flight"] == 30
    assert all(record["sent_s"] >= record["due_s"] for record in records)


@pytest.mark.client_effort
def test_the_queue_behind_a_cap_is_shown(tmp_path, simulate):
    flags = ("--rate", 20, "--arrival", "constant", "--concurrency", 1, "--requests", 10)
    (cell,), _ = bench(simulate(ttft_ms=200), tmp_path, *flags)
    seen = cell["arrivals"]
    assert cell["peak_in_flight"] == 1
    assert seen["max_wait_ms"] >= 1345
    assert seen["achieved_per_s"] < 5.1
    assert seen["ttft_from_due_ms"]["mean"] == pytest.approx(
        cell["ttft_ms"]["mean"] + seen["wait_ms"]["mean"]
    )
    assert (
        cell["client"]["late_max_ms"] < seen["max_wait_ms"] / 2
    )  # The cap's wait is not the client's fault.


@pytest.mark.parametrize("flags", [(), ("--rate", 1000), ("--max-rate", 0.01)])
def test_a_duration_ends_the_sending_and_replies_are_awaited(tmp_path, simulate, flags):
    (cell,), records = bench(simulate(ttft_ms=200), tmp_path, "--concurrency", 2, "--duration", 0.5, *flags)
    assert cell["failed"] == 0
    assert 1 <= cell["requests"] <= 6
    assert len(lines(tmp_path, "requests.jsonl")) == len(records)


def test_the_ceiling_is_never_passed(tmp_path, simulate):
    _, records = bench(simulate(), tmp_path, "--concurrency", 8, "--requests", 21, "--max-rate", 20)
    assert records[-1]["sent_s"] >= 0.99
    assert "never reached" in cli("report", tmp_path).stdout


def test_steady_throughput_leaves_out_a_straggler():
    records = [reply(at, at // 4, 1) for at in range(19)] + [reply(19, 4, 30)]
    cell = summarised(records)
    assert (cell.output_tokens_per_s, cell.steady_tokens_per_s) == pytest.approx((220 / 34, 44), rel=0.04)
    assert summarised(records[:8]).steady_tokens_per_s is None


def test_steady_throughput_leaves_out_the_ramp_of_a_rate():
    cell = summarised([reply(at, at / 10, 3) for at in range(100)], ("short", None, 10))
    assert (cell.output_tokens_per_s, cell.steady_tokens_per_s) == pytest.approx((1100 / 12.9, 110), rel=0.02)


def test_goodput_counts_failures_waits_and_every_limit():
    records = [reply(at, 0, 1) for at in range(8)]
    records[0].error, records[1].ttft_ms, records[2].latency_ms = "timeout", 300, 1500
    records[3].due_s, records[3].sent_s = 0, 0.3
    good = summarised(records, limits=Limits(ttft_ms=200, tpot_ms=120)).goodput
    assert (good.share, good.requests_per_s, good.output_tokens_per_s) == (0.5, 4, 44)
    assert summarised(records, limits=Limits(latency_ms=1200)).goodput.share == 5 / 8
    records[4].output_tokens = None
    assert summarised(records, limits=Limits(tpot_ms=120)).goodput is None


@pytest.mark.client_effort
def test_a_client_that_is_held_up_says_so_first(tmp_path, simulate, monkeypatch):
    monkeypatch.setattr(Tally, "add", lambda *_: time.sleep(0.2))
    flags = ("--concurrency", 1, "--requests", 4, "--max-tokens", 2, "--warmup", 0)
    printed = " ".join(cli("bench", simulate(), "--out", tmp_path, *flags).stdout.split())
    assert read(tmp_path / "summary.json")["cells"][0]["client"]["bound"]
    assert "The client was held up. Free a core for it" in printed


def test_late_sends_make_a_cell_client_bound():
    records = [reply(0, 0, 1)]
    assert [client_load([Timing(1, 0, 0, 0, ms, ms)], records).bound for ms in (10, 100)] == [False, True]


def test_lengths_and_prefixes():
    prompts = Prompts("prose", 0, 100, ProseSource(200, 0.5), length_spread=0.5, prefix_tokens=33, prefixes=2)
    requests = [prompts.request(at, at) for at in range(300)]
    lengths = [len(request.prompt.replace(".", " .").split()) - 33 for request in requests]
    limits = [request.max_tokens for request in requests]
    assert 100 <= min(lengths) < 110 < 290 < max(lengths) <= 300
    assert 50 <= min(limits) < 55 < 145 < max(limits) <= 150
    assert len({" ".join(request.prompt.split()[:30]) for request in requests}) == 2
    assert len({request.prompt for request in requests}) == 300


@pytest.mark.parametrize(
    "flags",
    [
        "--rate=0",
        "--rate=1,1",
        "--duration=inf",
        "--arrival=bursty",
        "--goodput=ttft",
        "--goodput=itl:5",
        "--search=rate",
        "--prefixes=2",
        "--prompt-tokens=3",
        "--workers=0",
    ],
)
def test_bad_flags(tmp_path, simulate, flags):
    result = cli("bench", simulate(), "--out", tmp_path / "out", flags)
    assert result.exit_code == 2
    assert flags.partition("=")[0] in result.stderr


def test_a_pair_under_rates_gives_both_arms_the_same_arrivals(tmp_path, simulate):
    urls = simulate(step_ms=12), simulate(step_ms=12, draft_tokens=3, acceptance=1, draft_cost=0)
    text = '{}[baseline]\nurl = "{}"\n[candidate]\nurl = "{}"\n'.format(PAIR, *urls)
    text += '[load]\nrate = [40]\nrounds = 2\nmax_rounds = 2\n[[workload]]\nname = "mine"\n'
    text += "prompt_tokens = 30\nmax_tokens = 9\nrequests = 5\n"
    out = tmp_path / "out"
    cli("run", write(tmp_path / "plan.toml", text), "--out", out, "--workers", 2)
    card = read(out / "card.json")
    assert [(cell["concurrency"], cell["rate"], cell["rounds"]) for cell in card["cells"]] == [(None, 40, 2)]
    assert "| mine at 40/s |" in (out / "card.md").read_text()

    def arrivals(arm):
        """Since the window opened, which each worker's lead-in decides."""
        records, opened = [r for r in lines(out, f"records/{arm}-*") if r["phase"] == "timed"], {}
        return {
            r["request"]: r["due_s"] - opened.setdefault((r["round"], r.get("worker")), r["due_s"])
            for r in sorted(records, key=lambda r: r["request"])
        }

    assert arrivals("baseline") == pytest.approx(arrivals("candidate"), abs=1e-5)
    assert len(arrivals("baseline")) == 10
    assert cli("verify", out).exit_code == 0
