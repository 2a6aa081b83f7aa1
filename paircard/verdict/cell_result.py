"""One cell's verdict and figures."""

from collections.abc import Sequence
from dataclasses import replace

import msgspec

from paircard.evidence import Finding, Verdict, verdict_of
from paircard.figures import (
    ARMS,
    CellData,
    Paired,
    latency_speedup,
    length_ratio,
    pooled,
    throughput_ratio,
    ttft_ratio,
)
from paircard.verdict import diagnosis
from paircard.verdict.criteria import Undecided
from paircard.verdict.gates.answers import Divergence, divergence
from paircard.verdict.gates.cache import CacheHitsLost
from paircard.verdict.gates.drafts import NoneAccepted
from paircard.verdict.gates.futility import TooNear
from paircard.verdict.gates.resources import joules_per_token
from paircard.verdict.gates.stalls import FewRequests, missable_stall_share
from paircard.verdict.gates.steadiness import ArmOverloaded, overload_finding
from paircard.verdict.kinds import ByKind, KindResult
from paircard.verdict.luck import LuckRemoved
from paircard.verdict.reasons import is_about_speed, is_curable
from paircard.verdict.rules import CELL_GATES
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import InterimAnalyses, Interval


class CellResult(msgspec.Struct, frozen=True):
    workload: str
    concurrency: int | None
    rate: float | None
    decisive: bool
    verdict: Verdict
    rounds: int
    launches: int
    # The one-sided confidence level of each bound of the intervals.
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
    # Why it misses the planned speed-up.
    cause: diagnosis.Cause | None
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
    # The fields on acceptance above are the candidate's. A baseline that speculates has them here.
    baseline_drafts: diagnosis.Drafting | None = None
    # Only where the arms use different numbers of GPUs.
    throughput_per_gpu_ratio: Interval | None = None

    def has(self, code: str) -> bool:
        """Whether one of the cell's own findings has this reason code."""
        return any(finding.code == code for finding in self.findings)

    @property
    def has_fault(self) -> bool:
        """Whether a gate rejects it, as opposed to a criterion on speed."""
        return any(finding.status == "reject" and not is_about_speed(finding) for finding in self.findings)

    def wants_more(self, analyses: InterimAnalyses, shared: Sequence[Finding]) -> bool:
        """Whether the cell should play another round. `shared` are the findings that hold for every cell."""
        if any(overloaded.every_round_agrees for overloaded in ArmOverloaded.among(self.findings)):
            return False  # Another round would say the same, and an overloaded one takes long.
        # A win between two looks is that of the earlier look, so it need not wait for the next.
        has_won = self.verdict == "accept" and self.rounds > analyses.minimum and not analyses.per_launch
        if not (has_won or analyses.may_stop(self.rounds)):
            return True
        if self.rounds >= analyses.maximum or self.verdict == "reject":
            return False
        if self.verdict == "accept":
            return self.has(FewRequests.code)
        blocking = [finding for finding in (*shared, *self.findings) if finding.blocks]
        if self.has(TooNear.code) and all(finding.code == Undecided.code for finding in blocking):
            return False
        return all(map(is_curable, blocking))


def judge_cell(data: CellData, analyses: InterimAnalyses, shared: Sequence[Finding]) -> CellResult:
    """`shared` are the findings that hold for every cell."""
    evidence = data.evidence
    round_numbers = [played.place.round for played in data.plays("candidate")]
    judge = Judge.of(data, analyses, round_numbers)
    gates = [finding for gate in CELL_GATES for finding in gate(data, judge)] if round_numbers else []
    kinds = ByKind(data)
    overload = overload_finding(data)
    rounds = [] if overload else data.rounds
    speed, more_rounds = ([overload], None) if overload else _judge_speed(judge, rounds, kinds)
    verdict = verdict_of([*shared, *gates])
    if verdict == "accept":  # Gates come before speed: a spoiled measurement cannot reject either.
        verdict = verdict_of(speed)

    acceptance = diagnosis.acceptance(data)
    drafts = diagnosis.Drafting.of(acceptance) if acceptance else None
    baseline_acceptance = diagnosis.acceptance(data, "baseline")
    step = diagnosis.step_cost(data, acceptance) if acceptance and not overload else None
    speedup = judge.interval(rounds, latency_speedup)
    misses_speedup = speedup.value is not None and speedup.value < judge.criteria.min_latency_speedup
    cause: diagnosis.Cause | None = None
    if NoneAccepted.among(gates):
        cause = "none_accepted"
    elif CacheHitsLost.among(gates) and verdict == verdict_of(speed) == "reject":
        cause = "cache_hits_lost"
    elif acceptance and step and misses_speedup:
        cause = diagnosis.cause_of_loss(data, acceptance, step)

    judged = judge.without_luck(rounds)
    by_arm = {arm: pooled([getattr(paired, arm) for paired in judged]) for arm in ARMS if rounds}
    if judge.luck and (as_played := replace(judge, luck=None).interval(rounds, latency_speedup).value):
        gates.append(LuckRemoved(len(data.replies), as_played).finding("note"))
    workload = evidence.pair.traffic.workload_named(data.cell.workload)
    place = data.cell._asdict()
    return CellResult(
        **place,
        decisive=evidence.pair.traffic.is_decisive(data.cell),
        verdict=verdict,
        rounds=len(round_numbers),
        launches=len({paired.launch for paired in rounds}),
        confidence=1 - judge.alpha,
        more_rounds=more_rounds,
        latency_speedup=speedup,
        ttft_ratio=judge.interval(rounds, ttft_ratio),
        throughput_ratio=judge.interval(rounds, throughput_ratio),
        throughput_per_gpu_ratio=_throughput_per_gpu(data, judge, rounds),
        length_ratio=judge.interval(data.rounds_as_measured, length_ratio).value,
        latency_ms={arm: figures.latency_ms for arm, figures in by_arm.items()},
        ttft_ms={arm: figures.ttft_ms for arm, figures in by_arm.items()},
        missable_stall_share=missable_stall_share(len(data.replies)) if data.replies else None,
        acceptance_rate=drafts.acceptance_rate if drafts else None,
        acceptance_by_position=drafts.acceptance_by_position if drafts else None,
        tokens_per_step=drafts.tokens_per_step if drafts else None,
        drafting_step_share=drafts.drafting_step_share if drafts else None,
        baseline_drafts=diagnosis.Drafting.of(baseline_acceptance) if baseline_acceptance else None,
        step=step,
        mode_split=diagnosis.mode_split(data, judge),
        cause=cause,
        joules_per_token={arm: joules_per_token(evidence, data.plays(arm)) for arm in ARMS},
        answers=divergence(data.replies),
        kinds=kinds.results(judge),
        findings=[msgspec.structs.replace(finding, **place) for finding in (*gates, *speed)],
        mixed=bool(workload.weight or workload.has_rows) and len(kinds.candidate_replies) > 1,
        prompt_tokens=workload.length if isinstance(workload.prompt_tokens, list) else None,
        sampled=data.lengths_vary,
    )


def _throughput_per_gpu(data: CellData, judge: Judge, rounds: Sequence[Paired]) -> Interval | None:
    before, after = map(data.evidence.gpus_of, ARMS)
    if not before or not after or before == after:
        return None
    return judge.interval(rounds, lambda *arms: throughput_ratio(*arms) * before / after)


def _judge_speed(judge: Judge, rounds: Sequence[Paired], kinds: ByKind) -> tuple[list[Finding], int | None]:
    """The findings on every criterion, and about how many more rounds would decide an undecided cell."""
    floors = kinds.floor_findings(judge)
    verdicts = {judge.verdict(rounds), verdict_of(floors)}
    is_undecided = "inconclusive" in verdicts and "reject" not in verdicts
    more_rounds = judge.more_rounds(rounds) if is_undecided and len(rounds) > 1 else None
    return [*judge.findings(rounds, more_rounds), *floors], more_rounds
