"""Steady loads, accidents and further rounds, from end to end on attached simulators."""

import itertools

import pytest
from helpers import DONE, PAIR, cli, event, http, lines, read, write
from runs import attach, places, plan, simulated

from paircard_servers.simulated.http_server import Response

FAST = {"draft_tokens": 3, "acceptance": 1, "draft_cost": 0}


def codes(card, status):
    return {f["code"] for cell in card["cells"] for f in cell["findings"] if f["status"] == status}


@pytest.mark.parametrize("flags", ["--concurrency 4", "--concurrency 4 --workers 2", "--rate 15"])
def test_a_steady_bench_judges_its_requests_and_no_others(tmp_path, simulate, flags):
    out = tmp_path / "out"
    cli("bench", simulate(), "--out", out, "--steady", "--requests", 12, "--max-tokens", 20, *flags.split())
    (cell,) = read(out / "summary.json")["cells"]
    assert cell["requests"] == 12
    assert cell["succeeded"] == 12
    assert cell["steady"] is True
    assert cell["overloaded"] == 0
    by_phase = {
        phase: [r for r in lines(out, "records/*") if r["phase"] == phase] for phase in ("lead-in", "timed")
    }
    assert min(r["ended_s"] for r in by_phase["lead-in"]) <= min(r["sent_s"] for r in by_phase["timed"])
    assert {r["output_tokens"] for r in by_phase["timed"]} == {20}
    assert cli("verify", out).exit_code == 0


def test_a_duration_is_the_window_of_a_steady_bench(tmp_path, simulate):
    out = tmp_path / "out"
    cli("bench", simulate(), "--out", out, "--steady", "--duration", 0.3, "--concurrency", 4)
    records = lines(out, "records/*")
    opened = min(r["sent_s"] for r in records if r["phase"] == "timed")
    assert min(r["sent_s"] for r in records if r["phase"] == "tail") >= opened + 0.3


def test_replies_with_tokens_and_no_text_count_to_their_end(tmp_path, raw_server):
    def answer(head, body, socket):
        stream = event("", tokens=8) + event("", "length", tokens=16) + DONE
        socket.sendall(http(stream if body else b'{"data": [{"id": "m"}]}'))
        return True

    result = cli("bench", raw_server(answer), "--out", tmp_path / "out", "--requests", 8, "--concurrency", 1)
    (cell,) = read(tmp_path / "out" / "summary.json")["cells"]
    assert cell["silent"] == 8
    assert cell["ttft_ms"]["mean"] is None
    assert cell["latency_ms"]["mean"] > 0
    assert "no text" in " ".join(result.stdout.split())


def test_a_plain_bench_sends_exactly_its_requests(tmp_path, simulate):
    cli("bench", simulate(), "--out", out := tmp_path / "out", "--requests", 12, "--concurrency", 4)
    assert {r["phase"] for r in lines(out, "records/*")} == {"warmup", "timed"}


def test_a_candidate_that_cannot_hold_the_rate_is_rejected(tmp_path, simulate):
    """Alone a request is faster on it, but each further one costs so much that its queue never settles."""
    urls = (
        simulate(step_ms=10, batch_cost=0),
        simulate(step_ms=10, batch_cost=0.25, draft_tokens=3, acceptance=1),
    )
    load = '[load]\nrate = [40]\nrounds = 2\n[[workload]]\nname = "short"\nmax_tokens = 17\nrequests = 20\n'
    result = cli("run", write(tmp_path / "plan.toml", PAIR + load + attach(*urls)), "--out", tmp_path / "out")
    (cell,) = read(tmp_path / "out" / "card.json")["cells"]
    assert (cell["rounds"], cell["latency_speedup"]["value"]) == (2, None)
    assert ("overloaded", "reject") in {(f["code"], f["status"]) for f in cell["findings"]}
    assert result.exit_code in (1, 3)
    assert cli("verify", tmp_path / "out").exit_code == 0


@pytest.fixture
def failing(serve):
    """A candidate that fails on that route at the given calls, counted from its first timed load."""

    def start(out, failing_route, calls):
        simulator = simulated(**FAST)
        count = itertools.count()

        async def respond(route, body):
            if route == failing_route and places(out) and next(count) in calls:
                return Response(503, "text/plain", b"busy")
            return await simulator(route, body)

        return serve(respond)

    return start


@pytest.mark.parametrize(
    ("route", "calls", "criteria", "replayed", "rejected"),
    [
        ("/v1/chat/completions", [0], "", True, False),
        ("/metrics", [0], "", True, False),
        ("/v1/chat/completions", [0, 25], "", True, True),
        ("/v1/chat/completions", [0], "[criteria]\nmax_error_rate = 0.0\n", False, True),
    ],
)
def test_one_accident_costs_one_round(
    tmp_path, simulate, nominal_time, failing, route, calls, criteria, replayed, rejected
):
    out = tmp_path / "out"
    servers = attach(simulate(), failing(out, route, calls))
    result = cli("run", plan(tmp_path, criteria + servers, rounds=4), "--out", out)
    card = read(out / "card.json")
    assert ("round_replayed" in codes(card, "note")) == replayed
    assert ("errors" in codes(card, "reject")) == rejected
    assert ("another takes its place" in result.stderr) == replayed
    assert [(cell["rounds"], cell["acceptance_rate"]) for cell in card["cells"]] == [(4, 1)] * 2
    assert len(places(out)) == 8 + 2 * replayed
    assert cli("verify", out).exit_code == 0


def test_more_rounds_go_on_at_a_stated_error_rate(tmp_path, simulate, nominal_time):
    path = plan(tmp_path, attach(simulate(), simulate(**FAST)), rounds=1)
    out = tmp_path / "out"
    assert cli("run", path, "--out", out).exit_code == 3
    write(path, path.read_text().replace("max_rounds = 1", "max_rounds = 3"))
    result = cli("run", path, "--out", out, "--resume")
    card = read(out / "card.json")
    assert ([cell["rounds"] for cell in card["cells"]], card["error_rate"]) == ([3, 3], pytest.approx(0.075))
    assert "7.5%" in result.stderr
    assert "its error rate is 7.5%" in (out / "card.md").read_text()
    cli("run", path, "--out", out, "--resume")  # The same plan again spends nothing more.
    assert read(out / "card.json")["error_rate"] == card["error_rate"]
    assert cli("verify", out).exit_code == 0
