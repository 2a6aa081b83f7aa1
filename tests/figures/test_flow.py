"""Throughput under a steady load."""

import pytest

from paircard.evidence import CountedLoad, Place, Played
from paircard.figures import output_of
from paircard.figures.sample import Sample
from paircard_loadgen import Record, Timing


@pytest.mark.parametrize("ahead", [0, 1, 8])
def test_a_convoy_gives_the_same_throughput_however_many_slots_run_ahead_of_it(ahead):
    """Each of 64 slots gets 11 tokens a second, and none in the first half of a request."""
    sends = sorted(turn + (0.0 if slot < ahead else 0.5) for slot in range(64) for turn in range(5))
    parts = ["lead-in"] * 128 + ["judged"] * 100 + ["tail"] * 92
    records = [
        Record(index, sent, sent + 1, None, None, 505, 995, 9, 11, 1, [49_000] * 10, part=part)
        for index, (sent, part) in enumerate(zip(sends, parts, strict=True))
    ]
    judged = [record for record in records if record.part == "judged"]
    padding = [record for record in records if record.part != "judged"]
    load = CountedLoad(Place("baseline", 1, "timed", 1, "short", 64), judged, None, padding)
    assert output_of(load).per_second == pytest.approx(64 * 11, rel=0.02)


@pytest.mark.parametrize("per_chunk", [1, 4])
def test_a_tail_that_was_cut_before_its_count_came_has_tokens_too(per_chunk):
    """Each of 4 slots gets 20 chunks a second, in replies of 2 s. The client hangs up at 7.5 s."""
    records = []
    for index in range(16):
        sent = index / 2
        chunks = min(40, round((7.5 - sent) * 20))
        record = Record(index, sent, sent + chunks / 20, ttft_ms=50 if chunks else None, cut=chunks < 40)
        record.gaps_us = [50_000] * (chunks - 1)
        record.output_tokens = None if record.cut else 40 * per_chunk
        record.part = "lead-in" if index < 4 else "judged" if index < 12 else "tail"
        records.append(record)
    padding = [*records[:4], *records[12:]]
    load = CountedLoad(Place("endpoint", 1, "timed", 1, "short", 4), records[4:12], None, padding)
    assert output_of(load).per_second == pytest.approx(80 * per_chunk, rel=0.015)


def test_an_overloaded_steady_rate_has_the_throughput_that_the_server_gave():
    """Ten requests come each second, and the server answers five, with 20 tokens each."""
    records = [
        Record(index, index / 10, (index + 1) / 5, ttft_ms=(index + 2) * 100, output_tokens=20)
        for index in range(100)
    ]
    place = Place("endpoint", 1, "timed", 1, "short", None, 10)
    load = CountedLoad(place, records[40:], Played(place, Timing(20, 0, 0, 0, overloaded=True)), records[:40])
    assert output_of(load).per_second == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0, 1], None),
        ([0, 0, 0, 1, 1, 1], None),
        ([0, 1, 2], 20),
        ([0, 1, 2, 3, 4], 20),
        ([0, 0, 1, 1, 2, 2], 40),
    ],
)
def test_sparse_arrivals_have_their_own_steady_throughput_or_none(times, expected):
    """Each reply has 20 tokens, and takes 0.1 s."""
    records = [
        Record(index, time_s, time_s + 0.1, due_s=time_s, ttft_ms=50, output_tokens=20)
        for index, time_s in enumerate(times)
    ]
    place = Place("endpoint", 1, "timed", 1, "log", None, 1)
    load = CountedLoad(place, records, Played(place, Timing(times[-1] + 0.1, 0, 0, 0)), [])
    assert Sample.of_loads([load], records).steady_output.per_second == expected
