"""What a measured draft length says about the others, and so which setting is worth a launch next."""

import math
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean, geometric_mean
from typing import Literal, Self

import msgspec
import numpy as np

from paircard.evidence import Evidence, Played, RoundDone
from paircard.figures import CellData, latency_speedup, length_ratio, succeeded, throughput_ratio
from paircard.plan import Cell, PairStudy
from paircard.tuning.setting import Setting, family
from paircard.verdict import acceptance, step_cost
from paircard_servers import DRAFT_LENGTH

# Two unpaired rounds are rough: a setting this near a limit is given the benefit of the doubt.
_DOUBT = 0.97
# A launch takes minutes, and is not spent on a smaller promise than this.
_WORTH = 1.01


class CellTrial(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    # Per output token, so that shorter answers gain nothing.
    latency_speedup: float
    throughput_ratio: float
    # Accepted tokens per step, from each position of the draft.
    gain_by_position: list[float]
    # None where a schedule turns drafts off.
    step_cost: float | None
    # The share of the candidate's latency that comes after the first token.
    decoding_share: float

    @classmethod
    def of(cls, data: CellData) -> Self | None:
        """None if it did not speculate, or too many requests failed."""
        seen, records = acceptance(data), data.records("candidate")
        step, good = step_cost(data, seen) if seen else None, succeeded(records)
        allowed = data.evidence.pair.criteria.max_error_rate
        if not (step or data.scheduled_off) or not data.rounds or 1 - len(good) / len(records) > allowed:
            return None
        gains = [share * (seen.drafting_share or 0) for share in seen.by_position or []] if seen else []
        both = [(paired.baseline, paired.candidate) for paired in data.rounds]
        latency = fmean(record.latency_ms or 0 for record in good)
        return cls(
            *data.cell,
            geometric_mean(latency_speedup(*arms) * min(1, length_ratio(*arms)) for arms in both),
            geometric_mean(throughput_ratio(*arms) for arms in both),
            gains or [seen.tokens_per_step - 1 if seen else 0.0],
            step.cost if step else None,
            1 - fmean(record.ttft_ms or 0 for record in good) / latency,
        )


class Trial(msgspec.Struct, frozen=True):
    """A setting that was refused or launched. It is saved when that is over."""

    speculation: Setting
    launch: int | None = None
    failure: str | None = None


class Trials(msgspec.Struct, frozen=True):
    """trials.json: how far the search has come."""

    settings: list[Setting]
    trials: list[Trial]
    # The one among the settings that the search made itself, from the best length at each load.
    schedule: Setting | None = None
    # A later one, if the search was stopped during the baseline's.
    baseline_launch: int = 1


class Outlook(msgspec.Struct, frozen=True):
    speculation: Setting
    status: Literal["measured", "failed", "skipped", "not_tried"]
    failure: str | None = None
    # Measured, or for a setting that was not, the most that its measured siblings leave room for.
    cells: list[CellTrial] = []
    # The geometric mean of the speed-up over the decisive loads, with 1 for a load where it does not pay.
    score: float | None = None
    # The loads where it pays, the best first.
    levels: list[str] = []


def _measured(evidence: Evidence, trial: Trial, baseline_launch: int) -> list[CellTrial | None]:
    plays = [one for one in evidence.entries(Played) if one.place.launch in (baseline_launch, trial.launch)]
    done = [RoundDone(played.place.round) for played in plays]
    # The search's header names its first setting, which may draft at other loads than this one.
    study = evidence.pair
    candidate = msgspec.structs.replace(study.candidate, speculation=trial.speculation)
    study = msgspec.structs.replace(study, arms=study.arms | {"candidate": candidate})
    header = msgspec.structs.replace(evidence.header, study=study)
    arms = [arm for arm in evidence.arms if arm.ready.launch in (baseline_launch, trial.launch)]
    view = replace(evidence, header=header, journal=[*plays, *done], arms=arms)
    return [CellTrial.of(CellData(view, cell)) for cell in evidence.pair.traffic.cells]


def _predicted(length: int, known: dict[int, CellTrial]) -> CellTrial:
    """From siblings by their draft length.

    A draft's first tokens are accepted alike whatever follows them. A step's cost is interpolated from the
    baseline's at length 0; speculation has a fixed cost too, so that errs on the hopeful side.
    """
    lengths = sorted(known)
    nearest = min(lengths, key=lambda other: abs(other - length))
    anchor, gains = known[nearest], known[lengths[-1]].gain_by_position
    gains = gains + gains[-1:] * (length - len(gains))
    cost = float(np.interp(length, [0, *lengths], [1.0, *(known[other].step_cost or 1 for other in lengths)]))
    decoding = cost / (anchor.step_cost or 1) * (1 + sum(gains[:nearest])) / (1 + sum(gains[:length]))
    faster = 1 / (1 - anchor.decoding_share + anchor.decoding_share * decoding)
    return msgspec.structs.replace(
        anchor,
        latency_speedup=anchor.latency_speedup * faster,
        throughput_ratio=anchor.throughput_ratio * max(1, faster),
        gain_by_position=gains[:length],
        step_cost=cost,
    )


def pays(study: PairStudy, cells: Sequence[CellTrial]) -> bool:
    """One server serves every workload, so a load counts only if all of them gain at it."""
    return all(
        cell.latency_speedup >= study.criteria.min_latency_speedup * _DOUBT
        and cell.throughput_ratio >= study.criteria.min_throughput_ratio * _DOUBT
        for cell in cells
    )


def _scored(study: PairStudy, outlook: Outlook) -> Outlook:
    by_level: dict[str, list[CellTrial]] = {}
    for trial in outlook.cells:
        if study.traffic.is_decisive(cell := Cell.of(trial)):
            by_level.setdefault(cell.level, []).append(trial)
    gains = {
        level: geometric_mean(trial.latency_speedup for trial in trials)
        for level, trials in by_level.items()
        if pays(study, trials)
    }
    score = math.prod(gains.values()) ** (1 / len(by_level))
    return msgspec.structs.replace(
        outlook, score=score, levels=sorted(gains, key=lambda level: -gains[level])
    )


def outlooks(evidence: Evidence, trials: Trials) -> list[Outlook]:
    """For every setting. One that is `not_tried` is still worth a launch."""
    study, known = evidence.pair, list[Outlook]()
    for trial in trials.trials:
        cells = [] if trial.failure else _measured(evidence, trial, trials.baseline_launch)
        if cells and all(cells):
            known.append(
                _scored(study, Outlook(trial.speculation, "measured", None, list(filter(None, cells))))
            )
        else:
            failure = trial.failure or "In some cell it made no drafts, or its requests failed."
            known.append(Outlook(trial.speculation, "failed", failure))
    bar = max((outlook.score or 0 for outlook in known if outlook.levels), default=0) * _WORTH

    def outlook(setting: Setting) -> Outlook:
        if tried := [one for one in known if one.speculation == setting]:
            return tried[0]
        siblings = [one for one in known if one.cells and family(one.speculation) == family(setting)]
        if not siblings:
            return Outlook(setting, "not_tried")
        cells = [
            _predicted(
                setting[DRAFT_LENGTH], {one.speculation[DRAFT_LENGTH]: one.cells[at] for one in siblings}
            )
            for at in range(len(study.traffic.cells))
        ]
        hope = _scored(study, Outlook(setting, "not_tried", None, cells))
        promising = hope.levels and (hope.score or 0) > bar
        return hope if promising else msgspec.structs.replace(hope, status="skipped")

    return list(map(outlook, trials.settings))


def next_setting(found: Sequence[Outlook]) -> Setting | None:
    """First each family's longest draft, which shows every position. Then the most promising."""
    waiting = [outlook for outlook in found if outlook.status == "not_tried"]
    if unknown := [outlook.speculation for outlook in waiting if outlook.score is None]:
        return max((s for s in unknown if family(s) == family(unknown[0])), key=lambda s: s[DRAFT_LENGTH])
    return max(waiting, key=lambda outlook: outlook.score or 0).speculation if waiting else None


def winner(found: Sequence[Outlook]) -> Outlook | None:
    paying = [outlook for outlook in found if outlook.status == "measured" and outlook.levels]
    return max(paying, key=lambda outlook: outlook.score or 0, default=None)
