"""A user's prompt file in `bench` and in plans, also when it is private."""

import json

import pytest
from helpers import (
    DONE,
    PAIR,
    blocking_codes,
    checkpoint,
    cli,
    event,
    lines,
    read,
    snapshot,
    word_tokenizer,
    write,
)

from paircard.evidence.private import Mask
from paircard.measure.harness import Harness
from paircard.verdict.gates.answers import divergence
from paircard_loadgen import Record, Request, Sampling
from paircard_servers import Behaviour, SimulatedEngine, Simulator
from paircard_servers.simulated.http_server import Response
from paircard_servers.simulated.model import VOCABULARY

TALK = [{"role": "system", "content": "canary one"}, {"role": "user", "content": "canary two"}]
TOOLS = [{"type": "function", "function": {"name": "canary_tool"}}]
ROWS = [
    {"prompt": "canary three", "max_tokens": 3, "category": "canary kind"},
    {"messages": TALK, "stop": ["canary stop"], "tools": TOOLS},
    {"prompt": "canary four"},
]
ONE_CELL = ("--concurrency", 1, "--requests", 4, "--warmup", 0, "--max-tokens", 5)


def prompt_file(tmp_path, rows=ROWS):
    return write(tmp_path / "mine.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def plan(tmp_path, more="", urls=None):
    attach = f'[baseline]\nurl = "{urls[0]}"\n[candidate]\nurl = "{urls[1]}"\n' if urls else ""
    workload = '[[workload]]\nfile = "mine.jsonl"\nmax_tokens = 13\nrequests = 3\n'
    load = f"[load]\nconcurrency = [1]\nrounds = 2\nmax_rounds = 2\n{more}"
    return write(tmp_path / "plan.toml", PAIR + attach + workload + load)


def saved(out):
    return b"".join(snapshot(out).values()).decode()


@pytest.fixture
def watched(serve):
    """A simulator whose `twist(route, request)` may answer or change the request first."""

    def start(twist, **behaviour):
        simulator = Simulator(SimulatedEngine(Behaviour(ttft_ms=1, step_ms=1, **behaviour)))

        async def respond(route, body):
            request = json.loads(body or "{}")
            return twist(route, request) or await simulator.respond(route, json.dumps(request).encode())

        return serve(respond)

    return start


@pytest.mark.parametrize("workers", [1, 2])
def test_bench_sends_each_row_as_written(tmp_path, watched, workers):
    seen, out = [], tmp_path / "out"
    url = watched(lambda _, request: seen.append(request) if "canary" in str(request) else None)
    flags = ("--workload", prompt_file(tmp_path), "--stop", "END", "--workers", workers)
    result = cli("bench", url, "--out", out, *ONE_CELL, *flags)
    assert [(r["max_tokens"], r["stop"]) for r in seen] == [
        (3, ["END"]),
        (5, ["canary stop"]),
        (5, ["END"]),
        (3, ["END"]),
    ]
    assert (seen[1]["messages"], seen[1]["tools"]) == (TALK, TOOLS)
    assert "3 prompts and the loads take 4" in result.stderr
    assert "own max_tokens" in result.stderr
    summary = read(out / "summary.json")
    assert summary["study"]["traffic"]["workload"][0]["name"] == "mine"
    assert len(summary["bench"]["prompts_sha256"]) == 64
    assert str(tmp_path) not in saved(out)
    assert cli("verify", out).exit_code == 0


def test_a_conversation_takes_a_prefix_but_not_the_completions_api(tmp_path, simulate):
    command = ("bench", simulate(), "--out", tmp_path / "out", *ONE_CELL, "--workload", prompt_file(tmp_path))
    assert "line 2 is a conversation" in cli(*command, "--api", "completions").stderr
    cli(*command, "--prefix-tokens", 20)
    plain, talk = lines(tmp_path / "out", "requests.jsonl")[:2]
    prefix = plain["prompt"].removesuffix("canary three")
    assert prefix
    assert [message["content"] for message in talk["messages"]] == [
        f"{prefix}canary one",
        "canary two",
    ]


@pytest.mark.parametrize(
    ("counts", "said"), [(True, "has 300 tokens and asks for 5"), (False, "far too long")]
)
def test_a_long_prompt_is_named_before_the_load(tmp_path, watched, counts, said):
    def twist(route, request):
        words = str(request).count("word")
        if route == "/v1/models":
            listed = {"id": "simulated", "max_model_len": 304 if counts else None}
            return Response(200, "", json.dumps({"data": [listed]}).encode())
        if route == "/tokenize" and counts:
            return Response(200, "", b'{"count": %d}' % words)
        return Response(400, "", b"far too long") if words > 299 else None

    path = prompt_file(tmp_path, [{"prompt": "word " * n} for n in (5, 299, 300, 7)])
    result = cli("bench", watched(twist), "--out", tmp_path / "out", *ONE_CELL, "--workload", path)
    assert result.exit_code == 2
    assert not (tmp_path / "out").exists()
    assert said in result.stderr
    assert "mine.jsonl, line 3" in result.stderr


@pytest.mark.parametrize(
    ("short", "code"), [("target", "the target has 100"), ("draft", "the draft has 100")]
)
def test_check_counts_with_the_targets_tokenizer(tmp_path, fake_engine, short, code):
    checkpoint(tmp_path / short, max_position_embeddings=100)
    word_tokenizer(tmp_path / "target"), word_tokenizer(tmp_path / "draft")
    prompt_file(tmp_path, [{"prompt": "a " * n} for n in (87, 88, 5)])
    result = cli("check", plan(tmp_path))
    said = " ".join(result.output.split())
    assert result.exit_code == 1
    assert "mine.jsonl, line 2 needs at least 101" in said
    assert code in said
    assert "take at least 6, so they repeat" in said


def test_a_plan_with_a_file_resumes_only_with_that_file(tmp_path, simulate):
    prompt_file(tmp_path)
    path, out = plan(tmp_path, urls=(simulate(), simulate(draft_tokens=3))), tmp_path / "out"
    assert "so they repeat" in cli("run", path, "--out", out, "--time-budget", 0.001).stderr
    prompt_file(tmp_path, ROWS[:2])
    assert "mine.jsonl have changed" in cli("run", path, "--out", out, "--resume").stderr
    prompt_file(tmp_path)
    cli("run", path, "--out", out, "--resume")
    card = read(out / "card.json")
    assert card["complete"] is True
    assert card["cells"][0]["workload"] == "mine"
    assert str(tmp_path) not in saved(out)
    assert cli("verify", out).exit_code == 0


@pytest.mark.parametrize("private", ["false", "true"])
def test_the_gates_see_a_rows_own_stop_also_when_private(tmp_path, simulate, watched, private):
    prompt_file(tmp_path, [{"prompt": f"canary {n}", "stop": [" "]} for n in range(20)])
    deaf = watched(
        lambda _, request: request.update(stop=[]) if "canary" in str(request) else None, draft_tokens=3
    )
    cli("run", plan(tmp_path, f"private = {private}", (simulate(), deaf)), "--out", tmp_path / "out")
    assert "stop_rules" in blocking_codes(read(tmp_path / "out/card.json"))


def test_a_private_launched_pair(tmp_path, fake_engine, monkeypatch):
    def quoting(harness, arm, *args, play=Harness.play):
        with arm.running.process.log_path.open("a") as log:
            log.write("ERROR in the prompt 'canary'\n")
        return play(harness, arm, *args)

    monkeypatch.setattr(Harness, "play", quoting)
    prompt_file(tmp_path)
    cli("run", plan(tmp_path, "private = true"), "--out", out := tmp_path / "out")
    card, texts = read(out / "card.json"), [record["text"] for record in lines(out, "records/*")]
    assert card["complete"]
    assert card["drift"]["answers"] == 8
    assert all(texts)
    assert not any(word in text for text in texts for word in VOCABULARY if " " in word)
    assert "canary" not in saved(out)
    assert cli("verify", out).exit_code == 0


@pytest.mark.parametrize("workers", [1, 2])
def test_a_private_bench(tmp_path, watched, workers):
    def echo(route, request):
        if "tools" in request:
            return Response(500, "", json.dumps(request).encode())
        return Response(200, "", event("canary reply", "stop") + DONE) if "messages" in request else None

    flags = ["--private", "--workload", prompt_file(tmp_path), "--body", '{"grammar": "canary"}']
    flags += ["--workers", workers, "--concurrency", 2, "--tokenizer", word_tokenizer(tmp_path / "words")]
    result = cli("bench", watched(echo), "--out", out := tmp_path / "out", *ONE_CELL, *flags)
    cell = read(out / "summary.json")["cells"][0]
    assert (cell["errors"], cell["output_tokens"]) == ({"http_500": 1}, 6)
    assert "with the tokenizer words" in (out / "report.html").read_text()
    assert "canary" not in saved(out) + result.output
    assert read(out / "run.json")["bench"]["settings"]["extra"] == {"grammar": "<private>"}
    assert cli("verify", out).exit_code == 0


def test_masked_replies_keep_what_the_gates_need():
    mask = Mask(Sampling(), {})
    mask.request(Request(0, "w", "k", "p", 9, stop=("STOP",)), True)
    tops = [{1: -0.1}, {2: -0.1, 3: -0.9, 4: -5.0}]
    one = Record(0, 0, 0, text="x" * 43 + "STOP", token_ids=[1, 2], logprobs=tops)
    other = Record(0, 0, 0, text="x" * 43 + "y" * 99, token_ids=[1, 3])
    ours, theirs = mask.comparable(one), mask.comparable(other)
    seen = divergence([(ours, theirs), (ours, mask.comparable(one))])
    assert (seen.identical, seen.early, seen.largest_gap_nats) == (1, 0, pytest.approx(0.8))
    assert 40 <= seen.median_first_difference_chars < 48
    assert len(ours.text) == 47
    assert ours.past_stop is True
    assert ours.looping is False
    assert theirs.past_stop is False
    assert theirs.looping is True
    assert ours.text[:8] != ours.text[8:16]
    assert ours.text != Mask(Sampling(), {}).comparable(one).text
