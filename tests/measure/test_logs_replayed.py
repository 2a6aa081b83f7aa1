"""A request log from end to end: in a bench, in a pair, and in the results that they leave."""

import json
import shlex
import stat

import pytest
from helpers import PAIR, cli, lines, read, write
from runs import simulated

import paircard
from paircard.evidence import Folder

KEY = "sk-zebra-key"
USER = "zebra-user"
TEXT = "The okapi asks"
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def logged(number):
    body = {"messages": [{"role": "user", "content": f"{TEXT} {number}"}], "user": USER, "api_key": KEY}
    body |= {"max_tokens": 4 + number % 3, "temperature": number % 2 * 0.5}
    body |= {"tools": TOOLS, "n": 2} if number % 5 == 0 else {}
    row = {"received": 1_800_000_000 + number, "status": 200, "request": body, "kind": f"okapi {number % 2}"}
    return row | {"headers": {"authorization": KEY}, "end_user": USER}


@pytest.fixture
def log(tmp_path):
    rows = (json.dumps(logged(number)) + "\n" for number in reversed(range(120)))
    return write(tmp_path / "log.jsonl", "".join(rows))


@pytest.fixture
def hearing(serve):
    """A simulated server's URL, and the bodies that it was sent."""
    heard = []
    respond = simulated(adapters=("sql",))

    async def listen(route, body):
        if route == "/v1/chat/completions":
            heard.append(json.loads(body))
        return await respond(route, body)

    return serve(listen), heard


def bench(url, out, log, *flags):
    flags = ("--trace", log, "--field", "timestamp=received", "--speed", 200, *flags)
    result = cli("bench", url, "--out", out, "--model", "simulated", *flags)
    assert result.exit_code == 0, result.stderr
    return " ".join(result.stdout.split())


def number_of(request):
    return int(request["messages"][0]["content"].split()[-1])


def files_with(folder, text):
    return [name for name in Folder(folder).names() if text.encode() in Folder(folder).read(name)]


def test_a_bench_sends_the_stretch_s_own_requests_at_their_times(tmp_path, hearing, log, monkeypatch):
    url, heard = hearing
    monkeypatch.chdir(tmp_path)
    said = bench(url, "out", log, "--trace-start", 50, "--trace-seconds", 6)
    sent = sorted(heard[-6:], key=number_of)
    assert list(map(number_of, sent)) == [50, 51, 52, 53, 54, 55]
    assert [body["max_tokens"] for body in sent] == [6, 4, 5, 6, 4, 5]
    assert [body["temperature"] for body in sent] == [0, 0.5] * 3
    assert [body.get("tools") for body in sent] == [TOOLS, None, None, None, None, TOOLS]
    assert sum(body["messages"] == sent[0]["messages"] for body in heard) == 1
    due_s = paircard.load("out").records.query("counted").due_s
    assert sorted(due_s) == pytest.approx([step / 200 for step in range(6)], abs=1e-5)
    assert "Of 6 requests taken from log.jsonl, these are sent changed: 2 without their 'n'." in said

    page = (tmp_path / "out" / "report.html").read_text()
    assert cli(*shlex.split(page[page.rindex("paircard bench ") :].partition("<")[0])[1:]).exit_code == 0
    assert lines(tmp_path / "NEW", "requests.jsonl") == lines(tmp_path / "out", "requests.jsonl")


def test_a_log_s_text_is_the_user_s_own_and_its_keys_are_saved_nowhere(tmp_path, hearing, log):
    url, heard = hearing
    bench(url, tmp_path / "out", log, "--requests", 6)
    bench(url, tmp_path / "private", log, "--requests", 6, "--private")
    assert cli("share", tmp_path / "out", "--out", tmp_path / "shared").exit_code == 0
    assert not stat.S_IMODE((tmp_path / "out").stat().st_mode) & 0o077
    assert "requests.jsonl" in files_with(tmp_path / "out", TEXT)
    assert files_with(tmp_path / "out", "zebra") == []
    assert files_with(tmp_path / "private", "okapi") == []
    assert files_with(tmp_path / "shared", "okapi") == []
    assert "zebra" not in json.dumps(heard)


def test_a_request_meets_the_adapter_that_it_met_in_service(tmp_path, hearing):
    url, heard = hearing
    rows = [logged(0) | {"model": "sql"}, logged(1) | {"model": "gpt-4o"}]
    log = write(tmp_path / "log.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    said = bench(url, tmp_path / "out", log)
    assert {number_of(body): body["model"] for body in heard[-2:]} == {0: "sql", 1: "simulated"}
    assert "log.jsonl names 2 models: all but adapters go to the served one." in said


PLAN = """
[load]
rounds = 3
max_rounds = 3
[[workload]]
trace = "log.jsonl"
fields = { timestamp = "received" }
trace_start = 60
trace_seconds = 8
speed = 100
"""


def test_a_pair_takes_a_fresh_stretch_for_each_round(tmp_path, fake_engine, log, nominal_time):
    plan = write(tmp_path / "plan.toml", PAIR + PLAN)
    out = tmp_path / "out"
    cli("run", plan, "--out", out)
    numbers = {request["id"]: number_of(request) for request in lines(out, "requests.jsonl")}
    for arm in ("baseline", "candidate"):
        records = lines(out, f"records/{arm}-*.jsonl")
        timed = sorted(
            (record["round"], record["request"]) for record in records if record["phase"] == "timed"
        )
        assert [numbers[request] for _, request in timed] == list(range(60, 84))
        untimed = [record for record in records if record["phase"] in ("warmup", "answers", "samples")]
        assert {numbers[record["request"]] for record in untimed}.isdisjoint(range(60, 84))
    assert "these are sent changed: 7 without their 'n'" in (out / "card.md").read_text().split("## Why")[0]
    # The rate fixes it, so the allowance for a launch does not leave it undecided.
    assert read(out / "card.json")["cells"][0]["throughput_ratio"]["low"] == pytest.approx(1)
    assert cli("verify", out).exit_code == 0

    write(log, log.read_text().replace("1800000070", "1800000070.5"))
    assert "have changed since" in cli("run", plan, "--out", out, "--resume").stderr


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        (["--field", "mesages=a"], "The nearest valid value is 'messages'"),
        (["--field", "bogus=a"], "The valid values are request, timestamp, "),
        (["--field", "messages"], "--field: 'messages' has no path"),
        (["--prompt-tokens", 100], "is a log, whose own requests are sent"),
        ([], "line 1 has a request, and no time"),
    ],
)
def test_a_wrong_setting_is_refused_before_any_load(tmp_path, log, flags, told):
    result = cli("bench", "http://127.0.0.1:1", "--out", tmp_path / "out", "--trace", log, *flags)
    assert result.exit_code == 2
    assert told in result.stderr


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--trace log.jsonl", "the log's own output limits, temperature 0 where a row sets none,"),
        ("--workload log.jsonl --no-row-temperature", "256 tokens where a row sets none at temperature 0,"),
        ("--trace lengths.jsonl", "the trace's output lengths of up to 3 tokens at temperature 0,"),
        ("--mix short=1,log.jsonl=1", "a limit of 24 to 72 tokens and a limit of 256 tokens where a row"),
    ],
)
def test_the_heading_tells_whose_limits_and_temperature_hold(tmp_path, hearing, monkeypatch, flags, told):
    monkeypatch.chdir(tmp_path)
    times = (1_800_000_000, 1_800_000_000.01)
    write(tmp_path / "log.jsonl", "\n".join(json.dumps(logged(1) | {"timestamp": time}) for time in times))
    lengths = ({"timestamp": time, "input_length": 9, "output_length": 3} for time in times)
    write(tmp_path / "lengths.jsonl", "\n".join(map(json.dumps, lengths)))
    result = cli("bench", hearing[0], "--out", "out", "--model", "simulated", "--requests", 2, *flags.split())
    assert told in " ".join(result.stdout.split())
