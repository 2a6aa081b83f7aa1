"""A demand, from the flags and the plan to the GPUs."""

import asyncio
import json
import random
import re
import time
from types import SimpleNamespace

import hold
import nominal_time
import pytest
from batching import Host, Lengths, Server, play
from helpers import PAIR, cli, lines, read, write
from msgspec.structs import replace
from runs import attach

from paircard.evidence import Played, Store
from paircard.plan import flags_of, read_plan, resolve_flags
from paircard_loadgen import Fleet, InputError, Timing
from paircard_servers import Behaviour, GpuUse

BENCH = ("--max-tokens", 8, "--goodput", "tpot.p90:30", "--demand", 200, "--precision", 0.3)
# A step takes 5 ms, and 5 more for each request. So it serves at most 25 requests of 8 tokens a second.
SLOW = {"step_ms": 10, "batch_cost": 0.5}
PLAN = """
[[workload]]
name = "short"
max_tokens = 8
[load]
concurrency = [1, 8]
steady = false
rounds = 2
max_rounds = 2
[goodput]
tpot_ms.p90 = 30
precision = 0.3
"""


@pytest.fixture(autouse=True)
def _rates_in_reckoned_time(monkeypatch):
    """The requests of a rate are not sent. A made-up server like the simulated one gives their records."""

    def play_load(fleet, load, sink):
        schedule = load.schedule
        if not schedule.rate:
            return nominal_time.play(fleet, load, sink)
        behaviour = Behaviour(**json.loads(load.endpoint.get("/behaviour")[1]))
        each_ms = 1e3 * (behaviour.step_s(2) - behaviour.step_s(1))
        tokens = 1 + behaviour.draft_tokens * behaviour.acceptance
        server = Server(256, 1e3 * behaviour.step_s(0), each_ms, 0, Lengths(9), Lengths(8), (tokens, tokens))
        turns = schedule.turns
        schedule.turns = lambda *given: (sink.request(turn.request) or turn for turn in turns(*given))
        generator = random.Random(0)
        records = list(play(server, Host(0, generator), schedule, load.requests, generator))
        for record in records:
            sink.record(record)
        return Timing(records[-1].ended_s, 0, 0, 0, overloaded=schedule.overloaded)

    monkeypatch.setattr(Fleet, "play", play_load)


def words(result):
    return " ".join(result.stdout.split())


def test_benches_are_sized_and_compared_by_one_definition(tmp_path, simulate):
    slow = cli("bench", simulate(**SLOW), "--out", tmp_path / "slow", *BENCH, "--gpus", 2, "--gpu-price", 3)
    cli("bench", simulate(**SLOW | {"step_ms": 5}), "--out", tmp_path / "fast", *BENCH, "--gpus", 1)
    (size,) = read(tmp_path / "slow" / "summary.json")["sizing"]
    assert 5 < size["rate"]["low"] < size["rate"]["value"] < size["rate"]["high"] < 25
    assert size["gpus"] == 2 * -(-200 // size["rate"]["value"])
    assert size["cost_per_month"] == size["gpus"] * 3 * 730
    assert f"Your 200 take {size['gpus']} GPUs" in words(slow)
    assert cli("verify", tmp_path / "slow").exit_code == 0

    compared = cli(
        "compare", tmp_path / "slow", tmp_path / "fast", "--gpu-price", "3,5", "--out", tmp_path / "c"
    )
    before, after = read(tmp_path / "c" / "compare.json")["sizing"]
    assert before == size | {"result": "slow"}
    assert after["cost_per_month"] == after["gpus"] * 5 * 730
    assert f"Your 200 take {after['gpus']} GPUs instead of {size['gpus']}" in words(compared)


def test_capacities_under_other_arrivals_are_not_set_side_by_side(tmp_path, simulate):
    flags = (*BENCH, "--rate", 2, "--search-max", 2)
    cli("bench", simulate(**SLOW), "--out", tmp_path / "random", *flags)
    cli("bench", simulate(**SLOW), "--out", tmp_path / "even", *flags, "--arrival", "constant")
    compared = words(cli("compare", tmp_path / "random", tmp_path / "even"))
    assert "The capacity of even was not measured like the reference's." in compared
    assert "instead of" not in compared


def test_limits_that_no_load_can_meet(tmp_path, simulate):
    flags = ("--max-tokens", 2, "--goodput", "ttft:5", "--demand", 10, "--fail-on-goodput")
    result = cli("bench", simulate(**SLOW), "--out", tmp_path, *flags)
    assert result.exit_code == 1
    assert "No load can meet your limits: even one request at a time has a TTFT of 11 ms" in words(result)
    assert len(read(tmp_path / "summary.json")["cells"]) == 1


def test_the_arms_search_in_turn_and_so_share_a_short_time_budget(tmp_path, simulate, monkeypatch):
    servers = attach(simulate(**SLOW), simulate(step_ms=2, batch_cost=0.5, draft_tokens=3))
    text = f"{PAIR}{servers}{PLAN.replace('precision = 0.3', 'precision = 0.02')}demand = 200\n"
    play_load = Fleet.play
    urls = []

    def note_each_rate(fleet, load, sink):
        if load.schedule.rate:
            urls.append(load.endpoint.url)
        return play_load(fleet, load, sink)

    monkeypatch.setattr(Fleet, "play", note_each_rate)
    clock = SimpleNamespace(monotonic=lambda: time.monotonic() + 1000 * len(urls))
    for module in ("searching", "pairs.protocol"):
        monkeypatch.setattr(f"paircard.measure.{module}.time", clock)
    cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out", "--time-budget", 3900)
    first, second = dict.fromkeys(urls)
    assert urls == [first, second, second, first]


def test_a_card_s_search_follows_the_rounds_and_goes_on_after_a_stop(tmp_path, simulate, monkeypatch):
    servers = attach(simulate(**SLOW), simulate(step_ms=2, batch_cost=0.5, draft_tokens=3))
    text = f'{PAIR}{servers}{PLAN}demand = 200\ngpu_price = 4\n[criteria]\ngoal = "capacity"\n'
    run = ("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out", "--gpus", 1)
    play_load = Fleet.play
    rates = []

    def stop_at_the_second_rate(fleet, load, sink):
        rates.extend(filter(None, [load.schedule.rate]))
        if load.schedule.rate and len(rates) == 2:
            raise KeyboardInterrupt
        return play_load(fleet, load, sink)

    monkeypatch.setattr(Fleet, "play", stop_at_the_second_rate)
    cli(*run)
    stopped = read(tmp_path / "out" / "card.json")
    assert stopped["verdict"] == "inconclusive"
    assert not stopped["complete"]

    result = cli(*run, "--resume")
    card = read(tmp_path / "out" / "card.json")
    baseline, candidate = card["sizing"]
    places = [
        entry["place"] for entry in lines(tmp_path / "out", "evidence/journal-*.jsonl") if "timing" in entry
    ]
    assert result.exit_code == 0
    assert rates[3] == rates[1]  # The candidate's rate that was cut short, after the baseline's next.
    assert {place["launch"] for place in places if place["phase"] == "timed"} == {1}
    assert card["advice"].startswith("Turn speculation on. It has more capacity.")
    assert f"Your 200 take {candidate['gpus']} GPUs instead of {baseline['gpus']}, and $" in card["advice"]
    assert cli("verify", tmp_path / "out").exit_code == 0


@pytest.mark.parametrize(
    ("accident", "times", "is_sized"),
    [
        ({"gpu": GpuUse(1, 1, 1, 1)}, 9, False),
        ({"compilations": ["k"]}, 2, True),
    ],
    ids=["a stranger uses the GPU", "kernels are compiled"],
)
def test_a_disturbed_load_is_not_held_against_an_arm(
    tmp_path, simulate, monkeypatch, accident, times, is_sized
):
    note = Store.note
    hit = []

    def note_an_accident(store, entry):
        if (
            isinstance(entry, Played)
            and entry.place.rate
            and entry.place.arm == "baseline"
            and len(hit) < times
        ):
            hit.append(entry.place.rate)
            entry = replace(entry, **accident, timing=replace(entry.timing, overloaded=True))
        note(store, entry)

    monkeypatch.setattr(Store, "note", note_an_accident)
    servers = attach(simulate(**SLOW), simulate(step_ms=2, batch_cost=0.5, draft_tokens=3))
    text = f'{PAIR}{servers}{PLAN}demand = 200\n[criteria]\ngoal = "capacity"\n'
    cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out", "--gpus", 1)
    card = read(tmp_path / "out" / "card.json")
    capacity = read(tmp_path / "out" / "summary.json")["capacity"][0]
    assert card["verdict"] == ("accept" if is_sized else "inconclusive")
    assert capacity["limited_by"] == ("limits" if is_sized else "not_judged")
    assert hit == [hit[0], hit[0]]


def test_a_search_s_table_has_its_rates_last_and_no_figures_for_an_overloaded_one(tmp_path, simulate):
    flags = ("--max-tokens", 8, "--goodput", "latency:60000", "--demand", 1, "--precision", 0.3)
    result = cli("bench", simulate(**SLOW), "--out", tmp_path, *flags)
    cells = read(tmp_path / "summary.json")["cells"]
    is_rate = [bool(cell["rate"]) for cell in cells]
    assert any(cell["overloaded"] and not cell["requests"] for cell in cells)
    assert is_rate == sorted(is_rate)
    assert not re.search(r"\(overloaded\).*(0/0|unknown)", result.stdout)
    assert "Your 1 takes 1 server" in words(result)


def test_the_holding_client_sends_a_result_s_requests_and_counts_its_limits(tmp_path, simulate):
    url = simulate()
    goodput = "ttft.p50:0.001,latency:60000"
    cli("bench", url, "--out", tmp_path, "--concurrency", 1, "--max-tokens", 3, "--goodput", goodput)
    body = hold.bodies_of(tmp_path, "short", "simulated")[0]
    times = asyncio.run(hold.timed(url, body, time.perf_counter()))
    shares = hold.shares_within(read(tmp_path / "summary.json")["limits"], [times, hold.Times()])
    assert body["max_tokens"] == 3
    assert shares == [("latency_ms 60000", 0.95, 0.5), ("ttft_ms 0.001", 0.5, 0)]


@pytest.mark.parametrize(
    "flags",
    [
        {"demand": 5, "gpu_price": 2.5},
        {"search": "rate"},
        {"demand": 5, "concurrency": "sweep"},
        {"search": "rate", "rate": 4, "concurrency": 8},
    ],
)
def test_the_flags_that_repeat_a_search_give_the_same_one(flags):
    traffic = resolve_flags({"goodput": "ttft:200", **flags})
    repeated = {flag[2:].replace("-", "_"): value for flag, value in flags_of(traffic)}
    assert traffic.goodput.search == "rate"
    assert resolve_flags(repeated) == traffic


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"demand": 5}, "--demand needs limits"),
        ({"gpu_price": 5}, "--gpu-price needs limits"),
        ({"goodput": "ttft:9", "gpu_price": 5}, "--gpu-price prices a demand. Add --demand"),
        ({"goodput": "ttft:9", "demand": 0}, "--demand"),
        ({"goodput": "ttft:9", "demand": 5, "search": "concurrency"}, "--demand needs a search by rate"),
        (
            {"goodput": "ttft:9", "demand": 5, "workload": "chat"},
            "--demand: a rate cannot pace conversations",
        ),
    ],
)
def test_flags_that_cannot_size_anything(flags, message):
    with pytest.raises(InputError, match=message):
        resolve_flags(flags)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ("[goodput]\ndemand = 200", "goodput.demand needs limits"),
        ('[criteria]\ngoal = "capacity"', "needs limits"),
        ('[goodput]\nttft_ms = 9\nsearch = "none"\n[criteria]\ngoal = "capacity"', 'must be "rate"'),
        ('[goodput]\nttft_ms = 9\n[criteria]\ngoal = "capacity"\nmin_latency_speedup = 2', "cannot go with"),
    ],
)
def test_plans_that_cannot_size_anything(tmp_path, tables, message):
    with pytest.raises(InputError, match=message):
        read_plan(write(tmp_path / "plan.toml", f"{PAIR}{tables}\n"))
