"""One row of a prompt file, from any format, as a request."""

import math
import re
from typing import Any

from paircard_loadgen import InputError, Request
from paircard_workloads.files import fields as names
from paircard_workloads.files import limits
from paircard_workloads.files.chat import are_parts, conversation
from paircard_workloads.files.json_file import parse_cell
from paircard_workloads.files.notes import Notes, quoted

_MOST_TOKENS = 10_000_000
# Three zeros are left out: 1.000 and 1,000 are one in some countries and a thousand in others.
_WHOLE = re.compile(r"\s*\+?([0-9]{1,12})(?:[.,](?:00?|0{4,}))?\s*")
_EXPONENT = re.compile(r"\s*[0-9](\.[0-9]{1,16})?[eE]\+?0?[0-9]\s*")
_FLAGS = ("parallel_tool_calls", "add_generation_prompt", "continue_final_message")
_WORDS = ("tool_choice", "function_call", "reasoning_effort")


def to_request(row: Any, index: int, place: str, notes: Notes) -> Request | None:
    """None if the row's prompt is empty."""
    if isinstance(row, str):
        _check_sendable(row, place)
        return Request(index, "", "file", row, 0) if row.strip() else None
    if row is None:
        return None
    if isinstance(row, list):
        row = {"messages": row}
    if not isinstance(row, dict):
        raise InputError(f"{place} is {quoted(row)}, not a prompt. Write text in quotes, or an object.")
    fields = _fields(row, place, notes)
    extra = {name: _extra(name, fields.pop(name), place) for name in names.EXTRA if name in fields}
    prompt, messages = _prompt(fields, bool(extra.get("continue_final_message")), place, notes)
    if not prompt.strip() and not messages:
        return None
    if (system := _one(fields, names.SYSTEM, place)) is not None:
        messages = messages or [{"role": "user", "content": prompt}]
        if messages[0]["role"] == "system":
            raise InputError(f"{place} has a system field and a system turn. Keep one.")
        prompt, messages = "", [{"role": "system", "content": _text(system, "system", place)}, *messages]
    max_tokens, stop, kind = _max_tokens(fields, place), _stop(fields, place), _kind(fields, place)
    for name in fields:
        notes.ignore(name)
    _check_sendable([prompt, kind, *(stop or ()), *(messages or ()), extra], place)
    return Request(index, "", kind, prompt, max_tokens, messages, stop, extra or None)


def _fields(row: dict[str, Any], place: str, notes: Notes) -> dict[str, Any]:
    """The known fields that hold something, under their usual names."""
    if isinstance(body := row.get("body"), dict):
        url = row.get("url", "/completions")
        if not (isinstance(url, str) and url.rstrip("/").endswith("/completions")):
            raise InputError(
                f"{place} is a request to {quoted(url)}. Keep only chat and completions requests."
            )
        envelope = ("body", "url", "method", "custom_id")
        pairs = [*(pair for pair in row.items() if pair[0] not in envelope), *body.items()]
    else:
        pairs = list(row.items())
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if (name := names.field(key)) is None:
            notes.ignore(key)
        elif name in fields:
            raise InputError(f"{place} has the field '{name}' twice. Remove one.")
        else:
            fields[name] = value
    if not _is_blank(row) and fields.keys().isdisjoint(names.SOURCES):
        listed = ", ".join(quoted(key) for key, _ in pairs[:8])
        raise InputError(f"{place} has no prompt (its fields: {listed}). Name one 'prompt' or 'messages'.")
    return {name: value for name, value in fields.items() if not _is_blank(value)}


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return not value
    # Python writes a table's missing value into JSON as NaN.
    return value is None or value in ([], {}) or (isinstance(value, float) and math.isnan(value))


def _one(fields: dict[str, Any], aliases: tuple[str, ...], place: str) -> Any:
    given = [(name, fields.pop(name)) for name in aliases if name in fields]
    for name, value in given[1:]:
        if value != given[0][1]:
            raise InputError(f"{place}: '{given[0][0]}' and '{name}' differ. Keep one.")
    return given[0][1] if given else None


def _text(value: Any, name: str, place: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"{place}: '{name}' is {quoted(value)}, not text. Store it as one text.")
    return value


def _prompt(
    fields: dict[str, Any], continued: bool, place: str, notes: Notes
) -> tuple[str, list[dict[str, Any]] | None]:
    if "instruction" in fields and (material := _one(fields, ("input", "context"), place)) is not None:
        task = _text(fields["instruction"], "instruction", place)
        fields["instruction"] = f"{task}\n\n{_text(material, 'input', place)}"
        notes.add("An instruction is sent with its input or context, after a blank line", place)
    given = [name for name in names.SOURCES if name in fields]
    if len(given) > 1:
        raise InputError(
            f"{place}: '{given[0]}' and '{given[1]}' could each be the prompt. Rename or remove one."
        )
    if not given:
        return "", None
    name, value = given[0], fields.pop(given[0])
    if isinstance(value, str) and name in (*names.CONVERSATION, "turns"):
        value = parse_cell(value, f"{place}: '{name}'")
    if name not in names.CONVERSATION and isinstance(value, list) and value:
        if all(isinstance(turn, str) for turn in value) and (name == "turns" or len(value) == 1):
            if len(value) > 1:
                notes.add("Only the first of 'turns' is sent, since the others need its answer", place)
            return value[0], None
        if are_parts(value) and "role" not in value[0]:
            return "", [{"role": "user", "content": value}]
    if name in names.CONVERSATION or (isinstance(value, list) and value and isinstance(value[0], dict)):
        return "", conversation(value, continued, place, notes) or None
    return _text(value, name, place), None


def _max_tokens(fields: dict[str, Any], place: str) -> int:
    for name in names.MAX_TOKENS:
        if name in fields:
            if not 1 <= (count := _whole(fields[name])) <= _MOST_TOKENS:
                raise InputError(
                    f"{place}: '{name}' is {quoted(fields[name])}. Write a whole number from 1 to "
                    f"{_MOST_TOKENS} with no separators, or leave it empty."
                )
            fields[name] = count
    return _one(fields, names.MAX_TOKENS, place) or 0


def _whole(value: Any) -> int:
    text = str(value) if isinstance(value, str | int | float) else ""
    whole = _WHOLE.fullmatch(str(float(text.strip())) if _EXPONENT.fullmatch(text) else text)
    return int(whole[1]) if whole else 0


def _stop(fields: dict[str, Any], place: str) -> tuple[str, ...] | None:
    stop = _one(fields, names.STOP, place)
    if isinstance(stop, str):
        if re.match(r"""\s*\[\s*["'\]]""", stop):
            stop = parse_cell(stop, f"{place}: 'stop'")
        elif re.search(r"\\[nrt]", stop):
            raise InputError(
                f"{place}: 'stop' has a backslash that may be an escape. Write it as a JSON list."
            )
        else:
            stop = [stop]
    if stop is not None and not (isinstance(stop, list) and all(s and isinstance(s, str) for s in stop)):
        raise InputError(f"{place}: 'stop' is {quoted(stop)}. Give a text or a list of texts, none empty.")
    return tuple(stop) if stop else None


def _kind(fields: dict[str, Any], place: str) -> str:
    for name in names.KIND:
        if name in fields:
            kind = fields.pop(name)
            return (str(kind) if isinstance(kind, int) else _text(kind, name, place)).strip() or "file"
    return "file"


def _extra(name: str, value: Any, place: str) -> Any:
    """Tables hold these fields as JSON text."""
    if not isinstance(value, str) or name == "suffix" or (name in _WORDS and "{" not in value):
        return value
    return parse_cell(value.lower() if name in _FLAGS else value, f"{place}: '{name}'")


def _check_sendable(value: Any, place: str) -> None:
    level, size = [value], 0
    for _ in range(limits.NESTING + 1):
        below: list[Any] = []
        for member in level:
            if isinstance(member, str):
                size += len(member)
                if not member.isascii() and (half := re.search("[\ud800-\udfff]", member)):
                    raise InputError(
                        f"{place} holds half a character, the lone surrogate {half[0]!a}. Remove it."
                    )
            elif isinstance(member, dict):
                below += (*member, *member.values())
            elif isinstance(member, list):
                below += member
            elif not (member is None or _is_number(member)):
                raise InputError(
                    f"{place} holds {quoted(member)}, which a request cannot carry. Make it text."
                )
        if not (level := below):
            return limits.check_row(size, place)
    raise limits.too_deep(place)


def _is_number(value: Any) -> bool:
    return (
        math.isfinite(value)
        if isinstance(value, float)
        else isinstance(value, int) and -(2**63) <= value < 2**64
    )
