"""One keep-alive HTTP connection that times one streamed reply after another."""

import asyncio
from time import perf_counter
from typing import cast

import httptools

from loadgen._record import Record
from loadgen._reply import Reply, server_message

_ERROR_BODY_BYTES = 65536
# After [DONE] the end of the HTTP message normally follows at once. If not, the connection is dropped.
_LINGER_S = 0.1


class Connection(asyncio.Protocol):
    _transport: asyncio.Transport
    _result: asyncio.Future[Record]
    _timer: asyncio.TimerHandle

    def __init__(self) -> None:
        self.usable = False
        self._loop = asyncio.get_running_loop()
        self._http = httptools.HttpResponseParser(self)
        self._reply: Reply | None = None
        self._origin = self._now = 0.0
        self._status = 0
        self._error_body = b""
        self._framed = False

    def send(self, request: int, payload: bytes, origin: float, timeout: float) -> asyncio.Future[Record]:
        self._result = self._loop.create_future()
        self._timer = self._loop.call_later(timeout, self._abandon, "timeout", f"no end after {timeout:g} s")
        self._origin, self._status, self._error_body, self._framed = origin, 0, b"", False
        self._reply = Reply(request, perf_counter())
        self._transport.write(payload)
        return self._result

    def close(self) -> None:
        self.usable = False
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self.usable = True

    def data_received(self, data: bytes) -> None:
        self._now = perf_counter()
        try:
            self._http.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._abandon("bad_http", f"the reply is not valid HTTP: {error}")

    def connection_lost(self, exc: Exception | None) -> None:
        self.usable = False
        if self._status and not self._framed and exc is None:
            self._finish(perf_counter())  # Without a length or chunks, the close is the end of the body.
        else:
            self._abandon("truncated" if self._status else "disconnected", "the connection closed early")

    def on_header(self, name: bytes, value: bytes) -> None:
        if name.lower() in (b"content-length", b"transfer-encoding"):
            self._framed = True

    def on_headers_complete(self) -> None:
        status = self._http.get_status_code()
        self._status = status if status >= 200 else 0

    def on_body(self, body: bytes) -> None:
        reply = self._reply
        if reply is None or reply.done:
            return
        if self._status != 200:
            self._error_body = (self._error_body + body)[:_ERROR_BODY_BYTES]
            return
        reply.feed(body, self._now)
        if reply.done:
            self._timer.cancel()
            self._timer = self._loop.call_later(_LINGER_S, self._abandon, "timeout", "")

    def on_message_complete(self) -> None:
        if self._status:
            if not self._http.should_keep_alive():
                self.close()
            self._finish(self._now)

    def _abandon(self, kind: str, message: str) -> None:
        self.close()
        if self._reply is not None and self._status in (0, 200):
            self._reply.fail(kind, message)
        self._finish(perf_counter())

    def _finish(self, now: float) -> None:
        reply, self._reply = self._reply, None
        if reply is None:
            return
        self._timer.cancel()
        if self._status not in (0, 200):
            reply.fail(f"http_{self._status}", server_message(self._error_body))
        if not self._result.cancelled():
            self._result.set_result(reply.finish(self._origin, now))
