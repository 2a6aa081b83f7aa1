"""Whole runs in which the baseline scores the answers, on servers whose faults a test chooses."""

import json
import zlib
from dataclasses import dataclass, field

import pytest
from helpers import DONE, PAIR, checkpoint, cli, lines, read, snapshot, write
from runs import attach, plan

from paircard.evidence import Folder, Scored
from paircard_servers.engines import Scorer, engine_named
from paircard_servers.simulated.http_server import Response

END = 0
WRONG = 99
# A sound answer has so many words, and then the end token.
WORDS = 30
LOAD = """
[[workload]]
name = "short"
max_tokens = 60
requests = 20
[load]
concurrency = [4]
rounds = 2
max_rounds = 2
steady = false
"""


def text_of(token):
    return {END: "<end>", WRONG: " xyzzy"}.get(token, f" w{token}")


def best_token(prompt_id, position):
    return END if position == WORDS else 1 + (prompt_id + position * position) % 90


@dataclass
class Server:
    """It answers like vLLM. `damage` changes the tokens of its nth answer."""

    damage: object = None
    first_prompt_id: int = 1000
    version: str = "0.36.0"
    prompt_tokens: int = 3
    scores: bool = True
    answered: int = 0
    bodies: list = field(default_factory=list)

    async def __call__(self, route, body):
        if route == "/version":
            return Response(200, "application/json", json.dumps({"version": self.version}).encode())
        if not route.endswith("completions"):
            return Response(404, "text/plain", b"")
        request = json.loads(body)
        self.bodies.append(request)
        if "prompt_logprobs" in request:
            return self._score(request["prompt"])
        prompt_id = self.first_prompt_id + zlib.crc32(json.dumps(request["messages"]).encode()) % 900
        tokens = [best_token(prompt_id, position) for position in range(WORDS + 1)]
        self.answered += 1
        if self.damage and request["max_tokens"] > WORDS:
            tokens = self.damage(tokens, self.answered, request)
        finish = "length" if len(tokens) > request["max_tokens"] else "stop"
        tokens = tokens[: request["max_tokens"]]
        text = "".join(text_of(token) for token in tokens if token != END)
        for stop in request.get("stop") or []:
            text = text.partition(stop)[0]
        reply = {"id": "x", "object": "chat.completion", "model": "target"}
        reply["usage"] = {"prompt_tokens": self.prompt_tokens, "completion_tokens": len(tokens)}
        if not request.get("stream"):
            reply["choices"] = [{"message": {"content": text}, "finish_reason": finish}]
            return Response(200, "application/json", json.dumps(reply).encode())
        reply["choices"] = [{"delta": {"content": text}, "finish_reason": finish}]
        if request.get("return_token_ids"):
            reply["choices"][0]["token_ids"] = tokens
            reply["prompt_token_ids"] = [prompt_id] * self.prompt_tokens
        return Response(200, "text/event-stream", b"data: %b\n\n%b" % (json.dumps(reply).encode(), DONE))

    def _score(self, ids):
        if not self.scores:
            return Response(400, "text/plain", b"It quotes the request.")
        listed = []
        for position, token in enumerate(ids, -self.prompt_tokens):
            best = best_token(ids[0], position)
            logprobs = {token: -9.0, best: -1.0}
            listed.append({t: {"logprob": p, "decoded_token": text_of(t)} for t, p in logprobs.items()})
        return Response(
            200, "application/json", json.dumps({"choices": [{"prompt_logprobs": listed}]}).encode()
        )

    @property
    def scored_lengths(self):
        return [len(body["prompt"]) for body in self.bodies if "prompt_logprobs" in body]


def late_in_one_of_twenty(tokens, nth, _):
    return [*tokens[:25], WRONG, WRONG, WRONG, END] if nth % 20 == 0 else tokens


@pytest.fixture
def run(tmp_path, serve):
    def card_of(candidate=None, baseline=None, more=""):
        urls = attach(serve(baseline or Server()), serve(candidate or Server()))
        cli("run", write(tmp_path / "plan.toml", PAIR + urls + LOAD + more), "--out", tmp_path / "out")
        return read(tmp_path / "out" / "card.json")

    return card_of


def about_answers(card):
    return {
        (finding["status"], finding["code"], finding["facts"].get("case"))
        for finding in card["findings"]
        if finding["code"].startswith(("answers", "endings"))
    }


def phases(out):
    return {record["phase"] for record in lines(out, "records/*")}


def test_timed_greedy_answers_are_scored_and_not_played_again(run, tmp_path):
    card = run()
    assert about_answers(card) == {("pass", "answers", "scored")}
    assert card["drift"]["answers"] == 40
    assert card["drift"]["candidate"] == 0
    assert phases(tmp_path / "out") == {"warmup", "timed"}
    assert not any("prompt_token_ids" in record for record in lines(tmp_path / "out", "records/*"))


class RefusesSomePrompts(Server):
    def _score(self, ids):
        return Response(400, "text/plain", b"") if ids[0] % 3 == 0 else super()._score(ids)


def test_loads_that_are_scored_together_each_keep_their_own_answers(tmp_path, serve):
    urls = attach(serve(RefusesSomePrompts()), serve(Server()))
    load = LOAD.replace("[4]", "[1, 2, 4]").replace("requests = 20", "requests = 6")
    cli("run", write(tmp_path / "plan.toml", PAIR + urls + load), "--out", out := tmp_path / "out")
    evidence = Folder(out).evidence()
    loads = evidence.entries(Scored)
    assert len(loads) == 6
    assert any(load.left_out for load in loads)
    for load in loads:
        played = {record.request for record in evidence.records[load.place]}
        assert {pair.request for pair in load.pairs} <= played
        assert len(load.pairs) + load.left_out.get("refused", 0) == 6


def test_rounds_that_only_sharpen_a_win_are_not_scored(tmp_path, serve, monkeypatch):
    monkeypatch.setattr("paircard.verdict.stopping._SHARP", 1.0)  # So no win is sharp enough.
    monkeypatch.setattr("paircard.verdict.speed.Judge._status_by_bounds", lambda *_: "pass")
    monkeypatch.setattr("paircard.verdict.cell_result.CELL_GATES", [])
    load = LOAD.replace("max_rounds = 2", "max_rounds = 4")
    urls = attach(serve(Server()), serve(Server()))
    cli("run", write(tmp_path / "plan.toml", PAIR + urls + load), "--out", tmp_path / "out")
    card = read(tmp_path / "out" / "card.json")
    assert (card["verdict"], card["cells"][0]["rounds"], card["drift"]["answers"]) == ("accept", 4, 40)


@pytest.mark.parametrize("mode", ["same", "close"])
def test_late_damage_in_one_answer_of_twenty_is_shown_where_it_begins(run, tmp_path, mode):
    card = run(Server(late_in_one_of_twenty), more=f'[criteria]\nanswers = "{mode}"')
    assert card["verdict"] == "reject"
    assert ("reject", "answers_differ", "damaged") in about_answers(card)
    worst = card["drift"]["worst"][0]
    assert worst["token"] == 26
    assert worst["passage"]["written"].startswith(" xyzzy xyzzy")
    assert "xyzzy" in (tmp_path / "out" / "card.md").read_text()
    assert cli("share", tmp_path / "out", "--out", tmp_path / "shared").exit_code == 0
    assert not any(b"xyzzy" in data for data in snapshot(tmp_path / "shared").values())
    assert read(tmp_path / "shared" / "card.json")["drift"]["worst"][0]["token"] == 26


def test_a_private_run_is_scored_and_keeps_no_word(run, tmp_path):
    card = run(Server(late_in_one_of_twenty), more="private = true")
    assert card["drift"]["worst"][0]["token"] == 26
    assert not any(b"xyzzy" in data for data in snapshot(tmp_path / "out").values())


@pytest.mark.parametrize(
    ("damage", "end", "finding"),
    [
        (lambda tokens: tokens[:20], "missing", ("reject", "answers_differ", "damaged")),
        (lambda tokens: [*tokens[:20], END], None, ("reject", "answers_differ", "damaged")),
        (lambda tokens: [*tokens, 5, END], "overrun", ("reject", "endings_differ", "overrun")),
    ],
)
def test_a_wrong_ending_is_damage(run, damage, end, finding):
    card = run(Server(lambda tokens, nth, _: damage(tokens) if nth % 10 == 0 else tokens))
    assert finding in about_answers(card)
    assert card["drift"]["worst"][0]["end"] == end


@pytest.mark.parametrize("sampling", ["temperature = 0.7", "ignore_eos = true", "repetition_penalty = 1.2"])
def test_answers_that_were_no_free_choice_give_way_to_an_untimed_greedy_load(run, tmp_path, sampling):
    def unless_free(tokens, nth, request):
        is_forced = (
            request["temperature"] or request["ignore_eos"] or request.get("repetition_penalty", 1) > 1
        )
        return [WRONG + nth % 2, *tokens[1:]] if is_forced else tokens

    card = run(Server(unless_free), more=f"[sampling]\n{sampling}")
    assert [cell["timed"] for cell in card["drift"]["cells"]] == [False]
    assert card["drift"]["candidate"] == 0
    assert not phases(tmp_path / "out") & {"answers", "repeat"}


@pytest.mark.parametrize(("candidate_token", "drift"), [(None, 0), (WRONG, 8 / 11)])
def test_what_a_grammar_forced_is_left_out(run, candidate_token, drift):
    def forced(token):
        return lambda tokens, *_: [WRONG] * 5 + tokens[5:10] + [token or tokens[10]] + tokens[11:]

    more = 'body = {response_format = {type = "json_object"}}'
    card = run(Server(forced(candidate_token)), Server(forced(None)), more)
    assert card["drift"]["control"] == 0
    assert card["drift"]["candidate"] == pytest.approx(drift, rel=0.05)
    assert card["drift"]["partial"] == {"grammar": 40}


@pytest.mark.parametrize(
    ("baseline", "candidate", "cause"),
    [
        ({"scores": False}, {}, "engine"),
        ({}, {"first_prompt_id": 1900}, "tokenizers"),
        (
            {"version": "0.30.0", "prompt_tokens": 600},
            {"version": "0.30.0", "prompt_tokens": 600},
            "too_long",
        ),
    ],
)
def test_the_weaker_tests_stand_in_and_the_card_says_why(run, tmp_path, baseline, candidate, cause):
    scorer = Server(**baseline)
    card = run(Server(**candidate), scorer)
    assert about_answers(card) == {("note", "answers_not_scored", cause), ("pass", "answers", "identical")}
    assert card["drift"] is None
    assert {"answers", "repeat"} <= phases(tmp_path / "out")
    assert max(scorer.scored_lengths) == 2
    assert "quotes" not in (tmp_path / "out" / "card.md").read_text()


@pytest.mark.parametrize("mode", ["same", "close"])
def test_the_weaker_tests_fail_garbage(run, mode):
    garbage = Server(lambda tokens, *_: [WRONG] * WORDS + [END])
    card = run(garbage, Server(scores=False), f'[criteria]\nanswers = "{mode}"')
    assert "answers_differ" in {code for status, code, _ in about_answers(card) if status == "reject"}


@pytest.mark.parametrize(
    ("scorer", "tokens"),
    [
        (Scorer("0.36.0", None, None, None), 131_072),
        (Scorer("0.32.0", None, "V2", None), 131_072),
        (Scorer("0.32.0", None, "V1", 151_936), 942),
        (Scorer(None, None, None, None), 546),
        (Scorer("0.32.0", {"scheduler.max_num_batched_tokens": 2048}, "V1", 49_152), 131_072),
    ],
)
def test_a_vllm_that_holds_all_logits_at_once_scores_less(scorer, tokens):
    assert engine_named("vllm").scorable_tokens(scorer) == tokens


def test_alternating_arms_are_scored_when_the_baseline_is_next_up(tmp_path, fake_engine):
    more = '[engine]\nplacement = "alternate"\n[sampling]\ntemperature = 0'
    cli("run", plan(tmp_path, more), "--out", out := tmp_path / "out")
    scored = [entry["place"] for entry in lines(out, "evidence/journal-*") if entry["type"] == "scored"]
    assert {place["launch"] for place in scored} == {1, 2}
    assert about_answers(read(out / "card.json")) == {("pass", "answers", "scored")}


@pytest.mark.parametrize(
    ("criteria", "exit_code"), [("", 1), ('answers = "same"', 1), ('answers = "close"', 0)]
)
def test_a_lossy_sampler_needs_a_plan_that_says_close(tmp_path, criteria, exit_code):
    checkpoint(tmp_path / "target")
    checkpoint(tmp_path / "draft")
    text = f'{PAIR}rejection_sample_method = "fly"\n[criteria]\n{criteria}'
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert result.exit_code == exit_code, result.output
    assert ('criteria.answers = "close"' in result.output) == bool(exit_code)


def test_a_margin_for_the_same_answers_is_refused(tmp_path):
    text = f'{PAIR}[criteria]\nanswers = "same"\nmax_answer_drift = 0.1'
    result = cli("check", write(tmp_path / "plan.toml", text))
    assert result.exit_code == 2
    assert "criteria.max_answer_drift" in result.stderr
