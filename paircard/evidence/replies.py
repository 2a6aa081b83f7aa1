"""What is found in the text of a reply. A private run asks this before it masks the text."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from paircard_loadgen import Defect, Record

PARTS = ("reasoning", "content", "tool_calls")
# A loop: the reply ends in four or more copies of one piece, and they make up at least this much text.
_LOOP_CHARS = 80
_LOOP = re.compile(r"(.{1,400}?)\1{3,}", re.DOTALL)
_LOOP_OF_LONG_PIECE = re.compile(rf"(.{{{_LOOP_CHARS // 4},400}}?)\1{{3,}}", re.DOTALL)
# How the usual tokenizers spell their special tokens, which a server leaves out of a reply's text.
_MARKER = re.compile(
    r"<[|\uff5c][^\s<>]{1,40}[|\uff5c]>|</s>|<(?:start|end)_of_turn>|<(?:bos|eos|pad)>|\[/?INST\]|\[TOOL_CALLS\]"
)
# A server with a reasoning parser leaves these out too.
_REASONING_TAG = re.compile(r"</?think>|\[/?THINK\]")
# What `_parsed` gives for text that is not JSON. None would mean JSON's null.
_NOT_JSON = object()


def shows_marker(record: Record) -> bool:
    """Whether the reply spells out a special token."""
    if record.marker is not None:
        return record.marker
    return bool(
        _MARKER.search(record.text) or (record.reasoning_chars and _REASONING_TAG.search(record.text))
    )


def is_looping(text: str) -> bool:
    backwards = text[::-1]
    loop = _LOOP.match(backwards)
    if loop and len(loop[0]) < _LOOP_CHARS:  # A short piece repeats first; a longer one may hold it.
        loop = _LOOP_OF_LONG_PIECE.match(backwards)
    return loop is not None


def ends_in_loop(record: Record) -> bool:
    return is_looping(record.text) if record.looping is None else record.looping


def ran_past_stop(record: Record, stops: Sequence[str]) -> bool:
    return any(stop in record.text for stop in stops) if record.past_stop is None else record.past_stop


def reply_parts(record: Record) -> list[str]:
    """The text of each of the PARTS, without the spaces around it.

    Parsers place those spaces differently when a chunk holds several tokens.
    """
    if record.part_hashes:
        return record.part_hashes
    calls = [[call.name, _parsed(call.arguments, otherwise=call.arguments)] for call in record.tool_calls]
    return [
        record.text[: record.reasoning_chars].strip(),
        record.content.strip(),
        json.dumps(calls, sort_keys=True) if calls else "",
    ]


def defect_of(record: Record, fields: Mapping[str, Any]) -> Defect | None:
    """Why a program could not use the reply: "empty", "tool_call" or "format". `fields` are its request's.

    A reply that max_tokens or the client cut short is not held to these.
    """
    if record.part_hashes or record.error or record.finish_reason in (None, "length"):
        return record.defect
    if record.tool_calls or fields.get("tool_choice") not in (None, "auto", "none"):
        return None if _calls_are_valid(record, fields.get("tools")) else "tool_call"
    if not record.content.strip():
        return "empty"
    response_format = fields.get("response_format") or _member(fields, "text", "format")
    schema = _member(_member(response_format, "json_schema") or response_format, "schema")
    schema = schema or _member(fields, "structured_outputs", "json")
    if schema or _member(response_format, "type") in ("json_object", "json_schema"):
        return None if _fits(record.content, schema) else "format"
    return None


def _calls_are_valid(record: Record, tools: Any) -> bool:
    """Whether there is a call, and each names one of the request's tools with arguments that fit it."""
    schemas = {}
    for tool in tools if isinstance(tools, list) else []:
        function = _member(tool, "function") or tool  # The Responses API's layout is flat.
        name = _member(function, "name")
        if isinstance(name, str):
            schemas[name] = _member(function, "parameters")
    return bool(record.tool_calls) and all(
        call.name in schemas and _fits(call.arguments or "{}", schemas[call.name])
        for call in record.tool_calls
    )


def _member(value: Any, *path: str) -> Any:
    """What lies under those keys of nested JSON objects, or else None."""
    for name in path:
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def _parsed(text: str, otherwise: Any) -> Any:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return otherwise


def _fits(text: str, schema: Any) -> bool:
    """Whether the text is JSON, and valid under the schema if there is one."""
    value = _parsed(text, otherwise=_NOT_JSON)
    if value is _NOT_JSON:
        return False
    if not isinstance(schema, dict):
        return True
    import jsonschema
    import referencing

    try:
        # With an empty registry, a reference to a URL is never fetched.
        validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        return bool(validator(schema, registry=referencing.Registry()).is_valid(value))
    except Exception:  # A broken schema raises nearly anything, and is no fault of the reply's.
        return True
