"""Capacity: the highest steady arrival rate at which an arm keeps the limits. Or the highest concurrency."""

from collections.abc import Sequence
from statistics import fmean

import msgspec
from msgspec.structs import replace

from paircard.evidence import CountedLoad, Evidence, Place, Played, SetAside, joined, succeeded
from paircard.figures.capacity.concurrency_search import Probe, bracket, next_concurrency
from paircard.figures.capacity.load_trial import LoadTrial
from paircard.figures.capacity.rate_search import Ending, RateSearch
from paircard.figures.cell_data import ARMS
from paircard.figures.counters import counted_less, counted_more
from paircard.figures.goodput import times_missed
from paircard.figures.measures import latency_of
from paircard.figures.sweep import batch_limit
from paircard.plan import ENDPOINT, Axis, Cell, Limits

# A queue shows in a rate with no lead-in only if that lasts so many times as long as a request takes.
_LATENCIES_WITHOUT_LEAD_IN = 8
# A search plays a load again if the server stalled in it to compile a kernel, up to so many times.
_MOST_COMPILING_LOADS = 3


class Capacity(msgspec.Struct, frozen=True):
    arm: str
    workload: str
    axis: Axis
    # Of a rate, the estimate, or the lower bound if there is no upper one. Of a concurrency, the highest that
    # met the limits twice, with none below it that failed. None: there is none.
    level: float | None
    # The lowest load above that which did not meet them, or could not be judged.
    above: float | None
    limited_by: Ending
    output_tokens_per_s: float | None
    probes: list[Probe]
    # A rate's 95% interval. None: the loads do not bound it on that side.
    low: float | None = None
    high: float | None = None
    # If no load can meet the limits: the times of lone requests that miss theirs, such as {"ttft_ms": 38}.
    missed_alone: dict[str, float] = {}
    # Of a rate: the standard deviation of the server's speed, and by how many percent 1% of that moves it.
    wander: float = 0.0
    sensitivity: float = 1.0


def searched(evidence: Evidence) -> list[tuple[str, str]]:
    """The arm and the workload of each search that the study asks for."""
    traffic = evidence.header.traffic
    arms = ARMS if evidence.header.pair else [ENDPOINT]
    return [
        (arm, workload) for workload in traffic.workloads_by_name for arm in arms if traffic.search_limits
    ]


def _loads(evidence: Evidence, arm: str, workload: str) -> list[CountedLoad]:
    """An arm's timed and searched loads. Each is a measurement of it, whatever became of its round."""
    set_aside = {entry.place for entry in evidence.entries(SetAside)}
    plays = [
        played
        for played in evidence.entries(Played)
        if (place := played.place).phase in ("timed", "search")
        and (place.arm, place.workload) == (arm, workload)
        and place not in set_aside
    ]
    compiling = [played.place for played in plays if played.compilations and played.place.phase == "search"]
    return [
        evidence.load_at(played.place, played)
        for played in plays
        if played.place not in compiling[:_MOST_COMPILING_LOADS]
    ]


def _disturbed(evidence: Evidence, loads: Sequence[CountedLoad]) -> set[Place]:
    """Those of an arm's loads in which someone else used it or its GPU. A bench's server may be shared."""
    if not evidence.header.pair:
        return set()
    # Counters that lag count too little in one load, and too much in the next.
    counters_lag = any(map(counted_less, loads))
    return {
        load.place
        for load in loads
        if (load.played and load.played.gpu and load.played.gpu.strangers)
        or (not counters_lag and counted_more(load))
    }


def concurrency_probes(evidence: Evidence, limits: Limits, arm: str, workload: str) -> list[Probe]:
    loads = _loads(evidence, arm, workload)
    return [Probe.of(limits, load) for load in loads if load.place.phase == "search" and not load.place.rate]


def _shows_a_queue(load: CountedLoad) -> bool:
    if load.padding or load.overloaded or load.place.phase == "search":
        return True
    latency_s = (latency_of(load.records).mean or 0) / 1e3
    return len(load.records) / load.place.cell.size >= _LATENCIES_WITHOUT_LEAD_IN * latency_s


def _rate_loads(loads: Sequence[CountedLoad]) -> list[CountedLoad]:
    return [load for load in loads if load.place.rate and _shows_a_queue(load)]


def rate_search_of(evidence: Evidence, limits: Limits, arm: str, workload: str) -> RateSearch:
    loads = _loads(evidence, arm, workload)
    closed_loops: dict[Cell, list[CountedLoad]] = {}
    for load in loads:
        if not load.place.rate:
            closed_loops.setdefault(load.place.cell, []).append(load)
    groups = [*closed_loops.values(), *([load] for load in _rate_loads(loads))]
    disturbed = _disturbed(evidence, loads)
    trials = [LoadTrial.of(limits, group, {load.place for load in group} <= disturbed) for group in groups]
    return RateSearch(limits, evidence.header.traffic.load, workload, trials, batch_limit(evidence, arm))


def rate_capacity(evidence: Evidence, limits: Limits, arm: str, workload: str) -> Capacity:
    """From all the arm's steady rates, whichever limits they were played for."""
    search = rate_search_of(evidence, limits, arm, workload)
    value, low, high = (rate and float(f"{rate:.3g}") for rate in search.interval)
    level = value or low
    loads = _loads(evidence, arm, workload)
    disturbed = _disturbed(evidence, loads)
    probes = [
        replace(Probe.of(limits, load), meets=None) if load.place in disturbed else Probe.of(limits, load)
        for load in _rate_loads(loads)
    ]
    lengths = (record.output_tokens for load in loads for record in succeeded(load.records))
    tokens = list(filter(None, lengths))
    lone = joined(load.records for load in loads if load.place.cell == Cell(workload, 1))
    has_finished = evidence.stopped is not None and evidence.stopped.outcome == "finished"
    return Capacity(
        arm=arm,
        workload=workload,
        axis="rate",
        level=level,
        above=min(
            (probe.level for probe in probes if not probe.meets and probe.level > (level or 0)), default=None
        ),
        limited_by="limits" if search.ending == "unfinished" and has_finished and probes else search.ending,
        output_tokens_per_s=level * fmean(tokens) if level and tokens else None,
        probes=probes,
        low=low,
        high=high,
        missed_alone=times_missed(limits, lone) if search.ending == "no_load" else {},
        wander=round(search.wander, 3),
        sensitivity=round(search.sensitivity, 2),
    )


def _highest_concurrency(evidence: Evidence, limits: Limits, arm: str, workload: str) -> Capacity:
    probes = concurrency_probes(evidence, limits, arm, workload)
    best, failed = bracket(probes)
    limited_by: Ending
    if next_concurrency(limits, probes) is not None:
        limited_by = "unfinished"
        best = []
        failed = None
    elif failed is None:
        limited_by = "search_max"
    else:
        limited_by = "not_judged" if failed.meets is None else "limits"
    return Capacity(
        arm=arm,
        workload=workload,
        axis="concurrency",
        level=best[-1].level if best else None,
        above=failed.level if failed else None,
        limited_by=limited_by,
        output_tokens_per_s=best[-1].output_tokens_per_s if best else None,
        probes=probes,
    )


def capacities(evidence: Evidence) -> list[Capacity]:
    """Of each search that the study asks for, once its arm has played a load."""
    limits = evidence.header.traffic.search_limits
    if limits is None:
        return []
    find = rate_capacity if limits.search == "rate" else _highest_concurrency
    return [find(evidence, limits, *search) for search in searched(evidence) if _loads(evidence, *search)]
