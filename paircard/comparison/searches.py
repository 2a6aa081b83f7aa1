"""What a result's searches for its capacity showed, under the comparison's limits."""

from collections.abc import Iterator

from msgspec.structs import replace

from paircard.comparison.data import JudgedLoad, SearchedLoads
from paircard.evidence import Evidence
from paircard.figures import Capacity, Probe, Summary
from paircard.plan import Cell, Limits


def searches(evidence: Evidence, summary: Summary, limits: Limits | None) -> Iterator[SearchedLoads]:
    if not limits or not summary.limits:
        return
    same_limits = replace(limits, search=summary.limits.search, search_max=summary.limits.search_max)
    for capacity in summary.capacity:
        if same_limits == summary.limits and capacity.level is not None:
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
    if capacity.above is not None:
        meets = False if capacity.limited_by == "limits" else None
        yield JudgedLoad(_cell(capacity, capacity.above), meets, tokens_per_s=None)


def _judged_again(evidence: Evidence, capacity: Capacity, limits: Limits) -> list[JudgedLoad]:
    """A load that was played twice must meet the limits both times."""
    tried: dict[Cell, JudgedLoad] = {}
    for played in evidence.completed_loads("search"):
        place = played.place
        if (place.arm, place.workload) != (capacity.arm, capacity.workload):
            continue
        probe = Probe.of(limits, place.cell, played.timing, evidence.records_of(played))
        if place.cell not in tried or tried[place.cell].meets:
            tried[place.cell] = JudgedLoad(place.cell, probe.meets, probe.output_tokens_per_s)
    return list(tried.values())
