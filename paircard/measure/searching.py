"""Playing the search for each arm's capacity. The evidence says which load is next, so it can be resumed."""

import math
import time
from collections.abc import Sequence

from paircard.evidence import Evidence, RoundDone
from paircard.figures import concurrency_probes, next_concurrency, rate_search_of, searched
from paircard.measure.arms import LiveArm
from paircard.measure.harness import Harness
from paircard.plan import BenchTraffic, Cell


def arms_to_search(evidence: Evidence) -> set[str]:
    """Those that have a search to begin or to finish."""
    return {arm for arm, workload in searched(evidence) if _next_load(evidence, arm, workload, kinds_cycle=1)}


def search(
    harness: Harness, arms: Sequence[LiveArm], deadline: float = math.inf, kinds_cycle: int = 1
) -> None:
    """On each workload. No load begins after `deadline`, which is on the monotonic clock.

    The arms go first in turn, as in rounds. So they meet the same spells of a host whose speed wanders, and
    both have a capacity if the time runs out.
    """
    for workload in harness.traffic.workloads_by_name:
        unfinished = list(arms)
        while unfinished:
            for arm in list(unfinished):
                if time.monotonic() >= deadline:
                    return
                if load := _next_load(harness.store.evidence(), arm.name, workload, kinds_cycle):
                    _play(harness, arm, *load)
                else:
                    unfinished.remove(arm)
            unfinished.reverse()


def _play(harness: Harness, arm: LiveArm, cell: Cell, requests: int | None) -> None:
    harness.fleet.reserve(cell.concurrency)
    played = harness.play_alone(arm, "search", cell, requests)
    if not isinstance(harness.traffic, BenchTraffic):
        harness.store.note(RoundDone(played.place.round))


def _next_load(
    evidence: Evidence, arm: str, workload: str, kinds_cycle: int
) -> tuple[Cell, int | None] | None:
    """With no number of requests, a bench's duration ends it."""
    traffic = evidence.header.traffic
    limits = traffic.search_limits
    assert limits is not None
    bench = traffic if isinstance(traffic, BenchTraffic) else None
    if limits.search == "concurrency":
        probes = concurrency_probes(evidence, limits, arm, workload)
        slots = next_concurrency(limits, probes, first=min(traffic.load.concurrency, default=1))
        if slots is None:
            return None
        cell = Cell(workload, slots)
        return cell, bench.requests(cell, kinds_cycle=kinds_cycle) if bench else traffic.usual_requests(
            cell, True
        )
    start = (
        next((cell for cell in bench.cells if cell.workload == workload and cell.rate), None)
        if bench
        else None
    )
    load = rate_search_of(evidence, limits, arm, workload).next_load(start)
    if load is None:
        return None
    cell, requests = load
    if bench and cell.rate and (bench.duration or bench.workload_named(workload).requests):
        return cell, bench.requests(cell)
    return cell, traffic.in_whole_cycles(cell, math.ceil(requests / kinds_cycle) * kinds_cycle)
