"""The best draft length at each load, and a schedule that gives every load its own."""

from collections.abc import Sequence

import msgspec

from paircard.plan import Cell, PairStudy
from paircard.tuning.model import Outlook, mean_speedup, pays, winner
from paircard.tuning.setting import Setting, family, with_setting
from paircard.tuning.trials import CellTrial
from paircard_servers import DRAFT_LENGTH, SCHEDULE

# Another length must beat the best so far by this factor at a load. Two rounds cannot show less.
_CLEAR_LEAD = 1.03
# A load's concurrency and rate.
_Level = tuple[int | None, float | None]


class LoadLength(msgspec.Struct, frozen=True):
    """The best draft length at one load."""

    concurrency: int | None
    rate: float | None
    # If no length pays at this load, it is the baseline's where that has the same draft, and otherwise 0.
    num_speculative_tokens: int
    # The search's speed-up, over the workloads. It is None where no length pays.
    latency_speedup: float | None


def lengths_by_load(study: PairStudy, outlooks: Sequence[Outlook]) -> list[LoadLength]:
    """Only the measured lengths of the winner's method and draft count, since a server has one of each."""
    fixed_winner = _fixed_winner(outlooks)
    measured = _winner_family(outlooks, status="measured")

    def best_length(level: _Level) -> LoadLength:
        def merit(outlook: Outlook) -> float:
            head_start = _CLEAR_LEAD if outlook is fixed_winner else 1
            return _paying_speedup(study, outlook, level) * head_start

        best = max(measured, key=merit)
        speedup = _paying_speedup(study, best, level)
        if speedup:
            return LoadLength(*level, best.speculation.get(DRAFT_LENGTH, 0), speedup)
        has_same_draft = with_setting(study, best.speculation).changes_only_draft_length
        kept = study.baseline.draft_length(level[0] or 1) if has_same_draft else 0
        return LoadLength(*level, num_speculative_tokens=kept or 0, latency_speedup=None)

    # A trace has a load of its own, in place of the plan's.
    levels = dict.fromkeys((cell.concurrency, cell.rate) for cell in study.traffic.cells)
    return list(map(best_length, levels)) if measured else []


def next_for_a_load(study: PairStudy, outlooks: Sequence[Outlook]) -> Setting | None:
    """A length to try that cannot win overall, and may be clearly the best at one load."""
    loads = lengths_by_load(study, outlooks)

    def predicted_lead(outlook: Outlook) -> float:
        return max(
            _paying_speedup(study, outlook, (load.concurrency, load.rate)) / (load.latency_speedup or 1)
            for load in loads
        )

    best = max(_winner_family(outlooks, status="skipped"), key=predicted_lead, default=None)
    return best.speculation if best and predicted_lead(best) > _CLEAR_LEAD else None


def proposed_schedule(study: PairStudy, outlooks: Sequence[Outlook]) -> Setting | None:
    """The winner with a draft length for each range of batch sizes. None if one length does as well.

    A batch between two loads gets the heavier one's length.
    """
    fixed_winner = _fixed_winner(outlooks)
    if fixed_winner is None:
        return None
    loads = {load.concurrency: load for load in lengths_by_load(study, outlooks) if load.concurrency}
    can_be_baseline = with_setting(study, fixed_winner.speculation).changes_only_draft_length
    if not can_be_baseline and not all(load.latency_speedup for load in loads.values()):
        return None  # No length is known to do as well as the baseline at that load.
    # Each range is its first batch size, its last, and its draft length.
    ranges: list[list[int]] = []
    leads = []
    first_batch = 1
    for concurrency, load in sorted(loads.items()):
        fixed_speedup = mean_speedup(_cells_at(study, fixed_winner, (concurrency, None)))
        leads.append((load.latency_speedup or 1) / fixed_speedup)
        if ranges and ranges[-1][2] == load.num_speculative_tokens:
            ranges[-1][1] = concurrency
        else:
            ranges.append([first_batch, concurrency, load.num_speculative_tokens])
        first_batch = concurrency + 1
    if len(ranges) < 2 or max(leads) < _CLEAR_LEAD:
        return None
    return fixed_winner.speculation | {DRAFT_LENGTH: max(length for *_, length in ranges), SCHEDULE: ranges}


def choice(outlooks: Sequence[Outlook], schedule: Setting | None) -> Outlook | None:
    """The schedule, unless it did worse than the best fixed length, counting loads that either slows."""
    fixed = winner([outlook for outlook in outlooks if outlook.speculation != schedule])
    scheduled = winner([outlook for outlook in outlooks if outlook.speculation == schedule])
    if scheduled and fixed and mean_speedup(scheduled.cells) >= mean_speedup(fixed.cells):
        return scheduled
    return fixed


def _cells_at(study: PairStudy, outlook: Outlook, level: _Level) -> list[CellTrial]:
    """The load's decisive cells, or all of its cells if none is decisive."""
    cells = [cell for cell in outlook.cells if (cell.concurrency, cell.rate) == level]
    return [cell for cell in cells if study.traffic.is_decisive(Cell.of(cell))] or cells


def _paying_speedup(study: PairStudy, outlook: Outlook, level: _Level) -> float:
    """The setting's speed-up at that load, or 0 if it does not pay there."""
    cells = _cells_at(study, outlook, level)
    return mean_speedup(cells) if pays(study, cells) else 0.0


def _fixed_winner(outlooks: Sequence[Outlook]) -> Outlook | None:
    """The best of the settings that have no schedule."""
    return winner([outlook for outlook in outlooks if SCHEDULE not in outlook.speculation])


def _winner_family(outlooks: Sequence[Outlook], status: str) -> list[Outlook]:
    """The settings with that status which differ from the fixed winner in their draft length at most."""
    fixed_winner = _fixed_winner(outlooks)
    if fixed_winner is None:
        return []
    return [
        outlook
        for outlook in outlooks
        if outlook.status == status and family(outlook.speculation) == family(fixed_winner.speculation)
    ]
