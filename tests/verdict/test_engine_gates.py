"""What newer engines and thinking models bring to a card."""

import pytest
from msgspec.structs import replace
from studies import SPECULATION, Study, outcome, said

from paircard.verdict import RULES, make_card

SCHEDULE = "num_speculative_tokens_per_batch_size"


def speculating(**table):
    study = Study(speculation=SPECULATION | table)
    study.candidate.config |= {f"speculative.{key}": value for key, value in table.items()}
    return study


def only_reasoning(record, _):
    record.reasoning_chars = len(record.text)


def open_tag(record, _):
    record.text = f"<think>{record.text}"


def answered(record, _):
    record.reasoning_chars = len(record.text) - 5


@pytest.mark.parametrize(("change", "warned"), [(only_reasoning, True), (open_tag, True), (answered, False)])
def test_replies_that_never_get_past_their_reasoning(change, warned):
    study = Study()
    study.baseline.on_record = study.candidate.on_record = change
    advice = study.card().advice
    assert (outcome(study), "answers were never measured. Raise workload.max_tokens" in advice) == (
        ("accept",),
        warned,
    )


def test_a_lost_context_is_part_of_the_price():
    study = Study()
    assert "context" not in study.card().advice
    study.candidate.config["model.max_model_len"] = 50
    assert "The longest context falls from 100 to 50 tokens." in study.card().advice


@pytest.mark.parametrize(("length", "codes"), [(0, []), (2, ["speculation_inactive"])])
def test_no_drafts_are_no_fault_where_the_schedule_has_none(length, codes):
    study = speculating(**{SCHEDULE: [[1, 4, length], [5, 8, 3]]})
    study.candidate.counters, study.candidate.latency = study.baseline.counters, lambda _: 1100.0
    assert outcome(study) == ("reject", "latency", *codes)


def test_a_schedule_that_the_engine_dropped():
    study = speculating(**{SCHEDULE: [[1, 4, 3]]})
    assert outcome(study) == ("accept",)
    study.candidate.config[f"speculative.{SCHEDULE}"] = None
    assert outcome(study) == ("reject", "config_mismatch")


@pytest.mark.parametrize(("drafts", "noted"), [(128, True), (40, False)])
def test_a_lookup_that_drafts_in_every_step_counts_its_misses(drafts, noted):
    study = speculating(method="ngram")
    study.candidate.counters["drafts"] = drafts
    assert ("misses_counted" in said(study, "note")) == noted


@pytest.mark.parametrize(
    ("table", "prompts", "verdict"),
    [
        ({"method": "suffix"}, 8, "inconclusive"),
        ({"method": "suffix"}, 50, "accept"),
        ({"method": "suffix", "suffix_decoding_corpus_tokens": 0}, 8, "accept"),
        ({"method": "ngram"}, 8, "accept"),
    ],
)
def test_a_method_that_remembers_does_not_win_on_repeated_prompts(table, prompts, verdict):
    evidence = speculating(**table).evidence()
    evidence.requests.update(
        {at: replace(one, prompt=str(at % prompts)) for at, one in evidence.requests.items()}
    )
    assert make_card(evidence, "", RULES).verdict == verdict


def test_acceptance_by_kind_is_exact_where_replies_tell_it():
    def tell(record, _):
        record.draft_tokens, record.accepted_tokens = 48, (36, 12)[record.request % 2]

    study = Study()
    assert [kind.acceptance_rate for kind in study.card().cells[0].kinds] == [None, None]
    study.candidate.on_record = tell
    assert {kind.kind: kind.acceptance_rate for kind in study.card().cells[0].kinds} == {
        "copy": 0.75,
        "code": 0.25,
    }
