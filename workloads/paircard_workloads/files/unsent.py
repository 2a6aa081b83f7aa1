"""What a row says of its request, and paircard does not send. A result states these in its opening."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from paircard_workloads.files import fields
from paircard_workloads.files.notes import Notes

MISSING_MEDIA = "without an image or a file that the log does not hold"
# The fields of OpenAI's and vLLM's bodies that change the work, each with the value at which it does not.
_NEUTRAL_VALUES: dict[str, Any] = {
    "n": 1, "best_of": 1, "length_penalty": 1, "min_tokens": 0, "top_logprobs": 0, "priority": 0,
    "logprobs": False, "echo": False, "ignore_eos": False, "use_beam_search": False,
    "include_stop_str_in_output": False, "skip_special_tokens": True, "spaces_between_special_tokens": True,
    "include_reasoning": True, "truncation": "disabled", "verbosity": "medium", "modalities": ["text"],
    **dict.fromkeys((
        "allowed_token_ids", "audio", "bad_words", "cache_salt", "chat_template", "guided_choice",
        "guided_grammar", "guided_json", "guided_regex", "logit_bias", "max_tool_calls",
        "mm_processor_kwargs", "prediction", "prompt_logprobs", "repetition_detection", "stop_token_ids",
        "text_format", "thinking", "thinking_token_budget", "truncate_prompt_tokens",
        "web_search_options",
    )),
}  # fmt: skip
# These tell who asked, or how the reply is delivered, billed and kept.
_HARMLESS = (
    "stream", "stream_options", "user", "metadata", "store", "service_tier", "safety_identifier", "include",
    "prompt_cache_key", "prompt_cache_retention", "background", "request_id", "timeout", "max_retries",
    "api_key", "api_base", "api_version", "headers", "extra_headers", "extra_query", "reasoning_summary",
    "proxy_server_request", "secret_fields", "session_id",
)  # fmt: skip
_STRAY_SETTINGS = {*fields.MAX_TOKENS, *fields.SAMPLING, *fields.STOP, *fields.PASSED_THROUGH} - {"seed"}
# What stands in these is no part of the request, even where it repeats a setting.
_NOT_THE_REQUEST = ("response", "output", "meta", "metadata")
_DEEPEST_STRAY = 3


def may_be_unsent(column: str) -> bool:
    """Whether a table's column, which is not sent, has to be looked at all the same."""
    return column in _NEUTRAL_VALUES or "param" in column.lower() or _setting_named(column) is not None


def note_unsent(members: Mapping[str, Any], notes: Notes, is_exact: bool) -> None:
    """`members` are those of a row that are not sent. If it `is_exact`, each was a part of the request."""
    for key, value in members.items():
        if not fields.is_filled(value) or key in _HARMLESS or key.startswith("litellm_"):
            continue
        if key in _NEUTRAL_VALUES:
            neutral = _NEUTRAL_VALUES[key]
            if value != neutral and str(value).lower().removesuffix(".0") != str(neutral).lower():
                notes.change(f"without their '{key}'")
        elif is_exact and not fields.field_of(key):
            notes.change("without fields that paircard does not know")


def note_stray_settings(members: Mapping[str, Any], sent: Iterable[str], notes: Notes) -> None:
    """Notes the settings that stand in objects which are not read, as in {"params": {"temperature": 1}}."""
    sent_names = set(map(fields.field_of, sent))
    if not sent_names.isdisjoint(fields.MAX_TOKENS):
        sent_names.update(fields.MAX_TOKENS)
    for name in set(_settings_within(members, depth=0)) - sent_names:
        notes.change(_stray_phrase(name))


def forget_stray_settings(names: Iterable[str], notes: Notes) -> None:
    """These are sent after all, since the user has mapped them."""
    notes.changes_of_row().difference_update(map(_stray_phrase, names))


def _stray_phrase(name: str) -> str:
    return f"without the '{name}' that stands elsewhere in their row (map it with fields or --field)"


def _setting_named(key: str) -> str | None:
    """A table spells a nested field as `params.temperature`."""
    *parents, last = key.split(".")
    name = fields.field_of(last)
    return name if name in _STRAY_SETTINGS and set(parents).isdisjoint(_NOT_THE_REQUEST) else None


def _settings_within(members: Mapping[str, Any], depth: int) -> Iterator[str]:
    for key, value in members.items():
        if key in _NOT_THE_REQUEST or not fields.is_filled(value):
            continue
        if (depth or "." in key) and (name := _setting_named(key)):
            yield name
        elif isinstance(value, dict) and depth < _DEEPEST_STRAY:
            yield from _settings_within(value, depth + 1)
        elif isinstance(value, str) and value.startswith('{"'):
            yield from (name for name in _STRAY_SETTINGS if f'"{name}":' in value)
