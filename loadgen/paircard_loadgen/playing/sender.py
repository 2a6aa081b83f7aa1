"""The requests that are in flight: each is sent on a connection, and its reply is checked and saved."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from time import perf_counter

from paircard_loadgen.load import Load, Sink
from paircard_loadgen.playing.outage import Outage
from paircard_loadgen.playing.outbox import Prepared
from paircard_loadgen.playing.plausibility import Asked, cross_check
from paircard_loadgen.record import Record
from paircard_loadgen.wire.connection import Ended
from paircard_loadgen.wire.pool import Pool


class Sender:
    def __init__(self, load: Load, sink: Sink, worker: int, on_end: Callable[[float], None]) -> None:
        """`on_end` is told when each reply ended, before that reply is decoded."""
        self.pool = Pool(load.endpoint, load.settings.codec, self._ended, load.timeout_s)
        self.outage = Outage(load.endpoint.url, private=load.file_key is not None)
        # The start of the load on this process's clock. It is 0 until the load starts.
        self.origin = 0.0
        self.in_flight = 0
        # Replies that have ended, and wait to be decoded and saved.
        self.unsaved: deque[Ended] = deque()
        # The seconds from the origin to the end of the last reply that was saved.
        self.last_end_s = 0.0
        self._load = load
        self._sink = sink
        self._worker = worker
        self._on_end = on_end
        # By id, each request that the sink has been told of and whose reply has not been saved.
        self._announced: dict[int, Asked] = {}
        self._connecting: set[asyncio.Task[None]] = set()

    def announce(self, item: Prepared) -> None:
        """Tells the sink of a request, once."""
        if item.request.id not in self._announced:
            self._sink.request(item.request)
            self._announced[item.request.id] = item.asked

    def send(self, item: Prepared) -> None:
        self.in_flight += 1
        self.announce(item)
        self.outage.sent(item.request.id, perf_counter() - self.origin)
        due_s = None if item.due_s is None else round(item.due_s, 6)
        record = Record(item.request.id, 0.0, 0.0, due_s=due_s, worker=self._worker, part=item.part)
        if connection := self.pool.take():
            connection.send(record, item.payload, self.origin, self._load.timeout_s)
        else:
            task = asyncio.create_task(self._connect_and_send(record, item.payload))
            self._connecting.add(task)
            task.add_done_callback(self._connecting.discard)

    def save(self, leave: int = 0, until: float = math.inf) -> None:
        """Saves ended replies, oldest first, until only `leave` are left or the clock reaches `until`."""
        while len(self.unsaved) > leave and perf_counter() < until:
            finish_reply = self.unsaved.popleft()
            record = finish_reply()
            if asked := self._announced.pop(record.request, None):
                cross_check(record, asked)
            if record.message:
                record.message = self._load.endpoint.redact(record.message)
            self.last_end_s = max(self.last_end_s, record.ended_s)
            self.outage.ended(record)
            self._load.schedule.ended(record)
            self._sink.record(record)

    def cut(self) -> None:
        """Hangs up on the replies that are under way. What had come of each gets a record."""
        self._stop_connecting()
        self.pool.cut()

    def close(self) -> None:
        """Saves the replies that have ended. Those that are under way get no record."""
        self._stop_connecting()
        self.pool.close()
        self.save()

    def _stop_connecting(self) -> None:
        for task in self._connecting:
            task.cancel()

    async def _connect_and_send(self, record: Record, payload: bytes) -> None:
        began = perf_counter()
        try:
            connection = await self.pool.open()
        except OSError as error:
            record.error = "connect"
            record.message = self._load.endpoint.explain(error)
        else:
            if connection.usable:
                connection.send(record, payload, self.origin, self._load.timeout_s)
                return
            record.error = "disconnected"
            record.message = "the connection closed at once"
        now = perf_counter()
        record.sent_s = round(began - self.origin, 6)
        record.ended_s = round(now - self.origin, 6)
        self._ended(lambda: record, now)

    def _ended(self, reply: Ended, now: float) -> None:
        """This runs inside the HTTP parser. Decoding and saving wait, so that the slot is refilled first."""
        self.in_flight -= 1
        self.unsaved.append(reply)
        self._on_end(now)
