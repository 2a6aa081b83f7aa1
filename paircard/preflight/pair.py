"""Everything that can be known about a pair with no GPU and no weights."""

import itertools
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


@dataclass(frozen=True)
class Checked:
    arms: dict[str, CheckedArm]
    # What the candidate's engine does with its speculation.
    abilities: Abilities
    # Of the checkpoints and of the files that the arguments name, by role.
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

    `prompts` are the plan's, if they have been read already. With `say`, the installed engine is asked too.
    """
    _require_adapters_named(study)
    prompts = prompts or study.traffic.read_prompts(base)
    resolver = ArmResolver(base, offline, pinned or {})
    # The candidate comes first, so that a typo in its speculation is named before any model is fetched.
    arms = {"candidate": resolver.resolved(study.candidate)}
    arms |= {name: resolver.resolved(arm) for name, arm in study.arms.items() if name != "candidate"}
    for name, arm in study.arms.items():
        if arm.draft_of and arms[arm.draft_of].serving.drafter:
            arms[name] = serving_draft_of(arms[name], arms[arm.draft_of])
    candidate = arms["candidate"]
    engine, installation, serving = candidate
    findings = [
        finding_of("note", "as_declared", case="missing", role=role, model=model)
        for role, model in resolver.missing.items()
    ]
    abilities = engine.abilities(serving, installation)
    if installation and say:
        say(f"Asking {engine.name} whether it takes the plan. It needs up to a minute to load.")
    findings += itertools.starmap(
        Finding, engine.check(serving, installation, study.candidate.env if say else None)
    )
    if target := serving.checkpoints.get("target"):
        findings += check_context(study, prompts, candidate, abilities)
        if serving.drafter and study.candidate.speculation_method == "draft_model":
            tokenizer = serving.checkpoints.get("tokenizer", target)
            findings += check_vocabulary(
                study, target, tokenizer, serving.drafter, abilities.vocabulary_bridge
            )
    if installation and "control" in study.arms and not abilities.changes_mode:
        findings.append(finding_of("note", "control_is_copy"))
    facts = engine.facts(study.candidate.speculation, resolver.pins["target"])
    if facts.remembers:
        findings.append(
            finding_of("note", "remembered", case="method", method=study.candidate.speculation_method)
        )
    for workload in prompts.values():
        for finding in _supply(study, workload):
            if finding not in findings:
                findings.append(finding)
    return Checked(
        arms, abilities, resolver.pins, [in_words(finding, facts) for finding in findings], prompts
    )


def _require_adapters_named(study: PairStudy) -> None:
    """A draft that suits the base model may not suit an adapter, so the plan has to say which is served."""
    adapters = engine_named(study.candidate.engine).needs(study.candidate.args).adapters
    names = [*adapters, study.candidate.model]
    for at, workload in enumerate([] if study.attached else study.traffic.workload):
        if workload.model not in names and (workload.model or adapters):
            problem = f": the server will have no '{workload.model}'" if workload.model else " is missing"
            raise SettingError(
                f"workload[{at}].model",
                f"{problem}. Say which of {', '.join(map(repr, names))} its requests ask.",
            )


def _supply(study: PairStudy, prompts: Prompts) -> Iterator[Finding]:
    """What a workload's file holds, and whether its prompts last for the run."""
    file, distinct = prompts.file, prompts.source.distinct
    for part in prompts.parts:
        for name, sha256, notes, rows in part.origins:
            yield finding_of("pass", "prompt_file", file=name, prompts=rows, sha256=sha256)
            yield from (finding_of("note", "prompt_file", file=name, note=note) for note in notes)
        if part.file and part.file.content.has_stand_ins:
            yield finding_of("note", "text_supplied", case="answers", file=part.file.name)
    if (workload := study.traffic.workload_named(prompts.name)).trace:
        built_in = workload.name if workload.name in WORKLOADS else "long"
        filler = prompts.origins[0].name if workload.file else built_in
        yield finding_of("note", "text_supplied", case="trace", file=prompts.origins[-1].name, filler=filler)
    if file and (needed := study.traffic.prompts_needed(prompts.name, study.traffic.load.rounds)) > distinct:
        yield finding_of("note", "prompts_repeat", file=file.name, prompts=distinct, needed=needed)
    # Warm-up and the comparison of answers take at most three rounds' worth more.
    elif (
        study.traffic.prompts_needed(prompts.name, Looks.planned(study, study.placement).maximum + 3)
        > distinct
    ):
        yield finding_of("note", "prompts_repeat", case="late", workload=prompts.name, prompts=distinct)
