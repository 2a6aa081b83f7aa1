"""A user's own fields in a request's body: which are allowed, and which are secrets."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from paircard_loadgen.errors import InputError

_REFUSED = {
    "has a setting of its own": "model messages prompt max_tokens max_completion_tokens n_predict "
    "temperature top_p seed stop ignore_eos",
    "is set by paircard, which needs it to measure": "stream stream_options cache_salt return_token_ids "
    "return_tokens_as_token_ids",
    "would put other text in a reply than its one answer": "n best_of use_beam_search echo "
    "include_stop_str_in_output",
}
_SECRET_NAME = re.compile(r"(?i)((?<![eb]os_)token|key|secret|passw(or)?d|auth(orization)?|credentials?)$")
_SECRET_VALUE = re.compile(r"(sk-|hf_|eyJ|Bearer |Basic )\S{8,}$|\w+://[^/\s]*:[^/\s]*@")
_DEEPEST = 64


def check_fields(fields: dict[str, Any]) -> None:
    for reason, names in _REFUSED.items():
        for name in sorted(fields.keys() & names.split()):
            raise InputError(f"'{name}' {reason}. Leave it out.")
    list(secrets_in(fields))


def joined_fields(shared: Mapping[str, Any] | None, own: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Those for every request, and one request's own. Servers refuse a choice among no tools."""
    fields = {**(shared or {}), **(own or {})}
    if not fields.get("tools") and "tool_choice" not in (own or {}):
        fields.pop("tool_choice", None)
    return fields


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
