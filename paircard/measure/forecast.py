"""What a plan will take: starts, requests and tokens beforehand, and time once the servers have warmed up."""

import itertools
import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from paircard.evidence import Phase
from paircard.figures import ARMS, succeeded
from paircard.plan import Cell, PairStudy
from paircard.verdict import FEWEST_REQUESTS_TO_WIN, Looks
from paircard_loadgen import Record

# The lead-in and the tail of a steady load last about this many requests' lifetimes, by slots and by rate.
_PADDING_LIFETIMES = 2.0
_RATE_LIFETIMES = 3.0
# A gap between chunks that is this many times the usual one, and this long, was a kernel being compiled.
_STALL, _STALL_US = 20, 200_000
# Of each reply, so many tell its pace.
_MOST_GAPS = 1000


def _sent(study: PairStudy, cell: Cell, judged: int, steady: bool = True) -> tuple[int, int]:
    """The requests of one load, and the tokens that they ask for."""
    count = study.traffic.with_padding(cell, judged) if steady else judged
    return count, count * study.traffic.max_tokens(cell.workload)


def _sampled_requests(study: PairStudy) -> dict[Cell, int]:
    return study.traffic.compared_requests("samples") if study.traffic.sampling.temperature > 0 else {}


def _totals(study: PairStudy, looks: Looks, rounds: int) -> tuple[int, int, int]:
    """Starts, requests and tokens, if every cell plays so many rounds."""

    def for_all_arms(count: int, of_minimum: int) -> int:
        return len(ARMS) * count + (len(study.arms) - len(ARMS)) * of_minimum

    size = looks.per_launch
    starts = for_all_arms(*((rounds // size, looks.minimum // size) if size else (1, 1)))
    loads = [
        (starts, _sent(study, cell, study.traffic.warm_up_requests(cell), False))
        for cell in study.traffic.cells
    ]
    loads += [
        (3, _sent(study, cell, count)) for cell, count in study.traffic.compared_requests("answers").items()
    ]
    loads += [(2, _sent(study, cell, count, False)) for cell, count in _sampled_requests(study).items()]
    plays = for_all_arms(rounds, looks.minimum)
    loads += [
        (plays, _sent(study, cell, study.traffic.requests_per_round(cell))) for cell in study.traffic.cells
    ]
    return starts, sum(n * sent[0] for n, sent in loads), sum(n * sent[1] for n, sent in loads)


def _about(count: int) -> str:
    return f"{round(count, 2 - len(str(count))):,}"


def plan_forecast(study: PairStudy, placement: str | None) -> str:
    """`placement` is None where it cannot be known yet."""
    looks, sentences = Looks.planned(study, placement), list[str]()
    for rounds in dict.fromkeys((looks.minimum, looks.maximum)):
        starts, requests, tokens = _totals(study, looks, rounds)
        opening = (
            f"If no cell is clear before round {rounds}, it takes"
            if sentences
            else f"With {rounds} rounds the plan takes"
        )
        launching = "" if study.attached else f"{starts} server starts, "
        sentences.append(
            f"{opening} {launching}about {_about(requests)} requests "
            f"and up to {_about(tokens)} output tokens."
        )
    if study.traffic.sought:
        sentences.append("The search for each arm's capacity comes on top.")
    if placement is None:
        most = _totals(study, restarting := Looks.planned(study, "alternate"), restarting.minimum)[0]
        sentences.append(
            f"The placement is chosen on the GPU's machine; 'alternate' would take {most} starts or more."
        )
    elif not study.attached:
        sentences.insert(0, f"Placement: {placement}.")
    return " ".join(sentences)


def _lifetime_s(records: Sequence[Record], warming: bool) -> float | None:
    """A request's mean latency. A warm-up's is rebuilt without the waits that only a first load has."""
    good = [record for record in succeeded(records) if record.part == "judged" and record.ttft_ms]
    gaps = [gap for record in good if warming for gap in record.gaps_us[:_MOST_GAPS]]
    if not gaps:
        return fmean(record.latency_ms or 0 for record in good) / 1e3 if good else None
    limit = max(_STALL * median(gaps), _STALL_US)
    decoding_us = fmean(gap for gap in gaps if gap <= limit) * fmean(record.later_chunks for record in good)
    return min(record.ttft_ms or 0 for record in good) / 1e3 + decoding_us / 1e6


class Timekeeper:
    """How long rounds take: as they last did, or else as the untimed loads suggest."""

    def __init__(self, study: PairStudy) -> None:
        self._study = study
        self._lifetimes: dict[tuple[str, Cell], float] = {}
        self._measured: dict[tuple[str, Cell], float] = {}
        # What a load takes beside its requests, and a round beside its loads.
        self._load_overhead_s = math.inf
        self.round_overhead_s = 0.0

    def note(
        self, arm: str, phase: Phase, cell: Cell, records: Sequence[Record], wall_s: float, took_s: float
    ) -> None:
        """`wall_s` is the time of the load itself, and `took_s` that with all around it."""
        self._load_overhead_s = min(self._load_overhead_s, took_s - wall_s)
        if phase == "timed":
            self._measured[arm, cell] = took_s
        # Log-probabilities slow a server down, so loads that ask for them say little.
        elif (phase, arm) in (("warmup", arm), ("repeat", "baseline"), ("answers", "candidate")) and (
            lifetime := _lifetime_s(records, phase == "warmup")
        ):
            self._lifetimes[arm, cell] = lifetime

    def _expected_s(self, arm: str, cell: Cell, requests: int) -> float:
        """From the arm's own pace in that cell, or else the nearest that is known."""
        known = [(name, own) for name, own in self._lifetimes if own.workload == cell.workload]
        if not known:
            return 0.0
        nearest = min(known, key=lambda one: (one[1] != cell, one[0] != arm, abs(one[1].size - cell.size)))
        lifetime, steady = self._lifetimes[nearest], bool(self._study.traffic.load.steady)
        if cell.rate:
            return (
                requests / cell.rate + (_RATE_LIFETIMES if steady else 1) * lifetime + self._load_overhead_s
            )
        padding = _PADDING_LIFETIMES if steady and cell.size > 1 else 0
        return (requests / cell.size + padding) * lifetime + self._load_overhead_s

    def round_s(self, arms: Iterable[str], cells: Sequence[Cell]) -> float:
        return self.round_overhead_s + sum(
            self._measured.get((arm, cell))
            or self._expected_s(arm, cell, self._study.traffic.requests_per_round(cell))
            for arm in arms
            for cell in cells
        )

    def comparison_s(self) -> float:
        """The baseline gives its greedy answers twice."""
        loads = [
            *itertools.product(("baseline", *ARMS), self._study.traffic.compared_requests("answers").items()),
            *itertools.product(ARMS, _sampled_requests(self._study).items()),
        ]
        return sum(self._expected_s(arm, cell, count) for arm, (cell, count) in loads)

    def likely_rounds(self, looks: Looks) -> int:
        """A small plan that is winning goes on until it has judged enough requests."""
        study, seen = self._study, self._lifetimes
        speedups = [
            seen["baseline", c] / seen["candidate", c]
            for c in study.traffic.cells
            if all((a, c) in seen for a in ARMS)
        ]
        if max(speedups, default=0) < study.criteria.min_latency_speedup:
            return looks.minimum
        enough = FEWEST_REQUESTS_TO_WIN / sum(map(study.traffic.requests_per_round, study.traffic.cells))
        return next(
            (n for n in range(looks.minimum, looks.maximum) if n >= enough and looks.may_stop(n)),
            looks.maximum,
        )
