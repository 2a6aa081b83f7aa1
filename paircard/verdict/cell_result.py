"""One cell's verdict and figures."""

from collections.abc import Sequence

import msgspec

from paircard.evidence import Finding, Verdict, finding_of, verdict_of
from paircard.figures import (
    ARMS,
    CellData,
    latency_speedup,
    length_ratio,
    pooled,
    throughput_ratio,
    ttft_ratio,
)
from paircard.verdict import diagnosis
from paircard.verdict.gates.answers import Divergence, divergence
from paircard.verdict.gates.resources import joules_per_token
from paircard.verdict.gates.stalls import missable_stall_share
from paircard.verdict.gates.steadiness import overload_finding
from paircard.verdict.kinds import ByKind, KindResult
from paircard.verdict.reasons import is_curable
from paircard.verdict.rules import CELL_GATES
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import Interval, Looks

# Bounds this many times apart cannot show that a figure lies near its limit.
_WIDE = 1.3


class CellResult(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    decisive: bool
    verdict: Verdict
    rounds: int
    launches: int
    # Of each bound of the intervals, one-sided.
    confidence: float
    more_rounds: int | None
    latency_speedup: Interval
    ttft_ratio: Interval
    throughput_ratio: Interval
    length_ratio: float | None
    # By arm, as the ratios have them: the mean latency, and the mean of the rounds' median TTFT.
    latency_ms: dict[str, float]
    ttft_ms: dict[str, float]
    # A stall that hits fewer requests than this share may not have shown in the cell.
    missable_stall_share: float | None
    acceptance_rate: float | None
    acceptance_by_position: list[float] | None
    tokens_per_step: float | None
    drafting_step_share: float | None
    step: diagnosis.StepCost | None
    mode_split: diagnosis.ModeSplit | None
    # Why it misses the planned speed-up, as a code; and the whole diagnosis in words.
    cause: str | None
    diagnosis: str
    joules_per_token: dict[str, float | None]
    answers: Divergence
    kinds: list[KindResult]
    findings: list[Finding]
    # Whether its kinds are the user's own: the parts of a mix, or a file's.
    mixed: bool = False
    # Its place in a list of prompt lengths, as the plan has it.
    prompt_tokens: int | None = None
    # Whether its requests sampled. The candidate's latency is then scaled to the baseline's lengths.
    sampled: bool = False

    def wants_more(self, looks: Looks, shared: Sequence[Finding]) -> bool:
        found = {finding.code: finding.facts for finding in self.findings}
        if (seen := found.get("overloaded")) and {seen[arm] for arm in ARMS} <= {0, self.rounds}:
            return False  # Every round has said the same, and an overloaded one takes long.
        if not looks.may_stop(self.rounds):
            return True
        if self.verdict == "accept":
            return self.rounds < looks.maximum and "few_requests" in found
        blocking = [finding for finding in (*shared, *self.findings) if finding.blocks]
        if "too_near" in found and all(finding.code == "undecided" for finding in blocking):
            return False
        curable = all(map(is_curable, blocking))
        return self.rounds < looks.maximum and self.verdict == "inconclusive" and curable


def judge_cell(data: CellData, looks: Looks, shared: Sequence[Finding]) -> CellResult:
    """`shared` are the findings that hold for every cell."""
    evidence, rounds, played = data.evidence, data.rounds, len(data.plays("candidate"))
    judge = Judge.of(data, looks, [one.place.round for one in data.plays("candidate")])
    if overload := overload_finding(data):
        rounds = []
    gates = [finding for gate in CELL_GATES for finding in gate(data, judge)] if played else []
    kinds, workload = ByKind(data), evidence.pair.traffic.workload_named(data.cell.workload)
    speed = [overload] if overload else [*judge.findings(rounds), *kinds.floor_findings(judge)]
    verdict = verdict_of([*shared, *gates])
    if verdict == "accept":  # Gates come before speed: a spoiled measurement cannot reject either.
        verdict = verdict_of(speed)
    more = judge.more_rounds(rounds) if len(rounds) > 1 and verdict_of(speed) == "inconclusive" else None
    findings = [_located(finding, data, more) for finding in (*gates, *speed)]
    seen = diagnosis.acceptance(data)
    step, split = (
        diagnosis.step_cost(data, seen) if seen and not overload else None,
        diagnosis.mode_split(data, judge),
    )
    speedup = judge.interval(rounds, latency_speedup)
    missed = speedup.value is not None and speedup.value < judge.criteria.min_latency_speedup
    cause = diagnosis.cause_of_loss(evidence, seen, step) if seen and step and missed else None
    codes = {finding.code for finding in gates}
    if "cache_hits_lost" in codes and verdict == "reject" == verdict_of(speed):
        cause = "cache_hits_lost"
    sides = {arm: pooled([getattr(paired, arm) for paired in rounds]) for arm in ARMS if rounds}
    return CellResult(
        **data.cell._asdict(),
        decisive=evidence.pair.traffic.is_decisive(data.cell),
        verdict=verdict,
        rounds=played,
        launches=len({paired.launch for paired in rounds}),
        confidence=1 - judge.alpha,
        more_rounds=more,
        latency_speedup=speedup,
        ttft_ratio=judge.interval(rounds, ttft_ratio),
        throughput_ratio=judge.interval(rounds, throughput_ratio),
        length_ratio=judge.interval(data.rounds_as_measured, length_ratio).value,
        latency_ms={arm: figures.latency_ms for arm, figures in sides.items()},
        ttft_ms={arm: figures.ttft_ms for arm, figures in sides.items()},
        missable_stall_share=missable_stall_share(len(data.replies)),
        acceptance_rate=seen.rate if seen else None,
        acceptance_by_position=(seen.by_checked_position or seen.by_position) if seen else None,
        tokens_per_step=seen.tokens_per_step if seen else None,
        drafting_step_share=seen.drafting_share if seen else None,
        step=step,
        mode_split=split,
        cause="none_accepted" if "acceptance_zero" in codes else cause,
        diagnosis="",
        joules_per_token={arm: joules_per_token(evidence, data.plays(arm)) for arm in ARMS},
        answers=divergence(data.replies),
        kinds=kinds.results(judge),
        findings=findings,
        mixed=bool(workload.weight or workload.file) and len(kinds.replies) > 1,
        prompt_tokens=workload.length if isinstance(workload.prompt_tokens, list) else None,
        sampled=data.lengths_vary,
    )


def _located(finding: Finding, data: CellData, more: int | None) -> Finding:
    if finding.code == "undecided" and "case" not in finding.facts:
        seen = finding.facts["criterion"]
        shown = seen["criterion"] if seen["case"] == "corrected" else seen
        case = "more" if more else "noisy" if _is_wide(shown["figure"]) else "near"
        finding = finding_of("inconclusive", "undecided", **finding.facts, case=case, more=more)
    return msgspec.structs.replace(finding, **data.cell._asdict())


def _is_wide(interval: Interval) -> bool:
    return not (interval.low and interval.high) or interval.high > _WIDE * interval.low
