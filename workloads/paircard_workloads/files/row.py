"""One row of a prompt file, from any format, as a request. The reader adds the row's place to a refusal."""

from typing import Any

from paircard_loadgen import InputError, Request
from paircard_workloads.files import json_file, rules
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.settings import RowSettings, sent_characters, take_one

ASKING = ("user", "tool", "function")
_FIRST_ONLY = "Only the first of 'turns' is sent; set sessions to play them all"
_BOTS = dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant")
_ROLES = {role: role for role in ("system", "developer", "assistant", *ASKING)} | _BOTS | {"human": "user"}
_KEPT = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content")
TURN_KEYS = ("role", "from", "content", "value", *_KEPT)


def to_request(row: Any, index: int, notes: Notes) -> Request | None:
    """None if the row's prompt is empty."""
    fields = _fields(row if isinstance(row, dict) else {"prompt": row}, notes)
    settings = RowSettings.take(fields, notes)
    continued = bool((settings.extra or {}).get("continue_final_message"))
    prompt, messages = _prompt(fields, continued, notes)
    if not prompt.strip() and not messages:
        return None
    if (system := take_one(fields, rules.SYSTEM)) is not None:
        messages = messages or [{"role": "user", "content": prompt}]
        if messages[0]["role"] == "system":
            raise InputError("it has a system field and a system turn. Keep one.")
        prompt, messages = "", [{"role": "system", "content": _text(system, "system")}, *messages]
    kind = _kind(fields.pop("kind" if "kind" in fields else "category", ""))
    notes.ignored.update(fields)
    size = sent_characters([prompt, kind, *(settings.stop or ()), *(messages or ()), settings.extra])
    rules.check_limit(size, rules.ROW_CHARACTERS, "characters")
    request = settings.applied_to(Request(index, "", kind, prompt, 0, messages))
    if (text := request.plain_text).startswith(rules.PLACEHOLDER) or f"\n{rules.PLACEHOLDER}" in text:
        raise InputError("it is a data set's placeholder for a prompt. Run that set's script to fill it in.")
    return request


def _kind(label: Any) -> str:
    if isinstance(label, float) and label.is_integer():  # pandas makes floats of a column with a gap.
        label = int(label)
    return (str(label) if isinstance(label, int) else _text(label, "kind")).strip() or "file"


def role_of(turn: Any) -> str | None:
    speaker = turn.get("role", turn.get("from")) if isinstance(turn, dict) else None
    return _ROLES.get(str(speaker).strip().lower())


def _fields(row: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """The known fields that hold something, under their usual names."""
    pairs = rules.unwrapped_body(row)
    known = rules.known_fields([key for key, _ in pairs], notes)
    return {known[key]: value for key, value in pairs if key in known and rules.is_filled(value)}


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"'{name}' is {quoted(value)}, not text. Store it as one text.")
    return value


def instruction_of(fields: dict[str, Any]) -> Any:
    """Takes the task out of the fields, followed by its material if it has any."""
    instruction = fields.pop("instruction")
    if (material := take_one(fields, ("input", "context"))) is None:
        return instruction
    return f"{_text(instruction, 'instruction')}\n\n{_text(material, 'input')}"


def _prompt(fields: dict[str, Any], continued: bool, notes: Notes) -> tuple[str, list[dict[str, Any]] | None]:
    if "instruction" in fields:
        fields["instruction"] = instruction_of(fields)
    name, *rivals = [name for name in rules.SOURCES if name in fields] or ["prompt"]
    if rivals:
        raise InputError(f"'{name}' and '{rivals[0]}' could each be the prompt. Rename or remove one.")
    value = fields.pop(name, "")
    if isinstance(value, str) and name in (*rules.CONVERSATION, "turns"):
        value = json_file.parse_json(value, f"'{name}'")
    if value and isinstance(value, list) and all(isinstance(one, list) and one for one in value):
        if len(value) > 1:
            notes.add(_FIRST_ONLY)
        value = value[0]
    if name not in rules.CONVERSATION and value and isinstance(value, list) and all(map(_is_part, value)):
        value = value if "role" in value[0] else [{"role": "user", "content": value}]
    if name in rules.CONVERSATION or (value and isinstance(value, list) and isinstance(value[0], dict)):
        return "", _conversation(value, continued, notes) or None
    if value and isinstance(value, list) and (name == "turns" or len(value) == 1):
        if len(value) > 1:
            notes.add(_FIRST_ONLY)
        value = value[0]
    return _text(value, name), None


def _conversation(turns: Any, continued: bool, notes: Notes) -> list[dict[str, Any]]:
    """Up to the last turn that asks for an answer, unless the last answer is to be `continued`."""
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise InputError(f'{quoted(turns)} is not a conversation. Write [{{"role": ..., "content": ...}}].')
    messages = [_message(turn, number, notes) for number, turn in enumerate(turns, 1)]
    asking = [at for at, message in enumerate(messages) if message["role"] in ASKING]
    if not any(messages[at]["content"] and str(messages[at]["content"]).strip() for at in asking):
        return []
    if continued or all(message["role"] != "assistant" for message in messages[asking[-1] :]):
        return messages
    notes.add("Answers after the last user turn are not sent")
    return messages[: asking[-1] + 1]


def _message(turn: dict[str, Any], number: int, notes: Notes) -> dict[str, Any]:
    speaker, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
    if (turn.get("from", speaker), turn.get("value", content)) != (speaker, content):
        raise InputError(f"turn {number} has both 'role' and 'from', or 'content' and 'value'. Keep one.")
    if (role := role_of(turn)) is None:
        raise InputError(f"turn {number} has the role {quoted(speaker)}. Use system, user or assistant.")
    kept = {key: turn[key] for key in _KEPT if turn.get(key) is not None}
    notes.ignored.update(f"{key} of a turn" for key in turn if key not in TURN_KEYS)
    has_parts = isinstance(content, list) and all(map(_is_part, content))
    calls = content is None and kept.keys() & {"tool_calls", "function_call"}
    if not (isinstance(content, str) or has_parts or calls):
        raise InputError(f"turn {number} has no usable content. Give text, or a list of parts with a type.")
    return {"role": role, "content": content, **kept}


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and type(part.get("text" if part.get("type") == "text" else "type")) is str
