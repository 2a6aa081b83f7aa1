"""Throughput under a steady load."""

import pytest

from paircard.evidence import CountedLoad, Place
from paircard.figures import output_of
from paircard_loadgen import Record


@pytest.mark.parametrize("ahead", [0, 1, 8])
def test_a_convoy_gives_the_same_throughput_however_many_slots_run_ahead_of_it(ahead):
    """Each of 64 slots gets 11 tokens a second, and none in the first half of a request."""
    sends = sorted(turn + (0.0 if slot < ahead else 0.5) for slot in range(64) for turn in range(5))
    parts = ["lead-in"] * 128 + ["judged"] * 100 + ["tail"] * 92
    records = [
        Record(at, sent, sent + 1, None, None, 505, 995, 9, 11, 1, [49_000] * 10, part=part)
        for at, (sent, part) in enumerate(zip(sends, parts, strict=True))
    ]
    judged, padding = ([r for r in records if (r.part == "judged") == wanted] for wanted in (True, False))
    load = CountedLoad(Place("baseline", 1, "timed", 1, "short", 64), judged, None, padding)
    assert output_of(load).per_second == pytest.approx(64 * 11, rel=0.02)
