"""The search for the highest concurrency that keeps to the limits. It has no interval, and sizes nothing."""

import math
from collections.abc import Sequence
from typing import Self

import msgspec

from paircard.evidence import CountedLoad
from paircard.figures.client import client_load
from paircard.figures.flow import output_of
from paircard.figures.goodput import judged_of, shares_kept
from paircard.plan import Limits

# The search ends when the highest load that passed and the lowest that failed are this close.
_RESOLUTION = 1.1


class Probe(msgspec.Struct, frozen=True):
    """One load of a search."""

    level: float
    # These two are of its judged requests.
    requests: int
    attainment: float | None
    # None: the client was the limit, or TPOT is unknown, so the load says nothing about the server.
    meets: bool | None
    output_tokens_per_s: float | None

    @classmethod
    def of(cls, limits: Limits, load: CountedLoad) -> Self:
        judged = judged_of(load)
        shares = shares_kept(limits, judged)
        client = client_load([load.played.timing], load.all_records) if load.played else None
        meets = None if shares is None else limits.met_by(shares)
        if load.overloaded:  # Any limit would be missed if the load went on.
            meets = False
        return cls(
            level=load.place.cell.size,
            requests=len(judged),
            attainment=min(shares) if shares else None,
            meets=meets if client and client.kept_up else None,
            output_tokens_per_s=output_of(load).per_second or None,
        )


def bracket(probes: Sequence[Probe]) -> tuple[list[Probe], Probe | None]:
    """The passes at the highest level below any failure, and the lowest failure."""
    failed = min((probe for probe in probes if not probe.meets), key=lambda probe: probe.level, default=None)
    passed = [probe for probe in probes if failed is None or probe.level < failed.level]
    top = max((probe.level for probe in passed), default=None)
    return [probe for probe in passed if probe.level == top], failed


def next_concurrency(limits: Limits, probes: Sequence[Probe], first: int = 1) -> int | None:
    """Doubles until a load fails, bisects, and plays the best once more so that luck does not choose it."""
    if not probes:
        return math.floor(min(first, limits.search_max))
    best, failed = bracket(probes)
    if not best:
        assert failed is not None
        return math.floor(failed.level / 2) or None
    low = best[0].level
    if failed is None:
        level = min(2 * low, limits.search_max)
    else:
        level = (low + failed.level) / 2 if failed.level > low * _RESOLUTION else low
    return math.floor(level) if math.floor(level) > low or len(best) < 2 else None
