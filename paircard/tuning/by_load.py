"""The best draft length at each load, and a schedule that gives every load its own."""

from collections.abc import Sequence
from statistics import geometric_mean

import msgspec

from paircard.plan import Cell, PairStudy
from paircard.tuning.model import CellTrial, Outlook, pays, winner
from paircard.tuning.setting import Setting, family
from paircard_servers import DRAFT_LENGTH, SCHEDULE

# Another length must beat the one in hand by this much at a load. Two rounds cannot show less.
_CLEARLY = 1.03
_Level = tuple[int | None, float | None]


class LoadLength(msgspec.Struct, frozen=True):
    concurrency: int | None
    rate: float | None
    # 0: no length pays at this load.
    num_speculative_tokens: int
    # In the search, over the workloads. None where there are no drafts.
    latency_speedup: float | None


def _at(study: PairStudy, outlook: Outlook, level: _Level) -> list[CellTrial]:
    """The load's decisive cells, if it has any."""
    cells = [cell for cell in outlook.cells if (cell.concurrency, cell.rate) == level]
    return [cell for cell in cells if study.traffic.is_decisive(Cell.of(cell))] or cells


def _speedup(cells: Sequence[CellTrial]) -> float:
    return geometric_mean(cell.latency_speedup for cell in cells)


def _gain(study: PairStudy, outlook: Outlook, level: _Level) -> float:
    return _speedup(cells) if pays(study, cells := _at(study, outlook, level)) else 0.0


def _fixed_winner(found: Sequence[Outlook]) -> Outlook | None:
    return winner([outlook for outlook in found if SCHEDULE not in outlook.speculation])


def _siblings(found: Sequence[Outlook], status: str) -> list[Outlook]:
    best = _fixed_winner(found)
    return [
        o for o in found if best and o.status == status and family(o.speculation) == family(best.speculation)
    ]


def lengths_by_load(study: PairStudy, found: Sequence[Outlook]) -> list[LoadLength]:
    """Among those measured of the winner's method and draft, since a server has only one of each."""
    best, measured = _fixed_winner(found), _siblings(found, "measured")

    def at(level: _Level) -> LoadLength:
        own = max(measured, key=lambda one: _gain(study, one, level) * (_CLEARLY if one is best else 1))
        gain = _gain(study, own, level)
        return LoadLength(*level, own.speculation[DRAFT_LENGTH] if gain else 0, gain or None)

    return list(map(at, study.traffic.load.levels)) if measured else []


def next_for_a_load(study: PairStudy, found: Sequence[Outlook]) -> Setting | None:
    """A length that cannot win overall, and may be clearly the best at one load."""
    in_hand = {(one.concurrency, one.rate): one.latency_speedup or 1 for one in lengths_by_load(study, found)}
    hopes = [
        (max(_gain(study, outlook, level) / gain for level, gain in in_hand.items()), outlook.speculation)
        for outlook in _siblings(found, "skipped")
    ]
    lead, setting = max(hopes, key=lambda hope: hope[0], default=(0, None))
    return setting if lead > _CLEARLY else None


def proposed_schedule(study: PairStudy, found: Sequence[Outlook]) -> Setting | None:
    """None if one length does as well. A batch between two loads gets the heavier one's length."""
    best, ranges, gains = _fixed_winner(found), list[list[int]](), list[float]()
    for slots, one in sorted(
        (one.concurrency, one) for one in lengths_by_load(study, found) if one.concurrency
    ):
        assert best is not None
        gains.append((one.latency_speedup or 1) / _speedup(_at(study, best, (slots, None))))
        if ranges and ranges[-1][2] == one.num_speculative_tokens:
            ranges[-1][1] = slots
        else:
            ranges.append([ranges[-1][1] + 1 if ranges else 1, slots, one.num_speculative_tokens])
    if best is None or len(ranges) < 2 or max(gains) < _CLEARLY:
        return None
    return best.speculation | {DRAFT_LENGTH: max(length for *_, length in ranges), SCHEDULE: ranges}


def choice(found: Sequence[Outlook], schedule: Setting | None) -> Outlook | None:
    """The schedule, unless it did worse than the best fixed length, counting loads that either slows."""
    fixed = winner([outlook for outlook in found if outlook.speculation != schedule])
    scheduled = winner([outlook for outlook in found if outlook.speculation == schedule])
    return scheduled if scheduled and fixed and _speedup(scheduled.cells) >= _speedup(fixed.cells) else fixed
