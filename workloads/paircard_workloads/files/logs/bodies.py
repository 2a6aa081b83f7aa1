"""A logged call as a request. What a log does to a body is undone here, or else noted as a change."""

import dataclasses
import json
import math
import re
from typing import Any

from msgspec.structs import replace

from paircard_loadgen import Request
from paircard_workloads.files import fields
from paircard_workloads.files.fields import ReadContext
from paircard_workloads.files.logs.call import Call, Row, decoded, is_json_text, is_stated, objects_in
from paircard_workloads.files.logs.gateway import has_prompt
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.responses import as_chat_body, chat_content, chat_tools
from paircard_workloads.files.row import to_request
from paircard_workloads.files.settings import token_count
from paircard_workloads.files.unsent import MISSING_MEDIA

AS_CHAT = "through the chat template, though they were completions (set api to completions)"
_REDACTED = re.compile(r"redacted-by-litellm|<?\[?redacted\]?>?", re.IGNORECASE)
# LiteLLM puts these in place of the middle or the end of a long text.
_CUT_TEXT = re.compile(r"\(litellm_truncated skipped|\.\.\.truncated by litellm")
# Langfuse and LiteLLM put these in place of an image's data.
_CUT_MEDIA = re.compile(r"@@@langfuseMedia:|\[base64_data truncated|\(litellm_truncated skipped")


def logged_request(call: Call, request_id: int, context: ReadContext) -> Request | None:
    """None if the log does not hold its prompt."""
    notes = context.notes
    body = call.body(notes)
    if not has_prompt(body):
        return None
    if call.is_exact:
        body = _as_sent(body, call.is_completion, notes)
    request = to_request(body, request_id, dataclasses.replace(context, is_exact=call.is_exact))
    if request is None:
        return None
    text = request.plain_text
    if text and all(map(_REDACTED.fullmatch, text.split("\n"))):
        return None
    if _CUT_TEXT.search(text):
        notes.change("with a text that the log has cut short")
    if call.is_completion:
        notes.change(AS_CHAT)
    if not request.max_tokens and (length := _answer_length(call.answer_tokens)):
        notes.change("with their logged answer's length as an output limit, since none is logged")
        return replace(request, max_tokens=length)
    return request


def _answer_length(logged: Any) -> int:
    return token_count(logged, "completion_tokens", minimum=0) if is_stated(logged) else 0


def _as_sent(logged: Row, is_completion: bool, notes: Notes) -> Row:
    """A prompt file is refused where it is ambiguous. A server took this body, so its API's rules hold."""
    body = {key: value for key, value in logged.items() if fields.is_filled(value)}
    if "input" in body and "messages" not in body:
        body = as_chat_body(body, notes)
    for name in fields.MAX_TOKENS:
        if name in body and _means_no_limit(body[name]):
            del body[name]
    if "max_completion_tokens" in body:
        body.pop("max_tokens", None)
    if isinstance(stop := body.get("stop"), str) and not is_json_text(stop) and not stop.startswith("['"):
        body["stop"] = [stop]
    if isinstance(stops := body.get("stop"), list):
        body["stop"] = [stop for stop in stops if stop != ""]
    if body.get("top_p") in (0, "0", "0.0"):  # OpenAI takes it for greedy decoding, and engines refuse it.
        notes.change("at temperature 0 in place of top_p 0")
        body |= {"temperature": 0, "top_p": None}
    if isinstance(prompts := body.get("prompt"), list) and prompts:
        if len(prompts) > 1 and isinstance(prompts[0], str):
            notes.change("with only the first of their prompts")
        # A prompt that was given as token ids has no text.
        body["prompt"] = prompts[0] if isinstance(prompts[0], str) else None
    if isinstance(tools := decoded(body.get("tools"), "tools"), list):
        body["tools"] = [_with_schema(tool) for tool in chat_tools(tools, notes)]
        if not body["tools"]:
            body.pop("tool_choice", None)
    messages = decoded(body.get("messages"), "messages")
    if isinstance(messages, list) and objects_in(messages) == messages:
        body["messages"] = [message | {"content": _content(message, notes)} for message in messages]
        if is_completion and len(messages) == 1 and isinstance(messages[0].get("content"), str):
            body["prompt"] = body.pop("messages")[0]["content"]
    return body


def _means_no_limit(limit: Any) -> bool:
    """Langfuse writes infinity for a request with none, llama.cpp takes -1, and Go's clients write 0."""
    return limit in (-1, 0, math.inf) or str(limit).lower() in ("inf", "infinity", "none")


def _with_schema(tool: Row) -> Row:
    """A log may keep a tool's parameters as JSON text."""
    match tool:
        case {"function": {"parameters": str(text)} as function}:
            return tool | {"function": function | {"parameters": decoded(text, "parameters")}}
    return tool


def _content(message: Row, notes: Notes) -> Any:
    content = chat_content(message.get("content", message.get("value")), notes)
    if content is None:
        return None if message.get("tool_calls") or message.get("function_call") else ""
    if isinstance(content, dict) and message.get("role") == "tool":
        return json.dumps(content, ensure_ascii=False, default=str)
    if not isinstance(content, list):
        return content
    parts = [part for part in content if not _is_lost_media(part)]
    if len(parts) < len(content):
        notes.change(MISSING_MEDIA)
    return parts or ""


def _is_lost_media(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") != "text" and bool(_CUT_MEDIA.search(str(part)))
