"""What the card says of a mix's parts, of lost cache hits, and along a list of lengths."""

import random

import pytest
from msgspec.structs import replace
from studies import MadeUpPair, markdown_of, outcome_of, setting

from paircard.figures import make_summary
from paircard.plan import Criteria, LoadTable, Workload
from paircard.report.length_map import map_blocks
from paircard.verdict import make_card


def with_code_at(speedup, seed=None, **criteria):
    """Half of the requests are four times as fast."""
    pair = MadeUpPair(criteria=Criteria(min_throughput_ratio=0.5, **criteria))
    draw = random.Random(seed)

    def pace(record, _):
        noise = 1 if seed is None else draw.lognormvariate(0, 0.08)
        record.latency_ms = noise * 1000 / (speedup if record.request % 2 else 4)

    pair.candidate.on_record = pace
    return pair


def test_a_part_that_loses_is_named_in_the_opening():
    card = with_code_at(0.7).card()
    assert card.verdict == "accept"
    assert "The price is 43% more latency for a part of the traffic." in card.advice
    assert "**43%** more latency for 'code'" in markdown_of(with_code_at(0.7))
    assert "One part is slower with it: 'code' at 0.70" in markdown_of(with_code_at(0.7))
    assert "price" not in with_code_at(1.2).card().advice


@pytest.mark.parametrize(
    ("speedup", "expected"),
    [(0.7, ("reject", "part_speedup")), (0.9, ("inconclusive", "undecided")), (1.0, ("accept",))],
)
def test_a_floor_for_the_parts(speedup, expected):
    pair = with_code_at(speedup, min_part_speedup=0.9)
    card = pair.card()
    assert outcome_of(card) == expected
    assert ("The part 'code'" in card.advice) == (speedup < 1)


@pytest.mark.study
def test_a_part_on_its_floor_is_seldom_decided():
    verdicts = [with_code_at(0.9, seed, min_part_speedup=0.9).card().verdict for seed in range(200)]
    assert verdicts.count("accept") <= 10
    assert verdicts.count("reject") <= 10


@pytest.mark.parametrize("counted_by", ["counters", "replies"])
def test_lost_cache_hits_are_given_as_the_cause(counted_by):
    pair = MadeUpPair(workload=[Workload("chat")])
    pair.candidate.latency = lambda _: 1300.0
    for side, hits in ((pair.baseline, 6), (pair.candidate, 3)):
        side.counters = side.counters | {
            "cache_queries": 900 if counted_by == "counters" else 0,
            "cache_hits": 100 * hits,
        }
        side.on_record = setting(cached_tokens=hits)
    card = pair.card()
    assert card.verdict == "reject"
    assert card.cells[0].cause == "cache_hits_lost"
    assert "took 33% of prompt tokens from its prefix cache, and the baseline 67%" in card.advice


def test_timed_answers_may_differ_when_rows_set_their_temperature():
    def differ(record, place):
        if place.phase == "timed":
            record.text = f"x{record.text[::-1]}"

    for rows_sample, verdict in ((False, "reject"), (True, "accept")):
        pair = MadeUpPair()
        pair.candidate.on_record = differ
        evidence = pair.evidence()
        if rows_sample:
            evidence.requests.update(
                {
                    number: replace(request, sampling={"temperature": 0.7})
                    for number, request in evidence.requests.items()
                }
            )
        assert make_card(evidence, "").verdict == verdict


def test_the_map_says_where_the_gain_ends_and_returns():
    pair = MadeUpPair(
        workload=[Workload("long", 48, prompt_tokens=[8000, 500, 2000])], load=LoadTable([1, 8], 6, 6)
    )
    pair.candidate.latency = lambda place: 1500.0 if place.cell[:2] == ("long-2000", 8) else 500.0
    _, table, sentences = map_blocks(pair.card(), make_summary(pair.evidence(), "", True))
    assert table.rows[1] == ["2,000", "9 / 41", "2.00, accept", "0.67, reject"]
    assert sentences.items[1] == (
        "At 8: the gain holds at 500 tokens; it has ended by 2,000 tokens; the gain returns at 8,000 tokens."
    )
    assert sentences.items[3] == "With 2,000 tokens, by concurrency: the gain holds at 1; it has ended by 8."
