"""A bench's draft acceptance: from counters that are its own, else from replies, else unknown."""

import csv

import pytest
from helpers import cli, read
from msgspec.structs import replace

from paircard.evidence import CountedLoad, Place, Played
from paircard.figures.drafts import bench_acceptance
from paircard_loadgen import Record, Timing
from paircard_servers import Behaviour, Snapshot
from paircard_servers.simulated.model import SimulatedEngine
from paircard_servers.simulated.simulator import Simulator

PLACE = Place("endpoint", 1, "timed", 1, "short", 1, None)
# Each has 41 tokens: the first, and 16 steps that accept 24 of 32 drafted ones.
REPLIES = [
    Record(index, 0, 1, ttft_ms=5, latency_ms=50, output_tokens=41, gaps_us=[100] * 16) for index in range(10)
]
OWN = {
    "generated": 410, "drafts": 160, "draft_tokens": 320, "accepted": 240, "accepted_at/0": 140,
    "accepted_at/1": 100,
}  # fmt: skip
EARLIER = 1000


def load(rises, records=REPLIES, padding=()):
    before = Snapshot(True, {name: {"0": EARLIER} for name in rises})
    after = Snapshot(True, {name: {"0": EARLIER + rise} for name, rise in rises.items()})
    return CountedLoad(PLACE, records, Played(PLACE, Timing(1, 0, 0, 0), before, after), padding)


def test_counters_give_the_rate_the_step_and_the_positions():
    drafts = bench_acceptance([load(OWN)])
    assert drafts.rate == 0.75
    assert drafts.tokens_per_step == 2.5
    assert drafts.rate_by_position == [0.875, 0.625]


@pytest.mark.parametrize(
    "rises",
    [
        pytest.param(OWN | {"generated": 450}, id="a tenth is other traffic"),
        pytest.param(OWN | {"generated": 205}, id="one of two replicas"),
        pytest.param(OWN | {"generated": -900}, id="restarted"),
        pytest.param(OWN | {"accepted": 321}, id="more accepted than drafted"),
        pytest.param({"drafts": 160, "draft_tokens": 320, "accepted": 240}, id="no count of tokens"),
        pytest.param({"generated": 410}, id="no drafts"),
    ],
)
def test_counters_that_may_be_of_others_give_none(rises):
    assert bench_acceptance([load(rises)]) is None


def test_counters_cannot_be_held_against_replies_with_no_count():
    assert bench_acceptance([load(OWN, [replace(reply, output_tokens=None) for reply in REPLIES])]) is None


def test_a_server_goes_on_for_a_moment_with_a_cut_reply():
    tail = [replace(REPLIES[0], output_tokens=5, cut=True, part="tail")]
    assert bench_acceptance([load(OWN | {"generated": 430}, padding=tail)]).rate == 0.75


def test_replies_tell_their_own_drafts_beside_other_traffic():
    telling = [replace(reply, draft_tokens=48, accepted_tokens=24) for reply in REPLIES]
    drafts = bench_acceptance([load(OWN | {"generated": 4000}, telling)])
    assert drafts.rate == 0.5
    assert drafts.tokens_per_step == 2.5


def bench(url, out, *flags):
    size = "--concurrency 2 --requests 6 --max-tokens 13 --warmup 2"
    printed = cli("bench", url, "--out", out, *size.split(), *flags).stdout
    return printed, read(out / "summary.json")["cells"][0]


@pytest.mark.parametrize("flags", [[], ["--steady"]])
def test_a_bench_shows_it_everywhere(simulate, tmp_path, flags):
    printed, cell = bench(simulate(draft_tokens=3, acceptance=1.0), out := tmp_path / "out", *flags)
    assert cell["acceptance_rate"] == 1
    assert cell["acceptance_by_position"] == [1, 1, 1]
    assert cell["tokens_per_step"] == pytest.approx(4, abs=0.4)
    assert "100.0% of the drafted tokens were accepted" in " ".join(printed.split())
    assert "100% / 100% / 100%" in printed
    assert 'data-name="Draft acceptance">100.0%<' in (out / "report.html").read_text()
    assert next(csv.DictReader((out / "summary.csv").read_text().splitlines()))["acceptance_rate"] == "1.0"
    assert cli("verify", out).exit_code == 0


@pytest.mark.parametrize(("draft_tokens", "flags"), [(0, []), (3, ["--no-server-metrics"])])
def test_a_bench_that_saw_no_draft_says_nothing_of_them(simulate, tmp_path, draft_tokens, flags):
    printed, cell = bench(simulate(draft_tokens=draft_tokens), tmp_path / "out", *flags)
    assert cell["acceptance_rate"] is None
    assert "accept" not in printed.replace(str(tmp_path), "")


def test_a_bench_of_a_shared_server_says_why_it_does_not_know(serve, tmp_path):
    engine = SimulatedEngine(Behaviour(ttft_ms=1, step_ms=1, draft_tokens=3))
    simulator = Simulator(engine)

    async def respond(route, body):
        engine.counts["generation_tokens"] += 2 if body else 0
        return await simulator.respond(route, body)

    printed, cell = bench(serve(respond), tmp_path / "out")
    assert cell["acceptance_rate"] is None
    assert "its acceptance is unknown for short at 2" in printed
