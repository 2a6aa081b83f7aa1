"""Everything that can be known about a pair with no GPU and no weights."""

import hashlib
import itertools
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from paircard.evidence import Finding, finding_of
from paircard.plan import Plan
from paircard.preflight.context import check_context
from paircard.preflight.vocabulary import check_vocabulary
from paircard.report import in_words
from paircard.verdict import Looks
from paircard_loadgen import InputError, SettingError
from paircard_servers import LAUNCHED, Abilities, Checkpoint, Installation, Pin, Serving, resolve
from paircard_workloads import WORKLOADS, Prompts

_KEYS = {"target": "target.model", "draft": "speculation.model", "tokenizer": "engine.args"}


@dataclass(frozen=True)
class Checked:
    installation: Installation | None
    # The candidate, with the full path of each file that its arguments name.
    serving: Serving
    abilities: Abilities
    # Of the checkpoints and of those files, by role.
    pins: dict[str, Pin]
    findings: list[Finding]
    prompts: dict[str, Prompts]


def check(
    plan: Plan,
    base: Path,
    offline: bool = False,
    pinned: dict[str, Pin] | None = None,
    prompts: dict[str, Prompts] | None = None,
    say: Callable[[str], None] | None = None,
) -> Checked:
    """`base` is the plan's folder. `pinned` holds a resumed run to the commits that it began with.

    `prompts` are the plan's, if they have been read already. With `say`, the installed engine is asked too.
    """
    _require_adapters_named(plan)
    prompts = prompts or plan.read_prompts(base)
    python = str(Path(plan.engine.python).expanduser()) if plan.engine.python else sys.executable
    installation = None if plan.attached else LAUNCHED.find(python)
    table = plan.speculation if plan.speculates else None
    LAUNCHED.check_keys(table or {}, installation)  # A typo is named before any model is fetched.
    checkpoints, pins, findings = {}, {}, []
    for role, (model, revision) in _wanted(plan).items():
        if pinned and role in pinned:
            revision = pinned[role].revision or revision
        try:
            checkpoints[role] = resolve(model, revision, base, offline)
            pins[role] = checkpoints[role].pin
        except InputError as error:
            if not plan.attached:
                raise SettingError(_KEYS[role], f": {error}") from None
            pins[role] = Pin(model)
            findings.append(finding_of("note", "as_declared", case="missing", role=role, model=model))
    target = checkpoints.get("target")
    if head := target and _head(plan, target, offline):
        checkpoints["head"], pins["head"] = head, head.pin
    args, files = LAUNCHED.locate_files([] if plan.attached else plan.engine.args, base)
    for role, file in files.items():
        pins[role] = Pin(file.name, files={file.name: hashlib.sha256(file.read_bytes()).hexdigest()})
    serving = Serving(plan.target.model, checkpoints, args, table)
    abilities = LAUNCHED.abilities(serving, installation)
    if installation and say:
        say(f"Asking {LAUNCHED.name} whether it takes the plan. It needs up to a minute to load.")
    observed = LAUNCHED.check(serving, installation, plan.engine.env if say else None)
    findings += itertools.starmap(Finding, observed)
    if target:
        findings += check_context(plan, prompts, serving, abilities, known=installation is not None)
        if serving.drafter and plan.speculation_method == "draft_model":
            tokenizer = checkpoints.get("tokenizer", target)
            findings += check_vocabulary(
                plan, target, tokenizer, serving.drafter, abilities.vocabulary_bridge
            )
    if installation and plan.diagnosis.control and not abilities.changes_mode:
        findings.append(finding_of("note", "control_is_copy"))
    if LAUNCHED.remembers(plan.speculation):
        findings.append(finding_of("note", "remembered", case="method", method=plan.speculation_method))
    for finding in (finding for workload in prompts.values() for finding in _supply(plan, workload)):
        findings += [] if finding in findings else [finding]
    return Checked(installation, serving, abilities, pins, list(map(in_words, findings)), prompts)


def _require_adapters_named(plan: Plan) -> None:
    """A draft that suits the base model may not suit an adapter, so the plan has to say which is served."""
    names = [*plan.needs.adapters, plan.target.model]
    for at, workload in enumerate([] if plan.attached else plan.workload):
        if workload.model not in names and (workload.model or plan.needs.adapters):
            problem = f": the server will have no '{workload.model}'" if workload.model else " is missing"
            raise SettingError(
                f"workload[{at}].model",
                f"{problem}. Say which of {', '.join(map(repr, names))} its requests ask.",
            )


def _head(plan: Plan, target: Checkpoint, offline: bool) -> Checkpoint | None:
    folder, required = LAUNCHED.head_folder(plan.speculation) or (None, False)
    head = target.within(folder, offline) if folder else None
    if required and not head and not plan.attached:
        complaint = f": {target.pin.model} has no {folder}/config.json. Correct it, or name a model instead."
        raise SettingError("speculation.subfolder", complaint)
    return head


def _supply(plan: Plan, prompts: Prompts) -> Iterator[Finding]:
    """What a workload's file holds, and whether its prompts last for the run."""
    file, distinct = prompts.file, prompts.source.distinct
    for part in prompts.parts:
        for name, sha256, notes, rows in part.origins:
            yield finding_of("pass", "prompt_file", file=name, prompts=rows, sha256=sha256)
            yield from (finding_of("note", "prompt_file", file=name, note=note) for note in notes)
        if part.file and part.file.content.has_stand_ins:
            yield finding_of("note", "text_supplied", case="answers", file=part.file.name)
    if (workload := plan.workload_named(prompts.name)).trace:
        built_in = workload.name if workload.name in WORKLOADS else "long"
        filler = prompts.origins[0].name if workload.file else built_in
        yield finding_of("note", "text_supplied", case="trace", file=prompts.origins[-1].name, filler=filler)
    if file and (needed := plan.prompts_needed(prompts.name, plan.load.rounds)) > distinct:
        yield finding_of("note", "prompts_repeat", file=file.name, prompts=distinct, needed=needed)
    # Warm-up and the comparison of answers take at most three rounds' worth more.
    elif plan.prompts_needed(prompts.name, Looks.planned(plan, plan.engine.placement).maximum + 3) > distinct:
        yield finding_of("note", "prompts_repeat", case="late", workload=prompts.name, prompts=distinct)


def _wanted(plan: Plan) -> dict[str, tuple[str, str | None]]:
    wanted = {"target": (plan.target.model, plan.target.revision)}
    if plan.draft:
        wanted["draft"] = (plan.draft, plan.speculation.get("revision"))
    tokenizer, revision = plan.needs.tokenizer, plan.needs.tokenizer_revision
    if tokenizer or revision:
        wanted["tokenizer"] = (tokenizer or plan.target.model, revision)
    return wanted
