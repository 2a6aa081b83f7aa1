"""What a measured draft length says about the others, and so which setting is worth a launch next."""

import math
from collections.abc import Sequence
from statistics import geometric_mean
from typing import Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from paircard.evidence import Evidence
from paircard.plan import Cell, PairStudy
from paircard.tuning.setting import Setting, family, with_setting
from paircard.tuning.trials import CellTrial, Trial, Trials, measured_cells
from paircard_servers import DRAFT_LENGTH, SCHEDULE

# Two unpaired rounds are rough, so a setting that reaches this share of a criterion is taken to meet it.
_NEAR_ENOUGH = 0.97
# A launch takes minutes, so a setting must promise this many times the best score to be tried.
_LEAST_PROMISE = 1.01


class Outlook(msgspec.Struct, frozen=True):
    """What is known or predicted of one setting."""

    speculation: Setting
    status: Literal["measured", "failed", "skipped", "not_tried"]
    failure: str | None = None
    # For a setting that was not measured, these are the most that its measured siblings leave room for.
    cells: list[CellTrial] = []
    # The geometric mean of the speed-up over the decisive loads, with 1 for a load where it does not pay.
    score: float | None = None
    # The loads where it pays, the best first.
    levels: list[str] = []


def outlooks(evidence: Evidence, trials: Trials) -> list[Outlook]:
    """The outlook of every setting. One that is `not_tried` is still worth a launch."""
    tried = [_tried_outlook(evidence, trial, trials.baseline_launch) for trial in trials.trials]
    return [_outlook_of(setting, tried, evidence.pair) for setting in trials.settings]


def _tried_outlook(evidence: Evidence, trial: Trial, baseline_launch: int) -> Outlook:
    if trial.failure:
        return Outlook(trial.speculation, "failed", trial.failure)
    cells = measured_cells(evidence, trial, baseline_launch)
    if not cells:
        return Outlook(trial.speculation, "failed", "In some cell it made no drafts, or its requests failed.")
    return scored(evidence.pair, Outlook(trial.speculation, "measured", cells=cells))


def _outlook_of(setting: Setting, tried: Sequence[Outlook], study: PairStudy) -> Outlook:
    """That of its trial, or else a prediction from its siblings, which differ only in their draft length."""
    for outlook in tried:
        if outlook.speculation == setting:
            return outlook
    siblings = {
        outlook.speculation[DRAFT_LENGTH]: outlook
        for outlook in tried
        if outlook.cells and family(outlook.speculation) == family(setting)
    }
    if not siblings:
        return Outlook(setting, "not_tried")
    cells = [
        _predicted(
            setting[DRAFT_LENGTH],
            {length: sibling.cells[index] for length, sibling in siblings.items()},
            _baseline_length(study, setting),
        )
        for index in range(len(study.traffic.cells))
    ]
    predicted = scored(study, Outlook(setting, "not_tried", cells=cells))
    best_score = max((outlook.score or 0 for outlook in tried if outlook.levels), default=0)
    is_promising = predicted.levels and (predicted.score or 0) > best_score * _LEAST_PROMISE
    return predicted if is_promising else replace(predicted, status="skipped")


def _baseline_length(study: PairStudy, setting: Setting) -> int | None:
    """The length at which this setting would be the baseline, if there is one."""
    if SCHEDULE in study.baseline.speculation or not with_setting(study, setting).changes_only_draft_length:
        return None
    return study.baseline.draft_length(1)


def _predicted(length: int, measured: dict[int, CellTrial], baseline_length: int | None = 0) -> CellTrial:
    """A cell's figures at that draft length, from those that were measured at other lengths.

    A draft's first tokens are accepted alike whatever follows them. A step's cost is interpolated, with the
    baseline's as 1. Speculation has a fixed cost too, so a length of 0 errs on the hopeful side; so does
    taking a drafted token to cost a whole step where the cost at 0 is unknown. The time of decoding goes
    with cost / (1 + accepted tokens), and the time to the first token stays as it is.
    """
    lengths = sorted(measured)
    nearest_length = min(lengths, key=lambda other: abs(other - length))
    nearest = measured[nearest_length]
    gains = measured[lengths[-1]].gain_by_position
    # Positions beyond the longest measured draft are taken to gain as much as its last.
    gains = gains + gains[-1:] * (length - len(gains))
    costs = {other: measured[other].step_cost or 1 for other in lengths}
    if baseline_length is not None:
        costs[baseline_length] = 1.0
    costs.setdefault(0, costs[min(costs)] / (1 + min(costs)))
    cost = float(np.interp(length, sorted(costs), [costs[other] for other in sorted(costs)]))
    cost_ratio = cost / (nearest.step_cost or 1)
    decoding_time_ratio = cost_ratio * (1 + sum(gains[:nearest_length])) / (1 + sum(gains[:length]))
    speedup = 1 / (1 - nearest.decoding_share + nearest.decoding_share * decoding_time_ratio)
    return replace(
        nearest,
        latency_speedup=nearest.latency_speedup * speedup,
        throughput_ratio=nearest.throughput_ratio * max(1, speedup),
        gain_by_position=gains[:length],
        step_cost=cost,
    )


def pays(study: PairStudy, cells: Sequence[CellTrial]) -> bool:
    """Whether all these cells meet the criteria. One server serves every workload at a load."""
    return all(
        cell.latency_speedup >= study.criteria.min_latency_speedup * _NEAR_ENOUGH
        and cell.throughput_ratio >= study.criteria.min_throughput_ratio * _NEAR_ENOUGH
        for cell in cells
    )


def mean_speedup(cells: Sequence[CellTrial]) -> float:
    return geometric_mean(cell.latency_speedup for cell in cells)


def scored(study: PairStudy, outlook: Outlook) -> Outlook:
    """The outlook with the score and the levels that follow from its cells."""
    decisive_by_level: dict[str, list[CellTrial]] = {}
    for cell_trial in outlook.cells:
        cell = Cell.of(cell_trial)
        if study.traffic.is_decisive(cell):
            decisive_by_level.setdefault(cell.level, []).append(cell_trial)
    speedups = {
        level: mean_speedup(cells) for level, cells in decisive_by_level.items() if pays(study, cells)
    }
    score = math.prod(speedups.values()) ** (1 / len(decisive_by_level))
    return replace(outlook, score=score, levels=sorted(speedups, key=lambda level: -speedups[level]))


def next_setting(outlooks: Sequence[Outlook]) -> Setting | None:
    """First comes each family's longest draft, which shows every position, and then the most promising."""
    untried = [outlook for outlook in outlooks if outlook.status == "not_tried"]
    if not untried:
        return None
    unpredicted = [outlook.speculation for outlook in untried if outlook.score is None]
    if unpredicted:
        first_family = (setting for setting in unpredicted if family(setting) == family(unpredicted[0]))
        return max(first_family, key=lambda setting: setting.get(DRAFT_LENGTH, 0))
    return max(untried, key=lambda outlook: outlook.score or 0).speculation


def winner(outlooks: Sequence[Outlook]) -> Outlook | None:
    """The measured setting with the best score, if any pays at some load."""
    paying = [outlook for outlook in outlooks if outlook.status == "measured" and outlook.levels]
    return max(paying, key=lambda outlook: outlook.score or 0, default=None)
