"""The one rule for what is a secret, for plans, deployments, logs and every file that is written."""

import re
from collections.abc import Iterator
from typing import Any

from paircard_loadgen.errors import InputError

_SECRET_NAME = re.compile(r"(?i)((?<![eb]os_)token|key|secret|passw(or)?d|auth(orization)?|credentials?)$")
_SECRET_VALUE = re.compile(r"(sk-|hf_|eyJ|Bearer |Basic )\S{8,}$|\w+://[^/\s]*:[^/\s]*@")
_DEEPEST = 64


def secrets_in(value: Any, named: bool = False, depth: int = 0) -> Iterator[str]:
    """Strings that look like secrets, or stand under a name that does."""
    if depth > _DEEPEST:
        raise InputError(f"it is nested more than {_DEEPEST} deep. Flatten it.")
    if isinstance(value, dict):
        for name, member in value.items():
            yield from secrets_in(member, named or bool(_SECRET_NAME.search(name)), depth + 1)
    elif isinstance(value, list):
        for member in value:
            yield from secrets_in(member, named, depth + 1)
    elif isinstance(value, str) and (named or _SECRET_VALUE.match(value)):
        yield value


def without_secrets(fields: dict[str, Any]) -> dict[str, Any]:
    secrets = set(secrets_in(fields))

    def clean(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: clean(member) for name, member in value.items()}
        if isinstance(value, list):
            return list(map(clean, value))
        return "<secret>" if isinstance(value, str) and value in secrets else value

    return {name: clean(value) for name, value in fields.items()}
