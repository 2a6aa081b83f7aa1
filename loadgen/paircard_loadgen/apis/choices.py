"""What the chat and the completions API share: a stream of chunks that each hold one choice.

A choice has its output under `delta` in the first and under `text` in the second. Either is read on either
route, because a gateway may serve one API by means of the other.
"""

import json
from abc import abstractmethod
from typing import Annotated, Any, Literal

import msgspec

from paircard_loadgen.apis.codec import Codec, ErrorEvent, Fields
from paircard_loadgen.apis.extensions import by_token_id, read_metrics, read_sglext, read_timings
from paircard_loadgen.record import MOST_TOKEN_IDS
from paircard_loadgen.wire.sse import as_json_array
from paircard_loadgen.wire.transcript import Transcript

_Count = Annotated[int, msgspec.Meta(ge=0)]


class _Delta(msgspec.Struct, gc=False):
    role: Any = None
    content: str | list[Any] | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[Any] | None = None


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None
    token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    logprobs: Any = None


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: _Count | None = None
    total_tokens: Any = None
    completion_tokens: _Count | None = None
    prompt_tokens_details: Any = None
    completion_tokens_details: Any = None


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None
    prompt_token_ids: list[int] | None = None
    timings: Any = None
    metrics: Any = None
    sglext: Any = None


class _PlainDelta(msgspec.Struct, gc=False):
    content: str
    reasoning: None = None
    reasoning_content: None = None
    refusal: None = None
    tool_calls: None = None


class _PlainChoice(msgspec.Struct, gc=False):
    """Fields are in the order in which they usually come, which is the quickest to decode."""

    index: Any = None
    delta: _PlainDelta | None = None
    logprobs: None = None
    finish_reason: None = None
    prompt_token_ids: None = None
    token_ids: list[int] | None = None
    text: str | None = None


class _PlainChunk(msgspec.Struct, gc=False):
    """A chunk of text and nothing else, as nearly all are. Any other fails to decode as this."""

    choices: tuple[_PlainChoice]
    usage: _Usage | None = None
    error: None = None
    object: Literal["chat.completion.chunk", "text_completion"] | None = None
    prompt_token_ids: None = None
    timings: None = None
    metrics: None = None
    sglext: None = None


_decode_run = msgspec.json.Decoder(list[_PlainChunk]).decode


class ChoicesCodec(Codec):
    limit_fields = ("max_tokens", "max_completion_tokens")
    decode_event = msgspec.json.Decoder(_Chunk).decode

    @abstractmethod
    def top_logprobs(self, logprobs: Any) -> list[dict[str, float]]:
        """For each position of a choice's `logprobs`, the likeliest tokens and their log-probabilities."""

    def usage_fields(self, running_option: str | None) -> Fields:
        options = {"include_usage": True}
        if running_option:
            options[running_option] = True
        return {"stream_options": options}

    def read_run(self, pieces: list[bytes], times: list[float], transcript: Transcript) -> bool:
        array = as_json_array(pieces)
        if array is None:
            return False
        try:
            chunks = _decode_run(array)
        except (ValueError, RecursionError):
            return False
        # This runs for every chunk of a load, so it is one pass.
        contents: list[Any] = [
            choice.delta.content if (choice := chunk.choices[0]).delta else choice.text for chunk in chunks
        ]
        if len(contents) != len(pieces) or not all(contents):
            return False
        if chunks[0].choices[0].token_ids:
            transcript.add_token_ids(
                [token for chunk in chunks for token in chunk.choices[0].token_ids or ()]
            )
        usage = chunks[-1].usage
        transcript.add_run(contents, times, usage.completion_tokens if usage else None)
        last_has_all_counts = usage and usage.completion_tokens is not None and usage.prompt_tokens
        for chunk in chunks[-1:] if last_has_all_counts else chunks:
            if chunk.usage:
                _read_usage(chunk.usage, transcript)
        return True

    def read_event(self, event: _Chunk, now: float, transcript: Transcript) -> None:
        """A chunk of text takes no further call here, since each would show in the client's CPU."""
        if event.error or event.object == "error":
            raise ErrorEvent
        running_count = None
        if usage := event.usage:
            _read_usage(usage, transcript)
            running_count = usage.completion_tokens
            if not event.choices:
                transcript.counted_s = now
        if event.timings:
            read_timings(event.timings, transcript.record)
        if event.metrics:
            read_metrics(event.metrics, transcript.record)
        if event.sglext:
            read_sglext(event.sglext, transcript)
        if not event.choices:
            return
        choice = event.choices[0]
        if event.prompt_token_ids or choice.prompt_token_ids:
            transcript.record.prompt_token_ids = event.prompt_token_ids or choice.prompt_token_ids or []
        if choice.token_ids:
            transcript.add_token_ids(choice.token_ids)
        if choice.logprobs:
            self._read_logprobs(choice.logprobs, transcript)
        delta = choice.delta
        if delta is None:
            content = choice.text
            reasoning = tool_calls = None
        else:
            if isinstance(delta.content, list):
                content, reasoning = _content_and_reasoning(delta.content)
            else:
                content = delta.content
                reasoning = None
            content = content or delta.refusal
            reasoning = reasoning or delta.reasoning or delta.reasoning_content
            tool_calls = delta.tool_calls
            if reasoning:
                transcript.reasoning.append(reasoning)
            if tool_calls:
                _read_tool_calls(tool_calls, transcript)
        if content or reasoning or tool_calls:
            transcript.add_output(content or "", now, running_count)
        elif not (delta and delta.role) or transcript.has_output:  # The opening role chunk holds no token.
            transcript.add_blank(now, running_count, choice.token_ids)
        if choice.finish_reason:
            transcript.set_finish_reason(choice.finish_reason, now)
            if choice.finish_reason in ("abort", "error"):
                transcript.fail("server_error", f"the server ended the reply with '{choice.finish_reason}'")

    def _read_logprobs(self, logprobs: Any, transcript: Transcript) -> None:
        positions = transcript.record.logprobs
        room = MOST_TOKEN_IDS - len(positions)
        try:
            if room:
                positions += by_token_id(self.top_logprobs(logprobs))[:room]
        except (LookupError, TypeError, ValueError, AttributeError):
            if len(transcript.logprobs_by_text) < MOST_TOKEN_IDS:  # Or else they have another layout.
                transcript.logprobs_by_text.append(logprobs)


def _read_usage(usage: _Usage, transcript: Transcript) -> None:
    record = transcript.record
    if usage.completion_tokens is not None:
        transcript.output_tokens = usage.completion_tokens
    if usage.prompt_tokens:  # No prompt is empty, so 0 means that it was not counted.
        record.prompt_tokens = usage.prompt_tokens
    if usage.prompt_tokens_details:
        record.cached_tokens = _count_in(usage.prompt_tokens_details, "cached_tokens", record.cached_tokens)
    if usage.completion_tokens_details:
        details = usage.completion_tokens_details
        record.reasoning_tokens = _count_in(details, "reasoning_tokens", record.reasoning_tokens)


def _count_in(details: Any, name: str, default: int | None) -> int | None:
    count = details.get(name) if isinstance(details, dict) else None
    return count if type(count) is int and 0 <= count < 2**53 else default


def _read_tool_calls(calls: list[Any], transcript: Transcript) -> None:
    for call in calls:
        function = call.get("function") if isinstance(call, dict) else None
        if not isinstance(function, dict):
            continue
        index = call.get("index")
        name = function.get("name")
        arguments = function.get("arguments")
        if name and not isinstance(name, str):
            name = json.dumps(name)
        if arguments and not isinstance(arguments, str):
            arguments = json.dumps(arguments)
        transcript.add_tool_call(index if isinstance(index, int) else None, name, arguments)


def _content_and_reasoning(parts: list[Any]) -> tuple[str, str]:
    """Separates content that comes as a list of typed parts."""
    content = ""
    reasoning = ""
    for part in parts:
        kind = part.get("type") if isinstance(part, dict) else None
        if kind in ("thinking", "reasoning"):
            reasoning += _text_in(part.get(kind) or part)
        else:
            content += _text_in(part)
    return content, reasoning


def _text_in(parts: Any) -> str:
    listed = parts if isinstance(parts, list) else [parts]
    texts = (part.get("text") if isinstance(part, dict) else part for part in listed)
    return "".join(text for text in texts if isinstance(text, str))
