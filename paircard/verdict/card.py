"""card.json: the verdict on a pair, as a pure function of its evidence."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from paircard.evidence import Evidence, Finding, Verdict, verdict_of
from paircard.figures import Capacity, CellData, capacities
from paircard.plan import Cell, Criteria
from paircard.verdict.cell_result import CellResult, judge_cell
from paircard.verdict.gates.answers import AnswerCheck, answer_checks, answers_gate
from paircard.verdict.gates.resources import ArmResources, arm_resources, resource_gates
from paircard.verdict.gates.setup import Difference, differences, lone_warnings, setup_gates
from paircard.verdict.headline import gain_ranges, headline
from paircard.verdict.statistics import Looks
from paircard_loadgen import Sampling
from paircard_servers import Hardware, Pin


class Card(msgspec.Struct, frozen=True):
    verdict: Verdict
    simulated: bool
    complete: bool
    headline: str
    reasons: list[Finding]
    method: int
    created: str
    hardware: Hardware
    engine_version: str | None
    engine_args: list[str]
    placement: str | None
    target: Pin
    draft: Pin | None
    speculation: dict[str, Any]
    sampling: Sampling
    criteria: Criteria
    plan_sha256: str | None
    evidence_sha256: str
    cells: list[CellResult]
    # By workload: the concurrencies between which the gain ends.
    gain: dict[str, str]
    # The findings that hold for every cell; each cell has its own too.
    findings: list[Finding]
    answers: list[AnswerCheck]
    resources: dict[str, ArmResources]
    differences: list[Difference]
    warnings: dict[str, list[str]]
    # With [goodput]: the highest load that each arm keeps within its limits.
    capacity: list[Capacity]


@dataclass(frozen=True)
class Standing:
    """Where a study stands. The protocol asks this between rounds, and the card at the end."""

    schedule: Looks
    shared: list[Finding]
    answers: list[AnswerCheck]
    resources: dict[str, ArmResources]
    cells: list[CellResult]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        plan, shared = evidence.plan, list(evidence.header.checks)
        schedule = Looks.of(plan, evidence.header.placement)
        if verdict_of(shared) == "reject":
            return cls(schedule, shared, [], {}, [])
        answers, resources = answer_checks(evidence), arm_resources(evidence)
        shared += [*setup_gates(evidence), *resource_gates(plan.criteria, resources)]
        if evidence.whole("timed"):
            shared.append(answers_gate(evidence, answers))
        cells = [judge_cell(CellData(evidence, cell), schedule, shared, answers) for cell in plan.cells]
        return cls(schedule, shared, answers, resources, cells)

    @property
    def open_cells(self) -> list[Cell]:
        return [Cell.of(cell) for cell in self.cells if cell.wants_more(self.schedule, self.shared)]


def make_card(evidence: Evidence, evidence_sha256: str) -> Card:
    header, plan, standing = evidence.header, evidence.plan, Standing.of(evidence)
    cells, unfinished = standing.cells, _unfinished(evidence, standing)
    if unfinished and unfinished.blocks:
        cells = [msgspec.structs.replace(cell, verdict="inconclusive") for cell in cells]
        verdict: Verdict = "inconclusive"
        reasons = [unfinished]
    else:
        verdict, reasons = _decide(standing)
        reasons += [unfinished] if unfinished else []
    measured = not (unfinished and unfinished.blocks)
    versions = [arm.ready.engine_version for arm in evidence.launches_of("candidate")]
    return Card(
        verdict=verdict,
        simulated=evidence.simulated,
        complete=unfinished is None,
        headline=headline(cells, standing.shared)
        if measured
        else "The run did not finish, so there is no verdict.",
        reasons=reasons,
        method=header.method,
        created=header.created,
        hardware=evidence.hardware,
        engine_version=versions[0] if versions else header.installed_version,
        engine_args=[] if plan.attached else plan.engine.args,
        placement=header.placement,
        target=header.pins.get("target", Pin(plan.target.model)),
        draft=header.pins.get("draft"),
        speculation=plan.speculation,
        sampling=plan.sampling,
        criteria=plan.criteria,
        plan_sha256=header.plan_sha256,
        evidence_sha256=evidence_sha256,
        cells=cells,
        gain=gain_ranges(cells, standing.shared) if measured else {},
        findings=standing.shared,
        answers=standing.answers,
        resources=standing.resources,
        differences=differences(evidence),
        warnings=lone_warnings(evidence),
        capacity=capacities(evidence),
    )


def _decide(standing: Standing) -> tuple[Verdict, list[Finding]]:
    decisive = [cell for cell in standing.cells if cell.decisive]
    verdicts = {cell.verdict for cell in decisive} or {"reject"}  # No cells: the checks stopped the run.
    if verdicts == {"accept"}:
        return "accept", [Finding("pass", "accepted", "Every decisive cell passed every gate and criterion.")]
    verdict: Verdict = "reject" if "reject" in verdicts else "inconclusive"
    own = [finding for cell in decisive if cell.verdict == verdict for finding in cell.findings]
    return verdict, [finding for finding in (*standing.shared, *own) if finding.status == verdict]


def _unfinished(evidence: Evidence, standing: Standing) -> Finding | None:
    if not standing.open_cells:
        return None
    stopped, resume = evidence.stopped, "Continue with --resume."
    rounds, minimum = min(cell.rounds for cell in standing.cells), standing.schedule.minimum
    if stopped and stopped.outcome == "budget":
        if rounds >= minimum:
            return Finding(
                "note", "time_budget", "The time budget ended while some cells were unclear.", resume
            )
        message = f"The time budget ended after {rounds} of at least {minimum} rounds."
        return Finding("inconclusive", "time_budget", message, resume)
    if stopped and stopped.outcome == "failed":
        code = "not_measured" if evidence.records else "not_started"
        return Finding(
            "inconclusive", code, str(stopped.message), "This says nothing about the pair's speed."
        )
    return Finding("inconclusive", "interrupted", f"The run was stopped after {rounds} whole rounds.", resume)
