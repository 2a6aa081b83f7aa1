"""From an arm's specification to what its server will be given: an installation, checkpoints and files."""

import functools
import hashlib
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from paircard.plan import Arm, PairStudy
from paircard_loadgen import InputError, SettingError
from paircard_servers import Checkpoint, Pin, resolve
from paircard_servers.engines import Installation, LaunchableEngine, Needs, Serving, engine_named
from paircard_workloads import Prompts

# The plan's key that names the checkpoint of each role.
_PLAN_KEYS = {"target": "target.model", "draft": "speculation.model", "tokenizer": "engine.args"}


class CheckedArm(NamedTuple):
    """An arm's engine, and what it is to serve."""

    engine: LaunchableEngine
    # None for an attached arm, and where the engine is not installed.
    installation: Installation | None
    # Its arguments have the full path of each file that they name.
    serving: Serving
    # The commits and hashes of its checkpoints and of the files that its arguments name, by role.
    pins: dict[str, Pin]

    @property
    def missing_models(self) -> dict[str, str]:
        """The models of an attached arm that were not found, by role. They are taken to be as declared."""
        roles = (role for role in _PLAN_KEYS if role in self.pins and role not in self.serving.checkpoints)
        return {role: self.pins[role].model for role in roles}

    @property
    def needs(self) -> Needs:
        return self.engine.needs(self.serving.args)


class Resolved(NamedTuple):
    """What is known of a study before its engines are asked, which takes long."""

    study: PairStudy
    arms: dict[str, CheckedArm]
    prompts: dict[str, Prompts]


class ArmResolver:
    """Resolves the arms of one study. What several of them name is looked up once."""

    def __init__(self, base: Path, offline: bool) -> None:
        """`base` is the plan's folder."""
        self._base = base
        self._offline = offline
        self._find = functools.cache(lambda engine, python, env: engine.find(python, dict(env)))
        self._resolve = functools.cache(lambda model, revision: resolve(model, revision, base, offline))

    def resolved(self, arm: Arm, pinned: Mapping[str, Pin]) -> CheckedArm:
        """`pinned` holds a resumed run to the commits that this arm began with, by role."""
        engine = engine_named(arm.engine)
        installation = None
        if arm.launch:
            python = Path(arm.launch.python).expanduser() if arm.launch.python else sys.executable
            installation = self._find(engine, str(python), tuple(arm.env.items()))
        speculation = arm.speculation if arm.speculates else None
        engine.check_speculation(speculation or {})  # A malformed value is named before a model is fetched.
        checkpoints, missing = self._checkpoints(arm, engine, pinned)
        args, files = engine.locate_files(arm.args, self._base)
        pins = {role: Pin(model) for role, model in missing.items()}
        pins |= {role: checkpoint.pin for role, checkpoint in checkpoints.items()}
        for role, file in files.items():
            pins[role] = Pin(file.name, files={file.name: hashlib.sha256(file.read_bytes()).hexdigest()})
        return CheckedArm(engine, installation, Serving(arm.model, checkpoints, args, speculation), pins)

    def _checkpoints(
        self, arm: Arm, engine: LaunchableEngine, pinned: Mapping[str, Pin]
    ) -> tuple[dict[str, Checkpoint], dict[str, str]]:
        """Those that were found, and the names of an attached arm's others. Both are by role."""
        checkpoints: dict[str, Checkpoint] = {}
        missing = {}
        for role, (model, revision) in _named_checkpoints(arm, engine).items():
            if role in pinned:
                revision = pinned[role].revision or revision
            try:
                checkpoints[role] = self._resolve(model, revision)
            except InputError as error:
                if arm.launch:
                    raise SettingError(_PLAN_KEYS[role], f": {error}") from None
                missing[role] = model
        head = self._head(arm, engine, checkpoints["target"]) if "target" in checkpoints else None
        if head:
            checkpoints["head"] = head
        return checkpoints, missing

    def _head(self, arm: Arm, engine: LaunchableEngine, target: Checkpoint) -> Checkpoint | None:
        """The draft that lies in a subfolder of the target, if there is one."""
        folder, required = engine.head_folder(arm.speculation) or (None, False)
        head = target.within(folder, self._offline) if folder else None
        if required and not head and arm.launch:
            complaint = (
                f": {target.pin.model} has no {folder}/config.json. Correct it, or name a model instead."
            )
            raise SettingError("speculation.subfolder", complaint)
        return head


def _named_checkpoints(arm: Arm, engine: LaunchableEngine) -> dict[str, tuple[str, str | None]]:
    """The model and revision of each role."""
    named = {"target": (arm.model, arm.revision)}
    if draft := engine.draft_of(arm.speculation):
        named["draft"] = (draft, arm.speculation.get("revision"))
    needs = engine.needs(arm.args)
    if needs.tokenizer or needs.tokenizer_revision:
        named["tokenizer"] = (needs.tokenizer or arm.model, needs.tokenizer_revision)
    return named


def serving_draft_of(arm: CheckedArm, other: CheckedArm) -> CheckedArm:
    """The arm with the other one's draft in place of its model."""
    assert other.serving.drafter is not None
    checkpoints = {**arm.serving.checkpoints, "target": other.serving.drafter}
    return arm._replace(serving=arm.serving._replace(checkpoints=checkpoints))
