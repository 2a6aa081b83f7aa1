"""How long a pair's rounds will take, once its servers have warmed up."""

import itertools
import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

import numpy as np

from paircard.evidence import Phase, succeeded
from paircard.figures import ARMS
from paircard.plan import Cell, PairStudy
from paircard.verdict import FEWEST_REQUESTS_TO_WIN, InterimAnalyses
from paircard_loadgen import Record

# The lead-in and the tail of a steady load last about this many requests' lifetimes, by slots and by rate.
_PADDING_LIFETIMES = 1.5
_RATE_LIFETIMES = 3.0
# A gap between chunks that is this many times the usual one, and this long, was a kernel being compiled.
_STALL_FACTOR = 20
_STALL_US = 200_000
# So many gaps of each reply tell its pace.
_MOST_GAPS = 1000
# The untimed loads, beside the warm-up, that ask for no log-probabilities. Those would slow a server down.
_LOADS_AT_FULL_SPEED = (("repeat", "baseline"), ("answers", "candidate"))


class Timekeeper:
    """A round takes as long as it last did, or else as long as the untimed loads suggest."""

    def __init__(self, study: PairStudy) -> None:
        self._study = study
        # By arm and cell: a request's mean latency in an untimed load.
        self._lifetimes_s: dict[tuple[str, Cell], float] = {}
        # By arm, cell and number of requests: the length of the last timed load.
        self._measured_s: dict[tuple[str, Cell, int], float] = {}
        # What a load takes beside its requests, and a round beside its loads.
        self._load_overhead_s = math.inf
        self.round_overhead_s = 0.0

    def note_timed(self, arm: str, cell: Cell, requests: int, wall_s: float, took_s: float) -> None:
        """`wall_s` is the time of the load itself, and `took_s` that with all around it."""
        self._load_overhead_s = min(self._load_overhead_s, took_s - wall_s)
        self._measured_s[arm, cell, requests] = took_s

    def note_untimed(
        self, arm: str, phase: Phase, cell: Cell, records: Sequence[Record], wall_s: float, took_s: float
    ) -> None:
        self._load_overhead_s = min(self._load_overhead_s, took_s - wall_s)
        if phase == "warmup" or (phase, arm) in _LOADS_AT_FULL_SPEED:
            lifetime_s = _lifetime_s(records, is_warm_up=phase == "warmup")
            if lifetime_s:
                self._lifetimes_s[arm, cell] = lifetime_s

    def round_s(self, arms: Iterable[str], cells: Sequence[Cell], is_opening: bool) -> float:
        total_s = self.round_overhead_s
        for arm, cell in itertools.product(arms, cells):
            requests = self._study.traffic.requests_in_round(cell, is_opening)
            total_s += self._measured_s.get((arm, cell, requests)) or self._expected_s(arm, cell, requests)
        return total_s

    def comparison_s(self) -> float:
        """The time of the rounds that compare answers."""
        traffic = self._study.traffic
        loads = [
            *itertools.product(ARMS, traffic.greedy_requests().items()),
            *itertools.product(ARMS, traffic.sampled_requests().items()),
        ]
        return sum(self._expected_s(arm, cell, requests) for arm, (cell, requests) in loads)

    def likely_rounds(self, analyses: InterimAnalyses) -> int:
        """A small plan that is winning goes on until it has judged enough requests."""
        traffic = self._study.traffic
        speedups = [
            self._lifetimes_s["baseline", cell] / self._lifetimes_s["candidate", cell]
            for cell in traffic.cells
            if all((arm, cell) in self._lifetimes_s for arm in ARMS)
        ]
        if max(speedups, default=0) < self._study.criteria.min_latency_speedup:
            return analyses.minimum
        enough_rounds = FEWEST_REQUESTS_TO_WIN / sum(map(traffic.requests_per_round, traffic.cells))
        for rounds in range(analyses.minimum, analyses.maximum):
            if rounds >= enough_rounds and analyses.may_stop(rounds):
                return rounds
        return analyses.maximum

    def _expected_s(self, arm: str, cell: Cell, requests: int) -> float:
        lifetime_s = self._expected_lifetime_s(arm, cell)
        if lifetime_s is None:
            return 0.0
        is_steady = self._study.traffic.load.steady
        if cell.rate:
            lifetimes = _RATE_LIFETIMES if is_steady else 1
            return requests / cell.rate + lifetimes * lifetime_s + self._load_overhead_s
        padding = _PADDING_LIFETIMES if is_steady and cell.size > 1 else 0
        return (requests / cell.size + padding) * lifetime_s + self._load_overhead_s

    def _expected_lifetime_s(self, arm: str, cell: Cell) -> float | None:
        """From the arm's own pace in that cell, else the other arm's, else that of the loads around it."""
        of_workload = [known for known in self._lifetimes_s if known[1].workload == cell.workload]
        if not of_workload:
            return None
        like_arm, like_cell = min(
            of_workload, key=lambda known: (known[1] != cell, known[0] != arm, bool(known[1].rate))
        )
        by_size = sorted(
            (known_cell.size, self._lifetimes_s[like_arm, known_cell])
            for known_arm, known_cell in of_workload
            if known_arm == like_arm and bool(known_cell.rate) == bool(like_cell.rate)
        )
        sizes, lifetimes_s = zip(*by_size, strict=True)
        return float(np.interp(cell.size, sizes, lifetimes_s))


def _lifetime_s(records: Sequence[Record], is_warm_up: bool) -> float | None:
    """A request's mean latency. A warm-up's is rebuilt without the waits that only a first load has."""
    answered = [record for record in succeeded(records) if record.part == "judged" and record.ttft_ms]
    if not answered:
        return None
    gaps_us = [gap for record in answered for gap in record.gaps_us[:_MOST_GAPS]] if is_warm_up else []
    if not gaps_us:
        return fmean(record.latency_ms or 0 for record in answered) / 1e3
    longest_gap_us = max(_STALL_FACTOR * median(gaps_us), _STALL_US)
    usual_gap_us = fmean(gap for gap in gaps_us if gap <= longest_gap_us)
    decoding_us = usual_gap_us * fmean(record.later_chunks for record in answered)
    return min(record.ttft_ms or 0 for record in answered) / 1e3 + decoding_us / 1e6
