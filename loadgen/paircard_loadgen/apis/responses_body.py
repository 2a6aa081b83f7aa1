"""A request in the Responses API's words. Requests and results hold the chat API's layout."""

from collections.abc import Iterator
from typing import Any

from paircard_loadgen.apis.codec import Fields

# Fields of a chat request that have no counterpart. A server would take them, and ignore them.
_CHAT_FIELDS = {
    "add_generation_prompt", "add_special_tokens", "allowed_token_ids", "bad_words", "chat_template",
    "continue_final_message", "documents", "function_call", "functions", "length_penalty", "logprobs",
    "prompt_logprobs", "repetition_detection", "stream_interval", "suffix", "truncate_prompt_tokens",
}  # fmt: skip
_PART_TYPES = ("text", "image_url", "file", "input_text", "input_image", "input_file", "output_text")
# These moved into an object. Each has the object's name and its own name there.
_MOVED_FIELDS = {
    "response_format": ("text", "format"),
    "verbosity": ("text", "verbosity"),
    "reasoning_effort": ("reasoning", "effort"),
}


def without_counterpart(messages: list[Fields], fields: Fields) -> Iterator[str]:
    """Names each thing in a chat request that cannot be said in this API."""
    yield from (f"'{name}'" for name in sorted(fields.keys() & _CHAT_FIELDS))
    for message in messages:
        role = message["role"]
        if role == "function" or "function_call" in message:
            yield "a function call in the layout that came before tools"
        # A tool's name follows from the id of its call.
        elif "name" in message and role != "tool":
            yield "a message with a 'name'"
        calls = message.get("tool_calls") or []
        if not isinstance(calls, list) or not all(map(_is_function_call, calls)):
            yield "a tool call without a 'function'"
        for part in message["content"] if isinstance(message.get("content"), list) else []:
            if part["type"] not in _PART_TYPES or (role == "assistant" and "text" not in part):
                yield f"a part of the type {part['type'][:40]!r} in a message of the {role}"


def _is_function_call(call: Any) -> bool:
    return isinstance(call, dict) and isinstance(call.get("function"), dict)


def input_items(messages: list[Fields]) -> list[Fields]:
    return [item for number, message in enumerate(messages) for item in _items(message, number)]


def _items(message: Fields, number: int) -> Iterator[Fields]:
    role = message["role"]
    content = message.get("content")
    if role == "assistant":
        yield from _assistant_items(message, number)
    elif role == "tool":
        call_id = message.get("tool_call_id", "")
        yield {"type": "function_call_output", "call_id": call_id, "output": _input_content(content)}
    else:
        yield {"role": role, "content": _input_content(content)}


def _assistant_items(message: Fields, number: int) -> Iterator[Fields]:
    """Its reasoning, its text and each of its tool calls are items of their own."""
    if reasoning := message.get("reasoning") or message.get("reasoning_content"):
        parts = [{"type": "reasoning_text", "text": reasoning}]
        yield {"type": "reasoning", "id": f"rs_{number}", "summary": [], "content": parts}
    content = message.get("content")
    if isinstance(content, list):  # vLLM would read only the first part.
        content = "\n".join(str(part["text"]) for part in content)
    if content is not None:
        yield {"role": "assistant", "content": content}
    for call in message.get("tool_calls") or []:
        yield {"type": "function_call", "call_id": call.get("id", ""), **call["function"]}


def _input_content(content: Any) -> Any:
    return list(map(_input_part, content)) if isinstance(content, list) else content


def _input_part(part: Fields) -> Fields:
    match part:
        case {"type": "text"}:
            return part | {"type": "input_text"}
        case {"type": "image_url", "image_url": {"url": url} as image}:
            return part | {"type": "input_image", "image_url": url, "detail": image.get("detail") or "auto"}
        case {"type": "image_url"}:
            return {"detail": "auto"} | part | {"type": "input_image"}
        case {"type": "file", "file": dict(file)}:
            return {"type": "input_file", **file}
    return part


def reworded(fields: Fields) -> Fields:
    """Fields that are in this API's layout already stay as they are."""
    body = {name: value for name, value in fields.items() if name not in _MOVED_FIELDS}
    for name in ("tools", "tool_choice"):
        if name in body:
            body[name] = _flat(body[name])
    for name, (holder, member) in _MOVED_FIELDS.items():
        if name in fields:
            others = body[holder] if isinstance(body.get(holder), dict) else {}
            body[holder] = others | {member: _flat(fields[name])}
    return body


def _flat(value: Any) -> Any:
    """{"type": "function", "function": {"name": "f"}} becomes {"type": "function", "name": "f"}."""
    if isinstance(value, list):
        return list(map(_flat, value))
    kind = value.get("type") if isinstance(value, dict) else None
    if not isinstance(kind, str) or not isinstance(value.get(kind), dict):
        return value
    flat = {"type": kind, **value[kind]}
    return flat | {"tools": _flat(flat["tools"])} if kind == "allowed_tools" and "tools" in flat else flat
