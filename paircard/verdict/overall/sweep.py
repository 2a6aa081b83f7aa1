"""The verdict on a sweep. It is meant to go past the load where the gain ends, so that is no rejection.

Its loads count from the lightest up to the first that does not win, so trying more of them costs no error.
"""

import math
from collections.abc import Mapping, Sequence

from paircard.evidence import Evidence
from paircard.plan import DEFAULT_TOLERANCE, Cell, PairStudy
from paircard.verdict.cell_result import CellResult
from paircard.verdict.criteria import LatencyJudged, ThroughputJudged, TtftJudged
from paircard.verdict.reasons import is_about_speed
from paircard.verdict.statistics import InterimAnalyses


def _seeks_end_of_gain(study: PairStudy) -> bool:
    """Under another goal, a loss at a heavy load is what the user wants to be stopped by."""
    return study.traffic.load.sweep and study.criteria.goal == "faster"


def gain_ends_at(study: PairStudy, cells: Sequence[CellResult]) -> dict[str, int]:
    """For each workload that gains and then no longer does: the first concurrency at which it does not."""
    ends = {}
    for name, workload in study.traffic.workloads_by_name.items() if _seeks_end_of_gain(study) else ():
        if workload.decisive is not None:  # The user has said which loads must win.
            continue
        verdicts = {
            cell.concurrency: cell.verdict for cell in cells if cell.workload == name and cell.concurrency
        }
        # A gain for a lone request is no reason to switch a server.
        wins = [slots for slots, verdict in verdicts.items() if verdict == "accept" and slots > 1]
        if later := [slots for slots in verdicts if wins and slots > min(wins) and slots not in wins]:
            ends[name] = min(later)
    return ends


def is_past_gain(cell: CellResult, ends: Mapping[str, int]) -> bool:
    """Such a cell does not decide. A fault does, wherever it shows."""
    return (cell.concurrency or 0) >= ends.get(cell.workload, math.inf) and not _has_fault(cell)


def _has_fault(cell: CellResult) -> bool:
    return any(finding.status == "reject" and not is_about_speed(finding) for finding in cell.findings)


def does_no_harm(cell: CellResult) -> bool:
    """Whether a cell that does not win is at least shown to be no worse, so that it needs no schedule."""
    blocking = [finding for finding in cell.findings if finding.blocks]
    rejected = {finding.code for finding in blocking if finding.status == "reject"}
    if not all(map(is_about_speed, blocking)) or rejected - {LatencyJudged.code, ThroughputJudged.code}:
        return False
    keeps_ttft = cell.has(TtftJudged.code) or (cell.ttft_ratio.high or 2) <= 1 + DEFAULT_TOLERANCE
    least = min(cell.latency_speedup.low or 0, cell.throughput_ratio.low or 0)
    return keeps_ttft and least >= 1 - DEFAULT_TOLERANCE


def brief_cells(evidence: Evidence, analyses: InterimAnalyses) -> set[Cell]:
    """Those that play only the fewest rounds, unless a resumed run asks for more.

    The loads that a sweep adds are its dearest, and one of them is likely to lie right at the gain's end.
    """
    if not _seeks_end_of_gain(evidence.pair) or analyses.earlier:
        return set()
    return set(evidence.cells) - set(evidence.pair.traffic.cells)
