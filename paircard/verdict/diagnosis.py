"""Why a cell is as fast as it is: tokens gained in a step against what the step costs."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean
from typing import Literal, Self

import msgspec

from paircard.evidence import ArmLaunch, Evidence
from paircard.figures import Acceptance, CellData, latency_speedup, succeeded
from paircard.verdict.differences import ASYNC_SCHEDULING
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Interval
from paircard_loadgen import Record

# Drafts accepted at least this often are good ones, by the usual rule of thumb.
_HIGH_ACCEPTANCE = 0.6

# Why a cell misses the planned speed-up.
Cause = Literal[
    "cache_hits_lost",
    "cost",
    "cost_and_mode",
    "few_drafts",
    "few_uncounted_drafts",
    "first_token",
    "none_accepted",
    "no_more_accepted",
    "not_worth_more",
    "poor_and_costly",
    "poor_fit",
]


class Drafting(msgspec.Struct, frozen=True):
    """How an arm's drafts fared, as a card has it."""

    acceptance_rate: float
    acceptance_by_position: list[float] | None
    tokens_per_step: float
    drafting_step_share: float | None

    @classmethod
    def of(cls, drafts: Acceptance) -> Self:
        return cls(drafts.rate, drafts.rate_by_position, drafts.tokens_per_step, drafts.drafting_share)


class StepCost(msgspec.Struct, frozen=True):
    """A candidate's step, in baseline steps.

    The speed-up after the first token is the ratio of the arms' tokens_per_step, divided by the cost.
    """

    cost: float
    # The acceptance at which the latencies would be equal. It is None if not even full acceptance would do.
    break_even_acceptance: float | None
    # The two parts of the cost are known only if the draft was also served alone.
    drafting: float | None
    verification: float | None


class ModeSplit(msgspec.Struct, frozen=True):
    """Latency speed-ups through the control arm: baseline to control, and control to candidate."""

    engine_mode: Interval
    speculation: Interval
    # Whether the control really ran in the candidate's runner and scheduling.
    mode_matched: bool


def acceptance(data: CellData, arm: str = "candidate") -> Acceptance | None:
    return Acceptance.of(data.counters(arm))


def _decode_ms_per_token(records: Sequence[Record]) -> float | None:
    """The mean TPOT, in which each reply counts by its tokens."""
    timed = [record for record in records if record.tpot_ms]
    if not timed:
        return None
    tokens = [record.tokens_after_first_chunk or 0 for record in timed]
    return fmean([record.tpot_ms or 0 for record in timed], weights=tokens)


def baseline_tokens_per_step(data: CellData) -> float:
    drafts = acceptance(data, "baseline")
    return drafts.tokens_per_step if drafts else 1.0


def step_cost(data: CellData, drafts: Acceptance) -> StepCost | None:
    """An arm's step takes its TPOT * its tokens per step."""
    pairs = [pair for pair in data.replies if all(reply.latency_ms for reply in pair)]
    baseline = [pair[0] for pair in pairs]
    candidate = [pair[1] for pair in pairs]
    baseline_tpot_ms = _decode_ms_per_token(baseline)
    candidate_tpot_ms = _decode_ms_per_token(candidate)
    if not baseline_tpot_ms or not candidate_tpot_ms:
        return None
    baseline_step_ms = baseline_tokens_per_step(data) * baseline_tpot_ms
    cost = drafts.tokens_per_step * candidate_tpot_ms / baseline_step_ms
    break_even = _break_even_acceptance(baseline, candidate, drafts)
    if draft_tpot_ms := _decode_ms_per_token(succeeded(data.records("draft"))):
        drafting = draft_tpot_ms * drafts.draft_tokens / drafts.steps / baseline_step_ms
        if drafting < cost:  # A draft that is dearer alone than inside the engine gives no usable estimate.
            return StepCost(cost, break_even, drafting, verification=cost - drafting)
    return StepCost(cost, break_even, drafting=None, verification=None)


def _break_even_acceptance(
    baseline: Sequence[Record], candidate: Sequence[Record], drafts: Acceptance
) -> float | None:
    """With a step's cost and its number of drafts held, decoding time is inverse to the tokens per step."""
    ttft_ms = fmean(record.ttft_ms or 0 for record in candidate)
    decoding_ms = fmean(record.latency_ms or 0 for record in candidate) - ttft_ms
    available_ms = fmean(record.latency_ms or 0 for record in baseline) - ttft_ms
    if available_ms <= 0:
        return None
    needed_per_step = drafts.tokens_per_step * decoding_ms / available_ms
    needed_rate = max(0.0, (needed_per_step - 1) * drafts.steps / drafts.draft_tokens)
    return needed_rate if needed_rate <= 1 else None


def engine_mode(arm: ArmLaunch) -> tuple[str | None, bool | None]:
    """The model runner, and whether scheduling is asynchronous."""
    runner = arm.ready.log.runner if arm.ready.log else None
    return runner, (arm.config or {}).get(ASYNC_SCHEDULING)


def _in_same_mode(evidence: Evidence, arm: str, other_arm: str) -> bool:
    modes = set(map(engine_mode, evidence.launches_of(arm)))
    return modes == set(map(engine_mode, evidence.launches_of(other_arm)))


def mode_split(data: CellData, judge: Judge) -> ModeSplit | None:
    to_control = data.paired("baseline", "control")
    from_control = data.paired("control", "candidate")
    if not to_control or not from_control:
        return None
    single_look = replace(judge, alpha=ALPHA)  # Nothing stops on these intervals.
    return ModeSplit(
        engine_mode=single_look.interval(to_control, latency_speedup),
        speculation=single_look.interval(from_control, latency_speedup),
        mode_matched=_in_same_mode(data.evidence, "control", "candidate"),
    )


def cause_of_loss(data: CellData, drafts: Acceptance, step: StepCost) -> Cause | None:
    """None where the arms differ in more than speculation, since then the drafts may not be to blame."""
    evidence = data.evidence
    if not evidence.pair.changes_only_speculation:
        return None
    gain = drafts.tokens_per_step / baseline_tokens_per_step(data)
    if step.cost < gain and step.break_even_acceptance is None:
        return "first_token"
    if evidence.pair.baseline.speculates:
        return "not_worth_more" if gain > 1 else "no_more_accepted"
    if drafts.rate < _HIGH_ACCEPTANCE:
        return "poor_and_costly" if step.break_even_acceptance is None else "poor_fit"
    # A draft has a token at least, which bounds the share where it was not counted.
    if drafts.drafting_share is None and drafts.draft_tokens < drafts.steps / 2:
        return "few_uncounted_drafts"
    if drafts.drafting_share is not None and drafts.drafting_share < 0.5:
        return "few_drafts"
    return "cost" if _in_same_mode(evidence, "baseline", "candidate") else "cost_and_mode"
