"""The rows of JSON and JSON Lines."""

import itertools
import json
import re
import statistics
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import fields, limits
from paircard_workloads.files.formats.text import line_rows, whole_text
from paircard_workloads.files.notes import Notes, quoted

# `jq` writes indented objects one after another.
_BETWEEN_OBJECTS = re.compile(r"(?<=\n})\s*(?={)")
_STRING_OR_CLOSING_BRACE = re.compile(r'"(?:[^"\\]|\\.)*+"|}')
_MESSAGE_KEYS = ({"role", "content"}, {"from", "value"})
_LIST_NAMES = ("prompts", "data", "rows", "items", "requests", "examples", "samples", "records", "questions")
# A seed beside the rows is the one that drew them, and `extra` may be anything.
_ROW_SETTINGS = set(fields.SETTINGS) - {"seed", "extra"}


def parse_json(text: str, subject: str = "") -> Any:
    """Parses one value within the limits. A refusal names the `subject`, or else the line of the fault."""
    object_numbers = itertools.count()

    def without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        object_number = next(object_numbers)
        if len(members) < len(pairs):
            key = statistics.mode(key for key, _ in pairs)
            position = _end_of_object(text, object_number)
            raise json.JSONDecodeError(f"The key {quoted(key)} is given twice", text, position)
        return members

    limits.check(sum(map(text.count, ",[{")), limits.VALUES, "commas and brackets in one JSON value")
    try:
        value = json.loads(text, object_pairs_hook=without_repeated_keys)
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise _invalid(subject, error.lineno, cause) from None
    except ValueError:
        raise _invalid(subject, 1, "It has too long a number") from None
    except RecursionError:
        raise _too_deep(subject) from None
    if text.count("[") + text.count("{") > limits.JSON_NESTING and _is_too_deep(value):
        raise _too_deep(subject)
    return value


def _end_of_object(text: str, object_number: int) -> int:
    """The parser does not tell its position, but it builds the objects in the order in which they close."""
    ends = (match.start() for match in _STRING_OR_CLOSING_BRACE.finditer(text) if match[0] == "}")
    return next(itertools.islice(ends, object_number, None))


def _is_too_deep(value: Any) -> bool:
    """Goes through the lists and objects level by level, and so needs no recursion."""
    members: Iterable[Any] = [value]
    for _ in range(limits.JSON_NESTING + 1):
        containers = [member for member in members if isinstance(member, dict | list)]
        if not containers:
            return False
        contents = (member.values() if isinstance(member, dict) else member for member in containers)
        members = itertools.chain.from_iterable(contents)
    return True


def _invalid(subject: str, line: int, cause: str) -> InputError:
    if subject:
        return InputError(f"{subject} is not valid JSON: {cause}. Repair or remove it.")
    return InputError(
        f"line {line} is not valid JSON: {cause}. Write one valid list, or one row on each line."
    )


def _too_deep(subject: str) -> InputError:
    return InputError(
        f"{subject or 'it'} is nested more than {limits.JSON_NESTING} levels deep. "
        "Flatten or remove the deepest field."
    )


def json_rows(path: Path, head: dict[int, str], notes: Notes) -> Iterator[tuple[str, Any]]:
    """`head` holds the file's first lines. JSON Lines is streamed, and any other JSON is parsed at once."""
    if is_json_lines(head):
        return ((place, parse_json(line.strip(), place)) for place, line in line_rows(path))
    return _document_rows(whole_text(path), first_line=min(head), notes=notes)


def is_json_lines(head: dict[int, str]) -> bool:
    """Whether the first line ends a value and the next begins one. A document has a comma between."""
    lines = [line.strip() for line in head.values()]
    return len(lines) > 1 and lines[0][-1] not in ",:[{" and lines[1][0] not in ",:]}"


def _document_rows(text: str, first_line: int, notes: Notes) -> Iterator[tuple[str, Any]]:
    documents = _BETWEEN_OBJECTS.split(text)
    if len(documents) > 1:
        return ((place, parse_json(document, place)) for place, document in numbered_items(documents))
    if not re.match(r"\s*\[", text):
        limits.check(len(text.strip()), limits.ROW_CHARACTERS, "characters outside a bare list")
    value = parse_json(text)
    if isinstance(value, dict):
        value = _unwrapped(value, notes)
    # A list of messages is one conversation, and so one row.
    if not isinstance(value, list) or any(keys <= _first_item_keys(value) for keys in _MESSAGE_KEYS):
        return iter([(f"line {first_line}", value)])
    return numbered_items(value)


def numbered_items(items: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((f"item {number}", item) for number, item in enumerate(items, 1))


def _unwrapped(value: dict[str, Any], notes: Notes) -> Any:
    """The list in a wrapper such as {"data": [...]}, or the object itself if it is a row."""
    list_keys = [key for key in value if _holds_rows(value, key)]
    other_keys = [key for key in value if key not in list_keys]
    if not list_keys or any(fields.field_of(key) in (*fields.PROMPT_SOURCES, "body") for key in other_keys):
        return value
    misplaced = list_keys[1:] or [key for key in value if fields.field_of(key) in _ROW_SETTINGS]
    if misplaced:
        raise InputError(f"{quoted(misplaced[0])} stands beside the list of rows. Move it into the rows.")
    notes.ignored_fields.update(other_keys)
    return value[list_keys[0]]


def _holds_rows(wrapper: dict[str, Any], key: str) -> bool:
    if not isinstance(wrapper[key], list):
        return False
    if key.lower() in _LIST_NAMES:
        return True
    has_prompts = any(
        fields.field_of(name) in fields.PROMPT_SOURCES for name in _first_item_keys(wrapper[key])
    )
    return not fields.field_of(key) and (len(wrapper) == 1 or has_prompts)


def _first_item_keys(items: list[Any]) -> set[str]:
    return set(items[0]) if items and isinstance(items[0], dict) else set()
