"""The event loop: running it so that signals stop it cleanly, and measuring how late it runs."""

import asyncio
from collections.abc import Coroutine
from time import perf_counter
from typing import Any, Self, TypeVar

import uvloop

from paircard_loadgen.signals import on_stop_signal

_T = TypeVar("_T")


def run_async(coroutine: Coroutine[Any, Any, _T]) -> _T:
    """Runs on uvloop; a stop signal becomes KeyboardInterrupt once the coroutine has been cancelled.

    Raised straight from the handler, it could land in a parser callback and pass for a broken reply.
    """
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        loop = runner.get_loop()
        task = loop.create_task(coroutine)
        faults: list[BaseException] = []

        def on_fault(_: object, context: dict[str, Any]) -> None:
            """A callback that failed would otherwise be logged, and its requests blamed on the server."""
            if "handle" in context and "exception" in context:
                faults.append(context["exception"])
                task.cancel()

        loop.set_exception_handler(on_fault)
        with on_stop_signal(lambda: loop.call_soon_threadsafe(task.cancel)):
            loop.run_until_complete(asyncio.wait([task]))
        if faults:
            raise faults[0]
        return task.result()


class LagMonitor:
    """How late a periodic timer fires, which is how long arriving bytes wait to be read."""

    _PERIOD_S = 0.04
    _RESOLUTION_S = 0.001  # libuv counts timers in whole milliseconds.

    def __enter__(self) -> Self:
        self.mean_ms = 0.0
        self.max_ms = 0.0
        # The integral of the lag over time, in square seconds.
        self._lag_integral = 0.0
        self._began = perf_counter()
        self._loop = asyncio.get_running_loop()
        self._start_timer()
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()
        self._measure()
        self.mean_ms = round(self._lag_integral / (perf_counter() - self._began) * 1e3, 3)

    def _start_timer(self) -> None:
        self._due = perf_counter() + self._PERIOD_S
        self._timer = self._loop.call_later(self._PERIOD_S, self._tick)

    def _tick(self) -> None:
        self._measure()
        self._start_timer()

    def _measure(self) -> None:
        lag = perf_counter() - self._due - self._RESOLUTION_S
        if lag <= 0:
            return
        # The tick stands for its period, and bytes that came while it was overdue waited half as long.
        self._lag_integral += lag * min(self._PERIOD_S, lag) + lag * lag / 2
        self.max_ms = max(self.max_ms, round(lag * 1e3, 3))
