"""Whether a bench kept to its goodput limits: the answer of `--fail-on-goodput`."""

from paircard.figures import Capacity, CellSummary, Summary
from paircard.plan import Limits


def load_meets(cell: CellSummary, limits: Limits) -> bool | None:
    """None if the load says nothing of the server, or if a limit could not be measured."""
    if not cell.valid or cell.client is None or cell.client.bound:
        return None
    if cell.overloaded:
        return False
    if cell.goodput is None:
        return None
    if not limits.met_by(cell.goodput.shares):
        return False
    return None if cell.load_not_reached or cell.too_brief or cell.cached_prompts else True


def goodput_met(summary: Summary) -> bool | None:
    """False if any load missed. A search goes on until one does, so there it takes one that met them."""
    if summary.limits is None:
        return None
    if summary.capacity:
        results = list(map(_search_met_limits, summary.capacity))
    else:
        results = [load_meets(cell, summary.limits) for cell in summary.cells]
    if False in results:
        return False
    return True if summary.complete and results and all(results) else None


def _search_met_limits(search: Capacity) -> bool | None:
    if search.level is not None:
        return True
    if search.axis == "rate" and any(probe.meets for probe in search.probes):
        return None  # It may have met them by luck.
    return False if search.limited_by in ("limits", "no_load") else None
