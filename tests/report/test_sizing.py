"""GPUs and money."""

import pytest

from paircard.figures import Capacity, Size
from paircard.plan import Limits
from paircard.report.capacity import sizing_sentences
from paircard.report.sizing.saving import brief_savings, saving_figures
from paircard.verdict.overall.capacity import capacity_ratio

LIMITS = Limits(ttft_ms=200, demand=200, gpu_price=4)


def size(arm, value, low, high, gpus=1, demand=200, **fields):
    capacity = Capacity(
        arm, "long", "rate", value, None, fields.pop("limited_by", "limits"), None, [], low, high, **fields
    )
    return Size.of(capacity, demand, gpus, gpus and 4 * gpus)


def said(*sizes):
    return " ".join(sizing_sentences(sizes, LIMITS))


def test_a_saving():
    assert said(size("baseline", 13, 12, 14), size("candidate", 21, 19.5, 23)) == (
        "Within your limits one GPU serves 21 requests a second instead of 13. "
        "Your 200 take 10 GPUs instead of 16, and $17,500 a month less. "
        "The intervals allow 19.5 to 23 instead of 12 to 14, and so 9 to 11 instead of 15 to 17: "
        "$11,700 to $23,400 less. That assumes evenly loaded replicas, with none to spare."
    )


def test_a_faster_replica_on_twice_the_gpus_costs_more():
    text = said(size("baseline", 13, 12, 14), size("candidate", 21, 19.5, 23, gpus=2))
    assert "one replica of 2 GPUs serves 21 requests a second instead of 13 on one GPU" in text
    assert "take 20 GPUs instead of 16, and $11,700 a month more" in text


def test_intervals_that_overlap_allow_a_loss():
    assert "from $5,840 more to $8,760 less" in said(
        size("baseline", 13, 12, 14), size("candidate", 13.5, 12.1, 15)
    )


def test_gpus_that_are_not_known_are_not_counted():
    row = size("candidate", 21, 19.5, 23, gpus=None)
    text = said(size("baseline", 13, 12, 14, gpus=None), row)
    assert row.gpus is None
    assert row.cost_per_month is None
    assert "Your 200 take 10 servers instead of 16." in text
    assert "--gpus" in text


def test_a_capacity_with_only_a_lower_bound():
    row = size("endpoint", 50, 50, None, limited_by="search_max")
    assert row.rate.value is None
    assert row.gpus is None
    assert "at least 50 requests a second" in said(row)
    assert "Your 200 take at most 4 GPUs" in said(row)


def test_an_arm_that_no_load_suits_leaves_the_other_s_size():
    none = size("candidate", None, None, None, limited_by="no_load", missed_alone={"ttft_ms": 238.4})
    text = said(size("baseline", 13, 12, 14), none)
    assert "Your 200 take 16 GPUs, for $46,700 a month" in text
    assert (
        "No load can meet your limits with the candidate: even one request at a time has a TTFT of 238 ms"
        in text
    )


@pytest.mark.parametrize(("demand", "rate", "replicas"), [(2.1, 0.7, 3), (2.2, 0.7, 4), (0.001, 50, 1)])
def test_replicas_are_rounded_up(demand, rate, replicas):
    assert size("endpoint", rate, rate, rate, demand=demand).replicas == replicas


def test_capacities_are_compared_for_each_gpu():
    ratio = capacity_ratio(size("baseline", 10, 9, 11), size("candidate", 16, 15, 17, gpus=2), allowance=0)
    assert ratio.value == 0.8
    assert 15 / 2 / 11 < ratio.low < 0.8 < ratio.high < 17 / 2 / 9


def test_a_launch_moves_a_sensitive_capacity_further():
    def lower_bound(sensitivity):
        arms = (size(arm, 10, 10, 10, sensitivity=sensitivity) for arm in ("baseline", "candidate"))
        return capacity_ratio(*arms, allowance=0.03).low

    assert lower_bound(1) == pytest.approx(0.943, abs=0.001)
    assert lower_bound(3) == pytest.approx(0.838, abs=0.001)


def priced(rate, gpu_price, bounded_above=True):
    high = rate * 1.01 if bounded_above else None
    capacity = Capacity("baseline", "long", "rate", rate, None, "limits", None, [], rate * 0.99, high)
    return Size.of(capacity, 200, 1, gpu_price)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (priced(13, 2), priced(21, 4), [("10 GPUs", "gain"), ("$5,840", "price")]),
        (priced(21, 4), priced(13, 2), [("16 GPUs", "price"), ("$5,840", "gain")]),
        (priced(21, 4), priced(21, 2), [("10 GPUs", "neutral"), ("$14,600", "gain")]),
        (priced(21, 2), priced(250, 30, False), [("1 GPU", "gain"), ("At least $7,300", "price")]),
    ],
)
def test_gpus_and_money_are_each_a_gain_or_a_price_by_themselves(before, after, expected):
    assert [(figure.value, figure.tone) for figure in saving_figures(before, after, 200)] == expected


def test_one_gpu_that_serves_all_with_both_arms_is_no_change():
    fullest, _ = brief_savings(priced(250, 4), priced(400, 4, bounded_above=False), 200)
    assert fullest.endswith("Your 200 take 1 GPU either way.")
