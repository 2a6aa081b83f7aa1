"""A candidate that is twice as fast, and whose replies or drafts are wrong in some way."""

import json
import lzma
import random

import pytest
from helpers import CAPTURES
from msgspec.structs import replace
from studies import MadeUpPair, answer, codes_of, outcome_of, setting, words
from worlds import sampled_tokens

from paircard.plan import LoadTable
from paircard.verdict.reasons import is_curable
from paircard_loadgen import Request, Sampling, Settings
from paircard_loadgen.record import ToolCall
from paircard_servers import Snapshot

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}}
GOOD = '{"city": "Oslo"}'


def asking(body, temperature):
    return MadeUpPair(load=LoadTable([1], 6, 6, body=body), sampling=Sampling(temperature))


def calls(arguments, name="weather"):
    def change(record, _):
        record.tool_calls = [ToolCall(name, arguments)]
        record.text = name + arguments
        record.finish_reason = "tool_calls"

    return change


def says(text, reasoning=0):
    def change(record, _):
        record.text = text
        record.reasoning_chars = reasoning
        record.finish_reason = "stop"

    return change


def test_a_choice_of_tool_is_only_for_requests_with_tools():
    settings = Settings("model", extra={"tool_choice": "required"})
    bodies = [settings.body(Request(0, "", "", "Hi", 8, extra=fields)) for fields in (None, TOOLS)]
    assert [body.get("tool_choice") for body in bodies] == [None, "required"]
    pair = asking(settings.extra, 0)
    pair.baseline.on_record = pair.candidate.on_record = says("Hello.")
    assert "replies" in codes_of(pair.card(), "pass")


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize(
    ("body", "sound", "faulty", "words"),
    [
        (TOOLS, calls(GOOD), calls(""), "tool call"),
        (TOOLS, calls(GOOD), calls(GOOD[:-2]), "tool call"),
        (TOOLS, calls(GOOD), calls('{"city": 7}'), "tool call"),
        (TOOLS, calls(GOOD), calls(GOOD, "whether"), "tool call"),
        (TOOLS | {"tool_choice": "required"}, calls(GOOD), says(GOOD), "tool call"),
        (FORMAT, says(GOOD), says('{"town": "Oslo"}'), "response_format"),
        ({"response_format": {"type": "json_object"}}, says(GOOD), says(GOOD + "}"), "response_format"),
        ({}, says("Hm. Yes.", 3), says("Hm. Yes.", 8), "are empty"),
    ],
)
def test_replies_that_no_program_could_use(temperature, body, sound, faulty, words):
    pair = asking(body, temperature)
    pair.baseline.on_record = pair.candidate.on_record = sound
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "replies" in codes_of(card, "pass")
    pair.candidate.on_record = faulty
    (reason,) = (reason for reason in pair.card().reasons if reason.code == "replies_unusable")
    assert reason.status == "reject"
    assert words in reason.message
    pair.baseline.on_record = faulty  # A model that cannot do it is no fault of the draft's.
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "replies_unusable" in codes_of(card, "note")


def test_a_few_broken_calls_are_suspect_only_under_greedy_decoding():
    for temperature, expected in ((0, ("inconclusive", "replies_unusable")), (0.7, ("accept",))):
        pair = asking(TOOLS, temperature)
        pair.baseline.on_record = calls(GOOD)
        pair.candidate.on_record = lambda r, p: calls(GOOD[:-1] if r.request % 16 == 9 else GOOD)(r, p)
        assert outcome_of(pair.card()) == expected


def test_spacing_in_a_tool_call_and_a_reply_cut_by_max_tokens_are_no_faults():
    pair = asking(TOOLS, 0)
    pair.baseline.on_record = calls(f'{{"note": "{"x" * 40}", "city": "Oslo"}}')
    pair.candidate.on_record = calls(f'{{"note": "{"x" * 40}","city":"Oslo"}}')
    assert "parts_differ" not in outcome_of(pair.card())
    pair = asking(FORMAT, 0)  # Its replies end at max_tokens, in no JSON.
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert codes_of(card, "note") == set()


@pytest.mark.parametrize(
    ("temperature", "reasoning", "words"), [(0, 6, "same tokens"), (0.7, 0, "had reasoning in the baseline")]
)
def test_the_same_text_in_other_parts(temperature, reasoning, words):
    pair = asking({}, temperature)
    pair.baseline.on_record = says("Hm. Yes. No.", 3)
    pair.candidate.on_record = says("Hm. Yes. No.", reasoning)
    card = pair.card()
    assert outcome_of(card) == ("reject", "parts_differ")
    assert words in card.advice


@pytest.mark.parametrize("phase", ["answers", "timed"])
def test_reasoning_that_leaks_into_an_answer_which_max_tokens_cut_short(phase):
    pair = MadeUpPair()
    pair.baseline.on_record = setting(reasoning_chars=100)
    pair.candidate.on_record = lambda r, place: setattr(
        r, "reasoning_chars", 85 if place.phase == phase else 100
    )
    assert outcome_of(pair.card()) == ("reject", "parts_differ")


def ending_after(count, extra=lambda record, place: 0):
    def change(record, place):
        answer(record, words(record.request, count + extra(record, place)))
        record.logprobs = record.logprobs and [{token: -0.1} for token in record.token_ids]
        record.output_tokens = len(record.token_ids)
        record.finish_reason = "stop"

    return change


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (lambda record, _: record.request == 3, "went on after the baseline's end token"),
        (lambda record, _: -(record.request == 3), "stopped with no end token"),
        (lambda record, place: place.phase == "timed" and record.request % 2 == 0, "in 24 of its replies"),
    ],
)
def test_replies_that_end_elsewhere(extra, words):
    pair = MadeUpPair()
    pair.baseline.on_record = ending_after(40)
    pair.candidate.on_record = ending_after(40, extra)
    card = pair.card()
    assert outcome_of(card) == ("reject", "endings_differ")
    assert words in card.advice


def test_a_few_endings_that_moved_one_way_take_more_rounds():
    pair = MadeUpPair()
    pair.baseline.on_record = ending_after(40)
    pair.candidate.on_record = ending_after(
        40, lambda record, place: place.phase == "timed" and record.request % 4 == 0
    )
    card = pair.card()
    assert outcome_of(card) == ("inconclusive", "endings_differ")
    (reason,) = card.reasons
    assert "in 12 of its replies" in reason.message
    assert is_curable(reason)


def test_endings_that_rounding_moves_either_way_are_no_fault():
    pair = MadeUpPair()
    pair.baseline.on_record = ending_after(40, lambda r, place: place.phase == "timed" and r.request % 8 == 0)
    pair.candidate.on_record = ending_after(
        40, lambda r, place: place.phase == "timed" and r.request % 8 == 1
    )
    assert outcome_of(pair.card()) == ("accept",)


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize(
    "marker", ["<|im_start|>", "</s>", "<end_of_turn>", "<\uff5cAssistant\uff5c>", "[INST]"]
)
def test_a_special_token_that_only_the_candidate_shows(temperature, marker):
    def leak(record, place):
        if place.phase == "timed" and record.request % 12 == 0:
            record.text = f"{record.text[:125]}{marker}{record.text[125 + len(marker) :]}"

    pair = MadeUpPair(sampling=Sampling(temperature))
    pair.candidate.on_record = leak
    assert outcome_of(pair.card()) == ("inconclusive", "markers_shown")
    pair.baseline.on_record = leak  # The prompt may ask for it.
    assert outcome_of(pair.card()) == ("accept",)


@pytest.mark.parametrize(
    ("steps", "decays"),
    [
        ((4, 4, 3, 2, 2, 1), True),
        ((4, 3, 2), True),
        ((4, 4, 4, 4, 2, 2), True),
        ((4, 2, 3, 2, 4, 3, 2, 3), False),  # Rounds differ as much as the first does from the rest.
    ],
)
def test_steps_that_yield_less_from_round_to_round(steps, decays):
    def chunked(record, place):
        record.gaps_us = [1] * (40 // steps[place.round - 1] + record.request % 3)

    pair = MadeUpPair(load=LoadTable([1], len(steps), len(steps)))
    pair.candidate.on_record = chunked
    pair.candidate.on_play = accepting(lambda number: 128 * (steps[number - 1] - 1))
    assert outcome_of(pair.card()) == (("inconclusive", "acceptance_decays") if decays else ("accept",))


@pytest.mark.parametrize("first_bad_round", [1, 5])
def test_answers_that_go_wrong_only_after_a_while(first_bad_round):
    def noise(record, place):
        if place.round >= first_bad_round:
            answer(record, words(record.request)[:20] + words(-record.request, 21))

    pair = MadeUpPair()
    pair.candidate.on_record = noise
    assert outcome_of(pair.card()) == ("inconclusive", "answers_drift")


def drawing(temperature, seed, model=0):
    def change(record, place):
        if place.phase == "samples":
            draw = random.Random(f"{seed}/{record.request}")
            record.token_ids, record.logprobs = sampled_tokens(draw, record.request + model, 48, temperature)

    return change


@pytest.mark.parametrize(
    ("temperature", "model", "words"),
    [
        (0.7, 0, None),
        (0.45, 0, "the likeliest tokens"),
        (1.0, 0, "unlikely tokens"),
        (0.7, 1, "the same text"),
    ],
)
def test_sampling_from_another_distribution(temperature, model, words):
    pair = MadeUpPair(sampling=Sampling(0.7))
    pair.baseline.on_record = drawing(0.7, 1)
    pair.candidate.on_record = drawing(temperature, 2, model)
    if words:
        card = pair.card()
        assert outcome_of(card) == ("reject", "sampling_differs")
        assert words in card.advice
    else:
        card = pair.card()
        assert outcome_of(card) == ("accept",)
        assert "sampling" in codes_of(card, "pass")


def accepting(count):
    def change(played):
        counters = played.after.counters | {"accepted": {"0": 7 + count(played.place.round)}}
        return replace(played, after=Snapshot(True, counters))

    return change


@pytest.mark.parametrize(
    ("count", "code"),
    [
        (lambda _: 0, "acceptance_zero"),
        (lambda number: 330 - 45 * number + number % 2 * 9, "acceptance_decays"),
        (lambda number: (300 if number < 5 else 40) + number, "acceptance_decays"),
    ],
)
def test_acceptance_that_is_zero_or_falls(count, code):
    pair = MadeUpPair()
    pair.candidate.on_play = accepting(count)
    assert outcome_of(pair.card()) == ("inconclusive", code)
    pair.candidate.latency = lambda _: 2000.0
    card = pair.card()
    assert card.verdict == "reject"
    assert code in codes_of(card, "note")
    assert (card.cells[0].cause == "none_accepted") == (code == "acceptance_zero")


@pytest.mark.parametrize("counters", [{"accepted": 12_000}, {"generated": 100}])
def test_counters_that_cannot_be_true_give_no_acceptance(counters):
    pair = MadeUpPair()
    pair.candidate.counters |= counters
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert "acceptance_untrusted" in codes_of(card, "note")
    assert card.cells[0].acceptance_rate is None


@pytest.mark.parametrize(
    ("strays", "nats", "verdict"), [(1, 0.75, "accept"), (4, 0.75, "reject"), (1, 1.25, "reject")]
)
def test_among_many_ties_one_may_be_wide(strays, nats, verdict):
    def widen(record, place):
        if record.logprobs and record.request < strays:
            record.logprobs[30][record.token_ids[30] + 1] = -0.9 - nats

    def part(record, _):
        answer(record, [token + (position == 30) for position, token in enumerate(record.token_ids)])

    pair = MadeUpPair(load=LoadTable([1, 8, 64], 6, 6))
    pair.baseline.on_record = widen
    pair.candidate.on_record = part
    assert pair.card().verdict == verdict


@pytest.mark.parametrize(("sampler", "status"), [("draft", "pass"), ("lossy", "reject")])
def test_samples_of_real_vllm(sampler, status):
    replies = json.loads(lzma.decompress((CAPTURES / "samples.json.xz").read_bytes()))[sampler]

    def recorded(record, place):
        if place.phase == "samples":
            reply = replies[place.arm][record.request]
            record.token_ids = reply["token_ids"]
            record.logprobs = [
                {int(token): value for token, value in top.items()} for top in reply["logprobs"]
            ]

    pair = MadeUpPair(sampling=Sampling(0.7), load=LoadTable([1, 8], 2, 2))
    pair.baseline.on_record = pair.candidate.on_record = recorded
    assert [f.status for f in pair.card().findings if f.code.startswith("sampling")] == [status]
