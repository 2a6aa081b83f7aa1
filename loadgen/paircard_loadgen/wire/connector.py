"""Opening connections: directly or through a proxy, with TLS or without."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Sized
from typing import Any

from paircard_loadgen.wire.connection import Connection
from paircard_loadgen.wire.endpoint import Endpoint
from paircard_loadgen.wire.intake import SO_TIMESTAMPNS, Intake
from paircard_loadgen.wire.sockets import StampedSocket
from paircard_loadgen.wire.tls import Tls

_TUNNEL_HEAD_BYTES = 65536


class Connector:
    """Looks the host up once, and keeps to the address that answered."""

    def __init__(self, endpoint: Endpoint, intake: Intake, streams: Sized) -> None:
        """`streams` are the connections that are open."""
        self._endpoint = endpoint
        self._intake = intake
        self._streams = streams
        self._addresses: list[Any] = []

    async def connect(self, connection: Connection) -> None:
        endpoint = self._endpoint
        sock = await self._dial()
        tls = None
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if sys.platform == "linux":
                with contextlib.suppress(OSError):
                    sock.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            if endpoint.tls:
                if endpoint.proxy:
                    await self._tunnel(sock)
                tls = Tls(endpoint.tls, endpoint.host)
                await tls.shake_hands(sock)
            StampedSocket(sock, tls, connection, self._intake, self._streams)
        except BaseException:
            sock.close()
            raise

    async def _tunnel(self, sock: socket.socket) -> None:
        loop = asyncio.get_running_loop()
        await loop.sock_sendall(sock, self._endpoint.tunnel_request())
        head = b""
        while b"\n\r\n" not in head and len(head) < _TUNNEL_HEAD_BYTES:
            data = await loop.sock_recv(sock, 4096)
            if not data:
                break
            head += data
        status = head.partition(b"\r\n")[0].partition(b" ")[2].decode(errors="replace")
        if not status.startswith("2"):
            raise OSError(f"it refused a tunnel ({status or 'no answer'})")

    async def _dial(self) -> socket.socket:
        loop = asyncio.get_running_loop()
        hop = self._endpoint.proxy or self._endpoint
        addresses = self._addresses or await loop.getaddrinfo(hop.host, hop.port, type=socket.SOCK_STREAM)
        failure = OSError("the host has no address")
        for entry in addresses:
            family, kind, protocol, _, address = entry
            try:
                with contextlib.ExitStack() as unless_connected:
                    sock = unless_connected.enter_context(socket.socket(family, kind, protocol))
                    sock.setblocking(False)
                    await loop.sock_connect(sock, address)
                    unless_connected.pop_all()
            except OSError as error:
                failure = error
            else:
                self._addresses = [entry]
                return sock
        self._addresses = []
        raise failure
