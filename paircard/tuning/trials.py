"""The trials of a search, and what each of them measured."""

import dataclasses
from statistics import fmean, geometric_mean
from typing import Self

import msgspec
from msgspec.structs import replace

from paircard.evidence import Evidence, Played, RoundDone, succeeded
from paircard.figures import CellData, latency_speedup, length_ratio, throughput_ratio
from paircard.tuning.setting import Setting, with_setting
from paircard.verdict import acceptance, step_cost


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
    # It is a later launch if the search was stopped during the baseline's.
    baseline_launch: int = 1


class CellTrial(msgspec.Struct, frozen=True):
    """How one setting did in one cell, beside the baseline."""

    workload: str
    concurrency: int | None
    rate: float | None
    # It is counted per output token, so that shorter answers gain nothing.
    latency_speedup: float
    throughput_ratio: float
    # Accepted tokens per step, from each position of the draft.
    gain_by_position: list[float]
    # In steps of the baseline. It is None where there are no drafts.
    step_cost: float | None
    # The share of the candidate's latency that comes after the first token.
    decoding_share: float

    @classmethod
    def of(cls, data: CellData) -> Self | None:
        """None if the candidate failed to speculate, or too many of its requests failed."""
        drafts = acceptance(data)
        step = step_cost(data, drafts) if drafts else None
        is_to_draft = data.evidence.pair.candidate.speculates and not data.scheduled_off("candidate")
        if (is_to_draft and not step) or not data.rounds:
            return None
        records = data.records("candidate")
        replies = succeeded(records)
        if 1 - len(replies) / len(records) > data.evidence.pair.criteria.max_error_rate:
            return None
        if not drafts:
            gain_by_position = [0.0]
        elif drafts.by_position:
            gain_by_position = [share * (drafts.drafting_share or 0) for share in drafts.by_position]
        else:
            gain_by_position = [drafts.tokens_per_step - 1]
        rounds = [(paired.baseline, paired.candidate) for paired in data.rounds]
        mean_ttft_ms = fmean(record.ttft_ms or 0 for record in replies)
        mean_latency_ms = fmean(record.latency_ms or 0 for record in replies)
        return cls(
            *data.cell,
            latency_speedup=geometric_mean(
                latency_speedup(*arms) * min(1, length_ratio(*arms)) for arms in rounds
            ),
            throughput_ratio=geometric_mean(throughput_ratio(*arms) for arms in rounds),
            gain_by_position=gain_by_position,
            step_cost=step.cost if step else None,
            decoding_share=1 - mean_ttft_ms / mean_latency_ms,
        )


def measured_cells(evidence: Evidence, trial: Trial, baseline_launch: int) -> list[CellTrial] | None:
    """The trial's figures in each cell. None if some cell has none."""
    as_pair = _as_pair(evidence, trial, baseline_launch)
    cells = [CellTrial.of(CellData(as_pair, cell)) for cell in evidence.pair.traffic.cells]
    return list(filter(None, cells)) if all(cells) else None


def _as_pair(evidence: Evidence, trial: Trial, baseline_launch: int) -> Evidence:
    """The search's evidence, narrowed to that of a pair of the baseline and this trial."""
    launches = (baseline_launch, trial.launch)
    plays = [played for played in evidence.entries(Played) if played.place.launch in launches]
    rounds_done = [RoundDone(played.place.round) for played in plays]
    return dataclasses.replace(
        evidence,
        header=replace(evidence.header, study=with_setting(evidence.pair, trial.speculation)),
        journal=[*plays, *rounds_done],
        arms=[arm for arm in evidence.arms if arm.ready.launch in launches],
    )
