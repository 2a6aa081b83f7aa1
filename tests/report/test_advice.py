"""A card's opening, which is to be pasted to someone who has not seen the plan."""

import dataclasses
import json
import shlex

import pytest
from msgspec.structs import replace
from studies import ATTACHED, SPECULATION, MadeUpPair, setting

from paircard.plan import Criteria, LoadTable, Workload
from paircard.report import to_markdown
from paircard.result import Analysis

SCHEDULE = "num_speculative_tokens_per_batch_size"


def result_of(evidence):
    return Analysis.of_evidence(evidence, digest="")


def later_first_token(pair, ms):
    pair.candidate.on_record = lambda record, _: setattr(record, "ttft_ms", record.ttft_ms + ms)
    return pair


def test_a_win_gives_its_loads_its_gain_its_price_and_the_command():
    pair = later_first_token(MadeUpPair(load=LoadTable([1, 8, 64], 6, 6)), 12)
    pair.candidate.kv_tokens = 840
    card = pair.card()
    assert card.advice == (
        "Turn speculation on. It pays at 1, 8 and 64 concurrent requests. On short at 1, where it gains "
        "least, answers take 500 ms instead of 1,000 ms. The price is 16% less KV capacity and a first token "
        "up to 12 ms later."
    )
    flag, speculation = shlex.split(card.deploy_command)  # The user's keys, TLS and names are not touched.
    assert flag == "--speculative-config"
    assert json.loads(speculation) == SPECULATION | {"revision": "b" * 40}


def test_the_largest_delay_of_the_first_token_is_stated():
    pair = MadeUpPair(load=LoadTable([1, 8], 6, 6))
    pair.candidate.on_record = lambda record, place: setattr(
        record, "ttft_ms", 108 if place.concurrency == 1 else 25
    )
    assert "The price is a first token up to 88 ms later." in pair.card().advice


def losing_where(loses, **plan):
    pair = MadeUpPair(**{"load": LoadTable([1, 8, 64], 6, 6)} | plan)
    pair.candidate.latency = lambda place: 2000.0 if loses(place) else 500.0
    return pair


def test_a_gain_up_to_a_load_comes_with_the_schedule_that_does_it():
    result = result_of(losing_where(lambda place: place.concurrency == 64).evidence())
    card = result.card
    assert result.document().title == "Reject: do not turn speculation on as planned"
    assert card.advice.startswith("Do not turn speculation on as planned. It does not pay at 64")
    assert "It pays up to 8 concurrent requests. The schedule below drafts only up to" in card.advice
    assert json.loads(shlex.split(card.deploy_command)[1])[SCHEDULE] == [[1, 8, 3], [9, 9, 0]]


@pytest.mark.parametrize(("undrafted_ms", "verdict"), [(1010.0, "accept"), (1400.0, "reject")])
def test_that_schedule_is_accepted_if_it_does_no_harm_where_it_has_no_drafts(undrafted_ms, verdict):
    schedule = {SCHEDULE: [[1, 8, 3], [9, 9, 0]]}
    pair = MadeUpPair(load=LoadTable([1, 8, 64], 6, 6), speculation=SPECULATION | schedule)
    pair.candidate.config[f"speculative.{SCHEDULE}"] = schedule[SCHEDULE]
    pair.candidate.latency = lambda place: undrafted_ms if place.concurrency == 64 else 500.0
    assert pair.card().verdict == verdict


def test_an_engine_without_schedules_gets_no_command():
    evidence = losing_where(lambda place: place.concurrency == 64).evidence()
    arms = [
        dataclasses.replace(arm, engine=replace(arm.engine, scheduled_deploy_words=[]))
        for arm in evidence.arms
    ]
    card = result_of(dataclasses.replace(evidence, arms=arms)).card
    assert card.deploy_command is None
    assert "only on servers that stay at or below that load" in card.advice


def test_a_rate_becomes_the_batch_that_it_brings():
    card = losing_where(lambda place: place.rate == 40, load=LoadTable([], 6, 6, rate=[10, 40])).card()
    assert "It pays up to 10 requests a second." in card.advice
    assert json.loads(shlex.split(card.deploy_command)[1])[SCHEDULE] == [[1, 5, 3], [6, 6, 0]]


def test_workloads_that_disagree_are_named_and_get_no_command():
    workloads = [Workload("short", 48), Workload("long", 48)]
    card = losing_where(lambda place: place.workload == "long", workload=workloads).card()
    assert card.advice.startswith("Leave speculation off for this mix of traffic. It does not pay for 'long'")
    assert "A server that carries only 'short' can turn it on." in card.advice
    assert (card.deploy_command) is None
    assert (card.pays_up_to) is None


def test_a_gain_only_above_a_loss_is_no_advice_to_switch():
    card = losing_where(lambda place: place.concurrency == 1).card()
    assert card.advice.startswith("Leave speculation off. It does not pay at 1 concurrent request.")
    assert card.deploy_command is None


def test_a_fault_under_load_rules_out_the_lighter_loads_too():
    pair = MadeUpPair(load=LoadTable([1, 64], 6, 6))
    pair.candidate.on_record = setting(output_tokens=99, when=lambda _, place: place.concurrency == 64)
    card = pair.card()
    assert card.verdict == "reject"
    assert (card.pays_up_to) is None
    assert "It pays" not in card.advice


def test_a_loss_that_the_plan_does_not_count_is_still_said():
    pair = losing_where(lambda place: place.concurrency == 64, workload=[Workload("short", 48, decisive=[1])])
    assert "The price is 100% more latency at 64 concurrent requests." in pair.card().advice


def test_a_clear_gain_is_stated_while_something_else_is_undecided():
    pair = MadeUpPair(criteria=Criteria(ttft_slack_ms=10), **ATTACHED)
    pair.candidate.on_record = lambda record, place: setattr(record, "ttft_ms", (25, 35)[place.round % 2])
    card = pair.card()
    assert card.verdict == "inconclusive"
    assert (card.deploy_command) is None
    assert "Answers are clearly faster. The price is a first token 10 ms later." in card.advice
    assert "does not pay" not in card.advice


def test_a_gain_that_misses_a_limit_is_stated_with_its_price():
    card = later_first_token(MadeUpPair(), 300).card()
    assert card.advice.startswith(
        "Leave speculation off. It is faster, but misses a limit at 1 concurrent request."
    )
    assert card.advice.endswith("The price is a first token 300 ms later.")
    assert "rejudge" in card.reasons[0].remedy


def test_a_rejected_cell_asks_for_no_more_evidence_on_its_other_criteria():
    pair = later_first_token(MadeUpPair(), 300)
    pair.candidate.latency = lambda place: (0.9, 1.1)[place.round % 2] * 1000 / 1.05
    (cell,) = pair.card().cells
    assert cell.verdict == "reject"
    assert {finding.remedy for finding in cell.findings if finding.code == "undecided"} == {None}


def test_a_fault_comes_before_any_gain():
    pair = MadeUpPair()
    pair.candidate.config["speculative.num_speculative_tokens"] = 5
    card = pair.card()
    assert card.advice.startswith("Do not deploy it.")
    assert "faster" not in card.advice
    assert card.deploy_command is None


def test_a_warning_that_only_the_candidate_logged_comes_before_the_details():
    evidence = MadeUpPair().evidence()
    for arm in evidence.arms:
        arm.ready.log.warnings.extend(["Both say this.", f"The {arm.ready.arm} says this."])
    opening, details = to_markdown(result_of(evidence).document()).split("Diagnosis", 1)
    assert "The candidate says this." in opening
    assert "The baseline says this." in details
    assert "Both say this." not in opening + details
