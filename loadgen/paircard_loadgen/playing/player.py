"""Pacing a load in this process: every request is sent exactly once, when it is due and has a slot."""

import asyncio
import gc
import itertools
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable
from time import perf_counter

from asyncio_throttle import Throttler

from paircard_loadgen.load import Load, Sink, Timing, reserve_files
from paircard_loadgen.loop import LagMonitor, run_async
from paircard_loadgen.playing.outbox import Outbox, Prepared
from paircard_loadgen.playing.sender import Sender
from paircard_loadgen.record import Record
from paircard_loadgen.schedule import WorkerShare

# In a burst, the loop gets a turn to read after this many sends.
_SENDS_IN_A_ROW = 32
# The ceiling on the rate admits its requests in this many steps a second.
_THROTTLE_STEPS = 50
# A server that closes the connection after each reply has done so within this time.
_CLOSING_S = 0.05
# Work that was put off is done in slices of this length, between which the loop reads and sends.
_SLICE_S = 0.0003
_WHOLE_LOAD = WorkerShare()
_Wait = Callable[[], Awaitable[float]]


async def _at_once() -> float:
    return perf_counter()


def play(
    load: Load, sink: Sink, share: WorkerShare = _WHOLE_LOAD, start: _Wait = _at_once, leave: _Wait = _at_once
) -> Timing:
    """`start` is awaited once the connections are open, and gives the load's origin on this clock.

    `leave` is awaited once only a steady load's tail is left. The tail goes on until that returns.
    """
    gc.freeze()  # Collections then pass over all that was there before, and stay too short to matter.
    try:
        return run_async(_Player(load, sink, share).play(start, leave))
    finally:
        gc.collect()  # The player and its connections form a cycle, which the next freeze would keep.
        gc.unfreeze()


def records_of(load: Load) -> list[Record]:
    records: list[Record] = []
    play(load, Sink(records.append))
    return records


def probe(load: Load) -> Record:
    """Plays a load of one request, and notes in its endpoint whether connections can be used again."""
    records: list[Record] = []
    player = _Player(load, Sink(records.append), _WHOLE_LOAD)
    run_async(player.play(start=_at_once, leave=_at_once, watch_for_close=True))
    return records[0]


def _throttle_for(rate: float) -> Throttler:
    per_step = math.ceil(rate / _THROTTLE_STEPS)
    return Throttler(rate_limit=per_step, period=per_step / rate, retry_interval=0.001)


class _Player:
    # It needs the running loop, so `play` makes it.
    _sender: Sender

    def __init__(self, load: Load, sink: Sink, share: WorkerShare) -> None:
        self._load = load
        self._schedule = load.schedule
        self._sink = sink
        self._worker = share.worker
        concurrency = load.schedule.concurrency
        # This worker's limit on requests in flight. With none, each file that may be open is a slot.
        self._cap = None if concurrency is None else share.slots(concurrency)
        self._unused_slots = reserve_files(self._cap)
        # When each slot that has been used came free again, oldest first.
        self._freed_slots: deque[float] = deque()
        self._outbox = Outbox(load, share)
        self._queue = self._outbox.queue
        self._queue_depth = min(self._cap or self._unused_slots, load.schedule.most_ahead)
        self._throttle = _throttle_for(load.max_rate / share.workers) if load.max_rate else None
        self._only_tail_left = asyncio.Event()
        self._wake: asyncio.Future[None] | None = None
        self._origin = 0.0
        self._sent = 0
        self._late_sum_s = 0.0
        self._late_max_s = 0.0

    async def play(self, start: _Wait, leave: _Wait, watch_for_close: bool = False) -> Timing:
        sender = self._sender = Sender(self._load, self._sink, self._worker, on_end=self._free_slot)
        try:
            self._fill_queue()
            await sender.pool.fill(min(len(self._queue), self._unused_slots))
            self._origin = sender.origin = await start()
            await asyncio.sleep(self._origin - perf_counter())
            with LagMonitor() as lag:
                cpu_before_s = time.process_time()
                await self._send_until_over(leave)
                self._save()
                cpu_s = time.process_time() - cpu_before_s
            if watch_for_close:
                await asyncio.sleep(_CLOSING_S)
                if sender.pool.dropped:
                    self._load.endpoint.keeps_alive = False
        finally:
            sender.close()
        return Timing(
            wall_s=sender.last_end_s,
            cpu_s=round(cpu_s, 6),
            lag_mean_ms=lag.mean_ms,
            lag_max_ms=lag.max_ms,
            late_mean_ms=round(self._late_sum_s / (self._sent or 1) * 1e3, 3),
            late_max_ms=round(self._late_max_s * 1e3, 3),
            kernel_timestamps=sender.pool.stamped,
            overloaded=self._schedule.overloaded,
            reader=sender.pool.reader,
        )

    async def _send_until_over(self, leave: _Wait) -> None:
        async def send_and_drain() -> None:
            await self._send_all()
            while self._sender.in_flight:
                await self._pause()

        async def leave_tail() -> None:
            await self._only_tail_left.wait()
            await leave()

        tasks = [asyncio.create_task(send_and_drain()), asyncio.create_task(leave_tail())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
        self._sender.cut()

    async def _send_all(self) -> None:
        deadline = self._origin + (self._load.duration_s or math.inf)
        while self._queue or await self._wait_for_request():
            if self._load.stops_at_loss:
                self._sender.outage.require_server()
            item = self._queue.popleft()
            # From this moment on, any delay is the client's own.
            ready = self._origin + (item.due_s or 0.0)
            if not self._cap and item.part == "judged":
                self._announce_burst(item, ready)
            while perf_counter() < ready:
                await self._pause(ready)
            while not (self._unused_slots or self._freed_slots):
                await self._pause()
            if self._unused_slots:
                self._unused_slots -= 1
            else:
                freed = self._freed_slots.popleft()
                if freed >= deadline:
                    return
                if self._cap:  # With no cap it was the client's own limit on files that held it up.
                    ready = max(ready, freed)
            if self._throttle:
                throttled_from = perf_counter()
                await self._wait_for_admission(self._throttle, deadline)
                if perf_counter() >= deadline:
                    return
                # Lateness is the client's own, and a wait for the ceiling also holds up those behind.
                ready = max(ready, throttled_from) + perf_counter() - throttled_from
            late_s = max(0.0, perf_counter() - ready)
            self._late_sum_s += late_s
            self._late_max_s = max(self._late_max_s, late_s)
            self._sent += 1
            self._sender.send(item)
            if self._sent % _SENDS_IN_A_ROW == 0:
                await asyncio.sleep(0)
                self._save(leave=self._queue_depth)

    def _announce_burst(self, first: Prepared, ready: float) -> None:
        """Saving a long prompt takes longer than sending it. So those due together are saved beforehand."""
        for item in itertools.chain([first], self._queue):
            if item.due_s != first.due_s or item.part != first.part or perf_counter() >= ready:
                break
            self._sender.announce(item)

    async def _wait_for_request(self) -> bool:
        """Gives False once every reply has ended and the schedule still has nothing to send."""
        while not (self._queue or self._prepare_next()):
            if self._sender.unsaved:
                self._save(until=perf_counter() + _SLICE_S)
                await asyncio.sleep(0)
            elif self._sender.in_flight or self._schedule.wake_s < math.inf:
                await self._pause(self._origin + self._schedule.wake_s)
            else:
                return False
        return True

    async def _wait_for_admission(self, throttle: Throttler, deadline: float) -> None:
        admission = asyncio.ensure_future(throttle.acquire())
        admission.add_done_callback(lambda _: self._end_pause())
        try:
            while not admission.done() and perf_counter() < deadline:
                await self._pause(deadline)
        finally:
            admission.cancel()

    def _prepare_next(self) -> bool:
        prepared = self._outbox.prepare_next(now_s=perf_counter() - self._origin if self._origin else 0.0)
        if self._schedule.over:
            self._only_tail_left.set()
        return prepared

    def _fill_queue(self, until: float = math.inf) -> None:
        while len(self._queue) < self._queue_depth and perf_counter() < until:
            if not self._prepare_next():
                return

    def _save(self, leave: int = 0, until: float = math.inf) -> None:
        self._sender.save(leave, until)
        if self._schedule.over:
            self._only_tail_left.set()

    def _free_slot(self, now: float) -> None:
        self._freed_slots.append(now)
        self._end_pause()

    async def _pause(self, until: float = math.inf) -> None:
        """When nothing can be sent: does what was put off, or else waits for a reply's end or `until`."""
        slice_end = min(until, perf_counter() + _SLICE_S)
        queue_was_empty = not self._queue
        self._save(until=slice_end)
        self._fill_queue(until=slice_end)
        if perf_counter() >= slice_end or (queue_was_empty and self._queue):
            await asyncio.sleep(0)
            return
        loop = asyncio.get_running_loop()
        self._wake = loop.create_future()
        timer = None
        if until < math.inf:  # The loop rounds to milliseconds, and would spin on anything less.
            timer = loop.call_later(max(0.001, until - perf_counter()), self._end_pause)
        try:
            await self._wake
        finally:
            if timer:
                timer.cancel()

    def _end_pause(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)
