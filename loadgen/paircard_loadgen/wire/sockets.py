"""Opening connections, and reading plain ones with the time at which the kernel received the bytes."""

import asyncio
import contextlib
import itertools
import socket
import struct
import sys
from collections.abc import Sized
from time import perf_counter, time
from typing import Any

from paircard_loadgen.wire.connection import Connection
from paircard_loadgen.wire.endpoint import Endpoint

SO_TIMESTAMPNS = 35  # Linux; the socket module does not name it.
_TIMESPEC = struct.Struct("ll")
# A token's chunk fits the small one, which Python serves from its own quick allocator.
_SMALL_READ, _LARGE_READ, _CONTROL_BYTES = 479, 65536, 64
_JITTER_S = 20e-6
_TUNNEL_HEAD_BYTES = 65536
# Parsing dozens of reads together costs a fraction of parsing each on waking, when no code is in the cache.
# Only a read that ends an event and its HTTP chunk is put off: no reply can end so. The sizes vary, or
# streams that run in step would all be parsed at one moment.
_MID_STREAM = b"}\n\n\r\n"
_BATCHES = itertools.cycle(range(16, 49))
# Streams also end in step, and what they then still hold must not stall the loop. With many, none is held.
_HELD_IN_ALL, _FEWEST_WORTH_HOLDING = 16384, 8


class _StampedSocket:
    """A transport whose timestamps do not depend on how soon the event loop gets round to reading."""

    def __init__(self, sock: socket.socket, connection: Connection, streams: Sized) -> None:
        self._streams, self._large = streams, True
        self._socket, self._connection, self._loop = sock, connection, asyncio.get_running_loop()
        self._unsent = memoryview(b"")
        self._floor, self._receive, self._room = perf_counter(), sock.recvmsg, 0
        self._held: list[bytes] = []
        self._stamps: list[bytes] = []
        if sys.platform == "linux":
            with contextlib.suppress(OSError):
                sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        self._loop.add_reader(sock.fileno(), self._read)
        connection.attach(self, self.catch_up)

    def write(self, data: bytes) -> None:
        self._floor, self._unsent = perf_counter(), memoryview(data)
        self._flush()
        if self._unsent:
            self._loop.add_writer(self._socket.fileno(), self._flush_rest)

    def abort(self) -> None:
        if (descriptor := self._socket.fileno()) >= 0:
            self._loop.remove_reader(descriptor)
            self._loop.remove_writer(descriptor)
            self._socket.close()

    def _flush(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :]
        except BlockingIOError:
            pass
        except OSError:  # The reader finds out too, after whatever the server said before it closed.
            self._unsent = memoryview(b"")

    def _flush_rest(self) -> None:
        self._flush()
        if not self._unsent:
            self._loop.remove_writer(self._socket.fileno())

    def _read(self) -> None:
        try:
            data, control, _, _ = self._receive(_LARGE_READ if self._large else _SMALL_READ, _CONTROL_BYTES)
        except BlockingIOError:
            return
        except OSError as error:
            self._hand_over(perf_counter())
            self._connection.connection_lost(error)
            return
        if self._room and data.endswith(_MID_STREAM) and control:
            self._room -= 1
            self._held.append(data)
            self._stamps.append(control[0][2])
            if not self._room:
                self._hand_over(perf_counter())
                self._make_room()
            return
        if len(data) == _SMALL_READ and not self._large:
            with contextlib.suppress(OSError):  # After an error, the next read finds the stream cut.
                rest, later, _, _ = self._receive(_LARGE_READ, _CONTROL_BYTES)
                data, control = data + rest, later or control
        now, connection = perf_counter(), self._connection
        self._hand_over(now)
        if not data:
            connection.connection_lost(None)
            return
        (arrived,) = self._arrivals(control[0][2], now) if control else (now,)
        connection.stamped |= (stamped := arrived < now)
        connection.received(data, arrived)
        self._room, self._large = 0, not connection.mid_stream
        if stamped:
            self._make_room()

    def _make_room(self) -> None:
        share = _HELD_IN_ALL // (len(self._streams) or 1)
        if share > _FEWEST_WORTH_HOLDING and self._connection.mid_stream:
            self._room = min(next(_BATCHES), share)

    def catch_up(self, quiet_s: float) -> bool:
        if self._held and 0 < time() - _TIMESPEC.unpack(self._stamps[-1])[0] < quiet_s:
            return False
        self._hand_over(perf_counter())
        return True

    def _hand_over(self, now: float) -> None:
        if held := self._held:
            times = self._arrivals(b"".join(self._stamps), now)
            self._held, self._stamps = [], []
            self._connection.received_run(held, times)

    def _arrivals(self, stamps: bytes, now: float) -> list[float]:
        """A stamp is of the newest bytes of its read, and on the wall clock, which can be set meanwhile.

        So each is held between the event before it and now. One that lies far outside is replaced.
        """
        offset, floor = _wall_offset(), self._floor
        times = [
            seconds - offset + nanoseconds * 1e-9 for seconds, nanoseconds in _TIMESPEC.iter_unpack(stamps)
        ]
        if not (floor <= times[0] and times[-1] <= now and times == sorted(times)):
            for at in reversed(range(len(times))):
                times[at] = now = max(floor, times[at]) if floor - _JITTER_S < times[at] < now else now
        self._floor = times[-1]
        return times


def _wall_offset() -> float:
    """The wall clock less the timing clock. It is read again if the process was put aside in between."""
    for _ in range(3):
        before, wall, after = perf_counter(), time(), perf_counter()
        if after - before < _JITTER_S:
            break
    return wall - after


class Connector:
    """Looks the host up once, and keeps to the address that answered."""

    def __init__(self, endpoint: Endpoint, streams: Sized) -> None:
        """`streams` are the connections that are open."""
        self._endpoint, self._streams = endpoint, streams
        self._addresses: list[Any] = []

    async def connect(self, connection: Connection) -> None:
        endpoint, loop = self._endpoint, asyncio.get_running_loop()
        sock = await self._dial()
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if not endpoint.secure:
                _StampedSocket(sock, connection, self._streams)
                return
            if endpoint.proxy:
                await self._tunnel(sock)
            await loop.create_connection(
                lambda: connection, sock=sock, ssl=endpoint.tls, server_hostname=endpoint.host
            )
        except BaseException:
            sock.close()
            raise

    async def _tunnel(self, sock: socket.socket) -> None:
        loop, head = asyncio.get_running_loop(), b""
        await loop.sock_sendall(sock, self._endpoint.tunnel_request())
        while b"\n\r\n" not in head and len(head) < _TUNNEL_HEAD_BYTES:
            if not (data := await loop.sock_recv(sock, 4096)):
                break
            head += data
        status = head.partition(b"\r\n")[0].partition(b" ")[2].decode(errors="replace")
        if not status.startswith("2"):
            raise OSError(f"it refused a tunnel ({status or 'no answer'})")

    async def _dial(self) -> socket.socket:
        loop, hop = asyncio.get_running_loop(), self._endpoint.proxy or self._endpoint
        addresses = self._addresses or await loop.getaddrinfo(hop.host, hop.port, type=socket.SOCK_STREAM)
        failure = OSError("the host has no address")
        for entry in addresses:
            try:
                with contextlib.ExitStack() as unless_connected:
                    sock = unless_connected.enter_context(socket.socket(*entry[:3]))
                    sock.setblocking(False)
                    await loop.sock_connect(sock, entry[4])
                    unless_connected.pop_all()
            except OSError as error:
                failure = error
            else:
                self._addresses = [entry]
                return sock
        self._addresses = []
        raise failure
