"""The search for the operating point."""

import asyncio

import pytest
from helpers import GOOD_STREAM, PAIR, cli, read, write
from msgspec.structs import replace

from paircard.figures import Probe, client_load, next_level
from paircard.figures.capacity import _bracket
from paircard.plan import Limits
from paircard_servers.simulated.http_server import Response


def search(limits, meets):
    probes = []
    while (level := next_level(limits, probes)) is not None:
        probes.append(Probe(level, 20, None, meets(level), None))
        assert len(probes) < 30
    best, failed = _bracket(probes)
    return [probe.level for probe in best], failed and failed.level


@pytest.mark.parametrize("axis", ["concurrency", "rate"])
@pytest.mark.parametrize("truth", [1, 2, 5, 37, 700])
def test_it_ends_within_a_tenth_and_plays_the_best_twice(axis, truth):
    (best, again), failed = search(Limits(1, search=axis), lambda level: level <= truth)
    assert truth / 1.1 <= best == again <= truth < failed


def test_the_ends_of_the_range():
    assert search(Limits(1, search_max=100), lambda _: True) == ([100, 100], None)
    assert search(Limits(1), lambda _: False) == ([], 1)
    assert search(Limits(1, search="rate"), lambda level: level < 0.3)[0][0] == pytest.approx(0.28, rel=0.1)


def test_a_lucky_pass_is_not_the_answer():
    luck = [16]
    assert search(Limits(1), lambda n: n <= 12 or (n in luck and not luck.clear()))[0] == [12, 12]


@pytest.mark.parametrize(
    ("bound", "expected", "words"),
    [
        (False, (3, 4, "limits"), "Concurrency 3 meets"),
        (True, (None, 1, "not_judged"), "the client was the limit"),
    ],
)
def test_bench_finds_where_a_server_fills_up(tmp_path, serve, monkeypatch, bound, expected, words):
    # How busy this machine is must not decide which case is tested.
    monkeypatch.setattr(
        "paircard.figures.capacity.client_load", lambda *args: replace(client_load(*args), bound=bound)
    )
    running = []

    async def three_at_once(route, _body):
        running.append(route)
        await asyncio.sleep(0.1 if route.endswith("completions") else 0)
        full = len(running) > 3
        running.pop()
        return Response(429 if full else 200, "text/event-stream", GOOD_STREAM)

    flags = ("--model", "m", "--goodput", "ttft:60000", "--search", "concurrency", "--requests", 8)
    result = cli("bench", serve(three_at_once), "--out", tmp_path, *flags)
    (found,) = read(tmp_path / "summary.json")["capacity"]
    assert ((found["level"], found["above"], found["limited_by"]), words in result.stdout) == (expected, True)
    assert cli("verify", tmp_path).exit_code == 0


def test_a_card_gives_the_capacity_of_both_arms(tmp_path, simulate):
    urls = simulate(step_ms=30), simulate(step_ms=30, draft_tokens=3, acceptance=1, draft_cost=0)
    text = '{}[baseline]\nurl = "{}"\n[candidate]\nurl = "{}"\n'.format(PAIR, *urls)
    text += '[load]\nconcurrency = [1]\nrounds = 2\nmax_rounds = 2\n[[workload]]\nname = "short"\n'
    text += "max_tokens = 5\nrequests = 2\n[goodput]\ntpot_ms = 20\nattainment = 0.5\nsearch_max = 2\n"
    cli("run", write(tmp_path / "plan.toml", text), "--out", tmp_path / "out")
    baseline, candidate = read(tmp_path / "out" / "card.json")["capacity"]
    assert (baseline["arm"], baseline["level"], baseline["probes"][0]["attainment"]) == ("baseline", None, 0)
    assert (candidate["arm"], candidate["probes"][0]["attainment"] >= 0.5) == ("candidate", True)
    assert cli("verify", tmp_path / "out").exit_code == 0
