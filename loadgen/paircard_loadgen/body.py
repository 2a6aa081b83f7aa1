"""A user's own fields in a request's body, and which of them are allowed."""

from collections.abc import Mapping
from typing import Any

from paircard_loadgen.errors import InputError
from paircard_loadgen.secrecy import secrets_in

_REFUSED = {
    "has a setting of its own": "model messages prompt max_tokens max_completion_tokens n_predict "
    "temperature top_p seed stop ignore_eos",
    "is set by paircard, which needs it to measure": "stream stream_options cache_salt return_token_ids "
    "return_tokens_as_token_ids",
    "would put other text in a reply than its one answer": "n best_of use_beam_search echo "
    "include_stop_str_in_output",
}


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
