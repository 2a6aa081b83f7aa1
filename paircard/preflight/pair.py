"""Everything that can be known about a pair with no GPU and no weights."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.plan import Arm, PairStudy
from paircard.preflight.arm import ArmResolver, CheckedArm, serving_draft_of
from paircard.preflight.context import check_context
from paircard.preflight.vocabulary import check_vocabulary
from paircard.progress import Progress, events, unseen
from paircard.verdict import ADD_PROMPTS, TooFewPrompts, TraceTextSupplied, planned_analyses
from paircard_loadgen import SettingError
from paircard_servers import EngineFacts, Pin
from paircard_servers.engines import Abilities, Engine, engine_named
from paircard_workloads import WORKLOADS, Prompts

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
    # The commits and hashes of the checkpoints and of the files that the arguments name, by role.
    pins: dict[str, Pin]
    findings: list[Finding]
    prompts: dict[str, Prompts]

    @property
    def candidate(self) -> CheckedArm:
        return self.arms["candidate"]

    @property
    def installed_version(self) -> str | None:
        return self.candidate.installation.version if self.candidate.installation else None

    def engine_facts(self, arm: Arm, engine: Engine) -> EngineFacts:
        """What to save of this arm's engine. A launched draft is deployed at its pinned commit."""
        speculation = arm.speculation
        draft = self.pins.get("draft")
        if arm.launch and arm.speculates and draft and draft.revision:
            speculation = speculation | {"revision": draft.revision}
        facts = engine.facts(speculation, self.pins["target"])
        return facts if self.abilities.schedules else replace(facts, scheduled_deploy_words=[])


def check(
    study: PairStudy,
    base: Path,
    offline: bool = False,
    pinned: dict[str, Pin] | None = None,
    prompts: dict[str, Prompts] | None = None,
    progress: Progress = unseen,
    consult: bool = False,
) -> Checked:
    """`base` is the plan's folder. `pinned` holds a resumed run to the commits that it began with.

    `prompts` are the plan's, if they have been read already. With `consult`, the installed engine judges
    this very plan. Without it, the plan is held against what the engine has told this process about itself.
    """
    _require_adapters_named(study)
    prompts = prompts or study.traffic.read_prompts(base)
    resolver = ArmResolver(base, offline, pinned or {})
    arms = _resolved_arms(study, resolver)
    candidate = arms["candidate"]
    engine, installation, serving = candidate
    if installation:
        progress(events.AskingEngine(engine.name))
    abilities, observations = engine.assess(serving, installation, study.candidate.env, consult=consult)
    facts = engine.facts(study.candidate.speculation, resolver.pins["target"])
    findings = [ModelNotFound(role, model).finding("note") for role, model in resolver.missing.items()]
    findings += [Finding(*observation) for observation in observations]
    findings += _check_models(study, prompts, candidate, abilities)
    if installation and "control" in study.arms and not abilities.changes_mode:
        findings.append(ControlIsCopy().finding("note"))
    if facts.remembers:
        findings.append(MethodRemembers(study.candidate.speculation_method).finding("note"))
    for workload in prompts.values():
        for finding in [*_check_files(study, workload), *_check_supply(study, workload)]:
            if finding not in findings:  # Several workloads may read one file.
                findings.append(finding)
    findings = [finding.with_remedy_from(facts.remedies) for finding in findings]
    return Checked(arms, abilities, resolver.pins, findings, prompts)


def _resolved_arms(study: PairStudy, resolver: ArmResolver) -> dict[str, CheckedArm]:
    # The candidate comes first, so that a malformed speculation is named before any model is fetched.
    arms = {"candidate": resolver.resolved(study.candidate)}
    arms |= {name: resolver.resolved(arm) for name, arm in study.arms.items() if name != "candidate"}
    for name, arm in study.arms.items():
        if arm.draft_of and arms[arm.draft_of].serving.drafter:
            arms[name] = serving_draft_of(arms[name], arms[arm.draft_of])
    return arms


def _check_models(
    study: PairStudy, prompts: dict[str, Prompts], candidate: CheckedArm, abilities: Abilities
) -> Iterator[Finding]:
    """The contexts and vocabularies of the models, if the target was found."""
    serving = candidate.serving
    target = serving.checkpoints.get("target")
    if not target:
        return
    yield from check_context(study, prompts, candidate, abilities)
    if serving.drafter and study.candidate.speculation_method == "draft_model":
        tokenizer = serving.checkpoints.get("tokenizer", target)
        yield from check_vocabulary(study, target, tokenizer, serving.drafter, abilities.vocabulary_bridge)


def _require_adapters_named(study: PairStudy) -> None:
    """A draft that suits the base model may not suit an adapter, so the plan has to say which is served."""
    if study.attached:
        return
    adapters = engine_named(study.candidate.engine).needs(study.candidate.args).adapters
    names = [*adapters, study.candidate.model]
    for index, workload in enumerate(study.traffic.workload):
        if workload.model not in names and (workload.model or adapters):
            problem = f": the server will have no '{workload.model}'" if workload.model else " is missing"
            raise SettingError(
                f"workload[{index}].model",
                f"{problem}. Say which of {', '.join(map(repr, names))} its requests ask.",
            )


def _check_files(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """What a workload's files hold, and which text paircard supplies in their place."""
    for part in prompts.parts:
        for name, sha256, notes, rows in part.origins:
            yield PromptFileRead(name, prompts=rows, sha256=sha256).finding("pass")
            yield from (PromptFileNote(name, note).finding("note") for note in notes)
        if part.file and part.file.content.has_stand_ins:
            yield AnswersSupplied(part.file.name).finding("note")
    workload = study.traffic.workload_named(prompts.name)
    if workload.trace:
        built_in = workload.name if workload.name in WORKLOADS else "long"
        filler = prompts.origins[0].name if workload.file else built_in
        yield TraceTextSupplied(file=prompts.origins[-1].name, filler=filler).finding("note")


def _check_supply(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """Whether a workload's distinct prompts last for the run."""
    distinct = prompts.source.distinct
    least_needed = study.traffic.prompts_needed(prompts.name, study.traffic.load.rounds)
    most_rounds = planned_analyses(study, study.placement).maximum + _UNTIMED_ROUNDS
    if prompts.file and least_needed > distinct:
        yield TooFewPrompts(prompts.file.name, prompts=int(distinct), needed=least_needed).finding("note")
    elif study.traffic.prompts_needed(prompts.name, most_rounds) > distinct:
        yield LateRoundsMayRepeat(prompts.name, prompts=int(distinct)).finding("note")
