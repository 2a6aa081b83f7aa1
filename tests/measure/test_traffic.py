"""Conversations, mixes, maps and traces from end to end."""

import itertools
import json
import shlex

import pytest
from helpers import DONE, PAIR, cli, event, http, lines, read, snapshot, write
from runs import attach

import paircard


@pytest.fixture
def caching(raw_server):
    """A server with a prefix cache, with a token for each message; and what it heard."""
    heard, cache = [], set()

    def script(head, body, socket):
        if not head.startswith("POST") or "completions" not in head.split()[1]:
            return socket.sendall(http(b"", 404)) or True
        heard.append(asked := json.loads(body))
        messages = asked["messages"]
        keys = [json.dumps([asked.get("cache_salt"), messages[:end]]) for end in range(1, len(messages) + 1)]
        cached = {"cached_tokens": sum(key in cache for key in keys)}
        cache.update(keys)
        usage = {"prompt_tokens": len(messages), "completion_tokens": 1, "prompt_tokens_details": cached}
        counts = b"data: %b\n\n" % json.dumps({"choices": [], "usage": usage}).encode()
        return socket.sendall(http(event("live", "stop") + counts + DONE)) or True

    return raw_server(script), heard


def talk(name, turns):
    texts = (f"{name}{side}{at}" for at in range(turns) for side in "?!")
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


TALKS = {name: talk(name, turns) for name, turns in zip("abcde", (5, 1, 2, 7, 3), strict=True)}


@pytest.fixture
def talks(tmp_path):
    rows = ({"messages": messages, "category": f"secret {name}"} for name, messages in TALKS.items())
    return write(tmp_path / "talks.jsonl", "\n".join(map(json.dumps, rows)))


def bench(tmp_path, url, *flags):
    result = cli("bench", url, "--model", "m", "--out", tmp_path / "out", "--warmup", 0, *flags)
    assert result.exit_code == 0, result.output
    assert cli("verify", tmp_path / "out").exit_code == 0, result.output
    return read(tmp_path / "out" / "summary.json")["cells"]


@pytest.mark.parametrize("workers", [1, 2])
def test_turns_arrive_in_order_with_their_history_after_their_think_time(tmp_path, caching, talks, workers):
    flags = ("--workload", talks, "--sessions", "--think-time", 0.05, "--workers", workers)
    (cell,) = bench(tmp_path, caching[0], *flags, "--concurrency", 2, "--requests", 18)
    sent = [asked["messages"] for asked in caching[1][-18:]]
    for name, whole in TALKS.items():
        assert [m for m in sent if m[0]["content"][0] == name] == [whole[:n] for n in range(1, len(whole), 2)]
    records = paircard.load(tmp_path / "out").records.sort_values("request")
    thought = (records.sent_s - records.ended_s.shift())[records.turn > 1]
    assert len(thought) == 13
    assert thought.min() >= 0.0499
    assert cell["peak_in_flight"] == 2
    hits = {turn["name"]: turn["cached_share"] for turn in cell["turns"]}
    assert hits == pytest.approx({"1": 0, "2": 1 / 3, "3": 3 / 5, "4": 5 / 7, "5 to 8": 34 / 42})


@pytest.mark.parametrize(
    "flags", [("--requests", 24), ("--requests", 24, "--workers", 2), ("--duration", 0.3)]
)
def test_steady_turns_find_their_history_cached_and_no_more(tmp_path, caching, talks, flags):
    bench(
        tmp_path,
        caching[0],
        "--mix",
        f"{talks}=2,short=1",
        "--sessions",
        "--steady",
        "--concurrency",
        6,
        *flags,
    )
    records = paircard.load(tmp_path / "out").records
    judged = records[records.counted & (records.turn > 0)]
    assert judged.cached_tokens.tolist() == (judged.prompt_tokens - 2).clip(lower=0).tolist()
    assert len(judged) > 0
    assert set(records.phase) == {"lead-in", "timed", "tail"}


@pytest.mark.parametrize(("flags", "first"), [((), "kind 1"), (("--public-kinds",), "secret a")])
def test_a_private_result_keeps_turns_and_kinds_apart_without_their_text(
    tmp_path, caching, talks, flags, first
):
    (cell,) = bench(
        tmp_path, caching[0], "--workload", talks, "--sessions", "--private", "--concurrency", 3, *flags
    )
    saved = b"".join(snapshot(tmp_path / "out").values())
    assert b"a?0" not in saved
    assert (b"secret" in saved) == bool(flags)
    assert (cell["kinds"][0]["name"], len(cell["kinds"]), len(cell["turns"])) == (first, 5, 5)


TRACE = "Timestamp,Request tokens,Response tokens\n" + "".join(
    f"{at},{100 + 10 * at},{2 + at}\n" for at in (0, 1, 1, 4, 5, 9, 10)
)


@pytest.mark.parametrize("flags", [(), ("--steady",), ("--workers", 2)])
def test_a_trace_keeps_its_times_and_lengths(tmp_path, simulate, flags):
    path = write(tmp_path / "t.csv", TRACE)
    flags = ("--model", "simulated", "--trace", path, "--speed", 20, "--trace-start", 1, *flags)
    (cell,) = bench(tmp_path, simulate(), *flags)
    records = paircard.load(tmp_path / "out").records.query("counted").sort_values("request")
    assert (records.due_s - records.due_s.min()).tolist() == pytest.approx(
        [0, 0, 0.15, 0.2, 0.4, 0.45], abs=1e-5
    )
    assert (records.output_tokens.tolist(), cell["rate"]) == ([3, 3, 6, 7, 11, 12], 11.11)


def test_a_rows_own_temperature(tmp_path, caching):
    path = write(tmp_path / "f.csv", "prompt,temperature\na,0.9\nb,\nc,0\n")
    flags = ("--workload", path, "--temperature", 0.5, "--concurrency", 1, "--requests", 3)
    bench(tmp_path, caching[0], *flags, "--row-temperature")
    assert [asked["temperature"] for asked in caching[1][-3:]] == [0.9, 0.5, 0]


@pytest.mark.parametrize(
    "flags",
    [
        "--mix talks.jsonl=2,short=1,agent=1 --sessions --think-time 0.01",
        "--prompt-tokens 100,200",
        "--trace t.csv --speed 50 --workload short --prompt-tokens 120",
        "--sessions",
    ],
)
def test_the_reports_command_repeats_the_bench(tmp_path, caching, talks, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "t.csv", TRACE)
    bench(tmp_path, caching[0], *flags.split(), "--concurrency", 2)
    page = (tmp_path / "out" / "report.html").read_text()
    assert cli(*shlex.split(page[page.rindex("paircard bench ") :].partition("<")[0])[1:]).exit_code == 0
    first, second = (sorted(lines(tmp_path / out, "requests.jsonl"), key=str) for out in ("out", "NEW"))
    assert first == second
    assert "not comparable" not in cli("compare", "out", "NEW").stdout


EVERYTHING = """
[sampling]
row_temperature = true
[load]
concurrency = [2]
rounds = 2
max_rounds = 2
[[workload]]
file = "talks.jsonl"
sessions = true
weight = 3
max_tokens = 4
requests = 3
[[workload]]
name = "agent"
weight = 1
max_tokens = 4
[[workload]]
prompt_tokens = [100, 300]
max_tokens = 4
requests = 2
[[workload]]
trace = "t.csv"
speed = 40
max_tokens = 4
"""


def test_both_arms_get_the_same_prompts_and_a_changed_trace_stops_a_resume(tmp_path, simulate, talks):
    write(tmp_path / "t.csv", TRACE)
    plan = write(tmp_path / "plan.toml", PAIR + EVERYTHING + attach(simulate(), simulate(draft_tokens=3)))
    result, out = cli("run", plan, "--out", tmp_path / "out"), tmp_path / "out"
    card, words = read(out / "card.json"), " ".join(result.stdout.split())
    assert [(c["workload"], c["rounds"], c["mixed"], c["prompt_tokens"]) for c in card["cells"]] == [
        ("mix", 2, True, None),
        ("long-100", 2, False, 100),
        ("long-300", 2, False, 300),
        ("t", 2, False, None),
    ]
    assert [(kind["kind"], kind["requests"]) for kind in card["cells"][0]["kinds"]] == [
        ("agent", 2),
        ("talks", 6),
    ]
    played = (lines(out, f"records/{arm}-*") for arm in ("baseline", "candidate"))
    baseline, candidate = ({r["request"]: r["text"] for r in own if r["phase"] == "timed"} for own in played)
    assert baseline == candidate  # The simulator's answer follows from the prompt.
    assert (
        "t.csv has no text, so acceptance is that of long" in (out / "card.md").read_text().split("## Why")[0]
    )
    assert all(title in words for title in ("By part", "By turn", "by prompt length and load"))
    again = cli("rejudge", out, "--set", "workload.mix.decisive=[]", "--out", tmp_path / "again")
    assert again.exit_code != 2
    assert read(tmp_path / "again" / "card.json")["cells"][0]["decisive"] is False
    write(tmp_path / "t.csv", TRACE.replace("100,2", "101,2"))
    assert "prompts in t.csv have changed" in cli("run", plan, "--out", out, "--resume").stderr


def test_a_tuning_plays_them_too(tmp_path, fake_engine, nominal_time, talks, monkeypatch):
    write(tmp_path / "t.csv", TRACE)
    monkeypatch.setenv("FAKE_PACES", json.dumps({"all": {"step_ms": 2, "draft_cost": 0, "acceptance": 1}}))
    plan = write(tmp_path / "plan.toml", PAIR + EVERYTHING.replace("max_tokens = 4", "max_tokens = 9"))
    result, out = cli("tune", plan, "--out", tmp_path / "out"), tmp_path / "out"
    assert result.exit_code in (0, 1, 3)
    assert cli("verify", out).exit_code == 0
    assert [cell["workload"] for cell in read(out / "confirm" / "card.json")["cells"]][::3] == ["mix", "t"]
    searched, confirmed = (
        {r["prompt"] for r in lines(out / part, "requests.jsonl") if r["id"] >= 0}
        for part in ("search", "confirm")
    )
    assert searched & confirmed == {""}  # Those of conversations.
    commands = itertools.chain.from_iterable(
        path.read_text().split() for path in out.glob("confirm/evidence/*/*/command*")
    )
    assert sum("--enable-prompt-tokens-details" in word for word in commands) == 2


@pytest.mark.parametrize(
    ("workload", "counts"),
    [
        ('file = "six.jsonl"\nrequests = [4, 2]', [[2] * 6, [1] * 6]),
        ('name = "long"\nrequests = [2, 2]', [[2, 2, 1, 1]] * 2),
        ('name = "long"\nprompt_tokens = [60]\nrequests = [2, 2]', [[2, 2, 1, 1]] * 2),
    ],
)
def test_a_cell_with_fewer_requests_than_kinds_meets_them_all(tmp_path, simulate, workload, counts):
    rows = (json.dumps({"prompt": f"question {at}", "kind": "abcdef"[at % 6]}) for at in range(120))
    write(tmp_path / "six.jsonl", "\n".join(rows))
    load = "[load]\nconcurrency = [1, 2]\nrounds = 3\nmax_rounds = 3\n"
    load += f"[[workload]]\nmax_tokens = 2\n{workload}\n"
    plan = write(tmp_path / "plan.toml", PAIR + load + attach(simulate(), simulate(draft_tokens=3)))
    cli("run", plan, "--out", tmp_path / "out")
    cells = read(tmp_path / "out" / "card.json")["cells"]
    assert [sorted((kind["requests"] for kind in cell["kinds"]), reverse=True) for cell in cells] == counts
    assert cli("verify", tmp_path / "out").exit_code == 0
