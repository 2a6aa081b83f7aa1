"""The search for the operating point."""

import dataclasses

import pytest
from helpers import GOOD_STREAM, PAIR, cli, read, write
from msgspec.structs import replace
from studies import MadeUpPair

from paircard.evidence import Place, Played
from paircard.figures import Probe, capacities, client_load, next_concurrency
from paircard.figures.capacity.concurrency_search import bracket
from paircard.plan import Limits
from paircard_loadgen import Fleet, Record, Timing
from paircard_servers.simulated.http_server import Response


def search(limits, meets):
    probes = []
    while (level := next_concurrency(limits, probes)) is not None:
        probes.append(Probe(level, 20, None, meets(level), None))
        assert len(probes) < 30
    best, failed = bracket(probes)
    return [probe.level for probe in best], failed and failed.level


@pytest.mark.parametrize("truth", [1, 2, 5, 37, 700])
def test_it_ends_within_a_tenth_and_plays_the_best_twice(truth):
    (best, again), failed = search(Limits(1), lambda level: level <= truth)
    assert truth / 1.1 <= best == again <= truth < failed


def test_the_ends_of_the_range():
    assert search(Limits(1, search_max=100), lambda _: True) == ([100, 100], None)
    assert search(Limits(1), lambda _: False) == ([], 1)


def test_a_lucky_pass_is_not_the_answer():
    played = []

    def meets(level):
        played.append(level)
        return level <= 12 or (level == 16 and played.count(16) == 1)

    best, _ = search(Limits(1), meets)
    assert best == [12, 12]


@pytest.mark.parametrize(
    ("bound", "levels", "expected", "words"),
    [
        (False, [1, 2, 4, 3, 3], {"level": 3, "above": 4, "limited_by": "limits"}, "concurrency 3 meets"),
        (True, [1], {"level": None, "above": 1, "limited_by": "not_judged"}, "the client was the limit"),
    ],
)
def test_bench_finds_where_a_server_fills_up(tmp_path, serve, monkeypatch, bound, levels, expected, words):
    """Nothing here depends on the machine's speed: the server refuses any load above 3."""
    loads = []
    play = Fleet.play

    def count_loads(fleet, load, sink):
        loads.append(load)
        return play(fleet, load, sink)

    def judge_the_client(timings, records):
        return replace(client_load(timings, records), bound=bound)

    async def respond(_route, _body):
        is_full = loads and loads[-1].schedule.concurrency > 3
        return Response(429 if is_full else 200, "text/event-stream", GOOD_STREAM)

    monkeypatch.setattr(Fleet, "play", count_loads)
    monkeypatch.setattr("paircard.figures.capacity.concurrency_search.client_load", judge_the_client)
    flags = ("--model", "m", "--goodput", "ttft:60000", "--search", "concurrency", "--requests", 8)
    result = cli("bench", serve(respond), "--out", tmp_path, *flags)
    (capacity,) = read(tmp_path / "summary.json")["capacity"]
    assert [probe["level"] for probe in capacity["probes"]] == levels
    assert {key: capacity[key] for key in expected} == expected
    assert words in result.stdout
    assert result.stdout.count("meets the limits") + result.stdout.count("no load met the limits") == 1
    assert cli("verify", tmp_path).exit_code == 0


def test_a_card_gives_the_capacity_of_both_arms(tmp_path, simulate):
    servers = f'[baseline]\nurl = "{simulate()}"\n[candidate]\nurl = "{simulate(draft_tokens=3)}"\n'
    load = "[load]\nconcurrency = [1]\nrounds = 2\nmax_rounds = 2\n"
    workload = '[[workload]]\nname = "short"\nmax_tokens = 5\nrequests = 2\n'
    limits = "[goodput]\nlatency_ms = 60000\nattainment = 0.5\nsearch_max = 1\n"
    plan = write(tmp_path / "plan.toml", PAIR + servers + load + workload + limits)
    cli("run", plan, "--out", tmp_path / "out")
    searches = read(tmp_path / "out" / "summary.json")["capacity"]
    assert [search["arm"] for search in searches] == ["baseline", "candidate"]
    assert [search["probes"][0]["attainment"] for search in searches] == [1, 1]
    assert cli("verify", tmp_path / "out").exit_code == 0


def test_each_arm_is_held_to_the_limits_by_its_own_requests():
    evidence = MadeUpPair(goodput=Limits(tpot_ms=20, search_max=1)).evidence()
    journal = list(evidence.journal)
    records = dict(evidence.records)
    for arm, number, tpot_ms in (("baseline", 1, 30), ("candidate", 1, 10), ("candidate", 2, 10)):
        place = Place(arm, 1, "search", number, "short", 1)
        reply = {"ttft_ms": 5, "latency_ms": 5 + tpot_ms, "output_tokens": 2, "gaps_us": [tpot_ms * 1000]}
        records[place] = [Record(index, index, index + 1, **reply) for index in range(8)]
        journal.insert(-1, Played(place, Timing(8, 0, 0, 0)))
    baseline, candidate = capacities(dataclasses.replace(evidence, journal=journal, records=records))
    assert baseline.probes[0].attainment == 0
    assert baseline.level is None
    assert candidate.probes[0].attainment == 1
    assert candidate.level == 1
