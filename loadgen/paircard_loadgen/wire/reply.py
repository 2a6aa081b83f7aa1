"""One streamed completion without I/O: timed bytes in, a record out."""

import contextlib
import json
from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any, Literal

import msgspec

from paircard_loadgen.record import MOST_TOKEN_IDS, Record, ToolCall
from paircard_loadgen.wire.sse import ERROR_MARK, EventParser, StreamError

_Count = Annotated[int, msgspec.Meta(ge=0)]
_MESSAGE_CHARS = 500
MAX_REPLY_CHARS, MAX_REPLY_CHUNKS = 64 << 20, 1_000_000
# So many pieces may wait to be decoded. The last few may be a finish reason, the usage and [DONE].
_MOST_WAITING, _CLOSING_PIECES = 96, 3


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
    logprobs: Any = None


class _Usage(msgspec.Struct, gc=False):
    prompt_tokens: _Count | None = None
    total_tokens: Any = None
    completion_tokens: _Count | None = None
    prompt_tokens_details: Any = None
    completion_tokens_details: Any = None


class _Timings(msgspec.Struct, gc=False):
    """llama.cpp's. It leaves out the draft keys when it drafted nothing."""

    predicted_n: _Count
    draft_n: _Count = 0
    draft_n_accepted: _Count = 0
    cache_n: _Count | None = None


class _Drafts(msgspec.Struct, gc=False):
    num_draft_tokens: _Count
    num_accepted_draft_tokens: _Count
    # Adaptive verification drops some drafted tokens unchecked. They were not rejected.
    num_verified_draft_tokens: _Count | None = None


class _Metrics(msgspec.Struct, gc=False):
    """vLLM's, in the last chunk."""

    speculative_decoding: _Drafts


class _Chunk(msgspec.Struct, gc=False):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: Any = None
    object: str | None = None
    timings: Any = None
    metrics: Any = None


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
    token_ids: None = None
    text: str | None = None


class _Plain(msgspec.Struct, gc=False):
    """A chunk of text and nothing else, as nearly all are. Any other fails to decode as this."""

    choices: tuple[_PlainChoice]
    usage: _Usage | None = None
    error: None = None
    object: Literal["chat.completion.chunk", "text_completion"] | None = None
    timings: None = None
    metrics: None = None


_decode = msgspec.json.Decoder(_Chunk).decode
_decode_run = msgspec.json.Decoder(list[_Plain]).decode


def _decode_leniently(data: bytes) -> _Chunk:
    """A server may cut a character between two tokens. Like a browser, read each half as a replacement."""
    try:
        return _decode(data)
    except ValueError:
        if data.isascii() and b"\\u" not in data:
            raise
    value = json.loads(data.decode(errors="replace"))
    return _decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def server_message(body: bytes) -> str:
    """The sentence in an error body, in whichever of the usual shapes it comes."""
    try:
        value = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        value = body.decode(errors="replace")
    for key in ("error", "detail", "message"):
        if isinstance(value, dict) and value.get(key):
            value = value[key]
    return " ".join(str(value).split())[:_MESSAGE_CHARS]


def _top_logprobs(logprobs: Any) -> list[dict[int, float]]:
    """Alternatives by token id, from the chat or the completions shape. Empty if they come as text."""
    try:
        if "content" in logprobs:
            tops = [{t["token"]: t["logprob"] for t in at["top_logprobs"]} for at in logprobs["content"]]
        else:
            tops = logprobs["top_logprobs"]
        return [{int(t.split("token_id:")[1]): round(p, 3) for t, p in top.items()} for top in tops]
    except (LookupError, TypeError, ValueError, AttributeError):
        return []


def _detail(details: Any, name: str) -> int | None:
    count = details.get(name) if isinstance(details, dict) else None
    return count if type(count) is int and 0 <= count < 2**53 else None


def _text_in(parts: Any) -> str:
    listed = parts if isinstance(parts, list) else [parts]
    texts = (part.get("text") if isinstance(part, dict) else part for part in listed)
    return "".join(text for text in texts if isinstance(text, str))


def _content_and_reasoning(parts: list[Any]) -> tuple[str, str]:
    """Of content that comes as a list of typed parts."""
    content, reasoning = "", ""
    for part in parts:
        if isinstance(part, dict) and (kind := part.get("type")) in ("thinking", "reasoning"):
            reasoning += _text_in(part.get(kind) or part)
        else:
            content += _text_in(part)
    return content, reasoning


class Reply:
    """Times are seconds on the caller's clock, taken when the bytes arrived."""

    def __init__(self, record: Record, sent: float) -> None:
        self.done = False
        self._sent = sent
        self._record = record
        self._parser = EventParser()
        self._times = array("d")
        # Each chunk's content. Reasoning is kept apart, as are the names and arguments of tool calls.
        self._pieces: list[str] = []
        self._reasoning: list[str] = []
        self._calls: dict[object, tuple[list[str], list[str]]] = {}
        self._finished_at: float | None = None
        self._count: int | None = None
        # The server's running count at the last of `_times`, if it gave one there.
        self._timed_count: int | None = None
        # Chunks with no text that may each have held a token: how many came before the first text, and when
        # the others came. Only the final count can tell.
        self._blanks_before = 0
        self._blank_times: list[float] = []
        self._counted_at: float | None = None
        self._last_read = sent
        self._weighed = self._weighed_reasoning = self._chars = self._ids = 0
        # How the body begins, until it has shown an event.
        self._opening: bytes | None = b""
        self._waiting: list[bytes] = []
        self._waiting_times: list[float] = []

    def feed(self, data: bytes, now: float) -> None:
        self.catch_up()
        self._last_read = now
        try:
            events = self._parser.feed(data)
            if self._opening is not None:
                self._opening = None if events else (self._opening + data)[:_MESSAGE_CHARS]
            for event in events:
                self._event(event, now)
        except StreamError as error:
            self.fail("bad_stream", str(error))

    @property
    def under_way(self) -> bool:
        return bool(self._times) and not self.done

    def put_off(self, pieces: list[bytes], times: list[float]) -> None:
        """The same as feeding each piece in turn, except that `done` may not tell of them yet."""
        self._waiting += pieces
        self._waiting_times += times
        if len(self._waiting) >= _MOST_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        if pieces := self._waiting:
            times, self._waiting, self._waiting_times = self._waiting_times, [], []
            plain = max(0, len(pieces) - _CLOSING_PIECES * (not pieces[-1].endswith(b"}\n\n")))
            self._feed_run(pieces[:plain], times[:plain])
            for data, now in zip(pieces[plain:], times[plain:], strict=True):
                self.feed(data, now)

    def _feed_run(self, pieces: list[bytes], times: list[float]) -> None:
        """Quick when each piece is one plain event."""
        chunks, texts = list[_Plain](), list[Any]()
        if pieces and self.under_way and (events := self._parser.as_array(pieces)):
            try:
                chunks = _decode_run(events)
                texts = [c.delta.content if (c := chunk.choices[0]).delta else c.text for chunk in chunks]
            except (ValueError, RecursionError):
                pass
        if not texts or len(texts) != len(pieces) or not all(texts):
            for data, now in zip(pieces, times, strict=True):
                self.feed(data, now)
            return
        self._pieces += texts
        self._times.fromlist(times)
        self._last_read = times[-1]
        last = chunks[-1].usage
        self._timed_count = last.completion_tokens if last else None
        counted = last and last.completion_tokens is not None and last.prompt_tokens
        for chunk in chunks[-1:] if counted else chunks:
            if chunk.usage:
                self._usage(chunk.usage)

    def excess(self) -> str | None:
        """Why it is too large to go on with, if it is. Its pieces are joined, which takes less memory."""
        for pieces, done in ((self._pieces, self._weighed), (self._reasoning, self._weighed_reasoning)):
            pieces[done:] = ["".join(pieces[done:])]
            self._chars += len(pieces[-1])
        self._weighed, self._weighed_reasoning = len(self._pieces), len(self._reasoning)
        if self._chars > MAX_REPLY_CHARS:
            return f"the reply has more than {MAX_REPLY_CHARS >> 20} MiB of text"
        if max(len(self._times), len(self._blank_times), len(self._calls), self._ids) > MAX_REPLY_CHUNKS:
            return f"the reply has more than {MAX_REPLY_CHUNKS:,} chunks or tokens"
        return None

    def fail(self, kind: str, message: str) -> None:
        """The first failure stands, and nothing after the end of the stream is one."""
        self.catch_up()
        if not self.done:
            self.done = True
            self._record.error, self._record.message = kind, message

    def cut(self) -> None:
        """The client hangs up. What had come until then stands, and it is no failure."""
        self.catch_up()
        self._record.cut = not self.done and self._record.finish_reason is None
        self.done = True

    def finish(self, origin: float, now: float) -> Record:
        self.catch_up()
        record, times = self._record, self._times
        if not self.done:
            for event in self._parser.close():
                self._event(event, self._last_read, cut_short=True)
        if (opening := (self._opening or b"").lstrip()).startswith((b"{", b"[", b"<")):
            self._not_a_stream(opening)
        if record.finish_reason is None:
            self.fail("truncated", "the stream ended with neither a finish reason nor [DONE]")
            if not (times or record.error or record.cut or self._count):
                record.error, record.message = "empty", "the stream held no output and no finish reason"
        record.sent_s, record.ended_s = round(self._sent - origin, 6), round(now - origin, 6)
        record.reasoning_chars = len(reasoning := "".join(self._reasoning))
        record.tool_calls = [ToolCall("".join(name), "".join(text)) for name, text in self._calls.values()]
        record.text = "".join([reasoning, *self._pieces, *(c.name + c.arguments for c in record.tool_calls)])
        record.output_tokens = self._count or self._ids or (None if times else self._count)
        if not reasoning and times:
            record.hidden_tokens = min(record.reasoning_tokens or 0, record.output_tokens or 0)
        if times:
            moments, last = self._output_times()
            record.ttft_ms = round((times[0] - self._sent) * 1e3, 3)
            record.latency_ms = round((last - self._sent) * 1e3, 3)
            record.gaps_us = [int((later - earlier) * 1e6 + 0.5) for earlier, later in pairwise(moments)]
        elif record.output_tokens and self._finished_at is not None:
            record.latency_ms = round((self._finished_at - self._sent) * 1e3, 3)
        return record

    def _output_times(self) -> tuple[Sequence[float], float]:
        """When the chunks with tokens came, and when the last token did.

        A token may have no text. So unless the counts show that every token was in a chunk that has been
        timed, the last one is taken to have come when the server said that the reply was finished.
        """
        record, times = self._record, self._times
        finished = max(times[-1], self._finished_at or self._counted_at or 0.0, *self._blank_times[-1:])
        if record.output_tokens is None:
            return times, finished
        timed = max(self._timed_count or 0, self._ids, len(times) + record.hidden_tokens)
        if (untimed := record.output_tokens - timed) <= 0:
            return times, times[-1]
        # One token for each blank chunk makes up the count, with the finishing chunk or without it.
        later = untimed - self._blanks_before
        if not self._timed_count and later >= 0 and len(self._blank_times) - later in (0, 1):
            if self._blanks_before:
                record.first_chunk_tokens = record.hidden_tokens + self._blanks_before + 1
            return sorted([*times, *self._blank_times[:later]]), finished
        return times, finished

    def _not_a_stream(self, opening: bytes) -> None:
        if opening.startswith(b"<"):
            self.fail("not_streamed", "the reply is a web page, not an event stream")
        elif opening[1:].lstrip().startswith(b'"error"'):
            self.fail("server_error", server_message(opening))
        else:
            self.fail("not_streamed", "the reply is plain JSON, not an event stream")

    def _event(self, data: bytes, now: float, cut_short: bool = False) -> None:
        if self.done:
            return
        try:
            chunk = _decode_leniently(data)
        except (ValueError, RecursionError) as error:
            if data.strip() == b"[DONE]":
                self.done = True
            elif data.startswith(ERROR_MARK):
                self.fail("server_error", server_message(data.removeprefix(ERROR_MARK)) or "an error event")
            elif data.strip() and not cut_short:
                self.fail("bad_stream", f"an event is not a completion chunk: {error}")
            return
        if chunk.error or chunk.object == "error":
            self.fail("server_error", server_message(data))
            return
        if chunk.usage:
            self._usage(chunk.usage)
            if not chunk.choices:
                self._counted_at = now
        if chunk.timings:
            self._timings(chunk.timings)
        if chunk.metrics:
            self._metrics(chunk.metrics)
        if chunk.choices:
            self._choice(chunk.choices[0], chunk.usage.completion_tokens if chunk.usage else None, now)

    def _usage(self, usage: _Usage) -> None:
        if usage.completion_tokens is not None:
            self._count = usage.completion_tokens
        if usage.prompt_tokens:  # No prompt is empty, so 0 means that it was not counted.
            self._record.prompt_tokens = usage.prompt_tokens
        if (cached := _detail(usage.prompt_tokens_details, "cached_tokens")) is not None:
            self._record.cached_tokens = cached
        if (thought := _detail(usage.completion_tokens_details, "reasoning_tokens")) is not None:
            self._record.reasoning_tokens = thought

    def _timings(self, value: Any) -> None:
        try:
            timings = msgspec.convert(value, _Timings)
        except msgspec.ValidationError:
            return  # The key is no standard, so another server may mean something else by it.
        record = self._record
        record.draft_tokens, record.accepted_tokens = timings.draft_n, timings.draft_n_accepted
        record.cached_tokens = timings.cache_n

    def _metrics(self, value: Any) -> None:
        with contextlib.suppress(msgspec.ValidationError):
            drafts, record = msgspec.convert(value, _Metrics).speculative_decoding, self._record
            checked = drafts.num_verified_draft_tokens
            record.draft_tokens = drafts.num_draft_tokens if checked is None else checked
            record.accepted_tokens = drafts.num_accepted_draft_tokens

    def _choice(self, choice: _Choice, count: int | None, now: float) -> None:
        record, delta = self._record, choice.delta
        if choice.token_ids:
            record.token_ids += choice.token_ids[: max(0, MOST_TOKEN_IDS - self._ids)]
            self._ids += len(choice.token_ids)
        if choice.logprobs and (room := MOST_TOKEN_IDS - len(record.logprobs)):
            record.logprobs += _top_logprobs(choice.logprobs)[:room]
        text = choice.text
        if delta is not None:
            parts = _content_and_reasoning(said) if isinstance(said := delta.content, list) else (said, "")
            text, thought = parts[0] or delta.refusal, parts[1] or delta.reasoning or delta.reasoning_content
            if thought:
                self._reasoning.append(thought)
            if delta.tool_calls:
                self._take_calls(delta.tool_calls)
        if text or (delta is not None and (thought or delta.tool_calls)):
            if not self._times:
                record.first_chunk_tokens = count or self._ids or None
            self._times.append(now)
            self._timed_count = count
            self._pieces.append(text or "")
        elif self._finished_at is None:
            self._textless(choice, count, now)
        if choice.finish_reason:
            record.finish_reason, self._finished_at = choice.finish_reason, now
            if choice.finish_reason in ("abort", "error"):
                self.fail("server_error", f"the server ended the reply with '{choice.finish_reason}'")

    def _textless(self, choice: _Choice, count: int | None, now: float) -> None:
        """Such a chunk may hold a special token, the end token, a part of a character, or nothing."""
        if not self._times:
            self._blanks_before += not (choice.delta and choice.delta.role)
        elif choice.token_ids or (count and self._timed_count and count > self._timed_count):
            self._times.append(now)
            self._timed_count = count
        elif not (count and self._timed_count):
            self._blank_times.append(now)

    def _take_calls(self, calls: list[Any]) -> None:
        """A call comes in pieces that share an index. Where there is none, a name begins a new call."""
        for call in calls:
            if isinstance(call, dict) and isinstance(function := call.get("function"), dict):
                index = call.get("index")
                if not isinstance(index, int):
                    index = len(self._calls) - (not function.get("name"))
                for pieces, key in zip(
                    self._calls.setdefault(index, ([], [])), ("name", "arguments"), strict=True
                ):
                    if piece := function.get(key):
                        pieces.append(piece if isinstance(piece, str) else json.dumps(piece))
                        self._chars += len(pieces[-1])
