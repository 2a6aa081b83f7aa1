"""What a result's searches for its capacity showed, under the comparison's limits."""

from collections.abc import Iterator

from paircard.comparison.data import JudgedLoad, SearchedLoads
from paircard.evidence import Evidence, Played
from paircard.figures import ARMS, Capacity, Probe, Summary, rate_capacity
from paircard.plan import ENDPOINT, Cell, Limits


def rate_capacities(evidence: Evidence, limits: Limits | None) -> list[Capacity]:
    """Of each arm and workload that played a steady rate, or that cannot meet the limits at all."""
    traffic = evidence.header.traffic
    sought_by_rate = traffic.search_limits and traffic.search_limits.search == "rate"
    played = {(entry.place.arm, entry.place.workload) for entry in evidence.entries(Played)}
    found = [
        rate_capacity(evidence, limits, arm, name)
        for name, workload in traffic.workloads_by_name.items()
        for arm in (ENDPOINT, *ARMS)
        if limits and (sought_by_rate or traffic.load.rate) and not workload.trace and (arm, name) in played
    ]
    return [capacity for capacity in found if capacity.probes or capacity.limited_by == "no_load"]


def searches(evidence: Evidence, summary: Summary, limits: Limits | None) -> Iterator[SearchedLoads]:
    if not limits or not summary.limits:
        return
    for capacity in summary.capacity:
        if limits.objectives == summary.limits.objectives and capacity.level is not None:
            yield SearchedLoads(capacity.arm, capacity.workload, list(_bracket(capacity)), is_capacity=True)
        elif not summary.bench:  # A bench's cells are the loads of its search already.
            yield SearchedLoads(capacity.arm, capacity.workload, _judged_again(evidence, capacity, limits))


def _cell(capacity: Capacity, level: float) -> Cell:
    if capacity.axis == "rate":
        return Cell(capacity.workload, None, level)
    return Cell(capacity.workload, int(level))


def _bracket(capacity: Capacity) -> Iterator[JudgedLoad]:
    if capacity.level is not None:
        yield JudgedLoad(
            _cell(capacity, capacity.level), meets=True, tokens_per_s=capacity.output_tokens_per_s
        )
    if above := capacity.high or capacity.above:
        meets = False if capacity.high or capacity.limited_by == "limits" else None
        yield JudgedLoad(_cell(capacity, above), meets, tokens_per_s=None)


def _judged_again(evidence: Evidence, capacity: Capacity, limits: Limits) -> list[JudgedLoad]:
    """A load that was played twice must meet the limits both times."""
    tried: dict[Cell, JudgedLoad] = {}
    for played in evidence.completed_loads("search"):
        place = played.place
        if (place.arm, place.workload) != (capacity.arm, capacity.workload):
            continue
        probe = Probe.of(limits, evidence.load_at(place, played))
        if place.cell not in tried or tried[place.cell].meets:
            tried[place.cell] = JudgedLoad(place.cell, probe.meets, probe.output_tokens_per_s)
    return list(tried.values())
