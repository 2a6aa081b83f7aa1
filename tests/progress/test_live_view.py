"""The status in a terminal and in a log. A clock that the test moves stands in for the real one."""

import io
import itertools
import os
import re
import termios
import threading
import time
import tty
from types import SimpleNamespace

import pytest
from helpers import GOOD_STREAM, cli, http, read, wait_for
from runs import attach, plan

from paircard.plan import Cell
from paircard.progress import events, meter, status, views
from paircard.progress.meter import Meter
from paircard.progress.views import LogView, TerminalView, showing
from paircard_loadgen import Record

CELL = Cell("short", 2)
LOAD = events.LoadBegan("timed", "endpoint", CELL, requests=100, duration_s=None, in_round=False)
IN_ROUND = events.LoadBegan("timed", "candidate", CELL, requests=100, duration_s=None, in_round=True)
ROUNDS = events.RoundsAdvanced(
    2, 6, False, [CELL], remaining_s=60, speedups=[events.RunningSpeedup(CELL, rounds=2, value=1.416)]
)
DATE = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ "


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, strftime=time.strftime, gmtime=time.gmtime)
    clock.monotonic = lambda: clock.now
    for module in (meter, status, views):
        monkeypatch.setattr(module, "time", clock)
    return clock


class Watched:
    """A view of a load whose replies the test makes up."""

    def __init__(self, clock, view, *earlier, load=LOAD):
        self.clock = clock
        self.view = view
        self.meter = Meter()
        for event in (*earlier, events.LoadPlaying(load, self.meter.figures)):
            view.status.follow(event)

    def replies(self, count, every_s=0.5, **fields):
        for _ in range(count):
            self.clock.now += every_s
            fields = {"ttft_ms": 20.0, "output_tokens": 50} | fields
            self.meter.add(Record(0, self.clock.now - every_s, self.clock.now, **fields))

    @property
    def text(self):
        return " ".join(self.view.status.lines(with_bar=True))


@pytest.fixture
def watched(clock):
    return lambda *earlier, **load: Watched(clock, LogView(io.StringIO()), *earlier, **load)


def test_a_load_shows_its_requests_its_pace_and_its_end(watched):
    load = watched()
    load.replies(40)
    assert load.text == (
        "Measuring short at 2: 20 s. [########............] 40 of 100 requests succeeded. "
        "About 30 s left in this load. So far: median TTFT 20.0 ms, 100.0 tokens/s."
    )


def test_failures_are_told_by_kind_and_are_no_progress(watched):
    load = watched()
    load.replies(10)
    load.replies(2, every_s=0, error="truncated", message="the user's prompt")
    load.replies(74, every_s=0, error="connect")
    assert load.text == (
        "Measuring short at 2: 5 s. [##..................] 10 of 100 requests succeeded. "
        "FAILED: 74 connect, 2 truncated. So far: median TTFT 20.0 ms."
    )


@pytest.mark.parametrize(
    "load", [LOAD, IN_ROUND, events.LoadBegan("timed", "endpoint", CELL, None, 50.0, in_round=False)]
)
def test_a_silent_server_stops_the_bar_the_rate_and_every_estimate(watched, clock, load):
    playing = watched(*[ROUNDS] * load.in_round, load=load)
    playing.replies(10)
    assert "left" in playing.text
    clock.now += 30
    assert "[##...." in playing.text
    assert "No reply has been completed for 30 s." in playing.text
    assert "left" not in playing.text
    assert "tokens/s" not in playing.text


def test_long_replies_are_no_stall(watched, clock):
    load = watched()
    load.replies(4, every_s=20)
    clock.now += 15
    assert "About 32 min left" in load.text


def test_a_lead_in_and_a_cut_tail_are_not_counted_as_requests(watched):
    load = watched()
    load.replies(3, part="lead-in")
    assert "Lead-in: 3 succeeded." in load.text
    load.replies(5)
    load.replies(2, part="tail", cut=True)
    assert "5 of 100 requests succeeded." in load.text


def test_tokens_that_the_server_did_not_count_give_no_rate(watched):
    load = watched()
    load.replies(1, output_tokens=None)
    load.replies(5)
    assert "tokens/s" not in load.text


@pytest.mark.parametrize(
    ("stage", "words"),
    [
        ([], "Preparing"),
        ([events.AskingEngine("vLLM")], "Waiting for vLLM to check the plan"),
        ([events.ServerStage("baseline", 3, "loading weights")], "the baseline (loading weights)"),
        ([ROUNDS, events.Working("Scoring answers")], "Scoring answers"),
        ([events.LoadPlaying(LOAD, lambda: Meter().figures())], "0 of 100 requests succeeded"),
    ],
)
def test_a_log_gets_a_dated_line_within_ten_seconds_in_every_stage(clock, stage, words):
    view = LogView(log := io.StringIO())
    for event in stage:
        view.status.follow(event)
    for _ in range(3):
        log.seek(0)
        log.truncate()
        for _ in range(int(9.9 / views._TICK_S)):
            clock.now += views._TICK_S
            view.tick()
        assert re.fullmatch(f"{DATE}.*{re.escape(words)}.*\n", log.getvalue())
        assert "left" not in log.getvalue()


@pytest.fixture
def terminal():
    """Gives a stream, and a function that reads what it was sent."""
    screen, device = os.openpty()
    tty.setraw(device)

    def shown():
        os.write(device, b"\0")
        data = b""
        while not data.endswith(b"\0"):
            data += os.read(screen, 65536)
        return data[:-1].decode()

    with open(device, "w") as stream:
        yield stream, shown
    os.close(screen)


def drawn(clock, terminal, lines, columns):
    stream, shown = terminal
    termios.tcsetwinsize(stream, (lines, columns))
    load = Watched(clock, TerminalView(stream), ROUNDS, load=IN_ROUND)
    load.replies(10)
    load.view.tick()
    return load.view, shown()


def test_a_pair_s_running_figures_are_marked_and_then_erased(clock, terminal):
    view, text = drawn(clock, terminal, 24, 80)
    assert "2 of 6 rounds done. About 55 s left." in text
    assert "not yet a verdict:\n  short at 2  1.42x in 2 rounds" in text
    view.close()
    assert terminal[1]() == "\r\x1b[J"


@pytest.mark.parametrize(("lines", "columns"), [(24, 30), (6, 20), (2, 5)])
def test_the_status_fits_any_window_and_the_cursor_returns_above_it(clock, terminal, lines, columns):
    _, text = drawn(clock, terminal, lines, columns)
    rows = re.sub(r"\x1b\[[?\d]*\w|\r", "", text).split("\n")[1:]
    assert max(map(len, rows)) <= columns
    assert len(rows) < lines
    assert text.endswith(f"\r\x1b[{len(rows)}A")


def test_the_view_ticks_half_as_often_while_it_takes_much_of_the_cpu(clock):
    clock.thread_time = iter([0, 0.001, 0.002, 0.003]).__next__
    clock.process_time = iter([0, 0.02, 0.04, 1]).__next__
    assert list(itertools.islice(views._pauses(), 4)) == [1, 2, 2, 1]


def test_a_reader_that_is_stuck_does_not_hold_up_a_load(monkeypatch):
    monkeypatch.setattr(views, "_TICK_S", 0.001)
    is_stuck = threading.Event()
    may_go_on = threading.Event()

    class Stuck(LogView):
        def tick(self):
            is_stuck.set()
            may_go_on.wait()

    load = Meter()
    with showing(Stuck(io.StringIO())):
        wait_for(is_stuck.is_set)
        load.add(Record(0, 0, 1))
        assert load.figures().succeeded == 1
        may_go_on.set()


def test_a_private_bench_s_log_has_its_failures_and_none_of_their_text(raw_server, tmp_path, monkeypatch):
    monkeypatch.setattr(views, "_TICK_S", 0.001)
    monkeypatch.setattr(views, "_QUIET_S", 0)
    (prompts := tmp_path / "p.jsonl").write_text('{"prompt": "fine"}\n{"prompt": "our merger"}\n')

    def script(head, body, socket):
        refusal = http(b'{"error": "cannot read: our merger"}', 429)
        socket.sendall(refusal if b"merger" in body else http(GOOD_STREAM, 200 if body else 404))

    flags = "--private --model m --concurrency 1 --requests 4 --warmup 0"
    log = cli("bench", raw_server(script), "--out", tmp_path / "out", "--workload", prompts, *flags.split())
    assert "2 succeeded. FAILED: 2 http_429." in log.stderr
    assert "merger" not in log.stderr
    assert [line for line in log.stderr.splitlines() if not re.match(DATE, line)] == []


def test_a_pair_s_running_figure_follows_each_round_and_ends_as_the_card_s(simulate, nominal_time, tmp_path):
    arms = attach(simulate(step_ms=4), simulate(draft_tokens=3, acceptance=1.0))
    log = cli("run", plan(tmp_path, arms, rounds=3), "--out", out := tmp_path / "out").stderr
    cell = read(out / "card.json")["cells"][0]
    shown = re.findall(r"not yet a verdict: short at 1, ([\d.]+)x in (\d) round", log)
    assert [rounds for _, rounds in shown] == ["1", "2", "3"]
    assert float(shown[1][0]) == pytest.approx(cell["latency_speedup"]["value"], rel=0.1)
    assert shown[2][0] == f"{cell['latency_speedup']['value']:.2f}"
    assert cell["acceptance_rate"] == read(out / "summary.json")["cells"][1]["acceptance_rate"]
