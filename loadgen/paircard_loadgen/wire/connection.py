"""One keep-alive HTTP connection that times one streamed reply after another."""

import asyncio
import functools
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from time import perf_counter
from typing import Protocol

import httptools

from paircard_loadgen.apis.codec import Codec
from paircard_loadgen.record import Record
from paircard_loadgen.wire.compression import Decompressor, codings_in
from paircard_loadgen.wire.reply import Reply, server_message
from paircard_loadgen.wire.sse import StreamError

_ERROR_BODY_BYTES = 65536
# At most this many bytes in a row may be no part of a body.
MAX_HEADER_BYTES = 1 << 20
# A reply's size is checked once in this many bytes, so that no chunk pays for it.
_SIZE_CHECK_BYTES = 65536
# After [DONE] the end of the HTTP message normally follows at once. If not, the connection is dropped.
_LINGER_S = 0.1
_BAD_HTTP = (httptools.HttpParserError, httptools.HttpParserUpgrade)
_DONE = b"data: [DONE]\n\n"
# This gives an ended reply's record. It may have decoding left to do, so it can wait for the next send.
Ended = Callable[[], Record]


class Transport(Protocol):
    def write(self, data: bytes) -> None: ...

    def abort(self) -> None: ...


def _times_of(bodies: list[bytes], reads: list[bytes], times: list[float]) -> list[float]:
    """Each body has the time of the read in which it ended."""
    joined = b"".join(reads)
    read_ends = list(accumulate(map(len, reads)))
    end = 0
    body_times = []
    for body in bodies:
        tail = body[-16:]
        end = joined.find(tail, end + len(body) - len(tail)) + len(tail)
        body_times.append(times[bisect_left(read_ends, end)])
    return body_times


class Connection:
    """The HTTP parser calls the methods whose names begin with `on_`."""

    _transport: Transport
    _timer: asyncio.TimerHandle

    def __init__(self, codec: Codec, on_end: Callable[["Connection", Ended, float], None]) -> None:
        """`on_end` gets each reply, and when it ended."""
        self.usable = False
        # Whether the kernel has timed any of its bytes.
        self.stamped = False
        # When its last reply ended. It is None before the first.
        self.idle_since: float | None = None
        self._codec = codec
        self._on_end = on_end
        self._loop = asyncio.get_running_loop()
        self._bodies: list[bytes] = []
        self.on_body = self._bodies.append  # The parser's commonest call then runs no Python.
        self._http = httptools.HttpResponseParser(self)
        self._reply: Reply | None = None
        self._origin = 0.0
        # When the bytes that are being parsed arrived.
        self._now = 0.0
        self._unchecked_bytes = 0
        self._expect_response()

    def _expect_response(self) -> None:
        # The status is 0 until the headers of the final response have come.
        self._status = 0
        self._error_body = b""
        self._location = b""
        self._header_bytes = 0
        # A response is framed if a length or chunks tell where its body ends.
        self._framed = False
        self._chunked = False
        self._codings: list[str] = []
        self._decompressor: Decompressor | None = None

    def send(self, record: Record, payload: bytes, origin: float, timeout: float) -> None:
        self._timer = self._loop.call_later(timeout, self._time_out, timeout)
        self._origin = origin
        self._expect_response()
        self._reply = Reply(record, perf_counter(), self._codec)
        self._transport.write(payload)

    def close(self) -> None:
        self.usable = False
        self._transport.abort()

    def cut(self) -> None:
        """Hangs up on the reply that is under way, and passes on what had come of it."""
        self.catch_up()
        if self._reply is not None:
            self._reply.cut()
            self._status = 0
            self.close()
            self._finish(perf_counter())

    def attach(self, transport: Transport, catch_up: Callable[[float], bool] | None = None) -> None:
        """`catch_up` hands over what the transport holds back, if no bytes came for the given time."""
        self._transport = transport
        self._catch_up = catch_up
        self.usable = True

    @property
    def mid_stream(self) -> bool:
        plain = self._chunked and self._status == 200 and not self._decompressor
        return plain and self._reply is not None and self._reply.under_way

    def received_many(self, reads: list[bytes], times: list[float], plain: int) -> None:
        """The first `plain` of the reads each end an event and its HTTP chunk."""
        index = 0
        while index < len(reads) and self.usable:
            if index < plain and self.mid_stream:
                self.received_run(reads[index:plain], times[index:plain])
                index = plain
            else:
                self.received(reads[index], times[index])
                index += 1

    def received(self, data: bytes, now: float) -> None:
        self._now = now
        try:
            self._http.feed_data(data)
        except _BAD_HTTP as error:
            self._take_bodies()
            self._abandon("bad_http", f"the reply is not valid HTTP: {error}")
        self._header_bytes = 0 if self._bodies else self._header_bytes + len(data)
        self._take_bodies()
        self._unchecked_bytes += len(data)
        if self._unchecked_bytes > _SIZE_CHECK_BYTES:
            self._check_size()

    def _check_size(self) -> None:
        self._unchecked_bytes = 0
        excess = self._reply.excess() if self._reply else None
        if excess:
            self._abandon("too_large", excess)
        elif self._header_bytes > MAX_HEADER_BYTES:
            self._abandon("too_large", f"the headers are larger than {MAX_HEADER_BYTES >> 20} MiB")
        elif self._reply and len(self._error_body) == _ERROR_BODY_BYTES:
            self._abandon("too_large", "")

    def received_run(self, reads: list[bytes], times: list[float]) -> None:
        """Takes reads from the middle of a stream. Each ends an HTTP chunk, and as a rule holds only it."""
        self._now = times[-1]
        bodies = self._bodies
        joined = b"".join(reads)
        try:
            self._http.feed_data(joined)
        except _BAD_HTTP as error:
            self._abandon("bad_http", f"the reply is not valid HTTP: {error}")
            return
        if len(bodies) != len(reads):
            times = _times_of(bodies, reads, times)
        reply = self._reply
        if bodies and reply and not reply.done:
            reply.put_off(bodies, times)
            if reply.done:
                self._linger()
        bodies.clear()
        self._unchecked_bytes += len(joined)
        if self._unchecked_bytes > _SIZE_CHECK_BYTES:
            self._check_size()

    def catch_up(self, quiet_s: float = 0) -> None:
        """Decodes all that was put off, unless bytes came in the last `quiet_s`."""
        is_quiet = self._catch_up and self._catch_up(quiet_s)
        reply = self._reply
        if is_quiet and reply and not reply.done:
            reply.catch_up()
            if reply.done:
                self._linger()

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()
        if self._status and not self._framed and exc is None:
            self._finish(perf_counter())  # Without a length or chunks, the close is the end of the body.
        else:
            self._abandon("truncated" if self._status else "disconnected", "the connection closed early")

    def on_header(self, name: bytes, value: bytes) -> None:
        name = name.lower()
        if name == b"transfer-encoding":
            self._framed = self._chunked = value.lower().rstrip().endswith(b"chunked")
            self._codings += codings_in(value)
        elif name == b"content-encoding":
            self._codings += codings_in(value)
        elif name == b"content-length":
            self._framed = True
        elif name == b"location":
            self._location = value.partition(b"?")[0]  # A query may hold a token.

    def on_headers_complete(self) -> None:
        status = self._http.get_status_code()
        self._status = status if status >= 200 else 0
        self._decompressor = Decompressor(self._codings) if self._codings else None

    def _take_bodies(self, last: bool = False) -> None:
        """Passes on the pieces of body that the parser has found. `last` says that the message is whole."""
        if not self._bodies:
            return
        bodies = self._bodies[:]
        self._bodies.clear()
        if self._decompressor:
            self._take_compressed(self._decompressor, b"".join(bodies), last)
        else:
            self._take(bodies, last)

    def _take_compressed(self, decompressor: Decompressor, data: bytes, last: bool) -> None:
        try:
            for piece in decompressor.pieces(data):
                self._take([piece], last)
                self._unchecked_bytes += len(piece)
                if self._unchecked_bytes > _SIZE_CHECK_BYTES:
                    self._check_size()
                if self._reply is None or self._reply.done:
                    return
        except StreamError as error:
            self._error_body = self._error_body or str(error).encode()
            self._abandon("compressed", str(error))

    def _take(self, bodies: list[bytes], last: bool) -> None:
        reply = self._reply
        if reply is None or reply.done:
            return
        if self._status != 200:
            self._error_body = b"".join([self._error_body, *bodies])[:_ERROR_BODY_BYTES]
            return
        # The closing events are decoded later, so that the slot is refilled first.
        closing = reply.under_way and (last or bodies[-1] == _DONE)
        if closing:
            reply.put_off(bodies, [self._now] * len(bodies))
        else:
            reply.feed(b"".join(bodies), self._now)
        if (closing or reply.done) and not last:
            self._linger()

    def _linger(self) -> None:
        self._timer.cancel()
        self._timer = self._loop.call_later(_LINGER_S, self._abandon, "timeout", "")

    def on_message_complete(self) -> None:
        self._take_bodies(last=True)
        if self._status:
            if not self._http.should_keep_alive():
                self.close()
            self._finish(self._now)

    def _time_out(self, seconds: float) -> None:
        self.catch_up()
        self._abandon("timeout", f"no end after {seconds:g} s")

    def _abandon(self, kind: str, message: str) -> None:
        self.close()
        if self._reply is not None and self._status in (0, 200):
            self._reply.fail(kind, message)
        self._finish(perf_counter())

    def _finish(self, now: float) -> None:
        reply = self._reply
        if reply is None:
            return
        self._reply = None
        self._timer.cancel()
        if self._status not in (0, 200):
            reply.fail(f"http_{self._status}", server_message(self._location or self._error_body))
        self.idle_since = now
        self._on_end(self, functools.partial(reply.finish, self._origin, now), now)
