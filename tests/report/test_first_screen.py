"""What a result shows before anyone scrolls: the decision, brief advice, a few figures and their scope."""

import functools

import msgspec
import pytest
from helpers import DATA, ROOT
from msgspec.structs import replace
from studies import MadeUpPair, setting

from paircard.evidence import Finding, Folder, Stopped
from paircard.figures import Capacity, Size
from paircard.plan import Criteria, Limits, LoadTable, Workload
from paircard.plan.tables import ArmTable
from paircard.report import Code, Heading, KeyFigures, Paragraph, Point, advised, briefly, card_document
from paircard.report.opening.advice import advice_on
from paircard.result import Analysis
from paircard.tuning import TuningResult
from paircard.verdict import Card
from paircard_servers import Pin

MOST_WORDS = 60
GOLDEN = sorted((DATA / "golden").glob("*.json"))
SAVED = sorted(
    path.parent
    for pattern in ("results/*/manifest.json", "tests/data/format-*/*/manifest.json")
    for path in ROOT.glob(pattern)
)
DECISIONS = {
    "accept": ("Turn speculation on", "Switch", "Go ahead"),
    "reject": ("Leave speculation off", "Keep what you have", "Do not", "Fix the plan", "There is nothing"),
    "inconclusive": ("Do not switch yet", "Do not decide", "There is nothing"),
}


@functools.cache
def saved(path):
    folder = Folder(path)
    return (TuningResult if folder.is_tuning else Analysis).saved(folder)


def document_of(pair, **changes):
    """The changes are made to its card."""
    result = Analysis.of_evidence(pair.evidence(), digest="")
    return card_document(replace(result.card, **changes), result.summary, brief=False)


def first_screen(document):
    headings = (place for place, block in enumerate(document.blocks) if isinstance(block, Heading))
    return document.blocks[: next(headings, None)]


def words_of(document):
    return " ".join(block.text for block in first_screen(document) if isinstance(block, Paragraph))


def advice_of(document):
    return next(block.text for block in document.blocks if isinstance(block, Paragraph) and not block.strong)


def figures_of(document):
    blocks = (block for block in document.blocks if isinstance(block, KeyFigures))
    return {f"{figure.value} {figure.label}": figure for block in blocks for figure in block.figures}


@pytest.mark.parametrize("path", GOLDEN, ids=lambda path: path.stem)
def test_a_golden_card_s_advice_is_brief_and_opens_with_its_verdict_s_decision(path):
    card = msgspec.json.decode(path.read_bytes(), type=Card)
    assert len(card.advice.split()) <= MOST_WORDS
    assert card.advice.startswith(DECISIONS[card.verdict])


@pytest.mark.parametrize("path", SAVED, ids=lambda path: path.name)
def test_a_saved_result_opens_with_brief_advice_and_no_wall_of_bold(path):
    result = saved(path)
    document = result.document()
    assert 0 < len(advice_of(document).split()) <= MOST_WORDS
    bold = [block.text for block in document.blocks if isinstance(block, Paragraph) and block.strong]
    assert [text for text in bold if not text.startswith(("SIMULATED", "Partial"))] == []
    if card := getattr(result, "card", None):
        assert len(advised(card).advice.split()) <= MOST_WORDS
        assert advice_on(card).decision.startswith(DECISIONS[card.verdict])
        assert document.title.lower().removeprefix("simulated ").startswith(f"{card.verdict}: ")


def test_an_older_card_still_shows_the_advice_that_it_saved():
    result = saved(DATA / "format-1" / "pair-method-3")
    paragraphs = [block.text for block in result.document().blocks if isinstance(block, Paragraph)]
    assert f"The advice as it was saved: {result.card.advice}" in paragraphs


def test_the_published_stand_in_is_named_with_its_change_its_sampling_and_its_prices():
    document = saved(ROOT / "results" / "h200-stand-in-14b").document()
    assert "The model is a stand-in" in words_of(document)
    assert "speculation by draft_model (HuggingFaceTB/SmolLM2-135M-Instruct)" in words_of(document)
    assert "greedy" in words_of(document)
    assert "74 ms later first token" in figures_of(document)


@pytest.mark.parametrize(("folder", "engine"), [("vllm", "vLLM 0.36.0"), ("sglang", "SGLang 0.5.23")])
def test_a_card_names_its_engine_once(folder, engine):
    assert f"H200), {engine}." in words_of(saved(ROOT / "results" / f"h200-smollm2-{folder}").document())


@pytest.mark.parametrize(("model", "is_named"), [("/models/stand-in-70b", True), ("stand-in/real", False)])
def test_a_stand_in_is_known_by_its_name(model, is_named):
    assert ("is a stand-in" in words_of(document_of(MadeUpPair(), target=Pin(model)))) == is_named


def test_a_tuning_gives_its_answer_and_its_confirmed_figures_before_its_search():
    document = saved(DATA / "h100-tuning").document()
    assert document.title == "Tuning: deploy ngram with a draft length for each load"
    assert list(figures_of(document)) == ["1.32 to 2.12x as fast", "12 ms later first token"]
    assert document.blocks[len(first_screen(document))] == Heading("Search")


def test_advice_stays_brief_whatever_is_to_be_named():
    workloads = [Workload(f"a name of several words {number}", 48) for number in range(4)]
    pair = MadeUpPair(workload=workloads, load=LoadTable([1, 8], 6, 6))
    pair.candidate.latency = lambda place: 2000.0 if place.workload[-1] in "12" else 500.0
    advice = pair.card().advice
    assert len(advice.split()) <= MOST_WORDS
    assert "It does not pay in 4 of 8 cells." in advice


def test_a_server_s_long_error_is_cut():
    pair = MadeUpPair()
    pair.rounds = 1
    pair.stopped = Stopped("failed", "it broke " * 200)
    advice = pair.card().advice
    assert advice.startswith("Do not decide on this run. it broke")
    assert len(advice.split()) <= MOST_WORDS


def test_a_lower_rank_gets_its_room_first_and_the_order_stays():
    points = [Point(2, "a b c"), Point(1, "d e f", "d"), Point(0, "g h"), Point(3, "i")]
    assert briefly(points, most_words=4) == "d g h i"


@pytest.mark.parametrize(("kv_tokens", "first"), [(500, "50% less KV capacity"), (950, "a first token 200")])
def test_the_largest_price_comes_first(kv_tokens, first):
    pair = MadeUpPair()
    pair.candidate.on_record = setting(ttft_ms=220.0)
    pair.candidate.kv_tokens = kv_tokens
    assert f"The price is {first}" in pair.card().advice
    assert [figure.tone for figure in figures_of(document_of(pair)).values()] == ["gain", "price", "price"]


def test_a_load_that_decides_nothing_still_counts_for_the_price():
    pair = MadeUpPair(load=LoadTable([1, 64], 6, 6), workload=[Workload("short", 48, decisive=[1])])
    pair.candidate.on_record = setting(ttft_ms=420.0, when=lambda _, place: place.concurrency == 64)
    assert "a first token up to 400 ms later" in pair.card().advice


def test_failures_that_the_plan_allows_are_a_price():
    pair = MadeUpPair(criteria=Criteria(max_error_rate=0.2))
    pair.candidate.on_record = setting(
        error="http_500", when=lambda record, place: place.phase == "timed" and record.request % 8 == 0
    )
    assert pair.card().verdict == "accept"
    assert "The price is 6 failed requests" in pair.card().advice
    assert "6 of 48 requests failed" in figures_of(document_of(pair))


def test_answers_that_are_only_close_are_a_price():
    pair = MadeUpPair(speculation=None, candidate=ArmTable(args=["--quantization", "fp8"]))
    pair.candidate.counters = pair.baseline.counters
    pair.candidate.config = pair.baseline.config | {"model.quantization": "fp8"}
    document = document_of(pair)
    assert document.title == "Accept: switch"
    assert "The price is answers that are close but not the same." in advice_of(document)
    assert "Drift is no test of task accuracy" in words_of(document)
    assert Code("--quantization fp8") in first_screen(document)


def test_a_candidate_with_a_fault_shows_no_gain():
    pair = MadeUpPair(load=LoadTable([1, 64], 6, 6))
    pair.candidate.on_record = setting(output_tokens=99, when=lambda _, place: place.concurrency == 64)
    document = document_of(pair)
    assert document.title == "Reject: do not deploy it"
    assert list(figures_of(document)) == ["1 of 2 cells rejected"]


def test_a_stopped_run_shows_no_figures():
    pair = MadeUpPair()
    pair.rounds = 2
    pair.stopped = Stopped("interrupted")
    document = document_of(pair)
    assert document.title == "Inconclusive: do not decide on this run"
    assert figures_of(document) == {}


def test_requests_that_were_not_sent_as_logged_stand_on_the_first_screen():
    facts = {"workload": "short", "changes": "7 are sent without their 'n'."}
    changed = Finding("note", "requests_changed", facts, facts["changes"])
    assert facts["changes"] in words_of(document_of(MadeUpPair(), findings=[changed]))


def sized(**rates_by_workload):
    sizes = [
        Size.of(
            Capacity(arm, name, "rate", rate, None, "limits", None, [], rate * 0.95, rate * 1.05), 200, 1, 4
        )
        for name, rates in rates_by_workload.items()
        for arm, rate in zip(("baseline", "candidate"), rates, strict=True)
    ]
    return document_of(MadeUpPair(), sizing=sizes, limits=Limits(ttft_ms=200, demand=200, gpu_price=4))


def test_the_gpus_saved_are_those_of_the_workload_that_gains_least():
    document = sized(short=(20, 50), long=(13, 21))
    figures = figures_of(document)
    assert figures["10 GPUs instead of 16"].note.startswith("on 'long', its worst case")
    assert figures["$17,500 a month less"].tone == "gain"
    assert "Your 200 take 10 GPUs instead of 16, and $17,500 a month less." in advice_of(document)


def test_a_saving_that_the_intervals_do_not_assure_is_not_shown_as_a_gain():
    document = sized(short=(13, 13.5))
    assert figures_of(document)["15 GPUs instead of 16"].tone == "neutral"
    assert "That saving is within the noise." in advice_of(document)


def test_traffic_that_gains_at_every_load_is_named_beside_a_schedule():
    advice = words_of(saved(ROOT / "results" / "h200-stand-in-14b-traffic").document())
    assert "A server that carries only 'spec-bench', 'long-250' and 'long-1000' can turn it on." in advice
    assert "For any other, it pays up to 1 concurrent request." in advice
