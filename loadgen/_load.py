"""Fixed concurrency: each slot sends its next request the moment its last one ends."""

import asyncio
import gc
import resource
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

import msgspec

from loadgen._connection import Connection
from loadgen._endpoint import Endpoint
from loadgen._errors import InputError
from loadgen._loop import LagMonitor, run
from loadgen._record import Record
from loadgen._request import ROUTES, Request, Settings

DEFAULT_TIMEOUT_S = 600.0
_CONNECT_TIMEOUT_S = 30.0
_SPARE_FILES = 64


class Timing(msgspec.Struct, frozen=True):
    """How long a load took, and how hard the client worked."""

    wall_s: float
    cpu_s: float
    lag_mean_ms: float
    lag_max_ms: float


@dataclass(frozen=True)
class Load:
    endpoint: Endpoint
    settings: Settings
    requests: Sequence[Request]
    concurrency: int = 1
    timeout_s: float = DEFAULT_TIMEOUT_S

    def play(self, on_record: Callable[[Record], None]) -> Timing:
        """Send every request exactly once. `on_record` runs inside the timed loop: keep it short."""
        reserve_files(self.concurrency)
        collecting = gc.isenabled()
        gc.disable()  # A collection would pause every stream at once.
        try:
            return run(_Slots(self, on_record).play())
        finally:
            if collecting:
                gc.enable()

    def records(self) -> list[Record]:
        records: list[Record] = []
        self.play(records.append)
        return records


def reserve_files(concurrency: int) -> None:
    """Raise the open-file limit, or refuse: running out mid-load would look like a server's fault."""
    needed = concurrency + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (ValueError, OSError, OverflowError):
        raise InputError(
            f"Concurrency {concurrency} needs {needed} open files, but the limit is {hard}. "
            "Lower the concurrency, or raise the hard limit (ulimit -Hn)."
        ) from None


class _Slots:
    def __init__(self, load: Load, on_record: Callable[[Record], None]) -> None:
        self._load, self._on_record = load, on_record
        self._head = load.endpoint.post_head(ROUTES[load.settings.api])
        self._connections: list[Connection] = []
        self._origin = self._end = 0.0

    async def play(self) -> Timing:
        load = self._load
        slots = min(load.concurrency, len(load.requests))
        self._connections = [Connection() for _ in range(slots)]
        try:
            # Handshakes happen before the clock starts. One that fails is left to its slot to report.
            await asyncio.gather(*map(self._connect, range(slots)), return_exceptions=True)
            queue = iter(load.requests)
            with LagMonitor() as lag:
                cpu, self._origin = time.thread_time(), perf_counter()
                await asyncio.gather(*(self._serve(slot, queue) for slot in range(slots)))
                cpu = time.thread_time() - cpu
            return Timing(self._end, round(cpu, 6), lag.mean_ms, lag.max_ms)
        finally:
            for connection in self._connections:
                if connection.usable:
                    connection.close()

    async def _connect(self, slot: int) -> None:
        endpoint = self._load.endpoint
        async with asyncio.timeout(min(self._load.timeout_s, _CONNECT_TIMEOUT_S)):
            _, self._connections[slot] = await asyncio.get_running_loop().create_connection(
                Connection, endpoint.host, endpoint.port, ssl=endpoint.tls
            )

    async def _serve(self, slot: int, queue: Iterator[Request]) -> None:
        for request in queue:
            record = await self._send(slot, request)
            if record.message:
                record.message = self._load.endpoint.redact(record.message)
            self._end = max(self._end, record.ended_s)
            self._on_record(record)

    async def _send(self, slot: int, request: Request) -> Record:
        load = self._load
        body = msgspec.json.encode(load.settings.body(request))
        if not self._connections[slot].usable:
            began = perf_counter() - self._origin
            try:
                await self._connect(slot)
            except OSError as error:
                ended = perf_counter() - self._origin
                return Record(request.id, began, ended, "connect", load.endpoint.explain(error))
            if not self._connections[slot].usable:
                ended = perf_counter() - self._origin
                return Record(request.id, began, ended, "disconnected", "the connection closed at once")
        payload = b"%b%d\r\n\r\n%b" % (self._head, len(body), body)
        return await self._connections[slot].send(request.id, payload, self._origin, load.timeout_s)
