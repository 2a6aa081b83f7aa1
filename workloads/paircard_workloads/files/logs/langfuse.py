"""Langfuse's observations, as its UI and its API give them, or in snake case as it writes to blob storage."""

import contextlib
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files.logs.call import (
    Call,
    Outcome,
    Row,
    by_letters,
    decoded_prompt,
    first_filled,
    label,
    object_in,
    objects_in,
    parameters_in,
)
from paircard_workloads.files.logs.otel import chat_messages
from paircard_workloads.files.notes import Notes

_REQUEST_KEYS = {"messages", "input", "prompt"}


def is_langfuse_row(values: Row) -> bool:
    return {"type", "starttime"} <= values.keys() and not values.keys().isdisjoint(("input", "traceid"))


def langfuse_call(row: Row) -> Call:
    values = by_letters(row)
    outcome = Outcome.ANSWERED
    if label(values["type"]) != "generation" or values.get("name") == "OpenAI-embedding":
        outcome = Outcome.OTHER_ROUTE
    elif label(values.get("level")) == "error":
        outcome = Outcome.FAILED

    def request(notes: Notes) -> Row:
        body = parameters_in(values, notes)
        # Its wrapper of OpenAI's SDK keeps the format among the metadata, whose values an export may cut.
        with contextlib.suppress(InputError):
            metadata = object_in(values.get("metadata"), "metadata")
            for name in metadata.keys() & {"response_format", "text_format"}:
                body[name] = metadata[name]
        model = first_filled(values, "model", "providedmodelname")
        return body | _prompt_fields(values.get("input"), notes) | {"model": model}

    answer_tokens = first_filled(values, "outputusage", "completiontokens")
    with contextlib.suppress(InputError):
        usage = object_in(first_filled(values, "usagedetails", "usage"), "usage")
        # Reasoning tokens are counted apart, under a name such as `output_reasoning_tokens`.
        counts = [count for name, count in usage.items() if name.startswith("output") and type(count) is int]
        answer_tokens = sum(counts) or answer_tokens
    return Call(request, values["starttime"], outcome, answer_tokens, id=values.get("id"))


def _prompt_fields(logged: Any, notes: Notes) -> Row:
    """An input is a list of messages, an object that also holds tools, or any text."""
    value = decoded_prompt(logged, "input")
    if isinstance(value, dict):
        return value if value.keys() & _REQUEST_KEYS else {}
    if not isinstance(value, list):
        return {"prompt": value}
    if any("parts" in message for message in objects_in(value)):
        return {"messages": chat_messages(value, notes)}
    if any("role" not in item for item in objects_in(value)):
        return {"input": value}
    # Its LangChain handler appends each tool's definition as a message.
    tools = [message["content"] for message in value if _defines_a_tool(message)]
    messages = [message for message in value if not _defines_a_tool(message)]
    return {"messages": messages} | ({"tools": tools} if tools else {})


def _defines_a_tool(message: Any) -> bool:
    is_tool = isinstance(message, dict) and message.get("role") == "tool" and "tool_call_id" not in message
    return is_tool and isinstance(message.get("content"), dict)
