"""A conversation's messages, in OpenAI's layout or ShareGPT's, as they are sent."""

from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import fields
from paircard_workloads.files.notes import Notes, quoted

# A message with one of these roles asks the model for an answer.
ASKING_ROLES = ("user", "tool", "function")
_ROLE_BY_SPEAKER = {
    **{role: role for role in ("system", "developer", "assistant", *ASKING_ROLES)},
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant"),
    "human": "user",
}


def user_message(content: Any) -> dict[str, Any]:
    return {"role": "user", "content": content}


def role_of(turn: Any) -> str | None:
    speaker = turn.get("role", turn.get("from")) if isinstance(turn, dict) else None
    return _ROLE_BY_SPEAKER.get(str(speaker).strip().lower())


def is_content_part(part: Any) -> bool:
    """Whether it is a part of a message's content, such as {"type": "text", "text": "Why?"}."""
    if not isinstance(part, dict):
        return False
    if part.get("type") == "text":
        return isinstance(part.get("text"), str)
    return isinstance(part.get("type"), str)


def is_list_of_conversations(value: Any) -> bool:
    """BFCL keeps each turn as a list of messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(item, list) and item for item in value)


def sent_messages(turns: Any, continues_answer: bool, is_exact: bool, notes: Notes) -> list[dict[str, Any]]:
    """The messages up to the last that asks for an answer, or all if the last answer is to be continued.

    If it `is_exact`, a server was sent these very messages, so all are.
    """
    if not isinstance(turns, list) or not all(isinstance(turn, dict) for turn in turns):
        raise InputError(f'{quoted(turns)} is not a conversation. Write [{{"role": ..., "content": ...}}].')
    messages = [_message(turn, number, notes) for number, turn in enumerate(turns, 1)]
    asking = [index for index, message in enumerate(messages) if message["role"] in ASKING_ROLES]
    if is_exact:
        return messages if any(str(message["content"] or "").strip() for message in messages) else []
    if not any(str(messages[index]["content"] or "").strip() for index in asking):
        return []
    end = asking[-1] + 1
    if continues_answer or all(message["role"] != "assistant" for message in messages[end:]):
        return messages
    notes.add("Answers after the last user turn are not sent")
    return messages[:end]


def _message(turn: dict[str, Any], number: int, notes: Notes) -> dict[str, Any]:
    speaker = turn.get("role", turn.get("from"))
    content = turn.get("content", turn.get("value"))
    if (turn.get("from", speaker), turn.get("value", content)) != (speaker, content):
        raise InputError(f"turn {number} has both 'role' and 'from', or 'content' and 'value'. Keep one.")
    role = role_of(turn)
    if role is None:
        raise InputError(f"turn {number} has the role {quoted(speaker)}. Use system, user or assistant.")
    extras = {key: turn[key] for key in fields.MESSAGE_EXTRAS if turn.get(key) is not None}
    notes.ignored_fields.update(f"{key} of a turn" for key in turn if key not in fields.MESSAGE_KEYS)
    has_parts = isinstance(content, list) and all(map(is_content_part, content))
    only_calls_tools = content is None and ("tool_calls" in extras or "function_call" in extras)
    if not (isinstance(content, str) or has_parts or only_calls_tools):
        raise InputError(f"turn {number} has no usable content. Give text, or a list of parts with a type.")
    return {"role": role, "content": content, **extras}
