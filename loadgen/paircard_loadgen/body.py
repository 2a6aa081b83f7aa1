"""A user's own fields in a request's body, and which of them are allowed."""

from collections.abc import Mapping
from typing import Any

from paircard_loadgen.apis import CODECS
from paircard_loadgen.apis.extensions import RAW_MESSAGES
from paircard_loadgen.errors import InputError
from paircard_loadgen.secrecy import secrets_in

_WITH_A_SETTING = {"model", "n_predict", "temperature", "top_p", "seed", "stop", "ignore_eos"}
_FOR_MEASURING = {
    "stream", "stream_options", "cache_salt", "return_token_ids", "return_tokens_as_token_ids",
    "return_input_ids_in_sglext", "return_output_ids_in_sglext",
}  # fmt: skip
_ADDING_TEXT = {"n", "best_of", "use_beam_search", "echo", "include_stop_str_in_output"}


def check_fields(fields: dict[str, Any]) -> None:
    """Raises InputError for a field that the user may not set, or for fields that are nested too deep."""
    api_fields = {name for codec in CODECS.values() for name in (codec.prompt_field, *codec.limit_fields)}
    refused = {
        "has a setting of its own": _WITH_A_SETTING | api_fields,
        "is set by paircard, which needs it to measure": _FOR_MEASURING | {RAW_MESSAGES},
        "would put other text in a reply than its one answer": _ADDING_TEXT,
    }
    for reason, names in refused.items():
        if given := names & fields.keys():
            raise InputError(f"'{min(given)}' {reason}. Leave it out.")
    secrets_in(fields)


def joined_fields(shared: Mapping[str, Any] | None, row: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Joins the fields of every request with those of one. Servers refuse a choice among no tools."""
    fields = {**(shared or {}), **(row or {})}
    if not fields.get("tools") and "tool_choice" not in (row or {}):
        fields.pop("tool_choice", None)
    return fields
