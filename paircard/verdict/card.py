"""card.json: the verdict on a pair, as a pure function of its evidence."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, Self

import msgspec
from msgspec.structs import replace

from paircard.evidence import METHOD, REASONS, Evidence, Finding, Rejudged, Verdict, verdict_of
from paircard.figures import CellData, Size, arm_sizes, capacities
from paircard.plan import Cell, Change, Criteria, Limits
from paircard.verdict.analyses import analyses_of
from paircard.verdict.cell_result import CellResult, judge_cell
from paircard.verdict.criteria import Undecided
from paircard.verdict.differences import Difference, differences, meant_changes
from paircard.verdict.gates.answers import AnswerCheck, answer_checks
from paircard.verdict.gates.resources import ArmResources, arm_resources
from paircard.verdict.gates.scores import AnswerDrift, answer_drift
from paircard.verdict.gates.setup import lone_warnings
from paircard.verdict.outcomes import Accepted, why_unfinished
from paircard.verdict.overall.capacity import by_capacity, capacity_losses
from paircard.verdict.overall.sweep import (
    beyond_reach,
    brief_cells,
    does_no_harm,
    excused_before_gain,
    gain_begins_at,
    gain_ends_at,
    is_past_gain,
)
from paircard.verdict.rules import PAIR_GATES
from paircard.verdict.statistics import InterimAnalyses
from paircard.verdict.switching import SwitchPoint, deploy_command, switch_point
from paircard_loadgen import Sampling, without_secrets
from paircard_servers import Hardware, Pin


class Card(msgspec.Struct, frozen=True):
    verdict: Verdict
    simulated: bool
    complete: bool
    # What to do, with the gain and its price.
    advice: str
    # What to add to one's own serving command.
    deploy_command: str | None
    # The findings that decided the verdict, and why the run stopped if cells were still open.
    reasons: list[Finding]
    method: int
    # This is an older method if the card came from `rejudge`.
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
    # This is false after a `rejudge` that changed the criteria. Its KEY=VALUE settings follow.
    criteria_declared_first: bool
    rejudged_with: list[str]
    # The most that a pair on its threshold is accepted. It grows when a run goes on past its planned rounds.
    error_rate: float
    plan_sha256: str | None
    evidence_sha256: str
    cells: list[CellResult]
    # The findings that hold for every cell; each cell has its own too.
    findings: list[Finding]
    answers: list[AnswerCheck]
    resources: dict[str, ArmResources]
    differences: list[Difference]
    warnings: dict[str, list[str]]
    # Where the light loads win and heavier ones do not. `deploy_command` then drafts only up to there.
    # A sweep is accepted up to this load, and any other plan is not accepted as planned.
    pays_up_to: SwitchPoint | None = None
    # Where each field of the sampling came from, as in run.json.
    sampling_from: dict[str, str] = {}
    # None if no answer was scored. `answers` then has the weaker comparison.
    drift: AnswerDrift | None = None
    # What the candidate is meant to have in place of the baseline's. `target`, `draft`, `speculation` and
    # the engine's fields above are the candidate's.
    changes: list[Change] = []
    # Whether the arms are meant to be the same. Attached ones may differ in what they do not show.
    self_comparison: bool = False
    # In a sweep, by workload: the first concurrency at which a gain no longer holds.
    gain_ends_at: dict[str, int] = {}
    # The plan's [goodput], and each arm's capacity within it with what the demand takes.
    limits: Limits | None = None
    sizing: list[Size] = []
    # In a sweep, by workload: the first concurrency that gains, where lighter ones are only no worse.
    gain_begins_at: dict[str, int] = {}
    # Such as "vLLM". None if the candidate never came up, or is of an unknown engine.
    engine_name: str | None = None

    @property
    def past_gain(self) -> list[CellResult]:
        """The cells of a sweep that do not decide, since they lie at or above the end of the gain."""
        return [cell for cell in self.cells if is_past_gain(cell, self.gain_ends_at)]

    @property
    def endings(self) -> list[Finding]:
        """The reasons that tell why the run stopped while cells were still open."""
        return [reason for reason in self.reasons if REASONS.get(reason.code) == "ending"]


@dataclass(frozen=True)
class Standing:
    """Where a study stands. The protocol asks this between rounds, and the card at the end."""

    analyses: InterimAnalyses
    # The findings that hold for every cell.
    shared: list[Finding]
    # There are no cells if the checks before the launch refused the pair.
    cells: list[CellResult]
    # The cells that play only the fewest rounds, decided or not.
    brief: Container[Cell] = ()

    @classmethod
    def of(cls, evidence: Evidence) -> Self:
        analyses = analyses_of(evidence)
        checks = list(evidence.header.checks)
        if verdict_of(checks) == "reject":
            return cls(analyses, checks, [])
        remedies = evidence.engine_of("candidate").remedies
        gates = [finding.with_remedy_from(remedies) for gate in PAIR_GATES for finding in gate(evidence)]
        shared = checks + gates
        cells = [judge_cell(CellData(evidence, cell), analyses, shared) for cell in evidence.cells]
        brief = brief_cells(evidence, analyses)
        if evidence.pair.criteria.goal == "capacity" and verdict_of(shared) == "accept":
            brief = set(evidence.cells)  # Their speed decides nothing.
        return cls(analyses, shared, cells, brief)

    @property
    def open_cells(self) -> list[Cell]:
        return [
            Cell.of(cell)
            for cell in self.cells
            if cell.wants_more(self.analyses, self.shared)
            and not (Cell.of(cell) in self.brief and cell.rounds >= self.analyses.minimum)
        ]


def make_card(evidence: Evidence, evidence_sha256: str) -> Card:
    """The advice is left empty. report/advice.py makes it from the rest."""
    header = evidence.header
    study = evidence.pair
    standing = Standing.of(evidence)
    cells = standing.cells
    stop = None
    if standing.open_cells:
        fewest = min(cell.rounds for cell in cells if Cell.of(cell) in study.traffic.cells)
        stop = why_unfinished(evidence, fewest, standing.analyses.minimum)
    if stop and stop.blocks:
        cells = [replace(cell, verdict="inconclusive") for cell in cells]
    cells = [_with_final_remedies(cell, evidence.engine_of("candidate").remedies) for cell in cells]
    beginnings = gain_begins_at(study, cells)
    uncounted = beyond_reach(study, cells)
    cells = [excused_before_gain(cell, beginnings) for cell in cells]
    cells = [replace(cell, decisive=False) if Cell.of(cell) in uncounted else cell for cell in cells]
    point = switch_point(cells)
    ends = gain_ends_at(study, cells)
    cells = [replace(cell, decisive=False) if is_past_gain(cell, ends) else cell for cell in cells]
    verdict = _verdict_of_cells(cells)
    if verdict == "accept" and all(does_no_harm(cell) for cell in cells if is_past_gain(cell, ends)):
        point = None
    reasons = _reasons(verdict, standing.shared, cells, stop)
    found = capacities(evidence)
    sizes = arm_sizes(evidence, found)
    if study.criteria.goal == "capacity" and cells and not (stop and stop.blocks):
        verdict, reasons = by_capacity(evidence, standing.shared, cells, sizes)
        cells = [replace(cell, decisive=False) for cell in cells]
        point = None
    elif verdict == "accept" and (losses := capacity_losses(evidence, sizes)):
        verdict, reasons, point = "reject", losses, None
    is_searching = verdict_of(standing.shared) != "reject" and any(
        capacity.limited_by == "unfinished" for capacity in found
    )
    launches = evidence.launches_of("candidate")
    return Card(
        verdict=verdict,
        simulated=evidence.simulated,
        complete=stop is None and not is_searching,
        advice="",
        deploy_command=deploy_command(evidence, verdict == "accept", point),
        pays_up_to=point,
        gain_begins_at=beginnings,
        gain_ends_at=ends,
        reasons=reasons,
        limits=study.traffic.goodput,
        sizing=sizes,
        method=METHOD,
        measured_by_method=header.method,
        created=header.created,
        hardware=evidence.hardware,
        engine_name=launches[0].engine.name if launches else None,
        engine_version=launches[0].ready.engine_version if launches else header.installed_version,
        engine_args=without_secrets(study.candidate.args),
        placement=header.placement,
        target=header.pins.get("target", Pin(study.candidate.model)),
        draft=header.pins.get("draft"),
        speculation=without_secrets(study.candidate.speculation),
        sampling=study.traffic.sampling,
        sampling_from=header.sampling_from,
        changes=meant_changes(evidence),
        self_comparison=study.is_self_comparison,
        criteria=study.criteria,
        criteria_declared_first=not evidence.entries(Rejudged),
        rejudged_with=[setting for entry in evidence.entries(Rejudged) for setting in entry.settings],
        error_rate=standing.analyses.error_rate,
        plan_sha256=header.plan_sha256,
        evidence_sha256=evidence_sha256,
        cells=cells,
        findings=standing.shared,
        answers=answer_checks(evidence),
        drift=answer_drift(evidence),
        resources=arm_resources(evidence),
        differences=differences(evidence),
        warnings=lone_warnings(evidence),
    )


def _reasons(
    verdict: Verdict, shared: list[Finding], cells: list[CellResult], stop: Finding | None
) -> list[Finding]:
    if stop and stop.blocks:
        return [stop]
    if verdict == "accept":
        reasons = [Accepted().finding("pass")]
    else:
        deciding = [cell for cell in cells if cell.decisive and cell.verdict == verdict]
        findings = [*shared, *(finding for cell in deciding for finding in cell.findings)]
        reasons = [finding for finding in findings if finding.status == verdict]
    return [*reasons, stop] if stop else reasons


def _verdict_of_cells(cells: list[CellResult]) -> Verdict:
    verdicts = {cell.verdict for cell in cells if cell.decisive}
    if not verdicts or "reject" in verdicts:  # With no cells, the checks refused the pair.
        return "reject"
    return "accept" if verdicts == {"accept"} else "inconclusive"


def _with_final_remedies(cell: CellResult, engine_remedies: Mapping[str, str]) -> CellResult:
    """A rejected cell needs no more evidence on its other criteria, so those lose their remedy."""
    findings = []
    for finding in cell.findings:
        is_moot = cell.verdict == "reject" and finding.code == Undecided.code
        findings.append(
            replace(finding, remedy=None) if is_moot else finding.with_remedy_from(engine_remedies)
        )
    return replace(cell, findings=findings)
