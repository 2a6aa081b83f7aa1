"""Everything that can be known about a pair with no GPU and no weights."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from paircard.evidence import Facts, Finding, Status, Wording, joined_pins, pins_of_arm
from paircard.plan import Arm, PairStudy
from paircard.preflight.adapters import require_adapters_named
from paircard.preflight.arm import ArmResolver, CheckedArm, Resolved, serving_draft_of
from paircard.preflight.context import check_context
from paircard.preflight.keys import keys_of_arm
from paircard.preflight.vocabulary import check_vocabulary
from paircard.progress import Progress, events, unseen
from paircard.verdict import (
    ADD_PROMPTS,
    RequestsChanged,
    TooFewPrompts,
    TraceTextSupplied,
    planned_analyses,
    with_loss_allowed,
)
from paircard_servers import EngineFacts, Pin
from paircard_servers.engines import Abilities, Engine
from paircard_workloads import WORKLOADS, LogSource, Prompts

# The warm-up and the comparison of answers take at most so many rounds' worth of further prompts.
_UNTIMED_ROUNDS = 3


class ModelNotFound(Facts):
    code = "as_declared"
    role: str
    model: str
    case: Literal["missing"] = "missing"

    def wording(self, status: Status) -> Wording:
        return Wording(f"The {self.role} '{self.model}' was not found; it is as declared.")


class ControlIsCopy(Facts):
    code = "control_is_copy"

    def wording(self, status: Status) -> Wording:
        return Wording(
            "This engine has one model runner, so the control arm will most likely be a copy of the "
            "baseline.",
            "Remove diagnosis.control to save its time.",
        )


class MethodRemembers(Facts):
    code = "remembered"
    method: str
    case: Literal["method"] = "method"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.method} drafts from its earlier answers too, so prompts that resemble each other flatter "
            "it, as the built-in ones do.",
            "Measure it on your own prompts.",
        )


class MethodForgets(Facts):
    code = "remembered"
    worth_knowing = True
    method: str
    case: Literal["flushed"] = "flushed"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.method} drafts from its earlier answers too. It is made to forget them before each load, "
            "so it has seen less text than in service. Prompts of one load that resemble each other, as the "
            "built-in ones do, still flatter it.",
            "Measure it on your own prompts, with many requests in a load.",
        )


class PromptFileRead(Facts):
    code = "prompt_file"
    file: str
    prompts: int
    sha256: str

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.file} has {self.prompts} prompts (SHA-256 {self.sha256}).")


class PromptFileNote(Facts):
    code = "prompt_file"
    file: str
    note: str

    def wording(self, status: Status) -> Wording:
        return Wording(f"{self.file}: {self.note}")


class AnswersSupplied(Facts):
    code = "text_supplied"
    file: str
    case: Literal["answers"] = "answers"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.file} records no answers, so later turns follow a fixed text in both arms. A turn that "
            "reworks its answer is measured on that text.",
            "Add the answers that your service gave.",
        )


class StretchesRepeat(Facts):
    code = "prompts_repeat"
    file: str
    stretches: int
    requests: int
    case: Literal["stretches"] = "stretches"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"{self.file} lasts for {self.stretches} round(s) of {self.requests:,} requests. Any further "
            "rounds play those again.",
            "Give a longer log, or a shorter stretch.",
        )


class LateRoundsMayRepeat(Facts):
    code = "prompts_repeat"
    workload: str
    prompts: int
    case: Literal["late"] = "late"

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"'{self.workload}' has {self.prompts} distinct prompts, so late rounds may repeat early ones.",
            ADD_PROMPTS,
        )


@dataclass(frozen=True)
class Checked:
    """The outcome of `check`: the findings, and all that was looked up for them."""

    arms: dict[str, CheckedArm]
    # What the candidate's engine does with its speculation.
    abilities: Abilities
    findings: list[Finding]
    prompts: dict[str, Prompts]

    @property
    def candidate(self) -> CheckedArm:
        return self.arms["candidate"]

    @property
    def pins(self) -> dict[str, Pin]:
        return joined_pins(self.arms["baseline"].pins, self.candidate.pins)

    @property
    def installed_version(self) -> str | None:
        return self.candidate.installation.version if self.candidate.installation else None

    @property
    def baseline_version(self) -> str | None:
        """None if it is the candidate's."""
        installation = self.arms["baseline"].installation
        version = installation.version if installation else None
        return None if version == self.installed_version else version

    def engine_facts(self, name: str, arm: Arm, engine: Engine) -> EngineFacts:
        """What to save of this arm's engine. A launched draft is deployed at its pinned commit."""
        speculation = arm.speculation
        pins = self.arms[name].pins
        draft = pins.get("draft")
        if arm.launch and arm.speculates and draft and draft.revision:
            speculation = speculation | {"revision": draft.revision}
        facts = engine.facts(speculation, pins["target"])
        if name == "candidate":
            facts = replace(facts, deploy_words=[*facts.deploy_words, *self.abilities.added_args])
        return facts if self.abilities.schedules else replace(facts, scheduled_deploy_words=[])


def check(
    study: PairStudy,
    base: Path,
    offline: bool = False,
    pinned: dict[str, Pin] | None = None,
    prompts: dict[str, Prompts] | None = None,
    progress: Progress = unseen,
    consult: bool = False,
    on_resolved: Callable[[Resolved], None] | None = None,
) -> Checked:
    """`base` is the plan's folder. `pinned` holds a resumed run to the commits that it began with.

    `prompts` are the plan's, if they have been read already. With `consult`, the installed engine judges
    this very plan. Without it, the plan is held against what the engine has told this process about itself.
    """
    prompts = prompts or study.traffic.read_prompts(base)
    require_adapters_named(study, prompts)
    arms = _resolved_arms(study, ArmResolver(base, offline), pinned or {})
    if on_resolved:
        on_resolved(Resolved(study, arms, prompts))
    for engine_name in dict.fromkeys(arm.engine.name for arm in arms.values() if arm.installation):
        progress(events.AskingEngine(engine_name))
    # An engine takes many seconds to answer, so both arms' are asked at once.
    with ThreadPoolExecutor() as pool:
        of_baseline = None
        if _needs_own_check(study):
            of_baseline = pool.submit(_check_arm, study, "baseline", arms, prompts, consult)
        abilities, findings = _check_arm(study, "candidate", arms, prompts, consult)
    if of_baseline:
        findings += [
            _about_baseline(finding) for finding in of_baseline.result()[1] if finding not in findings
        ]
    if arms["candidate"].installation and "control" in study.arms and not abilities.changes_mode:
        findings.append(ControlIsCopy().finding("note"))
    for workload in prompts.values():
        for finding in [*_check_files(study, workload), *_check_supply(study, workload)]:
            if finding not in findings:  # Several workloads may read one file.
                findings.append(finding)
    return Checked(arms, abilities, findings, prompts)


def _resolved_arms(study: PairStudy, resolver: ArmResolver, pinned: dict[str, Pin]) -> dict[str, CheckedArm]:
    arms = {}
    # The candidate comes first, so that a malformed speculation is named before any model is fetched.
    for name in sorted(study.arms, key=lambda name: name != "candidate"):
        with keys_of_arm(study, name):
            arms[name] = resolver.resolved(study.arms[name], pins_of_arm(pinned, name))
    for name, arm in study.arms.items():
        if arm.draft_of and arms[arm.draft_of].serving.drafter:
            arms[name] = serving_draft_of(arms[name], arms[arm.draft_of])
    candidate = arms["candidate"]
    is_engine_new = any(change.setting == "engine" for change in study.changes)
    if (
        study.candidate.launch
        and study.candidate.speculates
        and (is_engine_new or not study.baseline.speculates)
    ):
        arms["candidate"] = candidate._replace(serving=candidate.serving._replace(begins_to_speculate=True))
    return arms


def _needs_own_check(study: PairStudy) -> bool:
    """The candidate's check covers a baseline that is the candidate without its speculation."""
    switches_on = study.changes_only_speculation and not study.baseline.speculates
    return bool(study.changes) and not switches_on


def _about_baseline(finding: Finding) -> Finding:
    return replace(finding, message=f"The baseline: {finding.message}")


def _check_arm(
    study: PairStudy, name: str, arms: dict[str, CheckedArm], prompts: dict[str, Prompts], consult: bool
) -> tuple[Abilities, list[Finding]]:
    """What an arm's engine makes of it, and whether its models suit each other and the prompts."""
    arm = study.arms[name]
    checked = arms[name]
    with keys_of_arm(study, name):
        abilities, observations = checked.engine.assess(
            checked.serving, checked.installation, arm.env, consult=consult
        )
    facts = checked.engine.facts(arm.speculation, checked.pins["target"])
    findings = [ModelNotFound(role, model).finding("note") for role, model in checked.missing_models.items()]
    findings += [with_loss_allowed(Finding(*observation), study.criteria) for observation in observations]
    findings += _check_models(study, prompts, checked, abilities)
    if facts.remembers:
        memory = MethodForgets if facts.forgets else MethodRemembers
        findings.append(memory(arm.speculation_method).finding("note"))
    return abilities, [finding.with_remedy_from(facts.remedies) for finding in findings]


def _check_models(
    study: PairStudy, prompts: dict[str, Prompts], arm: CheckedArm, abilities: Abilities
) -> Iterator[Finding]:
    """The contexts and vocabularies of the models, if the target was found."""
    serving = arm.serving
    target = serving.checkpoints.get("target")
    if not target:
        return
    yield from check_context(study, prompts, arm, abilities)
    speculation = serving.speculation or {}
    if serving.drafter and speculation.get("method") == "draft_model":
        tokenizer = serving.checkpoints.get("tokenizer", target)
        yield from check_vocabulary(
            speculation, target, tokenizer, serving.drafter, abilities.vocabulary_bridge
        )


def _check_files(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """What a workload's files hold, and which text paircard supplies in their place."""
    for part in prompts.parts:
        for name, sha256, notes, rows in part.origins:
            yield PromptFileRead(name, prompts=rows, sha256=sha256).finding("pass")
            yield from (PromptFileNote(name, note).finding("note") for note in notes)
        if changes := part.changes_in_words():
            yield RequestsChanged(part.name, changes).finding("note")
        if part.file and part.file.content.has_stand_ins:
            yield AnswersSupplied(part.file.name).finding("note")
    workload = study.traffic.workload_named(prompts.name)
    if workload.trace and not workload.log_requests:
        built_in = workload.name if workload.name in WORKLOADS else "long"
        filler = prompts.origins[0].name if workload.file else built_in
        yield TraceTextSupplied(file=prompts.origins[-1].name, filler=filler).finding("note")


def _check_supply(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """Whether a workload's distinct prompts last for the run."""
    source = prompts.source
    if isinstance(source, LogSource):
        stretches = len(source.stretches(prompts.skip))
        if stretches < planned_analyses(study, study.placement).maximum:
            yield StretchesRepeat(source.name, stretches, source.stretch_size).finding("note")
        return
    distinct = source.distinct
    least_needed = study.traffic.prompts_needed(prompts.name, study.traffic.load.rounds)
    most_rounds = planned_analyses(study, study.placement).maximum + _UNTIMED_ROUNDS
    if prompts.file and least_needed > distinct:
        yield TooFewPrompts(prompts.file.name, prompts=int(distinct), needed=least_needed).finding("note")
    elif study.traffic.prompts_needed(prompts.name, most_rounds) > distinct:
        yield LateRoundsMayRepeat(prompts.name, prompts=int(distinct)).finding("note")
