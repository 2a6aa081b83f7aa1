"""Spans and events by OpenTelemetry's GenAI conventions: in OTLP's JSON, or one span to a row."""

import json
import re
from collections.abc import Iterator
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files.logs.call import (
    Call,
    Outcome,
    Row,
    by_letters,
    decoded,
    first_filled,
    label,
    object_in,
    objects_in,
)
from paircard_workloads.files.logs.gateway import TIMES
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.unsent import MISSING_MEDIA

# OTLP nests its spans and log records in these lists.
_BATCHES = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords")
_GENERATING_OPERATIONS = ("chat", "textcompletion", "generatecontent", "completion")
_PARAMETER = "gen_ai.request."
_RENAMED_PARAMETERS = {"choice.count": "n"}
# Before the conventions had `gen_ai.input.messages`, OpenLLMetry gave each value an attribute of its own.
_NUMBERED_MESSAGES = "gen_ai.prompt."
_NUMBERED_TOOLS = "llm.request.functions."


def is_otel_row(row: Row) -> bool:
    is_batch = any(isinstance(row.get(key), list) for key in _BATCHES if key != "spans")
    is_span = "attributes" in row and not by_letters(row).keys().isdisjoint(("spanid", "context", "traceid"))
    attributes = row.get("attributes")
    keys = [*row, *attributes] if isinstance(attributes, dict) else row
    return is_batch or is_span or any(key.startswith("gen_ai.") for key in keys)


def otel_calls(row: Row) -> Iterator[Call]:
    batches = [row[key] for key in _BATCHES if isinstance(row.get(key), list)]
    if not batches:
        yield _call(row)
    for batch in batches:
        for member in objects_in(batch):
            yield from otel_calls(member)


def _call(span: Row) -> Call:
    values = by_letters(span)
    attributes = span | _attributes(span.get("attributes"))
    for event in objects_in(span.get("events")):
        attributes = _attributes(event.get("attributes")) | attributes
    operation = label(first_filled(attributes, "gen_ai.operation.name", "llm.request.type"))
    status = by_letters(object_in(span.get("status"), "status"))
    code = first_filled(status, "code", "statuscode") or values.get("statuscode")
    outcome = Outcome.ANSWERED
    if operation not in _GENERATING_OPERATIONS and (operation or not _has_messages(attributes)):
        outcome = Outcome.OTHER_ROUTE
    elif first_filled(attributes, "error.type") or re.search("^2$|ERROR", str(code).upper()):
        outcome = Outcome.FAILED
    times = ("starttimeunixnano", *TIMES, "timeunixnano", "observedtimeunixnano")
    return Call(
        body=lambda notes: _request(attributes, notes),
        time=first_filled({name: value for name, value in values.items() if value not in (0, "0")}, *times),
        outcome=outcome,
        answer_tokens=first_filled(
            attributes, "gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"
        ),
        is_completion=operation in ("textcompletion", "completion"),
        id=values.get("spanid"),
    )


def _has_messages(attributes: Row) -> bool:
    return any(key.startswith(("gen_ai.input.messages", "gen_ai.prompt")) for key in attributes)


def _attributes(attributes: Any) -> Row:
    if isinstance(attributes, list):
        return {str(pair.get("key")): _plain(pair.get("value")) for pair in objects_in(attributes)}
    return object_in(attributes, "attributes")


def _plain(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type, and writes whole numbers as text."""
    match value:
        case {"arrayValue": dict(array)}:
            return [_plain(member) for member in objects_in(array.get("values"))]
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs.get("values", []))
        case {"intValue": str(digits)} if re.fullmatch("-?[0-9]{1,19}", digits):
            return int(digits)
        case dict():
            return next(iter(value.values()), None)
    return value


def _request(attributes: Row, notes: Notes) -> Row:
    def attribute(name: str) -> Any:
        return decoded(first_filled(attributes, name), name)

    parameters = {
        key.removeprefix(_PARAMETER): attributes[key] for key in attributes if key.startswith(_PARAMETER)
    }
    body = {_RENAMED_PARAMETERS.get(name, name): value for name, value in parameters.items()}
    if "stop_sequences" in body:
        body["stop_sequences"] = decoded(body["stop_sequences"], "stop_sequences")
    logged = (
        attribute("gen_ai.input.messages") or attribute("gen_ai.prompt") or _numbered_messages(attributes)
    )
    if isinstance(logged, str):
        logged = [{"role": "user", "content": logged}]
    messages = chat_messages(logged, notes)
    if messages and (instructions := attribute("gen_ai.system_instructions")):
        system = {"role": "system", "parts" if isinstance(instructions, list) else "content": instructions}
        if messages[0].get("role") != "system":
            messages = [*chat_messages([system], notes), *messages]
    tools = attribute("gen_ai.tool.definitions") or _numbered(attributes, _NUMBERED_TOOLS)
    called_tools = "tool_call" in str(attributes.get("gen_ai.response.finish_reasons"))
    if not tools and (called_tools or any("tool_calls" in message for message in messages)):
        notes.change("without their tools, which the log does not hold")
    if schema := decoded(body.pop("structured_output_schema", None), "structured_output_schema"):
        body["response_format"] = _response_format(schema)
    elif attributes.get("gen_ai.output.type") == "json":
        notes.change("without their response format, which the log does not hold")
    return body | {"messages": messages, "tools": tools}


def _response_format(logged: Any) -> Any:
    """OpenLLMetry logs the schema of a format that has one, and else the format itself."""
    match logged:
        case {"type": "json_object" | "text"}:
            return logged
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": logged}}


def _numbered(attributes: Row, prefix: str) -> list[Row]:
    """The objects that attributes such as `PREFIX0.role` and `PREFIX1.role` spell."""
    objects: dict[int, Row] = {}
    for key, value in attributes.items():
        if match := re.fullmatch(rf"{re.escape(prefix)}([0-9]{{1,6}})\.(.+)", key):
            objects.setdefault(int(match[1]), {})[match[2]] = value
    return [objects[number] for number in sorted(objects)]


def _numbered_messages(attributes: Row) -> list[Row]:
    messages = []
    for flat in _numbered(attributes, _NUMBERED_MESSAGES):
        message = {key: value for key, value in flat.items() if "." not in key}
        if re.match(r'\[\{\s*"type"', str(message.get("content"))):
            message["content"] = decoded(message["content"], "content")
        if calls := _numbered(flat, "tool_calls."):
            message["tool_calls"] = list(map(_tool_call, calls))
        messages.append({"role": "user"} | message)
    return messages


def chat_messages(logged: Any, notes: Notes) -> list[Row]:
    """The conventions' messages, which are made of typed `parts`, in the chat API's layout."""
    if not isinstance(logged, list) or len(objects_in(logged)) < len(logged):
        raise InputError(f"its messages are {quoted(logged)}, not a list of objects. Export it again.")
    messages = []
    for message in logged:
        if "parts" not in message:
            messages.append(message)
            continue
        if not message["parts"] and message.get("role") != "assistant":
            notes.change("with an empty message, whose content the log does not hold")
        content = []
        extras: Row = {"name": message.get("name")}
        results = []
        for part in objects_in(message["parts"]):
            match part.get("type"):
                case "text":
                    content.append({"type": "text", "text": part.get("content")})
                case "reasoning":
                    extras["reasoning"] = part.get("content")
                case "tool_call":
                    extras.setdefault("tool_calls", []).append(_tool_call(part))
                case "tool_call_response":
                    result = first_filled(part, "response", "result")
                    results.append({"role": "tool", "tool_call_id": part.get("id"), "content": _text(result)})
                case _ if url := _image_url(part):
                    content.append({"type": "image_url", "image_url": {"url": url}})
                case _:
                    notes.change(MISSING_MEDIA)
        messages += results
        if content or not results:
            is_one_text = len(content) == 1 and content[0]["type"] == "text"
            whole = content[0]["text"] if is_one_text else content or None
            messages.append({"role": message.get("role"), "content": whole, **extras})
    return messages


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _tool_call(call: Row) -> Row:
    function = {"name": call.get("name"), "arguments": _text(call.get("arguments") or {})}
    return {"id": call.get("id"), "type": "function", "function": function}


def _image_url(part: Row) -> str | None:
    match part:
        case {"type": "blob", "modality": "image", "content": str(data)}:
            return f"data:{part.get('mime_type') or 'image/png'};base64,{data}"
        case {"type": "uri", "modality": "image", "uri": str(uri)} if uri.startswith(("http", "data:")):
            return uri
    return None
