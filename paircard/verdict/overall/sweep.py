"""The verdict on a sweep. It is meant to go past the load where the gain ends, so that is no rejection.

Its loads count from the lightest up to the first that does not win, so trying more of them costs no error.
A gain may also begin only under load. Any load could then be the first, so one of them must win clearly.
"""

import itertools
import math
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from paircard.evidence import Evidence, Facts, Status, Wording
from paircard.figures import MOST_FAILED
from paircard.plan import DEFAULT_TOLERANCE, Cell, PairStudy
from paircard.verdict.cell_result import CellResult
from paircard.verdict.criteria import LatencyJudged, ThroughputJudged, TtftJudged
from paircard.verdict.gates.measurement import BaselineErrors, ClientBound
from paircard.verdict.reasons import is_about_speed
from paircard.verdict.statistics import InterimAnalyses

# A clear win still passes with a margin so many times as wide.
_CLEAR_MARGINS = 2


class HarmUndecided(Facts):
    code = "harm_undecided"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"Heavier loads gain, but this one is not shown to lose less than {DEFAULT_TOLERANCE:.0%}.",
            "Run again with more load.rounds, or name the loads that you run at in workload.decisive.",
        )


def _seeks_end_of_gain(study: PairStudy) -> bool:
    """Under another goal, a loss at a heavy load is what the user wants to be stopped by."""
    return study.traffic.load.sweep and study.criteria.goal == "faster"


def _swept(study: PairStudy, cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Each workload's cells from the lightest up, unless the user has said which loads must win."""
    return {
        name: sorted(
            (cell for cell in cells if cell.workload == name and cell.concurrency and not cell.rate),
            key=lambda cell: Cell.of(cell).size,
        )
        for name, workload in study.traffic.workloads_by_name.items()
        if study.traffic.load.sweep and workload.decisive is None
    }


def gain_begins_at(study: PairStudy, cells: Sequence[CellResult]) -> dict[str, int]:
    """By workload: the first concurrency that wins, if the lighter ones only seem no worse."""

    def is_no_ground(cell: CellResult) -> bool:
        return cell.verdict != "accept" or cell.concurrency == 1

    def wins_clearly(cell: CellResult) -> bool:
        value, low = cell.latency_speedup.value, cell.latency_speedup.low
        needed = study.criteria.min_latency_speedup
        return bool(value and low and value * (low / value) ** _CLEAR_MARGINS >= needed)

    beginnings = {}
    for name, swept in _swept(study, cells).items() if _seeks_end_of_gain(study) else ():
        lighter = list(itertools.takewhile(is_no_ground, swept))
        wins = list(itertools.takewhile(lambda cell: cell.verdict == "accept", swept[len(lighter) :]))
        not_won = [cell for cell in lighter if cell.verdict != "accept"]
        if not_won and all(map(_seems_harmless, not_won)) and any(map(wins_clearly, wins)):
            beginnings[name] = int(Cell.of(wins[0]).size)
    return beginnings


def excused_before_gain(cell: CellResult, beginnings: Mapping[str, int]) -> CellResult:
    """A load below the gain need not win. It decides nothing once it is shown to be no worse."""
    is_lighter = (cell.concurrency or math.inf) < beginnings.get(cell.workload, 0)
    if not is_lighter or cell.rate or cell.verdict == "accept":
        return cell
    if does_no_harm(cell):
        return replace(cell, decisive=False)
    notes = [replace(finding, status="note") if finding.blocks else finding for finding in cell.findings]
    doubt = replace(HarmUndecided().finding("inconclusive"), **Cell.of(cell)._asdict())
    return replace(cell, verdict="inconclusive", findings=[*notes, doubt])


def beyond_reach(study: PairStudy, cells: Sequence[CellResult]) -> set[Cell]:
    """The heaviest loads of a sweep, where they only show the limit of the client or of both servers.

    A sweep climbs until it meets such a limit, so that must not leave it undecided. One that seeks the end of
    a gain is accepted up to there in any case.
    """
    found: set[Cell] = set()
    for swept in () if _seeks_end_of_gain(study) else _swept(study, cells).values():
        beyond = list(itertools.takewhile(_only_shows_a_limit, reversed(swept)))
        if any(cell.concurrency != 1 for cell in swept[: len(swept) - len(beyond)]):
            found.update(map(Cell.of, beyond))
    return found


def _only_shows_a_limit(cell: CellResult) -> bool:
    blocking = [finding for finding in cell.findings if finding.blocks]
    if any(finding.status == "reject" for finding in blocking):
        return False
    for errors in BaselineErrors.among(blocking):
        failed = {arm.arm: arm.failed / arm.requests for arm in errors.arms}
        as_often = failed.get("candidate", 0) <= failed["baseline"] * (1 + DEFAULT_TOLERANCE)
        return as_often and failed["baseline"] > MOST_FAILED
    return any(finding.code == ClientBound.code for finding in blocking)


def gain_ends_at(study: PairStudy, cells: Sequence[CellResult]) -> dict[str, int]:
    """For each workload that gains and then no longer does: the first concurrency at which it does not."""
    ends = {}
    for name, swept in _swept(study, cells).items() if _seeks_end_of_gain(study) else ():
        verdicts = {int(Cell.of(cell).size): cell.verdict for cell in swept}
        # A gain for a lone request is no reason to switch a server.
        wins = [slots for slots, verdict in verdicts.items() if verdict == "accept" and slots > 1]
        if later := [slots for slots in verdicts if wins and slots > min(wins) and slots not in wins]:
            ends[name] = min(later)
    return ends


def is_past_gain(cell: CellResult, ends: Mapping[str, int]) -> bool:
    """Such a cell does not decide. A fault does, wherever it shows."""
    return (cell.concurrency or 0) >= ends.get(cell.workload, math.inf) and not cell.has_fault


def does_no_harm(cell: CellResult) -> bool:
    """Whether a cell that does not win is at least shown to be no worse, so that it needs no schedule."""
    return _is_within_tolerance(cell, cell.latency_speedup.low, cell.throughput_ratio.low)


def _seems_harmless(cell: CellResult) -> bool:
    return _is_within_tolerance(cell, cell.latency_speedup.value, cell.throughput_ratio.value)


def _is_within_tolerance(cell: CellResult, speedup: float | None, throughput_ratio: float | None) -> bool:
    blocking = [finding for finding in cell.findings if finding.blocks]
    rejected = {finding.code for finding in blocking if finding.status == "reject"}
    if not all(map(is_about_speed, blocking)) or rejected - {LatencyJudged.code, ThroughputJudged.code}:
        return False
    keeps_ttft = cell.has(TtftJudged.code) or (cell.ttft_ratio.high or 2) <= 1 + DEFAULT_TOLERANCE
    return keeps_ttft and min(speedup or 0, throughput_ratio or 0) >= 1 - DEFAULT_TOLERANCE


def brief_cells(evidence: Evidence, analyses: InterimAnalyses) -> set[Cell]:
    """Those that play only the fewest rounds, unless a resumed run asks for more.

    The loads that a sweep adds are its dearest, and one of them is likely to lie right at the gain's end.
    """
    if not _seeks_end_of_gain(evidence.pair) or analyses.earlier:
        return set()
    return set(evidence.cells) - set(evidence.pair.traffic.cells)
