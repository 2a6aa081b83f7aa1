"""The messages that one row adds to its conversation, in whichever layout it has them."""

import contextlib
import re
from typing import Any, NamedTuple

from paircard_loadgen import InputError
from paircard_workloads.files import fields, numbers
from paircard_workloads.files.fields import ReadContext
from paircard_workloads.files.formats.json_file import parse_json
from paircard_workloads.files.messages import is_list_of_conversations, role_of, user_message
from paircard_workloads.files.notes import quoted
from paircard_workloads.files.row import pop_instruction
from paircard_workloads.files.settings import RowSettings, token_count

_LONGEST_DELAY = 10**9


class LoggedMessage(NamedTuple):
    """A message as the file has it, with what the file says about the request that ends with it."""

    message: Any
    think_s: float = 0.0
    settings: RowSettings = RowSettings()
    # If the file gives no text for the message, this many tokens are made up.
    made_up_tokens: int = 0
    # This picks the text of a made-up prompt. The text of a made-up answer follows from its prompt.
    text_key: str = ""


def with_usual_names(row: dict[str, Any], context: ReadContext) -> dict[str, Any]:
    """The fields that hold something. The known ones get their usual names."""
    items = fields.items_with_body(row)
    fields.refuse_repeated_fields([key for key, _ in items])
    renamed = {}
    for key, value in items:
        name = fields.field_of(key) or fields.session_field_of(key) or key
        if context.skips(name):
            context.notes.ignored_fields.add(key)
        elif fields.is_filled(value) or (name == "content" and value == ""):
            renamed[name] = value
    return renamed


def pop_think_time(row: dict[str, Any]) -> float:
    think_s = 0.0
    for name, unit_s in fields.SECONDS_PER_DELAY_UNIT.items():
        if name in row:
            think_s = _delay(name, row.pop(name)) * unit_s
    return think_s


def _delay(name: str, value: Any) -> float:
    if name == "delay" and numbers.may_be_thousands(value):
        raise InputError(f"'delay' is {quoted(value)}, which may be thousands of ms. Write whole ms.")
    with contextlib.suppress(ValueError):
        delay = float(numbers.parse_decimal(value))
        if 0 <= delay < _LONGEST_DELAY:
            return delay
    raise InputError(f"'{name}' is {quoted(str(value))}. Write a number from 0 to {_LONGEST_DELAY}.")


def pop_messages(row: dict[str, Any], context: ReadContext) -> list[list[LoggedMessage]]:
    """Returns the row's messages in groups. An answer may be missing only between two groups."""
    if "role" in row:
        return [_pop_single_message(row)]
    if numbered := _pop_numbered_prompts(row):
        return [[prompt] for prompt in numbered]
    if "turns" in row:
        return [_turn_messages(turn, context) for turn in _require_list(row.pop("turns"), "'turns'")]
    conversation = _pop_first(row, fields.CONVERSATION)
    if conversation is not None:
        group = [LoggedMessage(message) for message in _require_list(conversation, "the conversation")]
        return [group] if group else []
    if "instruction" in row:
        return [[LoggedMessage(user_message(pop_instruction(row)))]]
    if prompt := _pop_first(row, (*fields.PROMPT, "input")):
        turns = prompt if is_list_of_conversations(prompt) else [prompt]
        return [_turn_messages(turn, context) for turn in turns]
    if "input_length" in row:
        tokens = token_count(row.pop("input_length"), "input_length")
        return [[LoggedMessage(user_message(""), made_up_tokens=tokens, text_key=context.notes.place)]]
    return []


def _pop_single_message(row: dict[str, Any]) -> list[LoggedMessage]:
    """A row of a log is one message, or else it lists the results of several tool calls."""
    results = _require_list(row.pop("tool_results", []), "'tool_results'")
    message = _pop_message_keys(row)
    if "tool_calls" in message:
        message["tool_calls"] = _require_list(message["tool_calls"], "'tool_calls'")
    if not results:
        return [LoggedMessage(message)]
    return [
        LoggedMessage({"role": "tool"} | result if isinstance(result, dict) else result) for result in results
    ]


def _pop_numbered_prompts(row: dict[str, Any]) -> list[LoggedMessage]:
    """Reads GuideLLM's layout, in which `prefix` is the system message."""
    matches = (re.fullmatch(fields.NUMBERED_PROMPT, key) for key in row)
    numbered_keys = sorted((int(match[1]), match[0]) for match in matches if match)
    if numbered_keys and "prefix" in row:
        row["system"] = row.pop("prefix")
    prompts = []
    for _, key in numbered_keys:
        length_keys = (key.replace("prompt", name) for name in fields.NUMBERED_LENGTHS)
        limit = max((token_count(row.pop(name), name) for name in length_keys if name in row), default=0)
        prompts.append(LoggedMessage(user_message(row.pop(key)), settings=RowSettings(max_tokens=limit)))
    return prompts


def _turn_messages(turn: Any, context: ReadContext) -> list[LoggedMessage]:
    """A turn is a list of messages, an object with its own settings, or the content of a user's message."""
    if isinstance(turn, dict):
        return [_turn_with_settings(with_usual_names(turn, context), context)]
    if isinstance(turn, list) and turn and all(map(role_of, turn)):
        return [LoggedMessage(message) for message in turn]
    if isinstance(turn, list) and len(turn) == 1 and isinstance(turn[0], str):
        return [LoggedMessage(user_message(turn[0]))]
    return [LoggedMessage(user_message(turn))]


def _turn_with_settings(turn: dict[str, Any], context: ReadContext) -> LoggedMessage:
    think_s = pop_think_time(turn)
    text = _pop_first(turn, fields.PROMPT)
    if text is not None:
        message = {"role": turn.pop("role", "user"), "content": text}
    else:
        message = _pop_message_keys(turn)
        if not role_of(message):
            raise InputError("one of its turns has no text. Give each a 'text', or a 'role' and 'content'.")
    settings = RowSettings.pop_from(turn, context)
    context.notes.ignored_fields.update(f"{key} of a turn" for key in turn)
    return LoggedMessage(message, think_s=think_s, settings=settings)


def _pop_message_keys(row: dict[str, Any]) -> dict[str, Any]:
    return {key: row.pop(key) for key in fields.MESSAGE_KEYS if key in row}


def _pop_first(row: dict[str, Any], names: tuple[str, ...]) -> Any:
    for key in row:
        if key in names:
            return row.pop(key)
    return None


def _require_list(value: Any, subject: str) -> list[Any]:
    """A table holds a list as JSON text."""
    if isinstance(value, str):
        value = parse_json(value, subject)
    if not isinstance(value, list):
        raise InputError(f"{subject} is {quoted(value)}. Write a list.")
    return value
