"""How much each result gives within limits on its requests' times."""

from collections.abc import Iterator, Sequence

import msgspec

from paircard.comparison.data import SHOWN_ARMS, Contender, JudgedLoad, Mark, MeasuredCell
from paircard.figures import THROUGHPUT
from paircard.plan import Limits


class BestLoad(msgspec.Struct, frozen=True):
    """The capacity that a search found, or else the tested load with the most tokens/s within the limits."""

    result: str
    arm: str
    workload: str
    # None if no load met the limits.
    load: str | None
    tokens_per_s: float | None
    tokens_per_s_per_gpu: float | None
    cost_per_million_output_tokens: float | None
    # The next heavier load that missed them. If there is none, the server may give more.
    missed_at: str | None
    # How many loads are marked, or have no record of their single requests.
    not_judged: int


def best_loads(entries: Sequence[Contender], limits: Limits) -> Iterator[BestLoad]:
    for entry in entries:
        groups: dict[tuple[str, str], list[JudgedLoad]] = {}
        for measured in entry.source.cells:
            if measured.arm in SHOWN_ARMS:
                load = JudgedLoad(measured.cell, _meets(measured, limits), measured.figure(THROUGHPUT))
                groups.setdefault((measured.arm, measured.cell.workload), []).append(load)
        for search in entry.source.searches:
            timed = [] if search.is_capacity else groups.get((search.arm, search.workload), [])
            groups[search.arm, search.workload] = [*timed, *search.loads]
        yield from (_best_load(entry, arm, workload, loads) for (arm, workload), loads in groups.items())


def _meets(cell: MeasuredCell, limits: Limits) -> bool | None:
    if cell.doubts == [Mark.OVERLOADED]:
        return False
    return None if cell.doubts or cell.within_limits is None else limits.met_by(cell.within_limits)


def _best_load(entry: Contender, arm: str, workload: str, loads: list[JudgedLoad]) -> BestLoad:
    missed = [load.cell for load in loads if load.meets is False]
    good = (load for load in loads if load.meets and load.tokens_per_s and load.cell not in missed)
    best = max(good, key=lambda load: load.tokens_per_s or 0, default=None)
    if best:
        on_its_axis = (cell for cell in missed if bool(cell.rate) == bool(best.cell.rate))
        missed = [cell for cell in on_its_axis if cell.size > best.cell.size]
    tokens_per_s = best.tokens_per_s if best else None
    return BestLoad(
        result=entry.name,
        arm=arm,
        workload=workload,
        load=best.cell.level if best else None,
        tokens_per_s=tokens_per_s,
        tokens_per_s_per_gpu=entry.per_gpu(arm, tokens_per_s),
        cost_per_million_output_tokens=entry.cost(arm, tokens_per_s),
        missed_at=min(missed, key=lambda cell: cell.size).level if missed else None,
        not_judged=sum(load.meets is None for load in loads),
    )
