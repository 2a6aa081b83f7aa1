"""The messages that one row adds to its conversation, in whichever layout it has them."""

import functools
import re
from typing import Any, NamedTuple

from paircard_loadgen import InputError
from paircard_workloads.files import json_file, numbers, rules
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.ordering import IDS, ORDERS
from paircard_workloads.files.row import TURN_KEYS, instruction_of, role_of
from paircard_workloads.files.settings import RowSettings, token_count

# The seconds in each one's unit.
_DELAYS = {"delay": 1e-3, "delay_seconds": 1.0}
_LONGEST_DELAY = 10**9
_NUMBERED = r"prompt_(\d{1,4})"
_NUMBERED_LENGTHS = ("output_tokens_count", "completion_tokens_count")
# The fields that can hold a turn, beside those that hold any prompt.
TURN_SOURCES = "|".join(["content", "value", "input_length", _NUMBERED])
_OTHERS = ("tool_results", "prefix", *(rf"{name}_\d+" for name in _NUMBERED_LENGTHS))
# The fields that only conversations have.
SESSION_FIELDS = "|".join([*IDS, *ORDERS, *_DELAYS, *TURN_KEYS, TURN_SOURCES, *_OTHERS])


class Said(NamedTuple):
    message: Any
    think_s: float = 0.0
    # Of the request that ends with this message.
    settings: RowSettings = RowSettings()
    # If the file gives no text for it: the length of the text to make up, and for a prompt, what picks it.
    made_up_tokens: int = 0
    key: str = ""


def named(row: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """The fields that hold something. The known ones get their usual names."""
    fields = rules.unwrapped_body(row)
    rules.require_once([key for key, _ in fields])
    found = {}
    for key, value in fields:
        name = _usual_name(key)
        if name in notes.unread:
            notes.ignored.add(key)
        elif rules.is_filled(value) or (name == "content" and value == ""):
            found[name] = value
    return found


@functools.lru_cache(maxsize=256)
def _usual_name(key: str) -> str:
    plain = rules.plain_name(key)
    return rules.field(key) or (plain if re.fullmatch(SESSION_FIELDS, plain) else key)


def take_think_time(row: dict[str, Any]) -> float:
    think_s = 0.0
    for name in [name for name in _DELAYS if name in row]:
        value = row.pop(name)
        if name == "delay" and numbers.may_be_thousands(value):
            raise InputError(f"'delay' is {quoted(value)}, which may be thousands of ms. Write whole ms.")
        try:
            delay = float(numbers.decimal(value))
        except ValueError:
            delay = -1.0
        if not 0 <= delay < _LONGEST_DELAY:
            raise InputError(f"'{name}' is {quoted(str(value))}. Write a number from 0 to {_LONGEST_DELAY}.")
        think_s = delay * _DELAYS[name]
    return think_s


def take_turns(row: dict[str, Any], notes: Notes) -> list[list[Said]]:
    """Takes the row's messages out of it, in groups between which an answer may be missing."""
    if "role" in row:
        results = _listed(row.pop("tool_results", []), "'tool_results'")
        message = {key: row.pop(key) for key in TURN_KEYS if key in row}
        if "tool_calls" in message:
            message["tool_calls"] = _listed(message["tool_calls"], "'tool_calls'")
        return [[Said({"role": "tool"} | r if isinstance(r, dict) else r) for r in results or [message]]]
    if numbered := sorted((int(m[1]), key) for key in row if (m := re.fullmatch(_NUMBERED, key))):
        if "prefix" in row:
            row["system"] = row.pop("prefix")
        return [[_numbered_turn(row, key)] for _, key in numbered]
    if "turns" in row:
        return [_turn(turn, notes) for turn in _listed(row.pop("turns"), "'turns'")]
    if (messages := _pop(row, rules.CONVERSATION)) is not None:
        return [list(map(Said, listed))] if (listed := _listed(messages, "the conversation")) else []
    if "instruction" in row:
        return [[Said(_user(instruction_of(row)))]]
    if prompt := _pop(row, (*rules.PROMPT, "input")):
        several = isinstance(prompt, list) and all(isinstance(one, list) and one for one in prompt)
        return [_turn(turn, notes) for turn in (prompt if several else [prompt])]
    if "input_length" in row:
        tokens = token_count(row.pop("input_length"), "input_length")
        return [[Said(_user(""), made_up_tokens=tokens, key=notes.place)]]
    return []


def _pop(row: dict[str, Any], names: tuple[str, ...]) -> Any:
    return next((row.pop(key) for key in row if key in names), None)


def _user(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content}


def _listed(value: Any, name: str) -> list[Any]:
    if not isinstance(value := json_file.parse_json(value, name) if isinstance(value, str) else value, list):
        raise InputError(f"{name} is {quoted(value)}. Write a list.")
    return value


def _numbered_turn(row: dict[str, Any], key: str) -> Said:
    names = (key.replace("prompt", name) for name in _NUMBERED_LENGTHS)
    limit = max((token_count(row.pop(name), name) for name in names if name in row), default=0)
    return Said(_user(row.pop(key)), settings=RowSettings(limit))


def _turn(turn: Any, notes: Notes) -> list[Said]:
    if isinstance(turn, list) and turn and all(isinstance(one, dict) and role_of(one) for one in turn):
        return list(map(Said, turn))
    if not isinstance(turn, dict):
        one_text = isinstance(turn, list) and len(turn) == 1 and isinstance(turn[0], str)
        return [Said(_user(turn[0] if one_text else turn))]
    turn = named(turn, notes)
    think_s = take_think_time(turn)
    if (text := _pop(turn, rules.PROMPT)) is not None:
        message = {"role": turn.pop("role", "user"), "content": text}
    else:
        message = {key: turn.pop(key) for key in TURN_KEYS if key in turn}
        if not role_of(message):
            raise InputError("one of its turns has no text. Give each a 'text', or a 'role' and 'content'.")
    settings = RowSettings.take(turn, notes)
    notes.ignored.update(f"{key} of a turn" for key in turn)
    return [Said(message, think_s, settings)]
