"""One streamed reply without I/O: timed bytes go in, its API's codec reads the events, a record comes out."""

import json
from typing import Any

import msgspec

from paircard_loadgen.apis.codec import Codec, ErrorEvent
from paircard_loadgen.record import Record
from paircard_loadgen.wire.sse import ERROR_MARK, EventParser, StreamError
from paircard_loadgen.wire.transcript import MESSAGE_CHARS, Transcript

# This many pieces may wait to be decoded.
_MOST_WAITING = 96


def server_message(body: bytes) -> str:
    """The sentence in an error body, in whichever of the usual shapes it comes."""
    try:
        value = msgspec.json.decode(body)
    except (ValueError, RecursionError):
        value = body.decode(errors="replace")
    for key in ("error", "detail", "message"):
        if isinstance(value, dict) and value.get(key):
            value = value[key]
    return " ".join(str(value).split())[:MESSAGE_CHARS]


class Reply(Transcript):
    """A transcript that is fed the pieces of a response's body, at once or later in runs."""

    def __init__(self, record: Record, sent_s: float, codec: Codec) -> None:
        super().__init__(record, sent_s)
        self._codec = codec
        self._parser = EventParser()
        self._last_read_s = sent_s
        # How the body begins. It is None once the body has shown an event.
        self._opening: bytes | None = b""
        self._waiting: list[bytes] = []
        self._waiting_times: list[float] = []

    @property
    def under_way(self) -> bool:
        return bool(self._times) and not self.done

    def feed(self, data: bytes, now: float) -> None:
        if self._waiting:
            self.catch_up()
        self._last_read_s = now
        try:
            events = self._parser.feed(data)
            if self._opening is not None:
                self._opening = None if events else (self._opening + data)[:MESSAGE_CHARS]
            for event in events:
                self._read_event(event, now)
        except StreamError as error:
            self.fail("bad_stream", str(error))

    def put_off(self, pieces: list[bytes], times: list[float]) -> None:
        """The same as feeding each piece in turn, except that `done` may not tell of them yet."""
        self._waiting += pieces
        self._waiting_times += times
        if len(self._waiting) >= _MOST_WAITING:
            self.catch_up()

    def catch_up(self) -> None:
        """Reads the pieces that were put off, as one run if the codec can."""
        pieces = self._waiting
        if not pieces:
            return
        times = self._waiting_times
        self._waiting = []
        self._waiting_times = []
        run = self._codec.likely_run(pieces)
        read_count = 0
        may_be_run = run and self._times and not self.done and self._parser.between_events
        if may_be_run and self._codec.read_run(run, times[: len(run)], self):
            read_count = len(run)
            self._last_read_s = times[read_count - 1]
        for data, now in zip(pieces[read_count:], times[read_count:], strict=True):
            self.feed(data, now)

    def fail(self, kind: str, message: str) -> None:
        self.catch_up()
        super().fail(kind, message)

    def cut(self) -> None:
        """The client hangs up. What had come until then stands, and it is no failure."""
        self.catch_up()
        self.record.cut = not self.done and self.record.finish_reason is None
        self.done = True

    def finish(self, origin: float, now: float) -> Record:
        self.catch_up()
        if not self.done:
            for event in self._parser.close():
                self._read_event(event, self._last_read_s, cut_short=True)
        if self._opening:
            self._require_stream(self._opening.lstrip())
        return super().finish(origin, now)

    def _require_stream(self, opening: bytes) -> None:
        """Names what a body that held no event was, if its opening tells."""
        if opening.startswith(b"<"):
            self.fail("not_streamed", "the reply is a web page, not an event stream")
        elif opening.startswith((b"{", b"[")):
            if opening[1:].lstrip().startswith(b'"error"'):
                self.fail("server_error", server_message(opening))
            else:
                self.fail("not_streamed", "the reply is plain JSON, not an event stream")

    def _read_event(self, data: bytes, now: float, cut_short: bool = False) -> None:
        if self.done:
            return
        codec = self._codec
        try:
            try:
                event = codec.decode_event(data)
            except ValueError:
                if data.isascii() and b"\\u" not in data:
                    raise
                event = self._decode_with_replacements(data)
        except (ValueError, RecursionError) as error:
            if data.strip() == b"[DONE]":
                self.done = True
            elif data.startswith(ERROR_MARK):
                self.fail("server_error", server_message(data.removeprefix(ERROR_MARK)) or "an error event")
            elif data.strip() and not cut_short:
                self.fail("bad_stream", f"an event is not a completion chunk: {error}")
            return
        try:
            codec.read_event(event, now, self)
        except ErrorEvent:
            self.fail("server_error", server_message(data))

    def _decode_with_replacements(self, data: bytes) -> Any:
        """A server may cut a character between two tokens. As in a browser, each half is replaced."""
        value = json.loads(data.decode(errors="replace"))
        return self._codec.decode_event(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
