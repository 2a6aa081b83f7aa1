"""One row of a prompt file, from any format, as a request."""

from collections.abc import Iterator
from typing import Any

from paircard_loadgen import InputError, Request
from paircard_workloads.files import fields, limits
from paircard_workloads.files.fields import ReadContext, pop_aliases
from paircard_workloads.files.formats.json_file import parse_json
from paircard_workloads.files.messages import (
    is_content_part,
    is_list_of_conversations,
    sent_messages,
    user_message,
)
from paircard_workloads.files.notes import Notes, quoted, refusals_at
from paircard_workloads.files.responses import as_chat_body, is_responses_body
from paircard_workloads.files.settings import RowSettings, count_sent_characters
from paircard_workloads.files.unsent import note_stray_settings, note_unsent

# SPEED-Bench puts this in place of a text that it may not hand out.
_PLACEHOLDER = "FULL BENCHMARK DATA SHOULD BE FETCHED"


def row_requests(rows: Iterator[tuple[str, Any]], context: ReadContext) -> Iterator[tuple[str, Request]]:
    request_id = 0
    for place, row in rows:
        context.notes.place = place
        with refusals_at(place):
            request = to_request(row, request_id, context)
        if request is not None:
            request_id += 1
            yield place, request


def to_request(raw_row: Any, request_id: int, context: ReadContext) -> Request | None:
    """Returns None, and notes it, if the row's prompt is empty."""
    notes = context.notes
    # Each step pops the fields that it reads, so those that remain are the ignored ones.
    row = _filled_fields(raw_row if isinstance(raw_row, dict) else {"prompt": raw_row}, context)
    settings = RowSettings.pop_from(row, context)
    continues_answer = bool(settings.extra and settings.extra.get("continue_final_message"))
    prompt, messages = _pop_prompt(row, continues_answer, context)
    if not prompt.strip() and not messages:
        if not context.is_exact:  # A log counts these itself.
            notes.add("A row with an empty prompt or no user turn was skipped")
        return None
    system = pop_aliases(row, fields.SYSTEM)
    if system is not None:
        messages = _with_system(system, messages or [user_message(prompt)])
        prompt = ""
    kind = _kind(row.pop("kind" if "kind" in row else "category", ""))
    notes.ignored_fields.update(row)

    size = count_sent_characters([prompt, kind, *(settings.stop or ()), *(messages or ()), settings.extra])
    limits.check(size, limits.ROW_CHARACTERS, "characters")
    request = Request(id=request_id, workload="", kind=kind, prompt=prompt, max_tokens=0, messages=messages)
    text = request.plain_text
    if text.startswith(_PLACEHOLDER) or f"\n{_PLACEHOLDER}" in text:
        raise InputError("it is a data set's placeholder for a prompt. Run that set's script to fill it in.")
    return settings.applied_to(request)


def _filled_fields(row: dict[str, Any], context: ReadContext) -> dict[str, Any]:
    """The known fields that hold something, under their usual names."""
    if is_responses_body(row):
        row = as_chat_body(row, context.notes)
    items = fields.items_with_body(row)
    names = context.select_fields([key for key, _ in items])
    if unsent := {key: value for key, value in items if not fields.field_of(key)}:
        note_unsent(unsent, context.notes, context.is_exact)
        if not context.is_exact:
            note_stray_settings(
                unsent, (key for key, value in items if fields.is_filled(value)), context.notes
            )
    return {names[key]: value for key, value in items if key in names and fields.is_filled(value)}


def _pop_prompt(
    row: dict[str, Any], continues_answer: bool, context: ReadContext
) -> tuple[str, list[dict[str, Any]] | None]:
    """Returns a prompt and None, or an empty prompt and messages."""
    notes = context.notes
    if "instruction" in row:
        row["instruction"] = pop_instruction(row)
    name, *rivals = [name for name in fields.PROMPT_SOURCES if name in row] or ["prompt"]
    if rivals:
        raise InputError(f"'{name}' and '{rivals[0]}' could each be the prompt. Rename or remove one.")
    value = row.pop(name, "")
    is_conversation = name in fields.CONVERSATION
    if isinstance(value, str) and (is_conversation or name == "turns"):
        value = parse_json(value, f"'{name}'")
    if is_list_of_conversations(value):
        value = _first_turn(value, notes)
    if not is_conversation and isinstance(value, list) and value:
        if isinstance(value[0], dict):
            is_conversation = True
            if all(map(is_content_part, value)) and "role" not in value[0]:
                value = [user_message(value)]
        elif name == "turns" or len(value) == 1:
            value = _first_turn(value, notes)
    if is_conversation:
        return "", sent_messages(value, continues_answer, context.is_exact, notes) or None
    return _require_text(value, name), None


def _first_turn(turns: list[Any], notes: Notes) -> Any:
    if len(turns) > 1:
        notes.add("Only the first of 'turns' is sent; set sessions to play them all")
    return turns[0]


def pop_instruction(row: dict[str, Any]) -> Any:
    """Returns the task, followed by its material if it has any."""
    instruction = row.pop("instruction")
    material = pop_aliases(row, ("input", "context"))
    if material is None:
        return instruction
    return f"{_require_text(instruction, 'instruction')}\n\n{_require_text(material, 'input')}"


def _with_system(system: Any, messages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    if messages[0]["role"] == "system":
        raise InputError("it has a system field and a system turn. Keep one.")
    return [{"role": "system", "content": _require_text(system, "system")}, *messages]


def _kind(label: Any) -> str:
    # pandas turns the whole numbers of a column with a gap into floats.
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    if isinstance(label, int):
        return str(label)
    return _require_text(label, "kind").strip() or "file"


def _require_text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"'{name}' is {quoted(value)}, not text. Store it as one text.")
    return value
