"""Just enough of an HTTP/1.1 server for the simulator: keep-alive, and whole or chunked replies."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncGenerator, Awaitable, Callable
from http import HTTPStatus
from typing import NamedTuple

import httptools


class Response(NamedTuple):
    status: int
    content_type: str
    body: bytes | AsyncGenerator[bytes]


# A handler takes a route and a request's body.
Handler = Callable[[str, bytes], Awaitable[Response]]


class _Incoming:
    url = b""
    body = b""
    complete = False

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_body(self, body: bytes) -> None:
        self.body += body

    def on_message_complete(self) -> None:
        self.complete = True


async def listen(handler: Handler, host: str, port: int) -> asyncio.Server:
    return await asyncio.start_server(functools.partial(_serve_connection, handler), host, port, backlog=4096)


async def _serve_connection(
    handler: Handler, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    client_left = (OSError, asyncio.CancelledError, httptools.HttpParserError, httptools.HttpParserUpgrade)
    with contextlib.closing(writer), contextlib.suppress(*client_left):
        while not writer.is_closing():
            request = _Incoming()
            parser = httptools.HttpRequestParser(request)
            while not request.complete:
                data = await reader.read(65536)
                if not data:
                    return
                parser.feed_data(data)
            route = request.url.decode("latin-1").partition("?")[0]
            await _write(writer, await handler(route, request.body))


async def _write(writer: asyncio.StreamWriter, response: Response) -> None:
    status, content_type, body = response
    head = f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: {content_type}\r\n".encode()
    if writer.is_closing():
        return
    if isinstance(body, bytes):
        writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        return
    writer.write(head + b"Transfer-Encoding: chunked\r\n\r\n")
    async with contextlib.aclosing(body):
        async for chunk in body:
            if writer.is_closing():
                return
            writer.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
    if not writer.is_closing():
        writer.write(b"0\r\n\r\n")
