"""A load's connections: opened ahead where that can be done, and reused while they are fresh."""

import asyncio
import contextlib
from collections.abc import Callable
from time import perf_counter

from paircard_loadgen.apis.codec import Codec
from paircard_loadgen.wire.connection import Connection, Ended
from paircard_loadgen.wire.connector import Connector
from paircard_loadgen.wire.endpoint import Endpoint
from paircard_loadgen.wire.intake import new_intake

_CONNECT_TIMEOUT_S = 30.0
# No more handshakes than this run at once, so that a server's listen queue does not overflow.
_HANDSHAKES = 100
# Servers close an idle connection after 2 s or more, and a request sent at that moment would be lost.
_MAX_IDLE_S = 1.5
# An error event that silence follows may be held back with the reads around it, for a few times this long.
_SWEEP_S = 2.0


class Pool:
    def __init__(
        self, endpoint: Endpoint, codec: Codec, on_end: Callable[[Ended, float], None], timeout_s: float
    ) -> None:
        # Whether the kernel has timed any reply's bytes.
        self.stamped = False
        self._codec = codec
        self._on_end = on_end
        self._reuse = endpoint.keeps_alive
        self._open: set[Connection] = set()
        self._intake = new_intake()
        self.reader = self._intake.reader
        self._connector = Connector(endpoint, self._intake, streams=self._open)
        self._timeout_s = min(timeout_s, _CONNECT_TIMEOUT_S)
        self._idle: list[Connection] = []
        self._sweeper = asyncio.get_running_loop().call_later(_SWEEP_S, self._sweep)

    async def fill(self, count: int) -> None:
        """Opens that many connections. One that fails is left for a request to meet and report."""
        wanted = iter(range(count))

        async def keep_opening() -> None:
            with contextlib.suppress(OSError):
                for _ in wanted:
                    self._idle.append(await self.open())

        await asyncio.gather(*(keep_opening() for _ in range(min(count, _HANDSHAKES))))

    async def open(self) -> Connection:
        connection = Connection(self._codec, self._ended)
        async with asyncio.timeout(self._timeout_s):
            await self._connector.connect(connection)
        if connection.usable:
            self._open.add(connection)
        return connection

    def take(self) -> Connection | None:
        """Gives the idle connection that was used last, if one is still fresh."""
        while self._idle:
            connection = self._idle.pop()
            idle_since = connection.idle_since
            if connection.usable and (idle_since is None or perf_counter() - idle_since < _MAX_IDLE_S):
                return connection
            connection.close()
            self._open.discard(connection)
        return None

    @property
    def dropped(self) -> bool:
        """Whether the server has closed a connection that it had left open after a reply."""
        return any(not connection.usable and connection.idle_since for connection in self._idle)

    def cut(self) -> None:
        for connection in list(self._open):
            connection.cut()

    def close(self) -> None:
        """Closes every connection. Replies that are under way get no record."""
        self._on_end = lambda *_: None
        self._sweeper.cancel()
        for connection in self._open:
            connection.close()
        self._intake.close()

    def _sweep(self) -> None:
        for connection in list(self._open):
            connection.catch_up(_SWEEP_S)
        self._sweeper = asyncio.get_running_loop().call_later(_SWEEP_S, self._sweep)

    def _ended(self, connection: Connection, reply: Ended, now: float) -> None:
        self.stamped |= connection.stamped
        if connection.usable and self._reuse:
            self._idle.append(connection)
        else:
            connection.close()
            self._open.discard(connection)
        self._on_end(reply, now)
