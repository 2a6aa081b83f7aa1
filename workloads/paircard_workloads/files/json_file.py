"""The rows of JSON and JSON Lines."""

import itertools
import json
import re
import statistics
from collections.abc import Iterator
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import rules
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.text import numbered_lines

# The first line ends a value and the next begins one. Within one document, a comma would stand between.
_JSON_LINES = re.compile(r"\s*+(?>.*\S)(?<![,:\[{])\s*+[^,:\]}]")
_TURNS = ({"role", "content"}, {"from", "value"})
_WRAPPERS = ("prompts", "data", "rows", "items", "requests", "examples", "samples", "records", "questions")
# Beside the rows, a seed is the one that drew them, and `extra` may be anything.
_MEANT_FOR_ROWS = set(rules.SETTINGS) - {"seed", "extra"}


def parse_json(text: str, subject: str = "") -> Any:
    """A refusal names the `subject`, or else the line of the fault."""
    objects = itertools.count()

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members, earlier = dict(pairs), next(objects)
        if len(members) == len(pairs):
            return members
        # The parser does not say where it is, but it has passed a closing brace for each earlier object.
        ends = (found.start() for found in re.finditer(r'"(?:[^"\\]|\\.)*+"|(})', text) if found[1])
        cause = f"The key {quoted(statistics.mode(key for key, _ in pairs))} is given twice"
        raise json.JSONDecodeError(cause, text, next(itertools.islice(ends, earlier, None)))

    rules.check_limit(sum(map(text.count, ",[{")), rules.VALUES, "commas and brackets in one JSON value")
    try:
        value = json.loads(text, object_pairs_hook=unique)
        if text.count("[") + text.count("{") > rules.JSON_NESTING:
            _require_shallow(value)
        return value
    except json.JSONDecodeError as error:
        cause, line = f"{error.msg.removesuffix(' at')} at column {error.colno}", error.lineno
    except ValueError:
        cause, line = "It has too long a number", 1
    except RecursionError:
        problem = f"is nested more than {rules.JSON_NESTING} levels deep"
        raise InputError(f"{subject or 'it'} {problem}. Flatten or remove the deepest field.") from None
    remedy = "Repair or remove it." if subject else "Write one valid list, or one row on each line."
    raise InputError(f"{subject or f'line {line}'} is not valid JSON: {cause}. {remedy}")


def _require_shallow(value: Any) -> None:
    """Raises what the parser does, but at a depth that leaves the stack room to work on the value."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(rules.JSON_NESTING):
        members = itertools.chain.from_iterable(one.values() if type(one) is dict else one for one in level)
        if not (level := [member for member in members if isinstance(member, dict | list)]):
            return
    raise RecursionError


def json_rows(text: str, notes: Notes) -> Iterator[tuple[str, Any]]:
    if _JSON_LINES.match(text):
        lines = ((f"line {number}", line.strip()) for number, line in numbered_lines(text))
        return ((place, parse_json(line, place)) for place, line in lines if line)
    if len(objects := re.split(r"(?<=\n})\s*(?={)", text)) > 1:  # Indented objects, one after another.
        return ((f"item {at}", parse_json(one, f"item {at}")) for at, one in enumerate(objects, 1))
    if not isinstance(value := parse_json(text), list):
        rules.check_limit(len(text.strip()), rules.ROW_CHARACTERS, "characters outside a bare list")
    rows = _unwrapped(value, notes) if isinstance(value, dict) else value
    # A list of turns is one conversation, and so one row.
    if not isinstance(rows, list) or any(keys <= _first_keys(rows) for keys in _TURNS):
        return iter([(next(f"line {at}" for at, line in numbered_lines(text) if line.strip()), rows)])
    return ((f"item {number}", row) for number, row in enumerate(rows, 1))


def _unwrapped(value: dict[str, Any], notes: Notes) -> Any:
    """The list in a wrapper such as {"data": [...]}, or the object itself if it is a row."""
    lists = [key for key in value if isinstance(value[key], list) and _holds_rows(key, value)]
    if not lists or any(rules.field(key) in (*rules.SOURCES, "body") for key in value if key not in lists):
        return value
    if rival := lists[1:] or [key for key in value if rules.field(key) in _MEANT_FOR_ROWS]:
        raise InputError(f"{quoted(rival[0])} stands beside the list of rows. Move it into the rows.")
    notes.ignored.update(value.keys() - lists)
    return value[lists[0]]


def _holds_rows(key: str, wrapper: dict[str, Any]) -> bool:
    has_prompts = any(rules.field(name) in rules.SOURCES for name in _first_keys(wrapper[key]))
    return key.lower() in _WRAPPERS or (not rules.field(key) and (len(wrapper) == 1 or has_prompts))


def _first_keys(items: list[Any]) -> set[str]:
    return set(items[0]) if items and isinstance(items[0], dict) else set()
