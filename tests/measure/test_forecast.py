"""What a run says beforehand of its size and its time."""

import json
import re

import pytest
from helpers import PAIR, cli, lines, write
from runs import attach

from paircard.measure.forecast import plan_forecast
from paircard.measure.launching.running import Running
from paircard.measure.launching.starting import as_they_are_ready
from paircard.measure.pairs.timekeeper import Timekeeper
from paircard.plan import Cell, read_plan
from paircard.progress import events
from paircard.progress.sentences import sentence
from paircard.verdict import planned_analyses
from paircard_loadgen import Record
from paircard_servers.engines import engine_named


def planned(tmp_path, more=""):
    return read_plan(write(tmp_path / "plan.toml", PAIR + more))[0]


@pytest.mark.parametrize(
    ("placement", "more", "starts"),
    [
        ("swap", "", [2, 2]),
        ("alternate", "", [4, 12]),
        ("together", "[load]\nlaunches = 3\n[diagnosis]\ncontrol = true", [9, 23]),
    ],
)
def test_starts(tmp_path, placement, more, starts):
    sizes = plan_forecast(planned(tmp_path, more), placement).sizes
    assert [size.server_starts for size in sizes] == starts


@pytest.mark.parametrize(("max_tokens", "requests"), [(8, 320), (48, 320), (96, 128), (256, 64), (4000, 64)])
def test_brief_answers_warm_up_the_heaviest_load_in_several_waves(tmp_path, max_tokens, requests):
    traffic = planned(tmp_path, f'[[workload]]\nname = "short"\nmax_tokens = {max_tokens}\n').traffic
    assert list(traffic.warm_ups(traffic.cells).values()) == [2, requests]
    assert traffic.warm_ups([Cell("short", 1)]) == {Cell("short", 1): 2}


@pytest.mark.parametrize(
    ("load", "warmed"),
    [
        ("", [("short", 1), ("short", 64), ("long", 64)]),
        ("concurrency = [4, 16, 32]", [("short", 32), ("long", 32)]),
        ("steady = false", [("short", 1), ("short", 8), ("short", 64), ("long", 64)]),
        ("concurrency = [4, 8]\nrate = [2]", [("short", 8), ("short", 2), ("long", 8), ("long", 2)]),
    ],
)
def test_a_lighter_load_with_a_lead_in_needs_no_warm_up(tmp_path, load, warmed):
    traffic = planned(tmp_path, f"[load]\n{load}\n").traffic
    assert [(cell.workload, cell.size) for cell in traffic.warm_ups(traffic.cells)] == warmed


def test_the_requests_that_are_sent_are_about_those_announced(tmp_path, simulate):
    text = f"{PAIR}[load]\nconcurrency = [1, 8]\nrounds = 2\nmax_rounds = 2\n"
    text += '[[workload]]\nname = "short"\nmax_tokens = 9\n'
    plan = write(tmp_path / "plan.toml", text + attach(simulate(), simulate(draft_tokens=3)))
    said = cli("run", plan, "--out", tmp_path / "out").stderr
    requests, tokens = (
        int(n.replace(",", "")) for n in re.search(r"about (\S+) requests and up to (\S+)", said).groups()
    )
    records = lines(tmp_path / "out", "records/*")
    assert len(records) == pytest.approx(requests, rel=0.15)
    assert 0.6 * tokens < sum(record.get("output_tokens", 0) for record in records) <= tokens


@pytest.mark.parametrize(
    ("workload", "limit"),
    [
        ('trace = "log.jsonl"', None),
        ('file = "log.jsonl"\nmax_tokens = 2', None),
        ('trace = "log.jsonl"\nmax_tokens = 2', 2),
        ('file = "log.jsonl"\nmax_tokens = 2\nprompt_tokens = 30', 2),
    ],
)
def test_no_tokens_are_announced_where_rows_set_their_own_limits(tmp_path, workload, limit):
    rows = ({"timestamp": 1_800_000_000 + at, "prompt": f"a {at}", "max_tokens": 4} for at in range(9))
    write(tmp_path / "log.jsonl", "\n".join(map(json.dumps, rows)))
    forecast = plan_forecast(planned(tmp_path, f"[[workload]]\n{workload}"), "swap")
    size = forecast.sizes[0]
    assert size.output_tokens == (limit and limit * size.requests)
    assert ("output tokens" in sentence(forecast)) == bool(limit)


def warm(times, arm, cell, gap_us):
    """Replies of 100 gaps. The first waited 20 s for a kernel, and so did one gap of it."""
    records = [Record(at, 0, 1, ttft_ms=50.0, latency_ms=1.0, gaps_us=[gap_us] * 100) for at in range(2)]
    records[0].ttft_ms, records[0].gaps_us[5] = 20_000.0, 20_000_000
    times.note_untimed(arm, "warmup", cell, records, 42, 42.1)


def test_a_slow_warm_up_does_not_inflate_the_time(tmp_path):
    plan, cell = planned(tmp_path), Cell("long", 8)
    warm(times := Timekeeper(plan), "baseline", cell, 10_000)
    both_s = times.round_s(["baseline", "candidate"], [cell], is_opening=False)
    assert both_s == pytest.approx(2 * (2.5 * 1.05 + 0.1))


def test_a_load_that_was_not_warmed_takes_its_pace_from_those_around_it(tmp_path):
    times = Timekeeper(planned(tmp_path, "[load]\nconcurrency = [1, 9, 17]\n"))
    warm(times, "baseline", Cell("long", 1), 10_000)
    warm(times, "baseline", Cell("long", 17), 30_000)
    between_s = times.round_s(["baseline"], [Cell("long", 9)], is_opening=False)
    warm(times, "baseline", Cell("long", 9), 20_000)
    assert between_s == pytest.approx(times.round_s(["baseline"], [Cell("long", 9)], is_opening=False))


def test_a_timed_load_tells_the_time_only_of_loads_of_its_size(tmp_path):
    plan, cell = planned(tmp_path), Cell("long", 8)
    warm(times := Timekeeper(plan), "candidate", cell, 10_000)
    times.note_timed("candidate", cell, requests=4, wall_s=1, took_s=1.5)
    assert times.round_s(["candidate"], [cell], is_opening=True) == 1.5
    assert times.round_s(["candidate"], [cell], is_opening=False) == pytest.approx(2.5 * 1.05 + 0.1)


@pytest.mark.parametrize(("gap_us", "rounds"), [(5_000, 17), (12_000, 3)])
def test_a_small_plan_that_wins_is_expected_to_go_on(tmp_path, gap_us, rounds):
    plan = planned(tmp_path, '[load]\nconcurrency = [8]\n[[workload]]\nname = "long"')
    warm(times := Timekeeper(plan), "baseline", plan.traffic.cells[0], 10_000)
    warm(times, "candidate", plan.traffic.cells[0], gap_us)
    assert times.likely_rounds(planned_analyses(plan, "swap")) == rounds


class Starting:
    age_s = 1.0

    def __init__(self, name, *logs):
        self.name, self.log_path, self._logs = name, f"{name}.log", list(logs)

    def is_ready(self, _):
        self._logs = self._logs[1:]
        return not self._logs

    def check_alive(self, _):
        pass

    def log(self):
        return "".join(self._logs[:1])


def test_each_stage_of_a_start_is_said_once_for_each_server(monkeypatch):
    monkeypatch.setattr("paircard.measure.launching.starting._require_closed", lambda _: None)
    said, loading = [], "Loading model from scratch"
    servers = [
        Starting("a", "", loading),
        Starting("b", "", "", loading, loading, f"{loading}\nModel loading took"),
    ]
    list(
        as_they_are_ready(
            [Running(server, engine_named("vllm"), [], set()) for server in servers], 9, said.append
        )
    )
    assert said[0] == events.ServerStarting("a", "a.log")
    assert [re.sub(r", \d+ s", "", sentence(event)).strip() for event in said[1:]] == [
        "Starting the b. Its log: b.log", "a: loading weights.", "a: ready.", "b: loading weights.",
        "b: compiling.", "b: ready.",
    ]  # fmt: skip
