"""An open socket under a connection. Its bytes keep their time of arrival, however late they are parsed."""

import asyncio
import itertools
import os
import socket
from collections.abc import Sized
from time import perf_counter, time

from paircard_loadgen.wire.connection import Connection
from paircard_loadgen.wire.intake import OPEN, Intake
from paircard_loadgen.wire.tls import Tls

_JITTER_S = 20e-6
# This many reads are held before they are parsed. It varies, or streams that run in step would all be parsed
# at one moment.
_BATCHES = itertools.cycle(range(192, 321))
# Streams also end in step, and what they then still hold must not stall the loop.
_HELD_IN_ALL = 32768


class StampedSocket:
    def __init__(
        self, sock: socket.socket, tls: Tls | None, connection: Connection, intake: Intake, streams: Sized
    ) -> None:
        """`streams` are the connections that are open."""
        self._socket = sock
        # It is -1 once the socket is closed.
        self._fd = sock.fileno()
        self._tls = tls
        self._connection = connection
        self._intake = intake
        self._streams = streams
        self._loop = asyncio.get_running_loop()
        self._unsent = memoryview(b"")
        self._writing = False
        # No byte that is still to be parsed came before this.
        self._earliest = perf_counter()
        # Encrypted bytes do not show where a reply ends, so none is held.
        intake.add(sock, 1 if tls else self._room(), self.attend)
        connection.attach(self, self._catch_up)

    def _room(self) -> int:
        return min(next(_BATCHES), _HELD_IN_ALL // (len(self._streams) or 1))

    def write(self, data: bytes) -> None:
        self._earliest = perf_counter()
        self._unsent = memoryview(self._tls.encrypted(data) if self._tls else data)
        self._flush()

    def abort(self) -> None:
        if self._fd >= 0:
            self._intake.remove(self._fd)
            if self._writing:
                self._loop.remove_writer(self._fd)
            self._socket.close()
            self._fd = -1

    def _flush(self) -> None:
        try:
            self._unsent = self._unsent[self._socket.send(self._unsent) :] or memoryview(b"")
        except BlockingIOError:
            pass
        except OSError:  # The reader finds out too, after whatever the server said before it closed.
            self._unsent = memoryview(b"")
        if self._unsent and not self._writing:
            self._loop.add_writer(self._fd, self._flush)
        elif self._writing and not self._unsent:
            self._loop.remove_writer(self._fd)
        self._writing = bool(self._unsent)

    def _catch_up(self, quiet_s: float) -> bool:
        """Hands over what is held if no bytes were parsed for `quiet_s`, and tells if none came either."""
        if self._fd >= 0 and perf_counter() - self._earliest >= quiet_s:
            self.attend()
        return perf_counter() - self._earliest >= quiet_s

    def attend(self) -> None:
        """Hands all that was read to the connection."""
        tls = self._tls
        connection = self._connection
        room = 1 if tls else self._room()
        reads, times, plain, stamped, ended = self._intake.take(self._fd, room, _wall_offset())
        if reads:
            connection.stamped |= stamped
            self._keep_in_order(times)
            if tls:
                reads = list(map(tls.decrypted, reads))
                plain = 0
            connection.received_many(reads, times, plain)
        if self._fd >= 0 and tls and tls.over:
            connection.connection_lost(tls.error)
        elif self._fd >= 0 and ended != OPEN:
            connection.connection_lost(OSError(ended, os.strerror(ended)) if ended else None)

    def _keep_in_order(self, times: list[float]) -> None:
        """A stamp is of the newest bytes of its read, and on the wall clock, which can be set meanwhile.

        So each is held between the event before it and now. One that lies far outside is replaced.
        """
        earliest = self._earliest
        latest = perf_counter()
        if not (earliest <= times[0] and times[-1] <= latest and times == sorted(times)):
            for index in reversed(range(len(times))):
                if earliest - _JITTER_S < times[index] < latest:
                    latest = max(earliest, times[index])
                times[index] = latest
        self._earliest = times[-1]


def _wall_offset() -> float:
    """The wall clock less the timing clock. It is read again if the process was put aside in between."""
    for _ in range(3):
        before = perf_counter()
        wall = time()
        after = perf_counter()
        if after - before < _JITTER_S:
            break
    return wall - after
