"""A server of known timing, for measuring clients. It notes when it really read and wrote.

POST /pace takes a Pace and starts the counts afresh; GET /truth gives a Truth. Chunks have vLLM's size and
shape. The role comes with the first token, since some clients take any chunk for a token. With a
certificate, the same port also speaks HTTPS.
"""

import argparse
import contextlib
import functools
import heapq
import itertools
import re
import selectors
import socket
import ssl
import struct
import sys
import time

import msgspec

from paircard_loadgen import SO_TIMESTAMPNS, reserve_files

MODEL = "metronome"
_HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
_TLS_HELLO = b"\x16\x03"
_LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)
_TOKENS = re.compile(rb'"max_(?:completion_)?tokens": *(\d+)')


class Pace(msgspec.Struct, frozen=True):
    ttft_ms: float = 0.0
    gap_ms: float = 0.0
    # Replies of another length, such as a client's probes, are left out of the truth.
    tokens: int = 0


class Truth(msgspec.Struct):
    chunks: int = 0
    replies: int = 0
    open_streams: int = 0
    most_open_streams: int = 0
    # These are sums over the replies, from the request's arrival in the kernel to just before the write.
    ttft_ms: float = 0.0
    latency_ms: float = 0.0
    cpu_s: float = 0.0


def _chunk(data: bytes) -> bytes:
    return b"%x\r\ndata: %b\n\n\r\n" % (len(data) + 8, data)


def _event(tokens: int, delta: dict[str, str] | None, finish: str | None = None) -> bytes:
    choice = {"index": 0, "delta": delta, "logprobs": None, "finish_reason": finish}
    event = {
        "id": "chatcmpl-0123456789abcdef",
        "object": "chat.completion.chunk",
        "created": 1700000000,
        "model": MODEL,
        "choices": [] if delta is None else [choice],
        "usage": {"prompt_tokens": 16, "total_tokens": 16 + tokens, "completion_tokens": tokens},
    }
    return _chunk(msgspec.json.encode(event))


@functools.cache
def _writes(tokens: int) -> list[bytes]:
    """The bytes to write for each token of a reply."""
    writes = [_event(count, {"content": " word"}) for count in range(1, tokens)]
    writes.append(_event(tokens, {"content": " word"}, finish="length"))
    writes[0] = _HEAD + _event(0, {"role": "assistant", "content": ""}) + writes[0]
    writes[-1] += _event(tokens, None) + _chunk(b"[DONE]") + b"0\r\n\r\n"
    return writes


class _Client:
    """It decrypts apart from its socket, whose reads thus keep their timestamps."""

    def __init__(self, sock: socket.socket, context: ssl.SSLContext | None) -> None:
        self.socket = sock
        self.pending = bytearray()
        self._context = context
        self._incoming = ssl.MemoryBIO()
        self._outgoing = ssl.MemoryBIO()
        self._tls: ssl.SSLObject | None = None

    def take(self, data: bytes) -> None:
        if self._context and data.startswith(_TLS_HELLO):
            self._tls = self._context.wrap_bio(self._incoming, self._outgoing, server_side=True)
        self._context = None
        if self._tls is None:
            self.pending += data
            return
        self._incoming.write(data)
        with contextlib.suppress(ssl.SSLWantReadError):
            while text := self._tls.read(65536):
                self.pending += text
        if self._outgoing.pending:
            self.socket.sendall(self._outgoing.read())

    def sendall(self, data: bytes) -> None:
        if self._tls:
            self._tls.write(data)
        self.socket.sendall(self._outgoing.read() if self._tls else data)


class _Stream(msgspec.Struct):
    client: _Client
    arrived: float
    writes: list[bytes]
    sent: int = 0
    first_write: float = 0.0


class _Metronome:
    def __init__(self, listener: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._listener = listener
        self._tls = tls
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._pace = Pace()
        self._truth = Truth()
        self._cpu_at_start = 0.0
        # A heap of the streams by the time of their next write.
        self._due: list[tuple[float, int, _Stream]] = []
        self._order = itertools.count()

    def serve(self) -> None:
        while True:
            for key, _ in self._selector.select(self._due[0][0] - time.time() if self._due else None):
                if key.data is None:
                    client = self._listener.accept()[0]
                    client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self._selector.register(client, selectors.EVENT_READ, _Client(client, self._tls))
                else:
                    self._read(key.data)
            now = time.time()
            while self._due and self._due[0][0] <= now:
                self._write(*heapq.heappop(self._due))

    def _read(self, client: _Client) -> None:
        try:
            data, control, _, _ = client.socket.recvmsg(65536, 64)
            client.take(data)
        except OSError:
            data = b""
        if not data:
            self._selector.unregister(client.socket)
            client.socket.close()
            return
        head, blank_line, body = bytes(client.pending).partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if not blank_line or (length and len(body) < int(length[1])):
            return
        client.pending.clear()
        route = head.split(b" ")[1]
        if route.endswith(b"completions"):
            seconds, nanoseconds = struct.unpack("ll", control[0][2]) if control else (time.time(), 0)
            self._begin_stream(client, body, arrived=seconds + nanoseconds / 1e9)
            return
        answer = self._answer(route, body)
        status = b"200 OK" if answer else b"404 Not Found"
        reply = msgspec.json.encode(answer)
        with contextlib.suppress(OSError):
            client.sendall(
                b"HTTP/1.1 %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
                % (status, len(reply), reply)
            )

    def _begin_stream(self, client: _Client, body: bytes, arrived: float) -> None:
        limit = _TOKENS.search(body)
        tokens = max(1, int(limit[1])) if limit else 16
        stream = _Stream(client, arrived, _writes(tokens))
        heapq.heappush(self._due, (stream.arrived + self._pace.ttft_ms / 1e3, next(self._order), stream))
        self._truth.open_streams += 1
        self._truth.most_open_streams = max(self._truth.most_open_streams, self._truth.open_streams)

    def _answer(self, route: bytes, body: bytes) -> object:
        if route == b"/pace":
            self._pace = msgspec.json.decode(body, type=Pace)
            self._cpu_at_start = time.process_time()
            self._truth = Truth(open_streams=len(self._due))
        if route in (b"/pace", b"/truth", b"/health"):
            return msgspec.structs.replace(self._truth, cpu_s=time.process_time() - self._cpu_at_start)
        if route == b"/v1/models":
            return {"object": "list", "data": [{"id": MODEL, "object": "model"}]}
        return {}

    def _write(self, due: float, order: int, stream: _Stream) -> None:
        truth = self._truth
        now = time.time()
        try:
            stream.client.sendall(stream.writes[stream.sent])
        except OSError:
            truth.open_streams -= 1
            return
        stream.first_write = stream.first_write or now
        stream.sent += 1
        counted = len(stream.writes) == self._pace.tokens
        if counted:
            truth.chunks += 1
        if stream.sent < len(stream.writes):
            heapq.heappush(self._due, (due + self._pace.gap_ms / 1e3, order, stream))
            return
        truth.open_streams -= 1
        if counted:
            truth.replies += 1
            truth.ttft_ms += (stream.first_write - stream.arrived) * 1e3
            truth.latency_ms += (now - stream.arrived) * 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", required=True)
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--certificate", help="A PEM file that also holds the key.")
    options = parser.parse_args()
    tls = None
    if options.certificate:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(options.certificate)
    reserve_files(None)
    listener = socket.create_server((options.host, options.port), backlog=65535)
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)  # Accepted sockets inherit it.
    _Metronome(listener, tls).serve()
