"""What a card makes of two capacities."""

import pytest
from studies import MadeUpPair, markdown_of, outcome_of, setting

from paircard.figures import Capacity
from paircard.plan import Criteria, Limits, LoadTable, Workload, criteria_from
from paircard.plan.tables import ArmTable

LIMITS = Limits(ttft_ms=200, search="rate", demand=200, gpu_price=4)
NO_WORSE = criteria_from({"goal": "no-worse"}, has_goodput_ttft=False)
NO_LOAD = (None, None, None, "no_load")


def about(rate):
    return rate, 0.92 * rate, 1.08 * rate, "limits"


@pytest.fixture
def card_with(monkeypatch):
    def card(pair, *arms, **fields):
        found = [
            Capacity(arm, "short", "rate", value or low, None, ending, None, [], low, high, **fields)
            for arm, (value, low, high, ending) in zip(("baseline", "candidate"), arms, strict=True)
        ]
        monkeypatch.setattr("paircard.verdict.card.capacities", lambda _: found)
        monkeypatch.setattr("paircard.figures.summary.capacities", lambda _: found)
        return pair.card()

    return card


def seeking_capacity():
    return MadeUpPair(goodput=LIMITS, criteria=Criteria(goal="capacity"))


@pytest.mark.parametrize(
    ("baseline", "candidate", "verdict", "opening"),
    [
        (about(13), about(21), "accept", "Turn speculation on"),
        (about(13), about(14), "inconclusive", "Do not switch yet"),
        (about(13), about(9), "reject", "Leave speculation off"),
        (about(13), (None, 20, None, "search_max"), "accept", "Turn speculation on"),
        ((None, 20, None, "search_max"), (None, 30, None, "search_max"), "inconclusive", "Do not switch yet"),
        (NO_LOAD, about(9), "accept", "Turn speculation on"),
        (about(13), NO_LOAD, "reject", "Leave speculation off"),
        (NO_LOAD, NO_LOAD, "inconclusive", "Do not switch yet"),
    ],
)
def test_the_capacities_decide(card_with, baseline, candidate, verdict, opening):
    card = card_with(seeking_capacity(), baseline, candidate)
    assert outcome_of(card)[0] == verdict
    assert card.advice.startswith(opening)


@pytest.mark.parametrize(("wander", "remedy"), [(0.01, "goodput.precision"), (0.04, "a quieter host")])
def test_a_longer_search_is_no_remedy_for_a_host_that_wanders(card_with, wander, remedy):
    (reason,) = card_with(seeking_capacity(), about(13), about(14), wander=wander).reasons
    assert remedy in reason.remedy


def test_slower_answers_do_not_reject_more_capacity(card_with):
    pair = seeking_capacity()
    pair.candidate.latency = lambda _: 1500.0
    assert card_with(pair, about(13), about(21)).verdict == "accept"


def test_more_capacity_does_not_excuse_a_fault(card_with):
    pair = seeking_capacity()
    pair.candidate.on_record = setting(lambda record, place: place.phase == "timed", error="http_500")
    card = card_with(pair, about(13), about(21))
    assert card.verdict == "reject"
    assert "GPUs" not in card.advice


def test_a_faster_candidate_that_serves_less_is_pointed_out(card_with):
    card = card_with(MadeUpPair(goodput=LIMITS), about(13), about(9))
    assert card.verdict == "accept"
    assert "The price is less capacity within your limits." in card.advice
    assert "take 23 GPUs instead of 16" in card.advice


def test_a_result_without_a_search_cannot_be_judged_by_capacity():
    assert outcome_of(MadeUpPair(criteria=Criteria(goal="capacity")).card()) == ("inconclusive", "capacity")


def at_least(rate):
    return None, rate, None, "search_max"


def on_gpus(before, after, **tables):
    """Attached servers. One with None does not show its number."""
    differing = ArmTable("http://b", differs=["parallel.tensor_parallel_size"])
    pair = MadeUpPair(speculation=None, baseline=ArmTable("http://a"), candidate=differing, **tables)
    pair.candidate.counters = pair.baseline.counters
    config = pair.baseline.config
    pair.baseline.config = config | {"parallel.tensor_parallel_size": before}
    pair.candidate.config = config | {"parallel.tensor_parallel_size": after}
    return pair


@pytest.mark.parametrize(
    ("baseline", "candidate", "saving"),
    [
        (about(13), at_least(20), "at most 10 GPUs instead of 16, and at least $14,600 a month less"),
        (at_least(20), about(13), "16 GPUs instead of at most 10, and at least $14,600 a month more"),
        ((None, None, 2, "limits"), about(13), "16 GPUs instead of at least 100, and at least $242,000"),
        (NO_LOAD, about(13), "No load meets them with the baseline. Your 200 take 16 GPUs, for $46,700"),
    ],
)
def test_a_capacity_with_one_bound_still_gives_the_saving(card_with, baseline, candidate, saving):
    pair = seeking_capacity()
    assert saving in card_with(pair, baseline, candidate).advice
    assert saving in markdown_of(pair).replace("\\$", "$")


def test_a_bound_that_hides_the_answer_names_itself(card_with):
    card = card_with(seeking_capacity(), about(19), at_least(20))
    assert card.verdict == "inconclusive"
    assert "higher goodput.search_max" in card.advice
    assert "a month less" not in card.advice


@pytest.mark.parametrize(
    ("criteria", "baseline", "candidate", "verdict"),
    [
        (NO_WORSE, about(13), about(7), "reject"),
        (NO_WORSE, at_least(20), about(7), "reject"),
        (NO_WORSE, about(13), NO_LOAD, "reject"),
        (NO_WORSE, about(13), about(12.5), "accept"),
        (Criteria(), about(13), NO_LOAD, "reject"),
        (Criteria(), NO_LOAD, NO_LOAD, "accept"),
    ],
)
def test_cells_that_pass_do_not_excuse_a_lost_capacity(card_with, criteria, baseline, candidate, verdict):
    card = card_with(MadeUpPair(goodput=LIMITS, criteria=criteria), baseline, candidate)
    assert outcome_of(card)[0] == verdict
    assert ("but has less capacity" in card.advice) == (card.deploy_command is None) == (verdict == "reject")


@pytest.mark.parametrize(
    ("gpus", "demand", "rates", "verdict", "said"),
    [
        ((1, 2), 200, (13, 21), "reject", "20 GPUs instead of 16, and $11,700 a month more"),
        ((2, 1), 200, (21, 15), "accept", "14 GPUs instead of 20, and $17,500 a month less"),
        ((1, 4), 10, (13, 80), "reject", "does not fill its larger replicas"),
        ((1, 4), 800, (13, 80), "accept", "40 GPUs instead of 62"),
    ],
)
def test_each_arm_s_own_gpus_count(card_with, gpus, demand, rates, verdict, said):
    limits = Limits(ttft_ms=200, search="rate", demand=demand, gpu_price=4)
    card = card_with(on_gpus(*gpus, goodput=limits, criteria=Criteria(goal="capacity")), *map(about, rates))
    assert card.verdict == verdict
    assert said in card.advice


def test_four_gpus_are_not_held_against_an_unknown_number(card_with):
    pair = on_gpus(None, 4, goodput=LIMITS, criteria=Criteria(goal="capacity"))
    pair.gpus = ["GPU"] * 8
    card = card_with(pair, about(13), about(21))
    assert card.verdict == "inconclusive"
    assert "--gpus" in card.advice


def test_a_workload_that_decides_nothing_needs_no_capacity(card_with):
    workloads = [Workload("short", 48), Workload("long", 48, decisive=[])]
    pair = MadeUpPair(goodput=LIMITS, criteria=Criteria(goal="capacity"), workload=workloads)
    assert card_with(pair, about(13), about(21)).verdict == "accept"


def test_a_sizing_is_not_passed_off_as_the_schedule_s(card_with):
    pair = MadeUpPair(goodput=LIMITS, load=LoadTable([1, 4, 16], 6, 6, sweep=True))
    pair.candidate.latency = lambda place: 1500 if place.concurrency == 16 else 500
    assert "Without the schedule, " in card_with(pair, about(13), about(9)).advice
