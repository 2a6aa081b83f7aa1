"""A stored conversation, in OpenAI's or ShareGPT's form, as the messages that are sent."""

from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files.notes import Notes, quoted

_ROLES = {
    **{role: role for role in ("system", "developer", "user", "assistant", "tool", "function")},
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "bing", "bard", "model", "ai", "bot"), "assistant"),
}
_ASKING = ("user", "tool", "function")
_KEPT = ("name", "tool_calls", "tool_call_id", "function_call", "reasoning", "reasoning_content")


def conversation(turns: Any, continued: bool, place: str, notes: Notes) -> list[dict[str, Any]]:
    """Up to the last turn that asks for an answer, unless the last answer is to be `continued`."""
    if not isinstance(turns, list):
        raise InputError(f'{place}: the conversation is not a list. Write [{{"role": ..., "content": ...}}].')
    messages = [_message(turn, f"{place}, turn {at}", notes) for at, turn in enumerate(turns, 1)]
    asking = [at for at, message in enumerate(messages) if message["role"] in _ASKING]
    if not any(_says_something(messages[at]["content"]) for at in asking):
        return []
    if not continued and any(message["role"] == "assistant" for message in messages[asking[-1] :]):
        notes.add("Answers after the last user turn are not sent", place)
        messages = messages[: asking[-1] + 1]
    if any(message["role"] == "assistant" for message in messages[: asking[0]]):
        notes.add("A conversation begins with the assistant, which some chat templates refuse", place)
    return messages


def _says_something(content: Any) -> bool:
    return bool(content) and not (isinstance(content, str) and content.isspace())


def _message(turn: Any, place: str, notes: Notes) -> dict[str, Any]:
    if not isinstance(turn, dict) or not turn.keys() & {"role", "from"}:
        raise InputError(f'{place} has no role. Write it as {{"role": "user", "content": "..."}}.')
    for one, other in (("role", "from"), ("content", "value")):
        if one in turn and other in turn and turn[one] != turn[other]:
            raise InputError(f"{place} has both '{one}' and '{other}'. Keep one.")
    speaker, content = turn.get("role", turn.get("from")), turn.get("content", turn.get("value"))
    role = _ROLES.get(speaker.strip().lower()) if isinstance(speaker, str) else None
    if role is None:
        raise InputError(
            f"{place} has the unknown role {quoted(speaker)}. Use system, user, assistant or tool."
        )
    kept = {key: turn[key] for key in _KEPT if turn.get(key) is not None}
    for key in turn:
        if key not in ("role", "from", "content", "value", *_KEPT):
            notes.ignore(f"{key} of a turn")
    calls = content is None and kept.keys() & {"tool_calls", "function_call"}
    if not (isinstance(content, str) or are_parts(content) or calls):
        raise InputError(
            f"{place} has no usable content. Give text, or a list of parts that each have a type."
        )
    return {"role": role, "content": content, **kept}


def are_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict)
        and isinstance(part.get("type"), str)
        and (part["type"] != "text" or isinstance(part.get("text"), str))
        for part in content
    )
