"""Cards of changes other than switching speculation on."""

import dataclasses

import pytest
from msgspec.structs import replace
from studies import SPECULATION, MadeUpPair, markdown_of, outcome_of, setting

from paircard.comparison.data import Contender, Measurements, Setup
from paircard.plan import LoadTable, criteria_from
from paircard.plan.tables import ArmTable
from paircard.verdict import make_card
from paircard.verdict.differences import same_numerics

ONE_TOKEN = SPECULATION | {"num_speculative_tokens": 1}
NO_WORSE = criteria_from({"goal": "no-worse"}, has_goodput_ttft=False)


def longer_draft(**tables):
    """Production drafts one token, of which 60% are accepted."""
    pair = MadeUpPair(baseline=ArmTable(speculation=ONE_TOKEN), **tables)
    pair.baseline.config = pair.candidate.config | {"speculative.num_speculative_tokens": 1}
    drafts = {"drafts": 200, "draft_tokens": 200, "accepted": 120, "accepted_at/0": 120}
    pair.baseline.counters = pair.baseline.counters | drafts
    return pair


def without_drafts(**tables):
    pair = MadeUpPair(speculation=None, **tables)
    pair.candidate.config = dict(pair.baseline.config)
    pair.candidate.counters = pair.baseline.counters
    return pair


def attached(differs, **shown):
    pair = without_drafts(baseline=ArmTable("http://a"), candidate=ArmTable("http://b", differs=differs))
    pair.baseline.config |= {"model.quantization": None, "scheduler.max_num_seqs": 256}
    pair.candidate.config = pair.baseline.config | {
        key.replace("__", "."): value for key, value in shown.items()
    }
    return pair


def test_a_longer_draft_is_judged_against_production():
    card = longer_draft().card()
    assert outcome_of(card) == ("accept",)
    assert card.advice.startswith("Switch. It pays at 1 concurrent request.")
    assert "The change: 3 draft tokens instead of 1." in markdown_of(longer_draft())
    assert '"num_speculative_tokens": 3' in card.deploy_command


def test_each_arm_that_speculates_has_its_acceptance():
    pair = longer_draft()
    (cell,) = pair.card().cells
    assert cell.baseline_drafts.acceptance_rate == 0.6
    assert cell.acceptance_rate == 0.5
    # A step takes TPOT * tokens per step: 12 ms * 2.5 against 24.5 ms * 1.6.
    assert cell.step.cost == pytest.approx(12 * 2.5 / (24.5 * 1.6))
    assert "| short at 1 | 60% | 1.60 | 50% |" in markdown_of(pair)


def test_a_longer_draft_that_does_not_pay_keeps_production():
    pair = longer_draft()
    pair.candidate.latency = lambda _: 1200.0
    card = pair.card()
    assert card.advice.startswith("Keep what you have. It does not pay")
    assert card.cells[0].cause == "not_worth_more"


def test_above_the_load_where_it_pays_the_schedule_has_production_s_length():
    pair = longer_draft(load=LoadTable([1, 64], 6, 6))
    pair.candidate.latency = lambda place: 1300 if place.concurrency == 64 else 600
    assert "[[1, 1, 3], [2, 2, 1]]" in pair.card().deploy_command


def test_no_schedule_is_offered_for_a_flag():
    pair = without_drafts(candidate=ArmTable(args=["--a"]), load=LoadTable([1, 64], 6, 6))
    pair.candidate.latency = lambda place: 1300 if place.concurrency == 64 else 600
    card = pair.card()
    assert card.deploy_command is None
    assert "So switch only on servers that stay at or below that load." in card.advice


def test_a_baseline_that_does_not_draft_as_planned_decides_nothing():
    silent = longer_draft()
    silent.baseline.counters = MadeUpPair().baseline.counters
    assert outcome_of(silent.card()) == ("inconclusive", "baseline_inactive")
    longer = longer_draft()
    longer.baseline.config["speculative.num_speculative_tokens"] = 2
    assert outcome_of(longer.card()) == ("inconclusive", "config_mismatch")


def test_the_card_says_what_to_add_set_and_remove():
    pair = without_drafts(
        baseline=ArmTable(args=["--enforce-eager"]),
        candidate=ArmTable(args=["--quantization", "fp8"], env={"FAST": "1"}),
    )
    pair.candidate.config["model.quantization"] = "fp8"
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert card.deploy_command == "--quantization fp8"
    assert "The change: no --enforce-eager; --quantization fp8; FAST=1." in markdown_of(pair)
    assert "Remove --enforce-eager. Set FAST=1." in markdown_of(pair)


def test_more_gpus_are_a_price():
    pair = attached(
        ["parallel.tensor_parallel_size"], parallel__tensor_parallel_size=4, parallel__world_size=4
    )
    pair.baseline.config |= {"parallel.tensor_parallel_size": 1, "parallel.world_size": 1}
    card = pair.card()
    assert outcome_of(card) == ("accept",)
    assert card.cells[0].throughput_per_gpu_ratio.value == pytest.approx(0.5)
    assert "The price is 4 GPUs a server instead of 1." in card.advice
    assert "**4 GPUs** a server instead of 1: each gives 0.50" in markdown_of(pair)


@pytest.mark.parametrize(
    ("differs", "shown", "outcome"),
    [
        (["model.quantization"], {"model__quantization": "fp8"}, ("accept",)),
        (["model.quantization"], {"model__quantization": "fp8", "compilation__custom_ops": 1}, ("accept",)),
        (["model.*"], {"model__quantization": "fp8"}, ("accept",)),
        (["model.model"], {"model__model": "org/target-fp8"}, ("accept",)),
        (["a driver"], {}, ("accept",)),
        ([], {}, ("accept",)),
        ([], {"model__quantization": "fp8"}, ("inconclusive", "arms_differ")),
        (
            ["model.quantization"],
            {"model__quantization": "fp8", "scheduler__max_num_seqs": 8},
            ("inconclusive", "arms_differ"),
        ),
        (["scheduler.max_num_seqs"], {}, ("inconclusive", "arms_alike")),
        (["model.quantization"], {}, ("inconclusive", "arms_alike")),
        (["engine version"], {}, ("inconclusive", "arms_alike")),
    ],
)
def test_attached_servers_may_differ_in_just_what_is_stated(differs, shown, outcome):
    assert outcome_of(attached(differs, **shown).card()) == outcome


@pytest.mark.parametrize(
    ("shown", "is_same"),
    [
        ({"scheduler__max_num_seqs": 8}, True),
        ({"model__quantization": "fp8"}, False),
        ({"cache__cache_dtype": "fp8"}, False),
        ({"model__dtype": "float16"}, False),
        ({"model__model": "org/other"}, False),
    ],
)
def test_which_changes_leave_the_numbers_as_they_are(shown, is_same):
    assert same_numerics(attached([], **shown).evidence()) is is_same


@pytest.mark.parametrize(("python", "codes"), [("new/python", []), (None, ["arms_differ"])])
def test_launched_arms_have_two_versions_only_if_the_plan_can_mean_that(python, codes):

    evidence = without_drafts(candidate=ArmTable(args=["--a"], python=python)).evidence()
    candidate = evidence.arms[1]
    evidence.arms[1] = dataclasses.replace(candidate, ready=replace(candidate.ready, engine_version="2"))
    card = make_card(evidence, "")
    assert [finding.code for finding in card.findings if finding.blocks] == codes


@pytest.mark.parametrize(
    ("latency_ms", "verdict"), [(500, "accept"), (1000, "accept"), (1080, "inconclusive"), (1250, "reject")]
)
def test_no_worse_needs_the_interval_within_the_tolerance(latency_ms, verdict):
    pair = without_drafts(criteria=NO_WORSE)
    pair.candidate.latency = lambda _: latency_ms
    assert pair.card().verdict == verdict


@pytest.mark.parametrize(("ttft_ms", "verdict"), [(200, "accept"), (400, "reject")])
def test_no_worse_holds_the_ttft_beyond_its_slack(ttft_ms, verdict):
    pair = without_drafts(criteria=NO_WORSE)
    pair.candidate.latency = pair.baseline.latency
    pair.candidate.on_record = setting(ttft_ms=ttft_ms)
    assert pair.card().verdict == verdict


def test_no_worse_claims_no_gain():
    pair = without_drafts(criteria=NO_WORSE, candidate=ArmTable(python="new/python"))
    pair.candidate.latency = pair.baseline.latency
    advice = pair.card().advice
    assert advice.startswith("Go ahead. It stays within the tolerance of 10% at 1 concurrent request.")
    assert "faster" not in advice


def test_a_server_without_counters_can_be_judged_where_speculation_is_not_the_change():
    pair = attached([])
    pair.baseline.counters = None
    pair.candidate.counters = None
    assert outcome_of(pair.card()) == ("accept",)


def test_a_comparison_counts_each_arm_s_own_gpus():
    setup = Setup(kind="pair", client="paircard", gpu_count=4, baseline_gpu_count=1)
    entry = Contender("a", "a", Measurements(setup, []), price=7.2)
    assert entry.per_gpu("baseline", 100) == 100
    assert entry.per_gpu("candidate", 100) == 25
    assert entry.cost("baseline", 100) == pytest.approx(5)
    assert entry.cost("candidate", 100) == pytest.approx(20)
