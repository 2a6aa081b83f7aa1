"""Reading sockets, each read with the time at which the kernel got it: in a compiled thread, or in Python.

Parsing dozens of reads together costs a fraction of parsing each on waking, when no code is in the cache.
So a read that ends an event and its HTTP chunk is held back: no reply can end so.
"""

import asyncio
import os
import socket
import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter, time_ns
from typing import Literal, Protocol

from paircard_loadgen.errors import InputError

try:
    from paircard_loadgen.wire._intake import ReadingThread
except ImportError:  # It is built at the install, where there is a compiler.
    ReadingThread = None  # type: ignore[assignment, misc]

Reader = Literal["compiled", "python"]
SO_TIMESTAMPNS = 35  # This is Linux's number, which the socket module does not name.
# The end of a JSON event and of its HTTP chunk.
MID_STREAM = b"}\n\n\r\n"
# The state of a socket that has not ended.
OPEN = -1
# This holds the reads; their times; how many at their start end in MID_STREAM; whether the kernel gave the
# times; and the socket's state, which is OPEN, 0 at the end of the stream, or an errno.
Reads = tuple[list[bytes], list[float], int, bool, int]
_TIMESPEC = struct.Struct("ll")
# A token's chunk fits the small read, which Python serves from its own quick allocator.
_SMALL_READ = 479
_LARGE_READ = 65536
_CONTROL_BYTES = 64
# The event loop gets a turn to send after it has attended to sockets for this long.
_SLICE_S = 0.0005


class Intake(Protocol):
    reader: Reader

    def add(self, sock: socket.socket, room: int, attend: Callable[[], None]) -> None:
        """`attend` is called once `room` reads are held, or at any read that cannot be held."""

    def take(self, fd: int, room: int, offset: float, /) -> Reads:
        """Gives all that is held. Its times are the wall clock's, less the offset."""

    def remove(self, fd: int) -> None: ...

    def close(self) -> None: ...


def new_intake() -> Intake:
    wanted = os.environ.get("PAIRCARD_READER") or ("python" if ReadingThread is None else "compiled")
    if wanted == "python":
        return _PythonIntake()
    if wanted != "compiled" or ReadingThread is None:
        raise InputError(
            f"PAIRCARD_READER is '{wanted}'. Set it to python, or to compiled after an install on Linux with "
            "a C compiler."
        )
    return _CompiledIntake()


class _CompiledIntake:
    reader: Reader = "compiled"

    def __init__(self) -> None:
        self._thread = ReadingThread(MID_STREAM)
        self._loop = asyncio.get_running_loop()
        self._attend: dict[int, Callable[[], None]] = {}
        self.take = self._thread.take
        self._loop.add_reader(self._thread.fileno(), self._answer_bell)

    def add(self, sock: socket.socket, room: int, attend: Callable[[], None]) -> None:
        self._thread.add(sock.fileno(), room)
        self._attend[sock.fileno()] = attend

    def remove(self, fd: int) -> None:
        self._thread.remove(fd)
        self._attend.pop(fd, None)

    def close(self) -> None:
        self._loop.remove_reader(self._thread.fileno())
        self._thread.close()

    def _answer_bell(self) -> None:
        """The thread's bell is a descriptor that stays readable while any socket needs attention."""
        slice_end = perf_counter() + _SLICE_S
        while perf_counter() < slice_end:
            fd = self._thread.next_ringing()
            if fd < 0:
                return
            self._attend[fd]()


@dataclass(slots=True)
class _Held:
    sock: socket.socket
    room: int
    attend: Callable[[], None]
    reads: list[bytes] = field(default_factory=list)
    stamps: list[bytes] = field(default_factory=list)
    stamped: bool = False
    ended: int = OPEN


class _PythonIntake:
    reader: Reader = "python"

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._held: dict[int, _Held] = {}

    def add(self, sock: socket.socket, room: int, attend: Callable[[], None]) -> None:
        held = _Held(sock, room, attend)
        self._held[sock.fileno()] = held
        self._loop.add_reader(sock.fileno(), self._read, held)

    def _read(self, held: _Held) -> None:
        data = b""
        control: list[tuple[int, int, bytes]] = []
        try:
            data, control, _, _ = held.sock.recvmsg(_SMALL_READ, _CONTROL_BYTES)
            if len(data) == _SMALL_READ:
                rest, later_control, _, _ = held.sock.recvmsg(_LARGE_READ, _CONTROL_BYTES)
                data += rest
                control = later_control or control
            elif not data:
                held.ended = 0
        except BlockingIOError:
            if not data:
                return
        except OSError as error:
            held.ended = error.errno or 0
        if data:
            held.reads.append(data)
            held.stamps.append(control[0][2] if control else _TIMESPEC.pack(*divmod(time_ns(), 10**9)))
            held.stamped |= bool(control)
        if len(held.reads) >= held.room or not data.endswith(MID_STREAM):
            held.attend()

    def take(self, fd: int, room: int, offset: float, /) -> Reads:
        held = self._held[fd]
        reads = held.reads
        stamps = _TIMESPEC.iter_unpack(b"".join(held.stamps))
        held.reads = []
        held.stamps = []
        held.room = room
        times = [seconds - offset + nanoseconds * 1e-9 for seconds, nanoseconds in stamps]
        plain = len(reads)
        if reads and not reads[-1].endswith(MID_STREAM):
            plain -= 1
        return reads, times, plain, held.stamped, held.ended

    def remove(self, fd: int) -> None:
        self._loop.remove_reader(fd)
        del self._held[fd]

    def close(self) -> None:
        for fd in list(self._held):
            self.remove(fd)
