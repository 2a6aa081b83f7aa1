"""Why a cell is as fast as it is: tokens gained in a step against what the step costs."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import msgspec

from paircard.evidence import ArmLaunch, Evidence
from paircard.figures import CellData, latency_speedup, succeeded
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import ALPHA, Interval
from paircard_loadgen import Record

# Drafts accepted at least this often are good ones, by the usual rule of thumb.
_HIGH_ACCEPTANCE = 0.6


class Acceptance(msgspec.Struct, frozen=True):
    # Steps that had a draft. None here and in `by_position`: the replies only gave their totals.
    drafts: int | None
    draft_tokens: int
    accepted: int
    # Decoding steps of single requests, with or without a draft.
    steps: float
    # The share of drafts whose token at each position was accepted.
    by_position: list[float] | None
    # The same among the drafts that were checked that far, where the engine counts those.
    by_checked_position: list[float] = []

    @property
    def rate(self) -> float:
        return self.accepted / self.draft_tokens

    @property
    def tokens_per_step(self) -> float:
        return 1 + self.accepted / self.steps

    @property
    def drafting_share(self) -> float | None:
        return None if self.drafts is None else self.drafts / self.steps


class StepCost(msgspec.Struct, frozen=True):
    """In baseline steps. The speed-up after the first token is tokens per step over `cost`."""

    cost: float
    # For equal latency. None: not even full acceptance would do.
    break_even_acceptance: float | None
    # None unless the draft was also served alone.
    drafting: float | None
    verification: float | None


class ModeSplit(msgspec.Struct, frozen=True):
    """Latency speed-ups through the control arm: baseline to control, and control to candidate."""

    engine_mode: Interval
    speculation: Interval
    # Whether the control really ran in the candidate's runner and scheduling.
    mode_matched: bool


def acceptance(data: CellData) -> Acceptance | None:
    counters = data.counters("candidate")
    if not counters or not counters["draft_tokens"]:
        return None
    drafts, accepted = counters["drafts"], counters["accepted"]
    decoded = counters["decoded"]
    if not drafts:
        if "drafts" in counters or decoded <= accepted:
            return None
        return Acceptance(None, counters["draft_tokens"], accepted, decoded - accepted, None)
    positions = sum(name.startswith("accepted_at/") for name in counters)
    by_position = [counters[f"accepted_at/{at}"] / drafts for at in range(positions)]
    checked = [counters[f"checked_at/{at}"] for at in range(positions)]
    by_checked = [counters[f"accepted_at/{at}"] / count for at, count in enumerate(checked) if count]
    # A step yields one token of its own, and n-gram methods draft on only some steps.
    steps = max(drafts, decoded - accepted)
    return Acceptance(drafts, counters["draft_tokens"], accepted, steps, by_position, by_checked)


def _decode_ms_per_token(records: Sequence[Record]) -> float | None:
    timed = [(r.tpot_ms, r.tokens_after_first_chunk or 0) for r in records if r.tpot_ms]
    return fmean([tpot for tpot, _ in timed], [tokens for _, tokens in timed]) if timed else None


def step_cost(data: CellData, seen: Acceptance) -> StepCost | None:
    both = [m for m in data.replies if all(r.latency_ms for r in m)]
    baseline, candidate = ([match[side] for match in both] for side in (0, 1))
    ours, theirs = _decode_ms_per_token(baseline), _decode_ms_per_token(candidate)
    if not ours or not theirs:
        return None
    cost = seen.tokens_per_step * theirs / ours
    # With the step's cost and the drafts' number held, decoding time falls as tokens per step rise.
    ttft = fmean(record.ttft_ms or 0 for record in candidate)
    decoding = fmean(record.latency_ms or 0 for record in candidate) - ttft
    available = fmean(record.latency_ms or 0 for record in baseline) - ttft
    break_even = None
    if available > 0:
        needed = max(0.0, (seen.tokens_per_step * decoding / available - 1) * seen.steps / seen.draft_tokens)
        break_even = needed if needed <= 1 else None
    alone = _decode_ms_per_token(succeeded(data.records("draft")))
    drafting = alone * seen.draft_tokens / seen.steps / ours if alone else None
    if drafting is None or drafting >= cost:  # Dearer alone than inside the engine: no usable estimate.
        return StepCost(cost, break_even, None, None)
    return StepCost(cost, break_even, drafting, cost - drafting)


def engine_mode(arm: ArmLaunch) -> tuple[str | None, bool | None]:
    """The model runner, and whether scheduling is asynchronous."""
    runner = arm.ready.log.runner if arm.ready.log else None
    return runner, (arm.config or {}).get("scheduler.async_scheduling")


def _modes(evidence: Evidence, name: str) -> set[tuple[str | None, bool | None]]:
    return set(map(engine_mode, evidence.launches_of(name)))


def mode_split(data: CellData, judge: Judge) -> ModeSplit | None:
    first, second = data.paired("baseline", "control"), data.paired("control", "candidate")
    if not first or not second:
        return None
    plain = replace(judge, alpha=ALPHA)  # Nothing stops on these, so they are looked at once.
    matched = _modes(data.evidence, "control") == _modes(data.evidence, "candidate")
    return ModeSplit(plain.interval(first, latency_speedup), plain.interval(second, latency_speedup), matched)


def cause_of_loss(evidence: Evidence, seen: Acceptance, step: StepCost) -> str:
    """A code, which the entry `cause` of report/sentences/card.toml puts in words."""
    if step.cost < seen.tokens_per_step and step.break_even_acceptance is None:
        return "first_token"
    if seen.rate < _HIGH_ACCEPTANCE:
        return "poor_and_costly" if step.break_even_acceptance is None else "poor_fit"
    # A draft has a token at least, which bounds the share where it was not counted.
    if seen.drafting_share is None and seen.draft_tokens < seen.steps / 2:
        return "few_uncounted_drafts"
    if seen.drafting_share is not None and seen.drafting_share < 0.5:
        return "few_drafts"
    return "cost" if _modes(evidence, "baseline") == _modes(evidence, "candidate") else "cost_and_mode"
