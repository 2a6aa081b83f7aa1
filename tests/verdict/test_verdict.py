"""Intervals, stopping and the diagnosis, on figures with known answers."""

import dataclasses
import math

import pytest
from helpers import ROOT
from msgspec.structs import replace
from scipy import stats
from studies import ATTACHED, TTFT, MadeUpPair, markdown_of, setting

from paircard.evidence import Folder, MoreRounds, RoundDone, Stopped
from paircard.plan import Criteria, Limits, LoadTable, criteria_from
from paircard.plan.tables import DiagnosisTable
from paircard.verdict import Estimate, InterimAnalyses, Standing

NOISE = [0, 1.03, 0.96, 1.05, 0.98, 1.01, 0.97] + [1.04, 0.96] * 40


def noisy(speedup, **plan):
    pair = MadeUpPair(**plan)
    pair.candidate.latency = lambda place: 1000 / speedup * (NOISE[place.round] or 1)
    return pair


def test_with_little_noise_one_look_is_close_to_the_paired_t_interval():
    logs = [math.log(2 / noise) for noise in NOISE[1:7]]
    low, high = stats.ttest_1samp(logs, 0).confidence_interval(0.9)
    interval = noisy(2, **ATTACHED).card().cells[0].latency_speedup
    assert (interval.low, interval.high) == pytest.approx((math.exp(low), math.exp(high)), rel=1e-3)
    assert interval.value == pytest.approx(2 / (sum(NOISE[1:7]) / 6))


def test_one_launch_is_widened_by_the_allowance():
    narrow, wide = (noisy(1.1, criteria=Criteria(launch_allowance=share)).card() for share in (0, 0.05))
    assert narrow.verdict == "accept"
    assert wide.verdict == "inconclusive"
    assert (wide.cells[0].more_rounds) is None
    assert "launches" in wide.reasons[0].remedy


def test_many_rounds_do_not_hide_launches_that_disagree():
    values = [0.5] * 50 + [0.0] * 50
    launches = [1] * 50 + [2] * 50
    estimate = Estimate.of(values, launches, 0.03)
    assert estimate.mean == 0.25 < estimate.margin(0.05)


@pytest.mark.parametrize(
    ("stated", "goodput_ms", "rise_ms", "verdict"),
    [
        ({}, None, 88, "accept"),
        ({}, None, 300, "reject"),
        ({"ttft_slack_ms": 50}, None, 88, "reject"),
        ({"max_ttft_ratio": 1.25}, None, 88, "accept"),
        ({"max_ttft_ratio": 1.1}, None, 88, "reject"),
        ({"max_p99_ttft_ms": 500}, None, 300, "accept"),
        ({"max_p99_ttft_ms": 100}, None, 88, "reject"),
        ({"max_p99_ttft_ms": 500, "ttft_slack_ms": 50}, None, 88, "reject"),
        ({}, 400, 300, "accept"),
        ({}, 60, 88, "reject"),
    ],
)
def test_a_stated_limit_on_ttft_replaces_the_default(stated, goodput_ms, rise_ms, verdict):
    goodput = Limits(ttft_ms=goodput_ms, search="none") if goodput_ms else None
    pair = MadeUpPair(criteria=criteria_from(stated, bool(goodput)), goodput=goodput, **ATTACHED)
    pair.candidate.on_record = setting(ttft_ms=TTFT + rise_ms)
    assert pair.card().verdict == verdict


@pytest.mark.parametrize(
    "schedule",
    [
        InterimAnalyses(6, 20, None),
        InterimAnalyses(6, 6, None),
        InterimAnalyses(3, 8, None),
        InterimAnalyses(6, 18, 3),
        *(InterimAnalyses(3, maximum, None, opening_rounds=4) for maximum in (3, 4, 5, 20)),
    ],
)
def test_the_looks_spend_five_percent_in_all(schedule):
    looks = [rounds for rounds in range(1, schedule.maximum + 1) if schedule.may_stop(rounds)]
    assert looks[0] == schedule.minimum
    assert sum(map(schedule.alpha, looks)) == pytest.approx(0.05)


def test_early_looks_get_falling_shares():
    looks = InterimAnalyses(3, 7, None)
    assert [looks.alpha(look) for look in (3, 5, 7)] == pytest.approx([0.01, 0.0025, 0.0375])


def test_after_opening_rounds_the_first_look_takes_half_and_a_resumed_run_no_more_than_usual():
    looks = InterimAnalyses(3, 7, None, opening_rounds=4)
    assert [looks.alpha(look) for look in (3, 5, 7)] == pytest.approx([0.025, 0.00625, 0.01875])
    resumed = looks.extended_to(11)
    assert [resumed.alpha(look) for look in (3, 9, 11)] == pytest.approx([0.025, 0.00625, 0.01875])


@pytest.mark.parametrize(("rounds", "still_open"), [(6, [1, 8]), (26, [8])])
def test_a_clear_cell_stops_once_stalls_had_their_chance(rounds, still_open):
    floor = Criteria(min_part_speedup=0.5)  # With one, a cell on its limit does not end early.
    pair = MadeUpPair(load=LoadTable([1, 8], 6, 30), criteria=floor)
    pair.rounds = rounds
    pair.candidate.latency = lambda place: (
        (NOISE[place.round] or 1) * (500 if place.concurrency == 1 else 950)
    )
    assert [cell.concurrency for cell in Standing.of(pair.evidence()).open_cells] == still_open


@pytest.mark.parametrize(
    ("speedup", "rounds", "more", "ends"),
    [(1.05, 12, None, True), (1.05, 12, 40, False), (1.09, 6, None, False), (0.97, 6, None, False)],
)
def test_a_cell_on_its_limit_ends_early_unless_more_rounds_were_asked_for(speedup, rounds, more, ends):
    pair = MadeUpPair(load=LoadTable([1], 6, 20))
    pair.rounds = rounds
    pair.candidate.latency = lambda place: (0.96, 1.04)[place.round % 2] * 1000 / speedup
    evidence = pair.evidence()
    if more:
        evidence.journal.append(MoreRounds(more))
    standing = Standing.of(evidence)
    (cell,) = standing.cells
    is_too_near = "too_near" in {finding.code for finding in cell.findings}
    assert cell.verdict == "inconclusive"
    assert is_too_near == ends
    assert (standing.open_cells == []) == ends


@pytest.mark.parametrize(("swing", "remedy"), [(0.04, "too near the limit"), (0.4, "differ too much")])
def test_a_noisy_cell_is_not_said_to_lie_on_its_limit(swing, remedy):
    pair = MadeUpPair(load=LoadTable([1], 6, 20))
    pair.rounds = 12
    pair.candidate.latency = lambda place: (1 - swing, 1 + swing)[place.round % 2] * 1000 / 1.051
    card = pair.card()
    assert remedy in next(reason.remedy for reason in card.reasons if reason.code == "undecided")


def test_the_stand_in_s_cell_on_its_ttft_limit_would_end_after_nine_rounds():
    whole = Folder(ROOT / "results" / "h100-stand-in-14b").evidence()
    study = replace(whole.pair, criteria=Criteria(ttft_slack_ms=50))  # Its first token comes 52 ms later.
    whole = dataclasses.replace(whole, header=replace(whole.header, study=study))

    def still_open(rounds):
        end = whole.journal.index(RoundDone(2 + rounds))  # After the warm-up and the answers.
        return Standing.of(dataclasses.replace(whole, journal=whole.journal[: end + 1])).open_cells

    assert list(map(str, still_open(7))) == ["short at 64"]
    assert still_open(9) == []


def test_the_estimate_of_more_rounds_is_about_right():
    more = noisy(1.07, **ATTACHED).card().cells[0].more_rounds
    assert 2 <= more <= 20
    rounds = 2 * (6 + more)
    assert noisy(1.07, load=LoadTable([1], rounds, rounds), **ATTACHED).card().verdict == "accept"


@pytest.mark.parametrize(
    "stopped", [Stopped("budget"), Stopped("interrupted"), Stopped("failed", "It died.")]
)
def test_half_a_run_gives_no_verdict(stopped):
    pair = MadeUpPair()
    pair.rounds = 5
    pair.stopped = stopped
    card = pair.card()
    assert card.verdict == "inconclusive"
    assert card.cells[0].verdict == "inconclusive"
    assert not (card.complete)


def test_acceptance_and_the_split_into_tokens_and_cost():
    cell = MadeUpPair().card().cells[0]
    assert cell.acceptance_rate == 0.5
    assert cell.acceptance_by_position == [0.75, 0.5, 0.25]
    assert cell.tokens_per_step == 2.5
    assert cell.step.cost == pytest.approx(2.5 * 480 / 980)
    assert cell.step.break_even_acceptance == pytest.approx((cell.step.cost - 1) / 3)
    assert (cell.step.drafting) is None
    assert (cell.step.verification) is None


def test_steps_without_a_draft_count():
    pair = MadeUpPair()
    pair.candidate.counters |= {"drafts": 20, "draft_tokens": 80, "accepted": 64}
    assert pair.card().cells[0].tokens_per_step == 320 / 256


@pytest.mark.parametrize(
    ("counters", "latency", "words", "breaks_even"),
    [
        ({"drafts": 80, "draft_tokens": 240, "accepted": 240}, 2900, "cost of drafting and verifying", False),
        (
            {"drafts": 250, "draft_tokens": 750, "accepted": 70},
            1500,
            "fits this task and target too poorly",
            True,
        ),
    ],
)
def test_the_cause_of_a_loss(counters, latency, words, breaks_even):
    pair = MadeUpPair()
    pair.candidate.counters |= counters
    pair.candidate.latency = lambda _: latency
    cell = pair.card().cells[0]
    assert words in markdown_of(pair)
    assert (cell.step.break_even_acceptance is not None) == breaks_even


def test_the_further_arms_split_the_cost():
    pair = MadeUpPair(diagnosis=DiagnosisTable(control=True, draft_alone=True))
    pair.control.latency = lambda _: 1500.0
    pair.draft.latency = lambda _: TTFT + 98
    cell = pair.card().cells[0]
    assert (cell.mode_split.engine_mode.value, cell.mode_split.speculation.value) == pytest.approx((2 / 3, 3))
    assert (cell.step.drafting, cell.step.verification) == pytest.approx((0.3, cell.step.cost - 0.3))
    pair.candidate.runner = "V1"
    assert "| not matched |" in markdown_of(pair)


def test_speed_is_shown_by_kind():
    pair = MadeUpPair()
    pair.candidate.on_record = lambda record, _: setattr(
        record, "latency_ms", (250, 1250)[record.request % 2]
    )
    kinds = {
        kind.kind: (kind.latency_speedup.value, kind.tokens_per_chunk) for kind in pair.card().cells[0].kinds
    }
    assert kinds == {"copy": pytest.approx((4, 2.5)), "code": pytest.approx((0.8, 2.5))}


def test_resources():
    pair = MadeUpPair()
    pair.candidate.kv_tokens = 600
    baseline, candidate = pair.card().resources.values()
    assert candidate.kv_full_requests == 6
    assert candidate.kv_workload_requests == 12
    assert candidate.gpu_utilisation == 0.5
    assert (baseline.joules_per_token, candidate.joules_per_token) == pytest.approx((100 / 41, 50 / 41))
