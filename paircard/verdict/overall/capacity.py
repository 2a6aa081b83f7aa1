"""The goal "capacity": the candidate must serve more on each GPU, within the plan's limits."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from paircard.evidence import Evidence, Facts, Finding, Status, Verdict, Wording, verdict_of
from paircard.figures import ARMS, Size
from paircard.plan import Cell
from paircard.verdict.cell_result import CellResult
from paircard.verdict.phrases import KEEP_THE_BASELINE, RESUME, interval_text
from paircard.verdict.reasons import is_about_speed, is_curable
from paircard.verdict.statistics import Interval

# The capacities' bounds lie this many standard deviations from their values.
_DEVIATIONS = 1.96


class CapacityJudged(Facts):
    code = "capacity"
    category = "speed"
    name: str
    # The candidate's over the baseline's, for each GPU.
    ratio: Interval
    case: Literal["ratio"] = "ratio"

    def wording(self, status: Status) -> Wording:
        ratio = self.ratio
        figure = interval_text(ratio)
        if not ratio.value:
            figure = f"at least {ratio.low:.2f}" if ratio.low else f"at most {ratio.high:.2f}"
        remedies = {
            "reject": KEEP_THE_BASELINE,
            "inconclusive": "Run again with a smaller goodput.precision and more goodput.search_seconds.",
        }
        return Wording(
            f"On {self.name!r} the candidate's capacity for each GPU is {figure} times the baseline's; "
            "the plan asks for more than 1.",
            remedies.get(status),
        )


class CapacityLacking(Facts):
    """An arm has no capacity to compare."""

    code = "capacity"
    category = "speed"
    name: str
    case: Literal["baseline", "candidate", "both", "unfinished", "unknown", "not_searched"]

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


def _capacity_findings(evidence: Evidence, sizes: Sequence[Size]) -> Iterator[Finding]:
    """One for each workload."""
    study = evidence.pair
    allowance = 0.0 if study.attached else study.criteria.launch_allowance
    limits = study.traffic.search_limits
    for workload in study.traffic.workloads_by_name:
        by_arm = {size.arm: size for size in sizes if size.workload == workload}
        if not limits or limits.search != "rate":
            yield CapacityLacking(workload, "not_searched").finding("inconclusive")
        elif by_arm.keys() != set(ARMS) or any(size.limited_by == "unfinished" for size in by_arm.values()):
            yield CapacityLacking(workload, "unfinished").finding("inconclusive")
        else:
            yield _judged(by_arm["baseline"], by_arm["candidate"], allowance)


def _judged(baseline: Size, candidate: Size, allowance: float) -> Finding:
    workload = baseline.workload
    if baseline.limited_by == candidate.limited_by == "no_load":
        return CapacityLacking(workload, "both").finding("inconclusive")
    if baseline.limited_by == "no_load" and candidate.rate.low:
        return CapacityLacking(workload, "baseline").finding("pass")
    if candidate.limited_by == "no_load" and baseline.rate.low:
        return CapacityLacking(workload, "candidate").finding("reject")
    ratio = capacity_ratio(baseline, candidate, allowance)
    if not (ratio.low or ratio.high):
        return CapacityLacking(workload, "unknown").finding("inconclusive")
    if (ratio.low or 0) > 1:
        return CapacityJudged(workload, ratio).finding("pass")
    return CapacityJudged(workload, ratio).finding(
        "reject" if (ratio.high or math.inf) < 1 else "inconclusive"
    )


def capacity_ratio(baseline: Size, candidate: Size, allowance: float) -> Interval:
    """For each GPU. The searches are independent, so their errors add in squares, with a launch's."""
    gpus = 1.0
    if baseline.gpus_per_replica and candidate.gpus_per_replica:
        gpus = baseline.gpus_per_replica / candidate.gpus_per_replica
    before = baseline.rate
    after = candidate.rate
    launch = _DEVIATIONS * allowance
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
