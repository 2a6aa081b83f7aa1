"""`compare` reads greedy replies. Those in data/replies.json are SmolLM2-135M's, on llama.cpp."""

import random

import pytest
from benches import GATE, bench_writer, load
from helpers import DATA, cli, read
from msgspec.structs import replace

from paircard.verdict import Agreement
from paircard_loadgen import Record, Sampling, Settings

RECORDED = read(DATA / "replies.json")
REFERENCE = RECORDED["Q8_0"]


@pytest.fixture
def bench(tmp_path):
    def write(name, texts, **fields):
        def records(ids):
            timed = load([100 + request % 3 for request in ids], ids=ids)
            return [replace(record, text=text) for record, text in zip(timed, texts, strict=True)]

        return bench_writer(tmp_path)(name, records=records, requests=[len(texts)], **fields)

    return write


def said(result):
    return " ".join(result.output.split())


def agreement_of(reference, other):
    pairs = zip(reference, other, strict=True)
    return Agreement.of([(Record(0, 0, 0, text=left), Record(0, 0, 0, text=right)) for left, right in pairs])


@pytest.mark.parametrize(
    ("name", "exit_code", "words"),
    [
        ("Q8_0", 0, "32 are identical"),
        ("Q5_1", 0, "no sign of garbage"),
        ("Q4_0", 0, "no sign of garbage"),
        ("rope base 1000", 1, "GARBAGE"),
        ("rope base 100", 1, "GARBAGE"),
    ],
)
def test_garbage_is_a_regression_and_a_coarser_number_format_is_not(bench, name, exit_code, words):
    result = cli("compare", bench("old", REFERENCE), bench("new", RECORDED[name]), GATE)
    assert result.exit_code == exit_code
    assert words in said(result)


def test_a_few_unrelated_replies_do_not_pass(bench):
    result = cli("compare", bench("old", REFERENCE[:8]), bench("new", RECORDED["rope base 100"][:8]), GATE)
    assert result.exit_code == 3
    assert "next to nothing in common" in said(result)


@pytest.mark.parametrize(
    "fields", [{"settings": Settings("m", sampling=Sampling(temperature=0.7))}, {"private": True}]
)
def test_it_says_when_the_answers_were_not_checked(bench, fields):
    result = cli(
        "compare", bench("old", REFERENCE, **fields), bench("new", RECORDED["rope base 100"], **fields)
    )
    assert "The answers of new were not checked" in said(result)


def test_two_names_can_be_declared_one_model(bench):
    old = bench("old", REFERENCE, settings=Settings("org/m"), revision="a" * 40)
    new = bench("new", RECORDED["Q5_1"], settings=Settings("org/m-FP8"), revision="b" * 40)
    undeclared = cli("compare", old, new, GATE)
    assert undeclared.exit_code == 3
    assert "--same-model" in said(undeclared)
    declared = cli("compare", old, new, GATE, "--same-model", "org/m,org/m-FP8")
    assert declared.exit_code == 0
    assert "17 are identical" in said(declared)
    assert cli("compare", old, new, GATE, "--same-model", "org/m,org/other").exit_code == 3
    assert cli("compare", old, new, "--same-model", "org/m").exit_code == 2


def salad(seed):
    draw = random.Random(seed)
    return "".join(draw.choice("abcdefghijklmnopqrstuvwxyz 雨時间{}") for _ in range(60))


@pytest.mark.parametrize(
    ("damage", "sign"),
    [
        (lambda nth, text: text[:60] + salad(nth) if nth % 2 else text, "gibberish"),
        (lambda nth, text: text[:60] + " the" * 30 if nth % 2 else text, "loop"),
        (lambda nth, text: "" if nth % 2 else text, "empty"),
        (lambda nth, text: f"{text}<|im_start|>" if nth % 2 else text, "special token"),
        (lambda nth, text: "!" * 40, "unlike any"),
    ],
)
def test_each_sign_of_garbage(damage, sign):
    agreement = agreement_of(REFERENCE, [damage(nth, text) for nth, text in enumerate(REFERENCE)])
    assert sign in " ".join(agreement.signs_of_garbage)


def test_one_near_tie_that_opens_every_reply_is_no_garbage():
    agreement = agreement_of(
        [f"Sure! {text}" for text in REFERENCE], [f"Certainly! {text}" for text in REFERENCE]
    )
    assert agreement.signs_of_garbage == []
    assert not agreement.suspect
