"""A capacity's interval on a host whose speed wanders."""

import pytest
from helpers import ROOT, lines

from paircard.figures.capacity.load_trial import LoadTrial
from paircard.figures.capacity.rate_interval import RateInterval
from paircard.figures.capacity.rate_search import RateSearch
from paircard.figures.capacity.wander import (
    USUAL_WANDER,
    Stretch,
    cost_of_slow_spells,
    sensitivity_of,
    stretches_of,
    wander_of,
)
from paircard.plan import Cell, Limits, LoadTable
from paircard_loadgen import Record


def load(slowdown, batches=(18, 20, 22)):
    """A step takes 8 ms, 0.1 more for each request, and 0.02 more for each prompt token."""
    return [
        Stretch(slowdown * (8 + 0.1 * batch + 0.02 * tokens) / 1e3, batch, tokens)
        for batch in batches
        for tokens in (0, 50)
    ]


@pytest.mark.parametrize(
    "loads",
    [[], [load(1.5)], [load(1), []], [load(1), load(1, (40, 60))], [load(1), load(1), load(1), load(1.3)]],
)
def test_too_few_loads_heavier_ones_and_one_odd_one_show_no_wander(loads):
    assert wander_of(load(1, [1]), loads) == USUAL_WANDER


@pytest.mark.parametrize("light", [[], load(1, [1])])
def test_loads_of_other_speeds_show_a_wander(light):
    assert wander_of(light, [load(0.98), load(1), load(1.02)]) == pytest.approx(0.02 / 0.6745 * 2, rel=0.01)


def test_a_stretch_has_what_its_steps_held():
    def reply(first_s, ended_s, steps, **fields):
        return Record(0, first_s - 0.1, ended_s, ttft_ms=100, gaps_us=[1] * steps, **fields)

    judged = reply(1, 3, 100, prompt_tokens=9999)
    beside = reply(2, 9, 7, prompt_tokens=700, cached_tokens=200)
    assert stretches_of([judged], [judged, beside]) == [pytest.approx(Stretch(0.02, 1.5, 5))]
    assert stretches_of([reply(1, 1, 0)], [beside]) == []


@pytest.mark.parametrize(
    ("strain", "share", "expected"), [(0, 0, 1), (0.5, 0, 2), (0.75, 0, 4), (0.75, 0.5, 2.5), (1.2, 0, 10)]
)
def test_a_limit_near_a_light_load_s_time_makes_a_capacity_sensitive(strain, share, expected):
    assert sensitivity_of(strain, share) == expected


def test_a_further_error_adds_in_squares_and_moves_a_lone_bound():
    assert RateInterval(100, 97.04, 103.05).widened(0.04 / 1.96) == pytest.approx((100, 95.12, 105.13), 1e-4)
    assert RateInterval(low=100).widened(0.04 / 1.96) == (None, pytest.approx(96.08, 1e-4), None)


@pytest.mark.parametrize(("deviation", "low"), [(0.01, 89.91), (0.05, 87.78), (0.3, 66.67)])
def test_slow_spells_lower_only_the_lower_bound(deviation, low):
    lowered = RateInterval(100, 90, 110).lowered(cost_of_slow_spells(deviation))
    assert lowered == pytest.approx((100, low, 110), 1e-4)


def real_search(arm):
    trials = [
        LoadTrial(**row | {"cell": Cell(*row["cell"]), "stretches": [Stretch(*s) for s in row["stretches"]]})
        for row in lines(ROOT / "tests/data", f"wandering-{arm}.jsonl")
    ]
    return RateSearch(Limits({"p95": 500}, {"p95": 11}), LoadTable(), "long", trials)


def test_a_real_baseline_s_interval_holds_the_rate_that_it_later_kept():
    """Minutes after its search, another client found that it kept its limits at 48.5 requests a second."""
    value, _, high = real_search("baseline").interval
    assert value < 48.5 < high < 1.4 * value


def test_one_odd_load_leaves_the_real_candidate_s_interval_narrow():
    search = real_search("candidate")
    assert search.interval.high < 1.15 * search.interval.value
    assert search.wander < 0.03  # From there on, a card would say that its speed wanders.


def test_a_card_tells_of_a_wander_only_where_there_is_one():
    noisy = (ROOT / "results/h200-stand-in-14b-fp8/card.md").read_text()
    assert "The baseline's speed wanders by about 4%" in noisy
    assert "each 1% of its speed moves its capacity by about 3%" in noisy
    assert "speed wanders" not in (ROOT / "results/h100-stand-in-14b-sizing/card.md").read_text()
