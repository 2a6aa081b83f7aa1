"""One row of a prompt file, from any format, as a request. The reader adds the row's place to a refusal."""

import re
from typing import Any

from paircard_loadgen import InputError, Request
from paircard_workloads.files import json_file, rules
from paircard_workloads.files.notes import Notes, quoted

# Three zeros are left out: 1.000 and 1,000 are one in some countries and a thousand in others.
_NUMBER = re.compile(r"\+?[0-9]{1,12}([.,](00?|0{4,}))?|[0-9](\.[0-9]+)?[eE]\+?0?[0-9]")
ASKING = ("user", "tool", "function")
_FIRST_ONLY = "Only the first of 'turns' is sent; set sessions to play them all"
_BOTS = dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant")
_ROLES = {role: role for role in ("system", "developer", "assistant", *ASKING)} | _BOTS | {"human": "user"}
_KEPT = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content")
TURN_KEYS = ("role", "from", "content", "value", *_KEPT)


def to_request(row: Any, index: int, notes: Notes) -> Request | None:
    """None if the row's prompt is empty."""
    fields = _fields(row if isinstance(row, dict) else {"prompt": row}, notes)
    extra = {name: _extra(name, fields.pop(name)) for name in rules.EXTRA if name in fields}
    prompt, messages = _prompt(fields, bool(extra.get("continue_final_message")), notes)
    if not prompt.strip() and not messages:
        return None
    if (system := _take(fields, rules.SYSTEM)) is not None:
        messages = messages or [{"role": "user", "content": prompt}]
        if messages[0]["role"] == "system":
            raise InputError("it has a system field and a system turn. Keep one.")
        prompt, messages = "", [{"role": "system", "content": _text(system, "system")}, *messages]
    max_tokens, stop = output_limit(_take(fields, rules.MAX_TOKENS)), _stop(_take(fields, rules.STOP))
    label = fields.pop("kind" if "kind" in fields else "category", "")
    kind = (str(label) if isinstance(label, int) else _text(label, "kind")).strip() or "file"
    temperature = _temperature(fields.pop("temperature", None))
    notes.ignored.update(fields)
    size = _sent_characters([prompt, kind, *(stop or ()), *(messages or ()), extra])
    rules.check_limit(size, rules.ROW_CHARACTERS, "characters")
    sampling = None if temperature is None else {"temperature": temperature}
    request = Request(index, "", kind, prompt, max_tokens, messages, stop, extra or None, sampling=sampling)
    if (text := request.plain_text).startswith(rules.PLACEHOLDER) or f"\n{rules.PLACEHOLDER}" in text:
        raise InputError("it is a data set's placeholder for a prompt. Run that set's script to fill it in.")
    return request


def _temperature(value: Any) -> float | None:
    if value is not None and not re.fullmatch(r"[01]([.,][0-9]*)?|2([.,]0*)?|\.[0-9]+", str(value).strip()):
        raise InputError(f"'temperature' is {quoted(value)}. Write 0 to 2, or nothing.")
    return None if value is None else float(str(value).replace(",", "."))


def role_of(turn: Any) -> str | None:
    speaker = turn.get("role", turn.get("from")) if isinstance(turn, dict) else None
    return _ROLES.get(str(speaker).strip().lower())


def _fields(row: dict[str, Any], notes: Notes) -> dict[str, Any]:
    """The known fields that hold something, under their usual names."""
    pairs = list(row.items())
    if isinstance(body := row.get("body"), dict):
        if not str(row.get("url", "/completions")).rstrip("/").endswith("/completions"):
            raise InputError(f"it is a request to {quoted(row['url'])}. Keep only chat and completions.")
        pairs = [pair for pair in pairs if pair[0] not in ("body", "url", "method", "custom_id")]
        pairs += body.items()
    known = rules.known_fields([key for key, _ in pairs], notes)
    # Python writes a table's missing value into JSON as NaN, which alone does not equal itself.
    filled = ((key, value) for key, value in pairs if value not in (None, "", [], {}) and value == value)
    return {known[key]: value for key, value in filled if key in known}


def _take(fields: dict[str, Any], aliases: tuple[str, ...]) -> Any:
    first, *others = [fields.pop(name) for name in aliases if name in fields] or [None]
    if any(other != first for other in others):
        raise InputError(f"its values for {quoted(*aliases)} differ. Keep one.")
    return first


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise InputError(f"'{name}' is {quoted(value)}, not text. Store it as one text.")
    return value


def _prompt(fields: dict[str, Any], continued: bool, notes: Notes) -> tuple[str, list[dict[str, Any]] | None]:
    if "instruction" in fields and (material := _take(fields, ("input", "context"))) is not None:
        fields["instruction"] = f"{_text(fields['instruction'], 'instruction')}\n\n{_text(material, 'input')}"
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


def output_limit(value: Any) -> int:
    number = _NUMBER.fullmatch(str(value).strip())
    count = float(number[0].replace(",", ".")) if number else 0.0
    if value is not None and not (count.is_integer() and 1 <= count <= 10_000_000):
        raise InputError(f"'max_tokens' is {quoted(value)}. Write 1 to 10000000 in plain digits, or nothing.")
    return int(count)


def _stop(stop: Any) -> tuple[str, ...] | None:
    if isinstance(stop, str) and re.match(r"""\s*\[\s*["'\]]""", stop):
        stop = json_file.parse_json(stop, "'stop'")
    elif isinstance(stop, str) and re.search(r"\\[nrt]", stop):
        raise InputError("'stop' has a backslash that may be an escape. Write it as a JSON list.")
    stops = stop if isinstance(stop, list) else [] if stop is None else [stop]
    if not all(text and isinstance(text, str) for text in stops):
        raise InputError(f"'stop' is {quoted(stop)}. Give a text or a list of texts, none empty.")
    return tuple(stops) or None


def _extra(name: str, value: Any) -> Any:
    """Tables hold these fields as JSON text."""
    if not isinstance(value, str) or name == "suffix" or (name in rules.WORDS and "{" not in value):
        return value
    return json_file.parse_json(value.lower() if name in rules.FLAGS else value, f"'{name}'")


def _sent_characters(value: Any, depth: int = 0) -> int:
    """Counting them also finds whatever a request cannot carry."""
    rules.check_limit(depth, rules.NESTING, "levels of nesting")
    if isinstance(value, dict | list):
        members = [*value, *value.values()] if isinstance(value, dict) else value
        return sum(_sent_characters(member, depth + 1) for member in members)
    if isinstance(value, str) and (value.isascii() or not re.search("[\ud800-\udfff]", value)):
        return len(value)
    if value is None or (isinstance(value, int | float) and -(2**63) <= value < 2**64):
        return 0
    raise InputError(f"{quoted(value)} has a lone surrogate, or is a value that cannot be sent. Remove it.")
