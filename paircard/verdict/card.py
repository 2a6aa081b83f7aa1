"""card.json: the verdict on a pair, as a pure function of its evidence."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec

from paircard.evidence import METHOD, Evidence, Finding, Rejudged, Verdict, finding_of, verdict_of
from paircard.figures import Capacity, CellData, capacities
from paircard.plan import Cell, Criteria
from paircard.verdict.cell_result import CellResult, judge_cell
from paircard.verdict.differences import Difference, differences
from paircard.verdict.gates.answers import AnswerCheck, answer_checks
from paircard.verdict.gates.resources import ArmResources, arm_resources
from paircard.verdict.gates.setup import lone_warnings
from paircard.verdict.rules import PAIR_GATES
from paircard.verdict.statistics import Looks
from paircard.verdict.switching import SwitchPoint, deploy_command, switch_point
from paircard_loadgen import Sampling, without_secrets
from paircard_servers import Hardware, Pin


class Card(msgspec.Struct, frozen=True):
    verdict: Verdict
    simulated: bool
    complete: bool
    # What to do, with the gain and its price; and what to add to one's own serving command.
    advice: str
    deploy_command: str | None
    headline: str
    reasons: list[Finding]
    method: int
    # An older one if this card came from `rejudge`.
    measured_by_method: int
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
    # False after `rejudge`, whose KEY=VALUE settings follow.
    criteria_declared_first: bool
    rejudged_with: list[str]
    # The most that a pair on its threshold is accepted. It grows when a run goes on past its planned rounds.
    error_rate: float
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
    # Where the light loads win and heavier ones do not. `deploy_command` then drafts only up to there.
    pays_up_to: SwitchPoint | None = None
    # As in run.json.
    sampling_from: dict[str, str] = {}


@dataclass(frozen=True)
class Standing:
    """Where a study stands. The protocol asks this between rounds, and the card at the end."""

    looks: Looks
    shared: list[Finding]
    cells: list[CellResult]

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        study, shared = evidence.pair, list(evidence.header.checks)
        looks = Looks.of(evidence)
        if verdict_of(shared) == "reject":
            return cls(looks, shared, [])
        shared += [finding for gate in PAIR_GATES for finding in gate(evidence)]
        return cls(
            looks,
            shared,
            [judge_cell(CellData(evidence, cell), looks, shared) for cell in study.traffic.cells],
        )

    @property
    def open_cells(self) -> list[Cell]:
        return [Cell.of(cell) for cell in self.cells if cell.wants_more(self.looks, self.shared)]


def make_card(evidence: Evidence, evidence_sha256: str) -> Card:
    """Its sentences are left empty: they are made from its facts afterwards."""
    header, study, standing = evidence.header, evidence.pair, Standing.of(evidence)
    cells, unfinished = standing.cells, _unfinished(evidence, standing)
    if unfinished and unfinished.blocks:
        cells = [msgspec.structs.replace(cell, verdict="inconclusive") for cell in cells]
        verdict: Verdict = "inconclusive"
        reasons = [unfinished]
    else:
        verdict, reasons = _decide(standing)
        reasons += [unfinished] if unfinished else []
    point = switch_point(cells)
    versions = [arm.ready.engine_version for arm in evidence.launches_of("candidate")]
    return Card(
        verdict=verdict,
        simulated=evidence.simulated,
        complete=unfinished is None,
        advice="",
        deploy_command=deploy_command(evidence, verdict == "accept", point),
        pays_up_to=point,
        headline="",
        reasons=reasons,
        method=METHOD,
        measured_by_method=header.method,
        created=header.created,
        hardware=evidence.hardware,
        engine_version=versions[0] if versions else header.installed_version,
        engine_args=without_secrets(study.candidate.args),
        placement=header.placement,
        target=header.pins.get("target", Pin(study.candidate.model)),
        draft=header.pins.get("draft"),
        speculation=without_secrets(study.candidate.speculation),
        sampling=study.traffic.sampling,
        sampling_from=header.sampling_from,
        criteria=study.criteria,
        criteria_declared_first=not evidence.entries(Rejudged),
        rejudged_with=[setting for entry in evidence.entries(Rejudged) for setting in entry.settings],
        error_rate=standing.looks.error_rate,
        plan_sha256=header.plan_sha256,
        evidence_sha256=evidence_sha256,
        cells=cells,
        gain={},
        findings=standing.shared,
        answers=answer_checks(evidence),
        resources=arm_resources(evidence),
        differences=differences(evidence),
        warnings=lone_warnings(evidence),
        capacity=capacities(evidence),
    )


def _decide(standing: Standing) -> tuple[Verdict, list[Finding]]:
    decisive = [cell for cell in standing.cells if cell.decisive]
    verdicts = {cell.verdict for cell in decisive} or {"reject"}  # No cells: the checks stopped the run.
    if verdicts == {"accept"}:
        return "accept", [finding_of("pass", "accepted")]
    verdict: Verdict = "reject" if "reject" in verdicts else "inconclusive"
    own = [finding for cell in decisive if cell.verdict == verdict for finding in cell.findings]
    return verdict, [finding for finding in (*standing.shared, *own) if finding.status == verdict]


def _unfinished(evidence: Evidence, standing: Standing) -> Finding | None:
    if not standing.open_cells:
        return None
    stopped, minimum = evidence.stopped, standing.looks.minimum
    rounds = min(cell.rounds for cell in standing.cells)
    if stopped and stopped.outcome == "finished":
        return None  # The run did all that the criteria and the method of its time asked for.
    if stopped and stopped.outcome == "budget":
        return finding_of(
            "note" if rounds >= minimum else "inconclusive", "time_budget", rounds=rounds, minimum=minimum
        )
    if stopped and stopped.outcome == "failed":
        return finding_of(
            "inconclusive", "not_measured" if evidence.records else "not_started", error=stopped.message
        )
    return finding_of("inconclusive", "interrupted", rounds=rounds)
