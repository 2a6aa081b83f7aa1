"""An engine complains of the keys that both arms share. Here a complaint gets the key that is at fault."""

import contextlib
from collections.abc import Iterator

from paircard.plan import SPECULATION, PairStudy, flags_in
from paircard_loadgen import SettingError

# The key of an arm's own table that stands in for each shared one.
_ARM_KEYS = {
    "target.model": "model",
    "engine.args": "args",
    "engine.env": "env",
    "engine.name": "engine",
    "engine.python": "python",
}


@contextlib.contextmanager
def keys_of_arm(study: PairStudy, name: str) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise SettingError(_key_at_fault(study, name, error), error.complaint) from None


def _key_at_fault(study: PairStudy, name: str, error: SettingError) -> str:
    if error.key.startswith(SPECULATION):
        is_baselines = name == "baseline" or not study.changes_speculation
        return f"baseline.{error.key}" if is_baselines and study.baseline.speculates else error.key
    stated_keys = study.arms[name].stated_keys
    key = _ARM_KEYS.get(error.key)
    if key == "model" and "revision" in stated_keys and "model" not in stated_keys:
        key = "revision"
    if key not in stated_keys or (key == "args" and _names_only_shared_flags(study, name, error.complaint)):
        return error.key
    return f"{name}.{key}"


def _names_only_shared_flags(study: PairStudy, name: str, complaint: str) -> bool:
    changed = {change.setting for change in study.changes}
    named = {flag.name for flag in flags_in(study.arms[name].args) if flag.name in complaint}
    return bool(named) and not named & changed
