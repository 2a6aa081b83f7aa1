"""The Responses API: a stream of typed events, which ends with the whole response and has no [DONE]."""

from itertools import takewhile
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

from paircard_loadgen.apis.codec import Codec, ErrorEvent, Fields
from paircard_loadgen.apis.extensions import RAW_MESSAGES, read_metrics, read_timings, tokens_of_raw_message
from paircard_loadgen.apis.responses_body import input_items, reworded, without_counterpart
from paircard_loadgen.capabilities import ExtraFields
from paircard_loadgen.request import Request
from paircard_loadgen.wire.sse import as_json_array
from paircard_loadgen.wire.transcript import MESSAGE_CHARS, Transcript

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_TEXT_LINE = b"event: response.output_text.delta\n"
_TEXT_DELTAS = ("response.output_text.delta", "response.refusal.delta")
# A summary of the reasoning is not among these. It is other text than the tokens that are counted.
_REASONING_DELTAS = ("response.reasoning_text.delta", "response.reasoning.delta")
_ARGUMENT_DELTAS = ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta")
_CALLS = ("function_call", "custom_tool_call")
_ENDS = ("response.completed", "response.incomplete", "response.failed")


class _Details(msgspec.Struct, gc=False):
    cached_tokens: _Count | None = None
    reasoning_tokens: _Count | None = None


class _Usage(msgspec.Struct, gc=False):
    input_tokens: _Count | None = None
    output_tokens: _Count | None = None
    input_tokens_details: _Details | None = None
    output_tokens_details: _Details | None = None


class _Cause(msgspec.Struct, gc=False):
    reason: str | None = None
    message: str | None = None


class _Response(msgspec.Struct, gc=False):
    status: str | None = None
    incomplete_details: _Cause | None = None
    error: _Cause | None = None
    usage: _Usage | None = None
    # The rest are vLLM's.
    metrics: Any = None
    input_messages: Any = None
    output_messages: Any = None


class _Item(msgspec.Struct, gc=False):
    type: str | None = None
    name: str | None = None
    arguments: Any = None


class _Event(msgspec.Struct, gc=False):
    type: str | None = None
    delta: Any = None
    output_index: int | None = None
    item: _Item | None = None
    response: _Response | None = None
    error: Any = None
    timings: Any = None


class _TextEvent(msgspec.Struct, gc=False):
    """An event of text and nothing else, as nearly all are. Any other fails to decode as this."""

    type: Literal["response.output_text.delta"]
    delta: Annotated[str, msgspec.Meta(min_length=1)]
    output_index: int | None = None
    item: None = None
    response: None = None
    error: None = None
    timings: None = None


_decode_run = msgspec.json.Decoder(list[_TextEvent]).decode


class ResponsesCodec(Codec):
    route = "/v1/responses"
    takes_conversations = True
    prompt_field = "input"
    limit_fields = ("max_output_tokens",)
    sdk_method = "responses.create"
    decode_event = msgspec.json.Decoder(_Event).decode

    def prompt(self, request: Request) -> list[Fields]:
        return input_items(request.messages or [{"role": "user", "content": request.prompt}])

    def cannot_say(self, messages: list[Fields], fields: Fields) -> str | None:
        return next(without_counterpart(messages, fields), None)

    def worded(self, fields: Fields) -> Fields:
        # By default a server may keep every prompt and reply, which it does not with the other APIs.
        return {"store": False} | reworded(fields)

    def on_route(self, fields: ExtraFields) -> ExtraFields:
        token_ids = RAW_MESSAGES if fields.token_ids == "return_token_ids" else None
        return replace(fields, token_ids=token_ids, logprobs_by_id=None, running_usage=None)

    def usage_fields(self, running_option: str | None) -> Fields:
        return {}  # The last event always has the counts.

    def logprobs_fields(self, count: int) -> Fields:
        return {"include": ["message.output_text.logprobs"], "top_logprobs": count}

    def likely_run(self, pieces: list[bytes]) -> list[bytes]:
        return list(takewhile(lambda piece: piece.startswith(_TEXT_LINE), pieces))

    def read_run(self, pieces: list[bytes], times: list[float], transcript: Transcript) -> bool:
        array = as_json_array([piece[len(_TEXT_LINE) :] for piece in pieces])
        try:
            events = _decode_run(array) if array else []
        except (ValueError, RecursionError):
            return False
        if len(events) != len(pieces):
            return False
        transcript.add_run([event.delta for event in events], times)
        return True

    def read_event(self, event: _Event, now: float, transcript: Transcript) -> None:
        kind = event.type
        if event.error or kind == "error":
            raise ErrorEvent
        if event.timings:
            read_timings(event.timings, transcript.record)
        if isinstance(event.delta, str):
            _read_delta(event, now, transcript)
        elif kind in ("response.output_item.added", "response.output_item.done") and event.item:
            _read_item(event, event.item, now, transcript)
        elif kind in _ENDS:
            _read_end(kind, event.response or _Response(), now, transcript)

    def as_completion(self, reply: Fields) -> Fields | None:
        kind = reply.get("type")
        if kind in (*_TEXT_DELTAS, *_REASONING_DELTAS):
            delta = {"content" if kind in _TEXT_DELTAS else "reasoning": reply.get("delta")}
            # Only the last event names the response and its model.
            return {"id": None, "object": kind, "model": None, "choices": [{"delta": delta}]}
        if kind in _ENDS:
            return _completion(reply["response"], choice={"delta": {}})
        if kind is not None:
            return None
        message = {"content": _text_of("message", reply), "reasoning": _text_of("reasoning", reply)}
        return _completion(reply, choice={"message": message})


def _read_delta(event: _Event, now: float, transcript: Transcript) -> None:
    kind = event.type
    if kind not in (*_TEXT_DELTAS, *_REASONING_DELTAS, *_ARGUMENT_DELTAS):
        return
    if not event.delta:
        transcript.add_blank(now, running_count=None, token_ids=None)
        return
    if kind in _REASONING_DELTAS:
        transcript.reasoning.append(event.delta)
    elif kind in _ARGUMENT_DELTAS:
        transcript.add_tool_call(event.output_index, name=None, arguments=event.delta)
    transcript.add_output(event.delta if kind in _TEXT_DELTAS else "", now)


def _read_item(event: _Event, item: _Item, now: float, transcript: Transcript) -> None:
    """A call's name comes when its item opens. Some servers give its arguments only when that closes."""
    closes = event.type == "response.output_item.done"
    if closes:
        transcript.item_closed_s = now
    if item.type not in _CALLS:
        return
    if closes or event.output_index is not None:
        has_name, has_arguments = transcript.tool_call_has(event.output_index)
    else:
        has_name = has_arguments = False
    name = None if has_name else item.name
    arguments = item.arguments if closes and not has_arguments and isinstance(item.arguments, str) else None
    if name or arguments:
        transcript.add_tool_call(event.output_index, name, arguments)
        transcript.add_output("", now)


def _read_end(kind: str, response: _Response, now: float, transcript: Transcript) -> None:
    record = transcript.record
    if usage := response.usage:
        transcript.output_tokens = usage.output_tokens
        record.prompt_tokens = usage.input_tokens or None
        if usage.input_tokens_details:
            record.cached_tokens = usage.input_tokens_details.cached_tokens
        if usage.output_tokens_details:
            # This API gives 0 also where nothing counts them.
            record.reasoning_tokens = usage.output_tokens_details.reasoning_tokens or None
    if response.metrics:
        read_metrics(response.metrics, record)
    record.prompt_token_ids = tokens_of_raw_message(response.input_messages)
    transcript.closing_token_ids = tokens_of_raw_message(response.output_messages)
    status = response.status if kind == "response.completed" else kind.removeprefix("response.")
    if status in ("failed", "cancelled"):
        message = response.error and response.error.message
        words = (message or f"the server ended the reply as '{status}'").split()
        transcript.fail("server_error", " ".join(words)[:MESSAGE_CHARS])
        return
    reason = _finish_reason(status, response.incomplete_details, transcript.has_tool_calls)
    # The last item closes with the last token. This event repeats all the reply, which takes a moment more.
    transcript.set_finish_reason(reason, transcript.item_closed_s or now)
    transcript.done = True


def _finish_reason(status: str | None, incomplete: _Cause | None, has_calls: bool) -> str:
    if status != "incomplete":
        return "tool_calls" if has_calls else "stop"
    reason = incomplete.reason if incomplete else None
    return "length" if reason is None or reason == "max_output_tokens" else reason


def _text_of(item_type: str, response: Fields) -> str:
    items = (item for item in response.get("output") or [] if item.get("type") == item_type)
    return "".join(part.get("text") or "" for item in items for part in item.get("content") or [])


def _completion(reply: Fields, choice: Fields) -> Fields:
    response = msgspec.convert(reply, _Response)
    reason = response.status
    if reason in ("completed", "incomplete"):
        reason = _finish_reason(reason, response.incomplete_details, has_calls=False)
    completion: Fields = {name: reply[name] for name in ("id", "object", "model") if name in reply}
    completion["choices"] = [choice | {"finish_reason": reason}]
    if usage := response.usage:
        completion["usage"] = {"prompt_tokens": usage.input_tokens, "completion_tokens": usage.output_tokens}
    return completion
