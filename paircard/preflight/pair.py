"""Everything that can be known about a pair with no GPU and no weights."""

import itertools
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from paircard.evidence import Finding, finding_of
from paircard.plan import Plan
from paircard.preflight.context import check_context
from paircard.preflight.vocabulary import check_vocabulary
from paircard.report import in_words
from paircard.verdict import Looks
from paircard_loadgen import InputError, SettingError
from paircard_servers import LAUNCHED, Checkpoint, Installation, Pin, Serving, resolve
from paircard_workloads import Prompts

_KEYS = {"target": "target.model", "draft": "speculation.model", "tokenizer": "engine.args"}


@dataclass(frozen=True)
class Checked:
    installation: Installation | None
    # By role: target, draft, and tokenizer where engine.args names another.
    checkpoints: dict[str, Checkpoint]
    pins: dict[str, Pin]
    findings: list[Finding]
    prompts: dict[str, Prompts]


def check(
    plan: Plan,
    base: Path,
    offline: bool = False,
    pinned: dict[str, Pin] | None = None,
    prompts: dict[str, Prompts] | None = None,
) -> Checked:
    """`base` is the plan's folder. `pinned` holds a resumed run to the commits that it began with.

    `prompts` are the plan's, if they have been read already.
    """
    prompts = prompts or plan.read_prompts(base)
    python = str(Path(plan.engine.python).expanduser()) if plan.engine.python else sys.executable
    installation = None if plan.attached else LAUNCHED.find(python)
    table = plan.speculation if plan.speculates else None
    # A typo in the table is named before any model is fetched.
    list(LAUNCHED.check(Serving(plan.target.model, {}, plan.engine.args, table), installation))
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
    serving = Serving(plan.target.model, checkpoints, plan.engine.args, table)
    findings += itertools.starmap(Finding, LAUNCHED.check(serving, installation))
    if target := checkpoints.get("target"):
        findings += check_context(plan, prompts, checkpoints)
        if (draft := checkpoints.get("draft")) and plan.speculation_method == "draft_model":
            findings += check_vocabulary(plan, target, checkpoints.get("tokenizer", target), draft)
    findings += [finding for workload in prompts.values() for finding in _supply(plan, workload)]
    return Checked(installation, checkpoints, pins, list(map(in_words, findings)), prompts)


def _supply(plan: Plan, prompts: Prompts) -> Iterator[Finding]:
    """What a workload's file holds, and whether its prompts last for the run."""
    file, distinct = prompts.file, prompts.source.distinct
    if file:
        yield finding_of("pass", "prompt_file", file=file.name, prompts=distinct, sha256=file.content.sha256)
        yield from (
            finding_of("note", "prompt_file", file=file.name, note=note) for note in file.content.notes
        )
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
