"""Everything that can be known about a pair with no GPU and no weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from paircard.evidence import Finding, finding_of
from paircard.plan import Arm, PairStudy
from paircard.preflight.arm import ArmResolver, CheckedArm, serving_draft_of
from paircard.preflight.context import check_context
from paircard.preflight.vocabulary import check_vocabulary
from paircard.report import in_words
from paircard.verdict import Looks
from paircard_loadgen import SettingError
from paircard_servers import EngineFacts, Pin
from paircard_servers.engines import Abilities, Engine, engine_named
from paircard_workloads import WORKLOADS, Prompts

# The warm-up and the comparison of answers take at most so many rounds' worth of further prompts.
_UNTIMED_ROUNDS = 3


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
    say: Callable[[str], None] | None = None,
) -> Checked:
    """`base` is the plan's folder. `pinned` holds a resumed run to the commits that it began with.

    `prompts` are the plan's, if they have been read already. With `say`, the installed engine judges this
    very plan. Without it, the plan is held against what the engine has told this process about itself.
    """
    _require_adapters_named(study)
    prompts = prompts or study.traffic.read_prompts(base)
    resolver = ArmResolver(base, offline, pinned or {})
    arms = _resolved_arms(study, resolver)
    candidate = arms["candidate"]
    engine, installation, serving = candidate
    if installation and say:
        say(f"Asking {engine.name} whether it takes the plan. It needs up to a minute to load.")
    abilities, observations = engine.assess(
        serving, installation, study.candidate.env, consult=say is not None
    )
    facts = engine.facts(study.candidate.speculation, resolver.pins["target"])
    findings = [
        finding_of("note", "as_declared", case="missing", role=role, model=model)
        for role, model in resolver.missing.items()
    ]
    findings += [Finding(*observation) for observation in observations]
    findings += _check_models(study, prompts, candidate, abilities)
    if installation and "control" in study.arms and not abilities.changes_mode:
        findings.append(finding_of("note", "control_is_copy"))
    if facts.remembers:
        findings.append(
            finding_of("note", "remembered", case="method", method=study.candidate.speculation_method)
        )
    for workload in prompts.values():
        for finding in [*_check_files(study, workload), *_check_supply(study, workload)]:
            if finding not in findings:  # Several workloads may read one file.
                findings.append(finding)
    worded = [in_words(finding, facts) for finding in findings]
    return Checked(arms, abilities, resolver.pins, worded, prompts)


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
            yield finding_of("pass", "prompt_file", file=name, prompts=rows, sha256=sha256)
            yield from (finding_of("note", "prompt_file", file=name, note=note) for note in notes)
        if part.file and part.file.content.has_stand_ins:
            yield finding_of("note", "text_supplied", case="answers", file=part.file.name)
    workload = study.traffic.workload_named(prompts.name)
    if workload.trace:
        built_in = workload.name if workload.name in WORKLOADS else "long"
        filler = prompts.origins[0].name if workload.file else built_in
        yield finding_of("note", "text_supplied", case="trace", file=prompts.origins[-1].name, filler=filler)


def _check_supply(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """Whether a workload's distinct prompts last for the run."""
    distinct = prompts.source.distinct
    least_needed = study.traffic.prompts_needed(prompts.name, study.traffic.load.rounds)
    most_rounds = Looks.planned(study, study.placement).maximum + _UNTIMED_ROUNDS
    if prompts.file and least_needed > distinct:
        yield finding_of(
            "note", "prompts_repeat", file=prompts.file.name, prompts=distinct, needed=least_needed
        )
    elif study.traffic.prompts_needed(prompts.name, most_rounds) > distinct:
        yield finding_of("note", "prompts_repeat", case="late", workload=prompts.name, prompts=distinct)
