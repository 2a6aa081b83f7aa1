"""What a streamed reply has said so far and when, whichever API carried it, and the record made from that."""

from array import array
from collections.abc import Sequence
from itertools import pairwise

from paircard_loadgen.record import Record, ToolCall

MAX_REPLY_CHARS = 64 << 20
MAX_REPLY_CHUNKS = 1_000_000
# So much is kept of a server's message.
MESSAGE_CHARS = 500


class Transcript:
    """An API's codec reports each event of the stream to it.

    Times are seconds on the caller's clock, taken when the bytes arrived. A `running_count` is the number of
    output tokens up to and including a chunk, where the server gives one.
    """

    def __init__(self, record: Record, sent_s: float) -> None:
        self.record = record
        # Whether the stream has ended, or failed. Nothing that comes afterwards counts.
        self.done = False
        # The server's latest count of output tokens, and when it last came in an event of its own.
        self.output_tokens: int | None = None
        self.counted_s: float | None = None
        # Where a reply is made of items, this is when the last one closed.
        self.item_closed_s: float | None = None
        # Token ids that come only after the last chunk, and so do not tell when those tokens came.
        self.closing_token_ids: list[int] = []
        # The log-probabilities of each chunk as they came, if they name no token by its id.
        self.logprobs_by_text: list[object] = []
        # The pieces of the reasoning. A codec appends each before it calls `add_output`.
        self.reasoning: list[str] = []
        self._sent_s = sent_s
        self._finished_s: float | None = None
        # When each chunk with tokens came, from the first with output on, and the last one's running count.
        self._times = array("d")
        self._timed_count: int | None = None
        self._content: list[str] = []
        # The pieces of each tool call's name and of its arguments.
        self._tool_calls: dict[int, tuple[list[str], list[str]]] = {}
        # A chunk with no text may hold a token, which only the final count can tell. These are how many such
        # chunks came before the first text, and when the later ones came.
        self._leading_blanks = 0
        self._blank_times: list[float] = []
        # `excess` has joined and measured this many pieces of the content and of the reasoning.
        self._measured_content = 0
        self._measured_reasoning = 0
        self._measured_chars = 0

    def add_output(self, content: str, now: float, running_count: int | None = None) -> None:
        """Times a chunk that showed output. Its content is empty if that was reasoning or a tool call."""
        if not self._times:
            self.record.first_chunk_tokens = running_count or self._token_id_count or None
        self._times.append(now)
        self._timed_count = running_count
        self._content.append(content)

    def add_run(self, contents: list[str], times: list[float], running_count: int | None = None) -> None:
        """The same as `add_output` for each of several chunks that follow the reply's first."""
        self._content += contents
        self._times.fromlist(times)
        self._timed_count = running_count

    def add_blank(self, now: float, running_count: int | None, token_ids: list[int] | None) -> None:
        """Notes a chunk with no text. It may hold a special token, a part of a character, or nothing."""
        if self._finished_s is not None:
            return
        if not self._times:
            self._leading_blanks += 1
        elif token_ids or (running_count and self._timed_count and running_count > self._timed_count):
            self._times.append(now)
            self._timed_count = running_count
        elif not (running_count and self._timed_count):
            self._blank_times.append(now)

    @property
    def _token_id_count(self) -> int:
        return len(self.record.token_ids)

    @property
    def has_output(self) -> bool:
        return bool(self._times)

    def add_tool_call(self, index: int | None, name: str | None, arguments: str | None) -> None:
        """A call comes in pieces that share an index. Where there is none, a name begins a new call."""
        if index is None:
            index = len(self._tool_calls) if name else len(self._tool_calls) - 1
        name_pieces, argument_pieces = self._tool_calls.setdefault(index, ([], []))
        if name:
            name_pieces.append(name)
            self._measured_chars += len(name)
        if arguments:
            argument_pieces.append(arguments)
            self._measured_chars += len(arguments)

    @property
    def has_tool_calls(self) -> bool:
        return bool(self._tool_calls)

    def tool_call_has(self, index: int | None) -> tuple[bool, bool]:
        """Whether that call, or else the latest, has a name so far, and whether it has arguments."""
        name, arguments = self._tool_calls.get(
            len(self._tool_calls) - 1 if index is None else index, ([], [])
        )
        return bool(name), bool(arguments)

    def add_token_ids(self, token_ids: list[int]) -> None:
        self.record.token_ids += token_ids

    def set_finish_reason(self, reason: str, now: float) -> None:
        """The reason is in the chat API's words: stop, length or tool_calls."""
        self.record.finish_reason = reason
        self._finished_s = now

    def fail(self, kind: str, message: str) -> None:
        """The first failure stands, and nothing after the end of the stream is a failure."""
        if not self.done:
            self.done = True
            self.record.error = kind
            self.record.message = message

    def excess(self) -> str | None:
        """Says why the reply is too large, if it is. It also joins the pieces, which saves memory."""
        for pieces, start in (
            (self._content, self._measured_content),
            (self.reasoning, self._measured_reasoning),
        ):
            pieces[start:] = ["".join(pieces[start:])]
            self._measured_chars += len(pieces[-1])
        self._measured_content = len(self._content)
        self._measured_reasoning = len(self.reasoning)
        if self._measured_chars > MAX_REPLY_CHARS:
            return f"the reply has more than {MAX_REPLY_CHARS >> 20} MiB of text"
        count = max(len(self._times), len(self._blank_times), len(self._tool_calls), self._token_id_count)
        if count > MAX_REPLY_CHUNKS:
            return f"the reply has more than {MAX_REPLY_CHUNKS:,} chunks or tokens"
        return None

    def finish(self, origin: float, now: float) -> Record:
        """Completes the record of a reply that ended `now`, in a load that began at `origin`."""
        record = self.record
        if record.finish_reason is None:
            self.fail("truncated", "the stream ended with neither a finish reason nor [DONE]")
            if not (self._times or record.error or record.cut or self.output_tokens):
                record.error = "empty"
                record.message = "the stream held no output and no finish reason"
        record.sent_s = round(self._sent_s - origin, 6)
        record.ended_s = round(now - origin, 6)
        self._fill_in_text()
        self._fill_in_counts()
        self._fill_in_times()
        record.token_ids += self.closing_token_ids
        return record

    def _fill_in_text(self) -> None:
        record = self.record
        reasoning = "".join(self.reasoning)
        record.reasoning_chars = len(reasoning)
        record.tool_calls = [
            ToolCall("".join(name), "".join(arguments)) for name, arguments in self._tool_calls.values()
        ]
        calls = [call.name + call.arguments for call in record.tool_calls]
        record.text = "".join([reasoning, *self._content, *calls])

    def _fill_in_counts(self) -> None:
        record = self.record
        # Beside output, a count of 0 means that the server did not count.
        zero_or_unknown = None if self._times else self.output_tokens
        record.output_tokens = self.output_tokens or self._token_id_count or zero_or_unknown
        if self._times and not record.reasoning_chars:
            record.hidden_tokens = min(record.reasoning_tokens or 0, record.output_tokens or 0)

    def _fill_in_times(self) -> None:
        record = self.record
        if self._times:
            times, last_token_s = self._output_times()
            record.ttft_ms = round((self._times[0] - self._sent_s) * 1e3, 3)
            record.latency_ms = round((last_token_s - self._sent_s) * 1e3, 3)
            record.gaps_us = [int((later - earlier) * 1e6 + 0.5) for earlier, later in pairwise(times)]
        elif record.output_tokens and self._finished_s is not None:
            record.latency_ms = round((self._finished_s - self._sent_s) * 1e3, 3)

    def _output_times(self) -> tuple[Sequence[float], float]:
        """When the chunks with tokens came, and when the last token did.

        A token may have no text. So unless the counts show that every token was in a chunk that has been
        timed, the last one is taken to have come when the server said that the reply was finished.
        """
        record = self.record
        times = self._times
        finished_s = max(times[-1], self._finished_s or self.counted_s or 0.0, *self._blank_times[-1:])
        if record.output_tokens is None:
            return times, finished_s
        timed_tokens = max(self._timed_count or 0, self._token_id_count, len(times) + record.hidden_tokens)
        untimed_tokens = record.output_tokens - timed_tokens
        if untimed_tokens <= 0:
            return times, times[-1]
        # One token for each blank chunk makes up the count, with the finishing chunk or without it.
        later_tokens = untimed_tokens - self._leading_blanks
        if not self._timed_count and later_tokens >= 0 and len(self._blank_times) - later_tokens in (0, 1):
            if self._leading_blanks:
                record.first_chunk_tokens = record.hidden_tokens + self._leading_blanks + 1
            return sorted([*times, *self._blank_times[:later_tokens]]), finished_s
        return times, finished_s
