"""Gates on how the arms were set up: each as planned, and alike in all that is not meant to differ."""

import itertools
import json
import shlex
from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from paircard.evidence import ArmLaunch, Evidence, Facts, Finding, Status, Wording
from paircard.plan import Arm
from paircard.verdict.checks import ContextReduced
from paircard.verdict.differences import (
    Difference,
    may_serve_other_model,
    unmet_differences,
    unstated_differences,
)
from paircard.verdict.gates.formats import format_finding
from paircard.verdict.phrases import NO_SPECULATION_IN_BASELINE
from paircard_servers import DRAFT_LENGTH, SCHEDULE, Config, model_identity, same_model


class KeyMismatch(msgspec.Struct):
    key: str
    actual: Any
    planned: Any
    case: Literal["key"] = "key"

    def clause(self) -> str:
        return f"{self.key} is {self.actual}, not {self.planned}"


class CheckpointMismatch(msgspec.Struct):
    case: Literal["model", "revision"]
    role: str
    actual: str
    planned: str

    def clause(self) -> str:
        subject = self.role if self.case == "model" else f"{self.role}'s revision"
        return f"the {subject} is {self.actual}, not {self.planned}"


class LossySampler(msgspec.Struct):
    way: str
    case: Literal["lossy"] = "lossy"

    def clause(self) -> str:
        return f"rejection_sample_method '{self.way}' does not preserve the target's output"


_Mismatch = KeyMismatch | CheckpointMismatch | LossySampler


class ConfigMismatch(Facts):
    code = "config_mismatch"
    faults: list[_Mismatch]
    arm: str = "candidate"

    def wording(self, status: Status) -> Wording:
        faults = "; ".join(fault.clause() for fault in self.faults)
        return Wording(
            f"The {self.arm} does not run what was planned: {faults}.", "Correct the plan or the server."
        )


class ConfigAsPlanned(Facts):
    code = "config"

    def wording(self, status: Status) -> Wording:
        return Wording("The candidate's models, method and draft length are those planned.")


class ConfigUnobserved(Facts):
    code = "config_unobserved"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The candidate does not show its configuration.", "Use a version of the engine that shows it."
        )


class CandidateAsDeclared(Facts):
    code = "as_declared"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The candidate does not show its configuration: model, method and draft length are as declared."
        )


class DraftAsDeclared(Facts):
    code = "as_declared"
    model: str | None
    case: Literal["draft"] = "draft"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The candidate serves {self.model}. Which model that is, and the draft, method and draft "
            "length, are as declared."
        )


class BaselineAsDeclared(Facts):
    code = "as_declared"
    case: Literal["baseline"] = "baseline"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "The baseline does not show its configuration: its model and its settings are as declared."
        )


class BaselineConfiguredToSpeculate(Facts):
    code = "baseline_speculated"
    method: str
    case: Literal["configured"] = "configured"

    def wording(self, status: Status) -> Wording:
        message = f"The baseline is configured to speculate, with {self.method}."
        return Wording(message, NO_SPECULATION_IN_BASELINE)


class ArmsDiffer(Facts):
    code = "arms_differ"
    settings: list[Difference]
    # Whether the candidate's configuration shows its speculation.
    case: Literal["shown", "hidden"]
    # For attached servers: the `differs` that would state them all.
    differs: list[str] | None = None

    def wording(self, status: Status) -> Wording:
        settings = "; ".join(f"{each.label} {each.baseline} / {each.candidate}" for each in self.settings)
        remedy = "Run the plan again, and change no installation meanwhile."
        if self.differs:
            setting = f"candidate.differs={json.dumps(self.differs)}"
            remedy = f"Start them alike, or if that is meant, rejudge with --set {shlex.quote(setting)}."
        return Wording(
            f"The servers differ in more than the plan states (baseline / candidate): {settings}.", remedy
        )


class ArmsDoNotDiffer(Facts):
    code = "arms_alike"
    names: list[str]

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"The servers are meant to differ in {', '.join(self.names)}, and show the same.",
            "Check the two URLs and how the candidate was started, or correct candidate.differs.",
        )


def setup_gate(evidence: Evidence) -> list[Finding]:
    """Judges each launch. What several launches show alike is said once."""
    study = evidence.pair
    findings: list[Finding] = []
    for baseline, candidate in evidence.paired_launches():
        findings += _baseline_findings(evidence, baseline)
        findings.append(_config_finding(evidence, candidate))
        if unstated := unstated_differences(evidence, baseline, candidate):
            differs = [*(study.differs or []), *(each.label for each in unstated)] if study.attached else None
            facts = ArmsDiffer(unstated, "shown" if candidate.engine.shows_speculation else "hidden", differs)
            findings.append(facts.finding("inconclusive"))
        if unmet := unmet_differences(evidence, baseline, candidate):
            findings.append(ArmsDoNotDiffer(unmet).finding("inconclusive"))
        findings.append(format_finding(baseline, candidate))
    return [finding for index, finding in enumerate(findings) if finding not in findings[:index]]


def _baseline_findings(evidence: Evidence, baseline: ArmLaunch) -> Iterator[Finding]:
    """A wrong baseline says nothing against the candidate, so it rejects nothing."""
    config = baseline.config
    if config is None or not baseline.engine.shows_speculation:
        return
    method = config.get("speculative.method")
    if method and not evidence.pair.baseline.speculates:
        yield BaselineConfiguredToSpeculate(method).finding("inconclusive")
        return
    faults: list[_Mismatch] = [
        *_key_mismatches(evidence.pair.baseline, config),
        *_checkpoint_mismatches(evidence, "baseline", config),
    ]
    if faults:
        yield ConfigMismatch(faults, "baseline").finding("inconclusive")


def hidden_baseline_gate(evidence: Evidence) -> Iterator[Finding]:
    if evidence.pair.attached and any(arm.config is None for arm in evidence.launches_of("baseline")):
        yield BaselineAsDeclared().finding("note")


def engine_changes_gate(evidence: Evidence) -> Iterator[Finding]:
    """What an engine changes by itself when it is to speculate, with no more than a line in its log."""
    speculation = evidence.pair.candidate.speculation
    for baseline, candidate in itertools.islice(evidence.paired_launches(), 1):
        config = candidate.config or {}
        context_before = (baseline.config or {}).get("model.max_model_len")
        context = config.get("model.max_model_len")
        if isinstance(context_before, int) and isinstance(context, int) and context < context_before:
            yield ContextReduced(baseline=context_before, candidate=context).finding("note")
        if SCHEDULE in speculation:
            planned = speculation[SCHEDULE]
            actual = config.get(f"speculative.{SCHEDULE}", planned)
            if actual != planned:
                yield ConfigMismatch([KeyMismatch(SCHEDULE, actual, planned)]).finding("reject")


def lone_warnings(evidence: Evidence) -> dict[str, list[str]]:
    """Start-up warnings that only one arm logged."""
    for baseline, candidate in evidence.paired_launches():
        if baseline.ready.log and candidate.ready.log:
            of_baseline = baseline.ready.log.warnings
            of_candidate = candidate.ready.log.warnings
            return {
                "baseline": [text for text in of_baseline if text not in of_candidate],
                "candidate": [text for text in of_candidate if text not in of_baseline],
            }
    return {}


def _config_finding(evidence: Evidence, candidate: ArmLaunch) -> Finding:
    config = candidate.config
    if config is None:
        if evidence.pair.attached:
            return CandidateAsDeclared().finding("note")
        return ConfigUnobserved().finding("inconclusive")
    if not candidate.engine.shows_speculation:
        return DraftAsDeclared(config.get("model.model")).finding("note")
    faults: list[_Mismatch] = list(_key_mismatches(evidence.pair.candidate, config))
    sampler = config.get("speculative.rejection_sample_method")
    if sampler in candidate.engine.lossy_samplers and evidence.pair.criteria.answers != "close":
        faults.append(LossySampler(str(sampler)))
    faults += _checkpoint_mismatches(evidence, "candidate", config)
    return ConfigMismatch(faults).finding("reject") if faults else ConfigAsPlanned().finding("pass")


def _key_mismatches(arm: Arm, config: Config) -> Iterator[KeyMismatch]:
    planned_by_key = {"method": arm.speculation_method if arm.speculates else None}
    if DRAFT_LENGTH in arm.speculation:
        planned_by_key[DRAFT_LENGTH] = arm.speculation[DRAFT_LENGTH]
    for key, planned in planned_by_key.items():
        actual = config.get(f"speculative.{key}")
        is_family_name = actual == "mtp" and str(planned).endswith("_mtp")
        if actual != planned and not is_family_name:
            yield KeyMismatch(key, actual, planned)


def _checkpoint_mismatches(evidence: Evidence, arm_name: str, config: Config) -> Iterator[CheckpointMismatch]:
    arm = evidence.pair.arms[arm_name]
    stated_revisions = {"target": arm.revision, "draft": arm.speculation.get("revision")}
    for role, prefix in (("target", "model"), ("draft", "speculative.draft")):
        if (arm_name, role) == ("candidate", "target") and may_serve_other_model(evidence.pair):
            continue
        pin = evidence.header.pin_of(arm_name, role)
        if pin is None or f"{prefix}.model" not in config:
            continue
        name, commit = model_identity(str(config[f"{prefix}.model"]))
        revision = commit or config.get(f"{prefix}.revision")
        # What the hub calls main today says nothing about a server that someone else started.
        planned = stated_revisions[role] if evidence.pair.attached else pin.revision
        if not same_model(name, pin.model):
            yield CheckpointMismatch("model", role, actual=name, planned=pin.model)
        elif planned and revision and revision not in (planned, pin.revision):
            yield CheckpointMismatch("revision", role, actual=revision, planned=planned)
