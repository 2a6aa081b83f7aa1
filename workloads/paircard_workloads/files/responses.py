"""A body of the Responses API in the chat API's layout, in which every request is kept."""

from typing import Any

from paircard_workloads.files.notes import Notes
from paircard_workloads.files.unsent import MISSING_MEDIA

_Object = dict[str, Any]
# With these, the server supplies a part of the prompt.
_STORED_PROMPTS = ("previous_response_id", "conversation", "prompt")
_OWN_FIELDS = ("model", "instructions", "previous_response_id", "max_output_tokens")
_ITEM_KINDS = ("message", "function_call", "function_call_output")


def is_responses_body(row: _Object) -> bool:
    """Alpaca's rows have an `input` too, beside an `instruction`."""
    if "instruction" in row or "messages" in row or not row.get("input"):
        return False
    kinds = {str(item.get("type")) for item in _objects(row["input"])}
    if "text" in kinds or "image_url" in kinds:
        return False  # These are the parts of one chat message.
    return not (kinds.isdisjoint(_ITEM_KINDS) and row.keys().isdisjoint(_OWN_FIELDS))


def as_chat_body(body: _Object, notes: Notes) -> _Object:
    chat = dict(body)
    items = chat.pop("input")
    if not isinstance(items, str | list) or (isinstance(items, list) and _objects(items) != items):
        return body
    is_lone_text = isinstance(items, str)
    if is_lone_text:
        items = [{"role": "user", "content": items}]
    if instructions := chat.pop("instructions", None):
        items = [{"role": "system", "content": instructions}, *items]
    if stored := [name for name in _STORED_PROMPTS if _names_a_stored_prompt(name, chat.get(name))]:
        chat = {name: value for name, value in chat.items() if name not in stored}
        notes.change("without the earlier turns or the prompt that their server had stored")
    if is_lone_text and not instructions:
        chat["input"] = body["input"]
    else:
        chat["messages"] = _messages(items, notes)
    if isinstance(chat.get("reasoning"), dict):
        chat["reasoning_effort"] = chat.pop("reasoning").get("effort")
    if isinstance(chat.get("text"), dict):
        text = chat.pop("text")
        chat |= {"response_format": _response_format(text.get("format")), "verbosity": text.get("verbosity")}
    if isinstance(chat.get("tools"), list):
        chat["tools"] = chat_tools(chat["tools"], notes)
    match chat.get("tool_choice"):
        case {"type": "function", "name": name}:
            chat["tool_choice"] = {"type": "function", "function": {"name": name}}
    return chat


def _names_a_stored_prompt(name: str, value: Any) -> bool:
    """In any other row, `prompt` is a text and `conversation` a list."""
    return isinstance(value, dict) or (name != "prompt" and isinstance(value, str) and bool(value))


def chat_tools(tools: list[Any], notes: Notes) -> list[Any]:
    """The functions among them. The others are run by a provider, and may hold its credentials."""
    functions = [tool for tool in _objects(tools) if tool.get("type", "function") == "function"]
    if len(functions) < len(tools):
        notes.change("without those of their tools that are no functions")
    return [tool if "function" in tool else _nested(tool, "function") for tool in functions]


def chat_content(content: Any, notes: Notes) -> Any:
    """Parts that are the chat API's already stay as they are."""
    if not isinstance(content, list):
        return content
    parts = []
    for part in content:
        match part:
            case {"type": "input_text" | "output_text", "text": text} | {"type": "refusal", "refusal": text}:
                parts.append({"type": "text", "text": text})
            case {"type": "input_image", "image_url": str(url)}:
                detail = {"detail": part["detail"]} if part.get("detail") else {}
                parts.append({"type": "image_url", "image_url": {"url": url, **detail}})
            case {"type": "input_image" | "input_file"}:
                notes.change(MISSING_MEDIA)
            case _:
                parts.append(part)
    return parts


def _objects(items: Any) -> list[_Object]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _nested(flat: _Object, kind: str) -> _Object:
    """The chat API keeps in an object of their own the fields that stand beside `type` here."""
    return {
        "type": kind,
        kind: {key: value for key, value in flat.items() if key != "type" and value is not None},
    }


def _response_format(text_format: Any) -> Any:
    has_schema = isinstance(text_format, dict) and text_format.get("type") == "json_schema"
    return _nested(text_format, "json_schema") if has_schema else text_format


def _messages(items: list[_Object], notes: Notes) -> list[_Object]:
    messages: list[_Object] = []
    for item in items:
        match item.get("type", "message"):
            case "message":
                message = {key: value for key, value in item.items() if key not in ("type", "id", "status")}
                messages.append(message | {"content": chat_content(item.get("content"), notes)})
            case "function_call":
                if not messages or messages[-1].get("role") != "assistant":
                    messages.append({"role": "assistant", "content": None})
                function = {"name": item.get("name"), "arguments": item.get("arguments")}
                call = {"id": item.get("call_id"), "type": "function", "function": function}
                messages[-1]["tool_calls"] = [*_objects(messages[-1].get("tool_calls")), call]
            case "function_call_output":
                output = chat_content(item.get("output"), notes)
                messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": output})
            case _:
                notes.change("without the reasoning or the provider's tool calls in their history")
    return messages
