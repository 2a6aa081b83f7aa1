"""The operating point: the highest concurrency or rate that keeps to the limits, and the search for it."""

import math
from collections.abc import Sequence
from typing import Literal, Self

import msgspec

from paircard.evidence import Evidence, Played, ordered
from paircard.figures.client import client_load
from paircard.figures.goodput import shares_kept
from paircard.figures.tokens import throughput_of
from paircard.plan import Axis, Cell, Limits
from paircard_loadgen import Record, Timing

# The search ends when the highest load that passed and the lowest that failed are this close.
_RESOLUTION = 1.1
_LOWEST_RATE = 0.1
_Limit = Literal["limits", "search_max", "not_judged", "unfinished"]


class Probe(msgspec.Struct, frozen=True):
    """One load of a search."""

    level: float
    # The first quarter is left out of these two: it met an empty server all at once, or no queue yet.
    requests: int
    attainment: float | None
    # None: the client was the limit, or TPOT is unknown, so the load says nothing about the server.
    meets: bool | None
    output_tokens_per_s: float | None

    @classmethod
    def of(cls, limits: Limits, cell: Cell, timing: Timing, records: Sequence[Record]) -> Self:
        judged = ordered(records, lambda record: record.request)[len(records) // 4 :]
        shares = shares_kept(limits, judged)
        client = client_load([timing], records)
        usable = client is not None and not client.bound and not client.lost_workers
        meets = None if shares is None else limits.met_by(shares)
        if timing.overloaded:  # Any limit would be missed if the load went on.
            meets = False
        return cls(
            level=cell.size,
            requests=len(judged),
            attainment=min(shares) if shares else None,
            meets=meets if usable else None,
            output_tokens_per_s=throughput_of(records, timing.wall_s) or None,
        )


class Capacity(msgspec.Struct, frozen=True):
    arm: str
    workload: str
    axis: Axis
    # The highest load that met the limits twice, with none below it that failed. None: there is none.
    level: float | None
    # The lowest load that did not meet them, or could not be judged.
    above: float | None
    limited_by: _Limit
    output_tokens_per_s: float | None
    probes: list[Probe]


def _bracket(probes: Sequence[Probe]) -> tuple[list[Probe], Probe | None]:
    """The passes at the highest level below any failure, and the lowest failure."""
    failed = min((probe for probe in probes if not probe.meets), key=lambda probe: probe.level, default=None)
    passed = [probe for probe in probes if failed is None or probe.level < failed.level]
    top = max((probe.level for probe in passed), default=None)
    return [probe for probe in passed if probe.level == top], failed


def next_level(limits: Limits, probes: Sequence[Probe], first: float = 1) -> float | None:
    """Doubles until a load fails, bisects, and plays the best once more so that luck does not choose it."""

    def rounded(level: float) -> float:
        return float(f"{level:.3g}") if limits.search == "rate" else math.floor(level)

    if not probes:
        return rounded(min(first, limits.search_max))
    best, failed = _bracket(probes)
    if not best:
        assert failed is not None
        lower = rounded(failed.level / 2)
        return lower if lower >= _LOWEST_RATE else None
    low = best[0].level
    if failed is None:
        level = rounded(min(2 * low, limits.search_max))
    else:
        level = rounded((low + failed.level) / 2) if failed.level > low * _RESOLUTION else low
    return level if level > low or len(best) < 2 else None


def _capacity(arm: str, workload: str, axis: Axis, limits: Limits, probes: list[Probe]) -> Capacity:
    best, failed = _bracket(probes)
    limited_by: _Limit
    if next_level(limits, probes) is not None:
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
        axis=axis,
        level=best[-1].level if best else None,
        above=failed.level if failed else None,
        limited_by=limited_by,
        output_tokens_per_s=best[-1].output_tokens_per_s if best else None,
        probes=probes,
    )


def capacities(evidence: Evidence) -> list[Capacity]:
    limits = evidence.header.traffic.search_limits
    if limits is None or limits.search == "none":
        return []
    searches: dict[tuple[str, str], list[Probe]] = {}
    plays = [entry for entry in evidence.journal if isinstance(entry, Played)]
    for played in evidence.completed_loads("search") if evidence.header.pair else plays:
        place = played.place
        if place.phase == "search":
            probe = Probe.of(limits, place.cell, played.timing, evidence.records_of(played))
            searches.setdefault((place.arm, place.workload), []).append(probe)
    return [
        _capacity(arm, workload, limits.search, limits, probes)
        for (arm, workload), probes in searches.items()
    ]
