"""Everything that can be known about a pair with no GPU and no weights."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from paircard.evidence import Finding
from paircard.plan import Plan, load_prompts
from paircard.preflight.models import check_models
from paircard.preflight.prompts import check_prompts
from paircard.preflight.schema import check_schema
from paircard.preflight.vocabulary import check_vocabulary
from paircard_loadgen import InputError
from paircard_servers import Checkpoint, Installation, Pin, find_installation, option, resolve
from paircard_workloads import Prompts

_KEYS = {"target": "target.model", "draft": "speculation.model", "tokenizer": "engine.args"}


@dataclass(frozen=True)
class Checked:
    installation: Installation | None
    # By role: target, draft, and tokenizer where engine.args names another.
    checkpoints: dict[str, Checkpoint]
    pins: dict[str, Pin]
    findings: list[Finding]
    prompts: dict[str, Prompts] = field(default_factory=dict)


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
    prompts = prompts or load_prompts(plan, base)
    python = str(Path(plan.engine.python).expanduser()) if plan.engine.python else sys.executable
    installation = None if plan.attached else find_installation(python)
    findings = check_schema(plan, installation)
    checkpoints, pins = {}, {}
    for role, (model, revision) in _wanted(plan).items():
        if pinned and role in pinned:
            revision = pinned[role].revision or revision
        try:
            checkpoints[role] = resolve(model, revision, base, offline)
            pins[role] = checkpoints[role].pin
        except InputError as error:
            if not plan.attached:
                raise InputError(f"{_KEYS[role]}: {error}") from None
            pins[role] = Pin(model)
            findings.append(
                Finding("note", "as_declared", f"The {role} '{model}' was not found; it is as declared.")
            )
    if "target" in checkpoints:
        target, draft = checkpoints["target"], checkpoints.get("draft")
        findings += check_models(plan, target, draft)
        if draft and plan.method == "draft_model":
            findings += check_vocabulary(plan, target, checkpoints.get("tokenizer", target), draft)
    for workload in prompts.values():
        if workload.rows:
            findings += check_prompts(plan, workload, checkpoints)
    return Checked(installation, checkpoints, pins, findings, prompts)


def _wanted(plan: Plan) -> dict[str, tuple[str, str | None]]:
    wanted = {"target": (plan.target.model, plan.target.revision)}
    if plan.draft:
        wanted["draft"] = (plan.draft, plan.speculation.get("revision"))
    tokenizer, revision = (option(plan.engine.args, flag) for flag in ("--tokenizer", "--tokenizer-revision"))
    if tokenizer or revision:
        wanted["tokenizer"] = (tokenizer or plan.target.model, revision)
    return wanted
