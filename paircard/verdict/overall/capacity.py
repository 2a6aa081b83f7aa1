"""What two capacities decide. Under the goal "capacity" the candidate must serve more on each GPU."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from paircard.evidence import Evidence, Facts, Finding, Status, Verdict, Wording, verdict_of
from paircard.figures import ARMS, DEVIATIONS, Size
from paircard.plan import Cell
from paircard.verdict.cell_result import CellResult
from paircard.verdict.phrases import KEEP_THE_BASELINE, RESUME, interval_text
from paircard.verdict.reasons import is_about_speed, is_curable
from paircard.verdict.statistics import Interval


def _ratio_text(ratio: Interval) -> str:
    if ratio.value:
        return interval_text(ratio)
    return f"at least {ratio.low:.2f}" if ratio.low else f"at most {ratio.high:.2f}"


def _observation(workload: str, ratio: Interval) -> str:
    return (
        f"On {workload!r} the candidate's capacity for each GPU is {_ratio_text(ratio)} times the baseline's"
    )


class CapacityJudged(Facts):
    code = "capacity"
    category = "speed"
    name: str
    # The candidate's over the baseline's, for each GPU.
    ratio: Interval
    noisy_host: bool = False
    case: Literal["ratio"] = "ratio"

    def wording(self, status: Status) -> Wording:
        remedies = {
            "reject": KEEP_THE_BASELINE,
            "inconclusive": "Run again on a quieter host: this one's speed wandered."
            if self.noisy_host
            else "Run again with a smaller goodput.precision and more goodput.search_seconds.",
        }
        return Wording(
            f"{_observation(self.name, self.ratio)}; the plan asks for more than 1.",
            remedies.get(status),
        )


class CapacityFell(Facts):
    """Beyond the tolerance of the goal "no-worse"."""

    code = "capacity"
    category = "speed"
    name: str
    ratio: Interval
    least: float
    case: Literal["fell"] = "fell"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{_observation(self.name, self.ratio)}; the plan asks for at least {self.least:.3g}.",
            KEEP_THE_BASELINE,
        )


class FleetLarger(Facts):
    """Each GPU serves more, but the demand does not fill the candidate's larger replicas."""

    code = "capacity"
    category = "speed"
    name: str
    # In GPUs: the most that the baseline may need, and the fewest for the candidate.
    baseline: int
    candidate: int
    case: Literal["fleet"] = "fleet"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"On {self.name!r} your demand does not fill the candidate's larger replicas: it takes at least "
            f"{self.candidate} GPUs instead of at most {self.baseline}.",
            KEEP_THE_BASELINE,
        )


class CapacityLacking(Facts):
    """An arm has no capacity to compare."""

    code = "capacity"
    category = "speed"
    name: str
    case: Literal[
        "baseline", "candidate", "both", "unfinished", "unknown", "search_max", "not_searched", "gpus"
    ]

    def wording(self, status: Status) -> Wording:
        match self.case:
            case "baseline":
                return Wording(f"On {self.name!r} only the candidate can meet the limits.")
            case "candidate":
                return Wording(f"On {self.name!r} only the baseline can meet the limits.", KEEP_THE_BASELINE)
            case "both":
                return Wording(
                    f"On {self.name!r} neither arm can meet the limits.", "Loosen those in [goodput]."
                )
            case "unfinished":
                return Wording(f"On {self.name!r} the search for the capacities did not finish.", RESUME)
            case "unknown":
                return Wording(
                    f"On {self.name!r} the search did not bound both capacities.",
                    "The card's section on capacity says why, for each arm.",
                )
            case "search_max":
                return Wording(
                    f"On {self.name!r} the search was not allowed to go high enough to part the arms.",
                    "Run again with a higher goodput.search_max.",
                )
            case "gpus":
                return Wording(
                    f"On {self.name!r} one arm uses several GPUs, and the other's number is unknown.",
                    "Run again with --gpus.",
                )
            case "not_searched":
                return Wording(
                    f"On {self.name!r} no capacity was searched for.",
                    'Run again with limits in [goodput], and criteria.goal = "capacity".',
                )


def by_capacity(
    evidence: Evidence, shared: Sequence[Finding], cells: Sequence[CellResult], sizes: Sequence[Size]
) -> tuple[Verdict, list[Finding]]:
    """The verdict and its reasons. Gates come first: a spoiled measurement cannot reject either."""
    findings = [*(finding for finding in shared if finding.blocks), *_faults(evidence, cells)]
    findings = findings or list(_capacity_findings(evidence, sizes))
    verdict = verdict_of(findings)
    return verdict, [finding for finding in findings if verdict in (finding.status, "accept")]


def capacity_losses(evidence: Evidence, sizes: Sequence[Size]) -> list[Finding]:
    """Under the other goals: the capacities that rule out a candidate whose cells have passed."""
    tolerance = evidence.pair.criteria.tolerance
    losses: list[Facts] = []
    for workload in _decisive_workloads(evidence):
        by_arm = {size.arm: size for size in sizes if size.workload == workload}
        if by_arm.keys() != set(ARMS):
            continue
        baseline, candidate = (by_arm[arm] for arm in ARMS)
        ratio = capacity_ratio(baseline, candidate, _allowance(evidence))
        # More GPUs a replica are a change that the plan states, so the whole replica must serve less too.
        most = (ratio.high or math.inf) / min(1, _gpu_ratio(baseline, candidate))
        if candidate.limited_by == "no_load" and baseline.rate.low:
            losses.append(CapacityLacking(workload, "candidate"))
        elif tolerance and most < 1 - tolerance:
            losses.append(CapacityFell(workload, ratio, 1 - tolerance))
    return [loss.finding("reject") for loss in losses]


def _decisive_workloads(evidence: Evidence) -> list[str]:
    traffic = evidence.pair.traffic
    return list(dict.fromkeys(cell.workload for cell in traffic.cells if traffic.is_decisive(cell)))


def _allowance(evidence: Evidence) -> float:
    return 0.0 if evidence.pair.attached else evidence.pair.criteria.launch_allowance


def _capacity_findings(evidence: Evidence, sizes: Sequence[Size]) -> Iterator[Finding]:
    """One for each workload."""
    limits = evidence.pair.traffic.search_limits
    for workload in _decisive_workloads(evidence):
        by_arm = {size.arm: size for size in sizes if size.workload == workload}
        if not limits or limits.search != "rate":
            yield CapacityLacking(workload, "not_searched").finding("inconclusive")
        elif by_arm.keys() != set(ARMS) or any(size.limited_by == "unfinished" for size in by_arm.values()):
            yield CapacityLacking(workload, "unfinished").finding("inconclusive")
        else:
            yield _judged(by_arm["baseline"], by_arm["candidate"], _allowance(evidence))


def _judged(baseline: Size, candidate: Size, allowance: float) -> Finding:
    workload = baseline.workload
    if baseline.limited_by == candidate.limited_by == "no_load":
        return CapacityLacking(workload, "both").finding("inconclusive")
    if baseline.limited_by == "no_load" and candidate.rate.low:
        return CapacityLacking(workload, "baseline").finding("pass")
    if candidate.limited_by == "no_load" and baseline.rate.low:
        return CapacityLacking(workload, "candidate").finding("reject")
    gpus = [size.gpus_per_replica or 0 for size in (baseline, candidate)]
    if min(gpus) == 0 and max(gpus) > 1:
        return CapacityLacking(workload, "gpus").finding("inconclusive")
    ratio = capacity_ratio(baseline, candidate, allowance)
    if (ratio.low or 0) > 1:
        before = (baseline.most_replicas or 0) * gpus[0]
        after = (candidate.fewest_replicas or 0) * gpus[1]
        if after > before > 0:
            return FleetLarger(workload, before, after).finding("reject")
        return CapacityJudged(workload, ratio).finding("pass")
    if (ratio.high or math.inf) < 1:
        return CapacityJudged(workload, ratio).finding("reject")
    if "search_max" in (baseline.limited_by, candidate.limited_by):
        return CapacityLacking(workload, "search_max").finding("inconclusive")
    if not (ratio.low or ratio.high):
        return CapacityLacking(workload, "unknown").finding("inconclusive")
    noisy_host = baseline.has_noisy_host or candidate.has_noisy_host
    return CapacityJudged(workload, ratio, noisy_host).finding("inconclusive")


def _gpu_ratio(baseline: Size, candidate: Size) -> float:
    """The GPUs of the baseline's replica over the candidate's, or 1 if either is unknown."""
    before, after = baseline.gpus_per_replica, candidate.gpus_per_replica
    return before / after if before and after else 1.0


def capacity_ratio(baseline: Size, candidate: Size, allowance: float) -> Interval:
    """For each GPU. The searches' errors add in squares, with a launch's.

    `allowance` is one on speed, which moves each capacity by its sensitivity.
    """
    gpus = _gpu_ratio(baseline, candidate)
    before = baseline.rate
    after = candidate.rate
    launch = DEVIATIONS * allowance * math.hypot(baseline.sensitivity, candidate.sensitivity) / math.sqrt(2)
    if before.value and before.low and before.high and after.value and after.low and after.high:
        value = gpus * after.value / before.value
        below = math.hypot(math.log(after.value / after.low), math.log(before.high / before.value), launch)
        above = math.hypot(math.log(after.high / after.value), math.log(before.value / before.low), launch)
        return Interval(value, value * math.exp(-below), value * math.exp(above))
    return Interval(
        low=gpus * after.low / before.high * math.exp(-launch) if after.low and before.high else None,
        high=gpus * after.high / before.low * math.exp(launch) if after.high and before.low else None,
    )


def _faults(evidence: Evidence, cells: Sequence[CellResult]) -> Iterator[Finding]:
    """What the cells show of a wrong or spoiled measurement. Their speed, and doubts of it, do not count."""
    study = evidence.pair
    for cell in cells:
        is_planned = cell.decisive and Cell.of(cell) in study.traffic.cells
        for finding in cell.findings:
            spoils = finding.status == "inconclusive" and is_planned and not is_curable(finding)
            if not is_about_speed(finding) and (finding.status == "reject" or spoils):
                yield finding
