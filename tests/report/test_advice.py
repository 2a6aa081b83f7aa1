"""A card's opening, which is to be pasted to someone who has not seen the plan."""

from msgspec.structs import replace
from studies import ATTACHED, Study
from test_report import result_of

from paircard.plan import Criteria, LoadTable, Workload
from paircard.report import to_markdown


def later_first_token(study, ms):
    study.candidate.on_record = lambda record, _: setattr(record, "ttft_ms", record.ttft_ms + ms)
    return study


def test_a_win_gives_its_loads_its_gain_its_price_and_the_command():
    study = later_first_token(Study(load=LoadTable([1, 8, 64], 6, 6)), 12)
    study.candidate.kv_tokens = 840
    card = study.card()
    assert card.advice == (
        "Turn it on at 1, 8 and 64 concurrent requests. On short at 64, answers take 500 ms instead of "
        "1,000 ms (2.00x faster), and the first token comes 12 ms later. KV capacity falls 16%."
    )
    assert card.deploy_command.startswith(f"vllm serve org/target --revision {'a' * 40} ")
    assert '--speculative-config \'{"method": "draft_model", "model": "org/draft"' in card.deploy_command


def test_a_loss_at_one_load_is_named_beside_the_win_at_another():
    study = Study(load=LoadTable([1, 64], 6, 6))
    study.candidate.latency = lambda place: 2000.0 if place.concurrency == 64 else 500.0
    advice = study.card().advice
    assert advice.startswith("Turn it on only at 1 concurrent request.")
    assert "Leave it off at 64 concurrent requests. On short at 64, answers take 2,000 ms" in advice
    study.plan = replace(study.plan, workload=[Workload("short", 48, decisive=[1])])
    assert study.card().advice.endswith(
        "It is slower at 64 concurrent requests, which the plan does not count."
    )


def test_a_clear_gain_is_stated_while_something_else_is_undecided():
    study = Study(criteria=Criteria(ttft_slack_ms=10), **ATTACHED)
    study.candidate.on_record = lambda record, place: setattr(record, "ttft_ms", (25, 35)[place.round % 2])
    card = study.card()
    assert (card.verdict, card.deploy_command) == ("inconclusive", None)
    assert "Answers are clearly faster at 1 concurrent request, by 2.00x." in card.advice
    assert "There the first token comes 10 ms later." in card.advice
    assert "No gain" not in card.gain["short"]


def test_a_gain_that_misses_a_limit_is_stated_with_its_price():
    card = later_first_token(Study(), 80).card()
    assert card.advice.startswith(
        "Leave it off at 1 concurrent request. On short at 1, answers take 500 ms instead of 1,000 ms "
        "(2.00x faster), and the first token comes 80 ms later. But it misses a limit. TTFT ratio is"
    )
    assert "rejudge" in card.reasons[0].remedy


def test_a_rejected_cell_asks_for_no_more_evidence_on_its_other_criteria():
    study = later_first_token(Study(), 80)
    study.candidate.latency = lambda place: (0.9, 1.1)[place.round % 2] * 1000 / 1.05
    (cell,) = study.card().cells
    assert cell.verdict == "reject"
    assert {finding.remedy for finding in cell.findings if finding.code == "undecided"} == {None}


def test_a_fault_comes_before_any_gain():
    study = Study()
    study.candidate.config["speculative.num_speculative_tokens"] = 5
    card = study.card()
    assert (card.advice.startswith("Do not deploy it."), "faster" in card.advice) == (True, False)
    assert card.deploy_command is None


def test_a_warning_that_only_the_candidate_logged_comes_before_the_details():
    evidence = Study().evidence()
    for arm in evidence.arms:
        arm.ready.log.warnings.extend(["Both say this.", f"The {arm.ready.arm} says this."])
    opening, details = to_markdown(result_of(evidence).document()).split("Diagnosis", 1)
    assert ("The candidate says this." in opening, "The baseline says this." in details) == (True, True)
    assert "Both say this." not in opening + details
