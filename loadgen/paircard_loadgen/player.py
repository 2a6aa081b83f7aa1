"""Playing a load in this process: every request is sent exactly once, when it is due and has a slot."""

import asyncio
import gc
import itertools
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter
from typing import NamedTuple

import msgspec
from asyncio_throttle import Throttler

from paircard_loadgen.ahead import stocked
from paircard_loadgen.load import Load, Sink, Timing, reserve_files
from paircard_loadgen.loop import LagMonitor, run_async
from paircard_loadgen.outage import Outage
from paircard_loadgen.plausibility import Asked, cross_check
from paircard_loadgen.record import Part, Record
from paircard_loadgen.request import ROUTES, Request
from paircard_loadgen.schedule import WorkerShare
from paircard_loadgen.wire.connection import Ended
from paircard_loadgen.wire.pool import Pool

# In a burst, the loop gets a turn to read after this many sends.
_SENDS_IN_A_ROW = 32
# The ceiling on the rate admits its requests in this many steps a second.
_THROTTLE_STEPS = 50
# A server that closes after each reply has done so by then.
_CLOSING_S = 0.05
# Work that was put off is done in slices of this length, between which the loop reads and sends.
_SLICE_S = 0.0003
_WHOLE = WorkerShare()
_Wait = Callable[[], Awaitable[float]]


class _Prepared(NamedTuple):
    request: Request
    due_s: float | None
    part: Part
    payload: bytes
    asked: Asked


async def _at_once() -> float:
    return perf_counter()


def play(
    load: Load, sink: Sink, share: WorkerShare = _WHOLE, start: _Wait = _at_once, leave: _Wait = _at_once
) -> Timing:
    """`start` is awaited once the connections are open, and gives the load's origin on this clock.

    `leave` is awaited once only a steady load's tail is left. The tail goes on until that returns.
    """
    gc.freeze()  # Collections then pass over all that was there before, and stay too short to matter.
    try:
        return run_async(_Player(load, sink, share).play(start, leave))
    finally:
        gc.unfreeze()


def records_of(load: Load) -> list[Record]:
    records: list[Record] = []
    play(load, Sink(records.append))
    return records


def probe(load: Load) -> Record:
    """The record of a load of one, which also shows whether the server's connections can be used again."""
    records: list[Record] = []
    run_async(_Player(load, Sink(records.append), _WHOLE).play(_at_once, _at_once, watch=True))
    return records[0]


class _Player:
    def __init__(self, load: Load, sink: Sink, share: WorkerShare) -> None:
        self._load, self._sink, self._share = load, sink, share
        self._cap = None if load.schedule.concurrency is None else share.slots(load.schedule.concurrency)
        self._free = reserve_files(self._cap)
        self._turns = load.schedule.turns(stocked(load, share), share)
        self._head = load.endpoint.post_head(ROUTES[load.settings.api])
        self._prepared: deque[_Prepared] = deque()
        self._depth = min(self._cap or self._free, load.schedule.most_ahead)
        # When each slot that has been used came free again, oldest first.
        self._freed: deque[float] = deque()
        self._finished: deque[Ended] = deque()
        # For each request that is in flight, or is about to be.
        self._asked: dict[int, Asked] = {}
        self._connecting: set[asyncio.Task[None]] = set()
        self._over = asyncio.Event()
        self._wake: asyncio.Future[None] | None = None
        self._in_flight = self._sent = 0
        self._origin = self._end = self._late_sum = self._late_max = 0.0
        self._outage = Outage(load.endpoint.url, private=load.file_key is not None)
        self._throttle = None
        if load.max_rate:
            rate = load.max_rate / share.workers
            step = math.ceil(rate / _THROTTLE_STEPS)
            self._throttle = Throttler(step, step / rate, retry_interval=0.001)

    async def play(self, start: _Wait, leave: _Wait, watch: bool = False) -> Timing:
        self._pool = Pool(self._load.endpoint, self._ended, self._load.timeout_s)
        try:
            while len(self._prepared) < self._depth and self._prepare_one():
                pass
            await self._pool.fill(min(len(self._prepared), self._free))  # before the clock starts
            self._origin = await start()
            await asyncio.sleep(self._origin - perf_counter())
            with LagMonitor() as lag:
                cpu = time.process_time()
                await self._send_until_over(leave)
                self._save()
                cpu = time.process_time() - cpu
            if watch:
                await asyncio.sleep(_CLOSING_S)
                self._load.endpoint.keeps_alive &= not self._pool.dropped
        finally:
            for task in self._connecting:
                task.cancel()
            self._pool.close()
            self._save()
        late, latest = (round(s * 1e3, 3) for s in (self._late_sum / (self._sent or 1), self._late_max))
        effort = (round(cpu, 6), lag.mean_ms, lag.max_ms, late, latest)
        pool, overloaded = self._pool, self._load.schedule.overloaded
        return Timing(self._end, *effort, pool.stamped, overloaded=overloaded, reader=pool.reader)

    async def _send_until_over(self, leave: _Wait) -> None:
        async def send() -> None:
            await self._send_all()
            while self._in_flight:
                await self._pause()

        async def end() -> None:
            await self._over.wait()
            await leave()

        tasks = [asyncio.create_task(send()), asyncio.create_task(end())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in (*tasks, *self._connecting):
                task.cancel()
        self._pool.cut()

    def _prepare_one(self) -> bool:
        self._load.schedule.now_s = perf_counter() - self._origin if self._origin else 0.0
        if turn := next(self._turns, None):
            body = msgspec.json.encode(self._load.settings.body(turn.request))
            payload = b"%b%d\r\n\r\n%b" % (self._head, len(body), body)
            self._prepared.append(_Prepared(*turn, payload, Asked.of(turn.request, self._load.settings)))
        if self._load.schedule.over:
            self._over.set()
        return turn is not None

    async def _await_turn(self) -> bool:
        """False once every reply has ended and the schedule still has nothing to send."""
        while not (self._prepared or self._prepare_one()):
            if self._finished:
                self._save(until=perf_counter() + _SLICE_S)
                await asyncio.sleep(0)
            elif self._in_flight or self._load.schedule.wake_s < math.inf:
                await self._pause(self._origin + self._load.schedule.wake_s)
            else:
                return False
        return True

    async def _send_all(self) -> None:
        deadline = self._origin + (self._load.duration_s or math.inf)
        while self._prepared or await self._await_turn():
            if self._load.stops_at_loss:
                self._outage.require_server()
            item = self._prepared.popleft()
            ready = self._origin + (item.due_s or 0.0)
            if not self._cap and item.part == "judged":
                self._announce_burst(item, ready)
            while perf_counter() < ready:
                await self._pause(ready)
            while not (self._free or self._freed):
                await self._pause()
            if self._free:
                self._free -= 1
            elif (freed := self._freed.popleft()) >= deadline:
                return
            elif self._cap:  # With no cap it was the client's own limit on files that held it up.
                ready = max(ready, freed)
            if self._throttle:
                asked = perf_counter()
                await self._admitted(self._throttle, deadline)
                if perf_counter() >= deadline:
                    return
                # Lateness is the client's own, and a wait for the ceiling also holds up those behind.
                ready = max(ready, asked) + perf_counter() - asked
            self._send(item, ready)
            if not self._sent % _SENDS_IN_A_ROW:
                await asyncio.sleep(0)
                self._save(leave=self._depth)

    def _announce_burst(self, first: _Prepared, ready: float) -> None:
        """Saving a long prompt takes longer than sending it. So those due together are saved beforehand."""
        for item in itertools.chain([first], self._prepared):
            if (item.due_s, item.part) != (first.due_s, first.part) or perf_counter() >= ready:
                break
            self._announce(item)

    def _announce(self, item: _Prepared) -> None:
        if item.request.id not in self._asked:
            self._sink.request(item.request)
            self._asked[item.request.id] = item.asked

    async def _admitted(self, throttle: Throttler, deadline: float) -> None:
        admission = asyncio.ensure_future(throttle.acquire())
        admission.add_done_callback(lambda _: self._rouse())
        try:
            while not admission.done() and perf_counter() < deadline:
                await self._pause(deadline)
        finally:
            admission.cancel()

    def _send(self, item: _Prepared, ready: float) -> None:
        late = max(0.0, perf_counter() - ready)
        self._late_sum, self._late_max = self._late_sum + late, max(self._late_max, late)
        self._sent += 1
        self._in_flight += 1
        self._announce(item)
        self._outage.sent(item.request.id, perf_counter() - self._origin)
        due = None if item.due_s is None else round(item.due_s, 6)
        record = Record(item.request.id, 0.0, 0.0, due_s=due, worker=self._share.worker, part=item.part)
        if connection := self._pool.take():
            connection.send(record, item.payload, self._origin, self._load.timeout_s)
        else:
            self._connecting.add(task := asyncio.create_task(self._connect_and_send(record, item.payload)))
            task.add_done_callback(self._connecting.discard)

    async def _connect_and_send(self, record: Record, payload: bytes) -> None:
        began = perf_counter()
        try:
            connection = await self._pool.open()
        except OSError as error:
            record.error, record.message = "connect", self._load.endpoint.explain(error)
        else:
            if connection.usable:
                connection.send(record, payload, self._origin, self._load.timeout_s)
                return
            record.error, record.message = "disconnected", "the connection closed at once"
        now = perf_counter()
        record.sent_s, record.ended_s = round(began - self._origin, 6), round(now - self._origin, 6)
        self._ended(lambda: record, now)

    def _ended(self, reply: Ended, now: float) -> None:
        """Inside the HTTP parser. Decoding and saving wait, so that the slot is refilled first."""
        self._in_flight -= 1
        self._freed.append(now)
        self._finished.append(reply)
        self._rouse()

    def _rouse(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    def _save(self, leave: int = 0, until: float = math.inf) -> None:
        while len(self._finished) > leave and perf_counter() < until:
            record = self._finished.popleft()()
            if asked := self._asked.pop(record.request, None):
                cross_check(record, asked)
            if record.message:
                record.message = self._load.endpoint.redact(record.message)
            self._end = max(self._end, record.ended_s)
            self._outage.ended(record)
            self._load.schedule.ended(record)
            self._sink.record(record)
        if self._load.schedule.over:
            self._over.set()

    async def _pause(self, until: float = math.inf) -> None:
        """Nothing can be sent now: do what was put off, or else wait for a reply's end or for `until`."""
        stop, was_idle = min(until, perf_counter() + _SLICE_S), not self._prepared
        self._save(until=stop)
        while len(self._prepared) < self._depth and perf_counter() < stop and self._prepare_one():
            pass
        if perf_counter() >= stop or (was_idle and self._prepared):
            await asyncio.sleep(0)
            return
        loop = asyncio.get_running_loop()
        self._wake = loop.create_future()
        # The loop rounds to milliseconds, and would spin on anything less.
        timer = loop.call_later(max(0.001, until - perf_counter()), self._rouse) if until < math.inf else None
        try:
            await self._wake
        finally:
            if timer:
                timer.cancel()
