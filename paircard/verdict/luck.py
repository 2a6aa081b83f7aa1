"""A control variate that takes the prompts' luck out of a small cell's latency.

A request decodes for its number of steps times the time of a step. The time is the machine's, and rounds
tell how it varies. The number is the prompt's, and single requests tell how it varies, which gives many more
degrees of freedom. The heavy load has played the same prompts among hundreds, so it also tells how lucky
they were. docs/method.md has the formulas.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from paircard.evidence import Facts, Status, Wording
from paircard.figures import CellData, Paired, Ratio, RoundFigures, pooled
from paircard.verdict.statistics import Estimate

_Vector = NDArray[np.float64]
# A slope from fewer degrees of freedom than this would add more noise than it takes out.
_FEWEST_DF = 4
# Two requests of a round may have the same luck by chance, and then their steps have nothing to explain.
_FEWEST_DIFFERENCES = 3
# A rebuilt latency keeps this share of the measured one, so that it has a logarithm.
_LEAST_SHARE = 0.01
_NUDGE = 1.001


class LuckRemoved(Facts):
    code = "prompt_luck"
    requests: int
    # The latency speed-up on those very requests.
    as_played: float

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The latencies are those of the workload's usual prompts, which its heavy load shows. On its "
            f"own {self.requests} prompts the speed-up was {self.as_played:.2f}."
        )


class _Cell(NamedTuple):
    """A small cell's requests, by what each adds to the logarithm of its speed-up."""

    # For each arm: the usual time of a step, and the mean latency.
    step_ms: _Vector
    latency_ms: _Vector
    # For each request and arm: its steps, and how many more than usual its prompt took under the heavy load.
    steps: _Vector
    excess: _Vector

    @classmethod
    def of(cls, rounds: Sequence[Paired]) -> Self | None:
        """None if the requests of one round differ in time in a way that their steps do not explain."""
        work = [paired.work for paired in rounds if paired.work]
        if len(work) < 2:
            return None
        steps, decoding_ms, excess = map(np.concatenate, zip(*work, strict=True))
        decoded = steps.min(axis=1) > 0
        if not decoded.any():
            return None
        step_ms = np.median(decoding_ms[decoded] / steps[decoded], axis=0)  # A stall does not move it.
        cell = cls(step_ms, np.array([arm.latency_ms for arm in _pooled_arms(rounds)]), steps, excess)
        # Only differences within rounds make this choice, so it cannot favour an outcome.
        measured = np.concatenate([_centred(each.decoding_ms @ cell.per_ms) for each in work])
        explained = np.concatenate([_centred(each.steps @ cell.weights) for each in work])
        can_tell = len(steps) - len(work) >= _FEWEST_DIFFERENCES
        return None if can_tell and np.sum((measured - explained) ** 2) >= np.sum(measured**2) else cell

    def at_usual_latency(self, slope: float) -> Self:
        """An error is a share of the latency that is reported, which is not that of its own few prompts."""
        usual_ms = self.latency_ms - slope * self.step_ms * self.excess.mean(axis=0)
        return self._replace(latency_ms=np.maximum(usual_ms, _LEAST_SHARE * self.latency_ms))

    @property
    def per_ms(self) -> _Vector:
        return np.array([1, -1], np.float64) / self.latency_ms

    @property
    def weights(self) -> _Vector:
        """For each arm: what one step of every request adds."""
        return self.step_ms * self.per_ms


def _luck_and_covariate(cells: Sequence[_Cell]) -> tuple[_Vector, _Vector]:
    """For each request, less its cell's mean: by its own steps, and by its prompt's under the heavy load."""
    return (
        np.concatenate([_centred(cell.steps @ cell.weights) for cell in cells]),
        np.concatenate([_centred(cell.excess @ cell.weights) for cell in cells]),
    )


@dataclass(frozen=True)
class PromptLuck:
    step_ms: _Vector
    weights: _Vector
    # How much of a prompt's luck under the heavy load it also has under a light one, from 0 to 1.
    slope: float
    # Of all the workload's small cells: the variance that the slope leaves in one request, the degrees of
    # freedom of that, and the variance of the slope itself.
    variance: float
    df: int
    slope_variance: float
    # The standard error that the heavy load's mean brings with it.
    reference_error: float
    # What its stalls would add to the variance of one request here. A small cell may have met none, by luck.
    stall_variance: float
    # With one request at a time, the throughput is the inverse of the latency.
    single_slot: bool

    @classmethod
    def of(cls, data: CellData) -> Self | None:
        """None where the cell is judged as it was measured."""
        reference = data.reference
        own = _Cell.of(data.rounds) if reference else None
        if not (own and reference):
            return None
        cells = [own, *filter(None, (_Cell.of(other.rounds) for other in data.other_small_cells))]
        luck, covariate = _luck_and_covariate(cells)
        df = len(luck) - len(cells) - 1
        if df < _FEWEST_DF:
            return None
        spread = float(covariate @ covariate)
        slope = float(np.clip(luck @ covariate / spread, 0, 1)) if spread else 0.0
        own, *others = (cell.at_usual_latency(slope) for cell in cells)
        luck, covariate = _luck_and_covariate([own, *others])
        variance = float(np.sum((luck - slope * covariate) ** 2) / df)
        heavy = reference.excess @ own.weights
        heavy_size = reference.effective_size({pair[0].request for pair in data.replies})
        return cls(
            step_ms=own.step_ms,
            weights=own.weights,
            slope=slope,
            variance=variance,
            df=df,
            slope_variance=min(variance / spread, 1 / 4) if slope else 0.0,
            reference_error=slope * float(heavy.std()) / math.sqrt(heavy_size),
            stall_variance=float(reference.stall_variances @ own.per_ms**2),
            single_slot=data.cell.concurrency == 1,
        )

    def removed_from(self, rounds: Sequence[Paired]) -> list[Paired]:
        """The rounds as if each had had the usual number of steps. A stall stays in its round, whole."""
        work = [paired.work for paired in rounds if paired.work]
        usual = np.concatenate([each.steps - self.slope * each.excess for each in work]).mean(axis=0)
        rebuilt = []
        for paired, each in zip(rounds, work, strict=True):
            baseline_ms, candidate_ms = self.step_ms * (usual - each.steps.mean(axis=0))
            baseline = self._slower(paired.baseline, float(baseline_ms))
            candidate = self._slower(paired.candidate, float(candidate_ms))
            rebuilt.append(paired._replace(baseline=baseline, candidate=candidate))
        return rebuilt

    def with_error(self, estimate: Estimate, rounds: Sequence[Paired], ratio: Ratio) -> Estimate:
        """Adds what the rebuilt rounds no longer show: the error of the usual number of steps."""
        if len(rounds) < 2:
            return estimate
        work = [paired.work for paired in rounds if paired.work]
        by_round = [(each.steps - self.slope * each.excess) @ self.weights for each in work]
        residuals = np.concatenate(by_round)
        expected = max(self.variance, float(residuals.var(ddof=1))) / len(residuals)
        # The requests of a round may share their luck. Then the rounds differ by more than is expected, and
        # the requests lend fewer degrees of freedom. So do the other cells, if this one's differ more.
        seen = float(np.var([each.mean() for each in by_round], ddof=1)) / len(rounds)
        variance = max(expected, seen)
        agreement = self.variance / len(residuals) / variance if variance else 1.0
        rounds_df = len(rounds) - 1
        own_df = rounds_df + (len(residuals) - len(rounds)) * (expected / variance if variance else 1.0) ** 2
        shift = float(np.concatenate([each.excess for each in work]).mean(axis=0) @ self.weights)
        variance += self.slope_variance * shift**2 + self.stall_variance / len(residuals)
        share = self._share_of_latency(rounds, ratio)
        return replace(
            estimate,
            luck=share * math.sqrt(variance * estimate.units),
            luck_df=math.floor(max(own_df, self.df * agreement**2)),
            allowance=math.hypot(estimate.allowance, share * self.reference_error),
        )

    def _share_of_latency(self, rounds: Sequence[Paired], ratio: Ratio) -> float:
        """The ratio's elasticity in the candidate's latency: 1 for the speed-up, and 0 for the TTFT."""
        baseline, candidate = _pooled_arms(rounds)
        nudged = self._slower(candidate, candidate.latency_ms * (_NUDGE - 1))
        return abs(math.log(ratio(baseline, nudged) / ratio(baseline, candidate), _NUDGE))

    def _slower(self, figures: RoundFigures, by_ms: float) -> RoundFigures:
        factor = max(_LEAST_SHARE, 1 + by_ms / figures.latency_ms)
        figures = figures._replace(latency_ms=figures.latency_ms * factor)
        if not self.single_slot:
            return figures
        return figures._replace(throughput=figures.throughput / factor, seconds=figures.seconds * factor)


def _pooled_arms(rounds: Sequence[Paired]) -> tuple[RoundFigures, RoundFigures]:
    return pooled([paired.baseline for paired in rounds]), pooled([paired.candidate for paired in rounds])


def _centred(values: _Vector) -> _Vector:
    return values - fmean(values)
