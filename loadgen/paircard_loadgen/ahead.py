"""Requests are made before the load begins, as far as time and room allow, so that none holds up a send."""

import itertools
import os
import tempfile
import weakref
from collections.abc import Callable, Iterator
from time import perf_counter

import msgspec

from paircard_loadgen.cipher import decrypt, encrypt
from paircard_loadgen.load import Load
from paircard_loadgen.request import Request, Requests
from paircard_loadgen.schedule import WorkerShare
from paircard_loadgen.sessions import Sessions
from paircard_loadgen.steady import SteadyArrivals, SteadySlots

# Requests that each take less than the first of these to make get only the second, and stay in memory.
_QUICK_S, _MOST_QUICK_S = 0.0003, 0.05
# Beyond either of these, slow ones too are made during the load, and any delay shows as the client's own.
_MOST_S, _MOST_BYTES = 30.0, 2 << 30
# For the lead-in, the tail, and those that are prepared and never sent.
_PADDING_A_SLOT = 5


class _InMemory:
    def __init__(self, requests: Requests, wanted: Iterator[int]) -> None:
        self._requests, self._made = requests, {at: requests[at] for at in wanted}

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, at: int) -> Request:
        return self._made.pop(at, None) or self._requests[at]


class _InFile:
    def __init__(
        self, requests: Requests, wanted: Iterator[int], most_bytes: float, key: bytes | None
    ) -> None:
        self._key = key
        self._requests, self._spans = requests, dict[int, tuple[int, int]]()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for at in wanted:
            if (offset := self._file.tell()) > most_bytes:
                break
            self._spans[at] = self._file.write(encrypt(msgspec.json.encode(requests[at]), key)), offset
        self._file.flush()

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, at: int) -> Request:
        if span := self._spans.get(at):
            stored = os.pread(self._file.fileno(), *span)
            return msgspec.json.decode(decrypt(stored, self._key), type=Request)
        return self._requests[at]


def _is_slow(requests: Requests) -> bool:
    """By the quicker of two, since a first one may fill a cache or meet a hiccup."""
    for at in range(min(2, len(requests))):
        began = perf_counter()
        requests[at]
        if perf_counter() - began < _QUICK_S:
            return False
    return len(requests) > 1


def stocked(load: Load, share: WorkerShare) -> Requests:
    """Gives the judged requests. A steady schedule gets its padding stocked too."""
    if isinstance(load.schedule, Sessions):
        return load.requests  # Its turns come from its chains.
    schedule, slow = load.schedule, _is_slow(load.requests)
    window_s = schedule.window_s if isinstance(schedule, SteadySlots) else None
    most_s = min(_MOST_S, load.duration_s or window_s or _MOST_S) if slow else _MOST_QUICK_S

    def stock(requests: Requests, count: int, is_own: Callable[[int], bool]) -> Requests:
        deadline = perf_counter() + most_s
        in_time = itertools.takewhile(lambda _: perf_counter() < deadline, range(count))
        wanted = filter(is_own, in_time)
        if slow:
            return _InFile(requests, wanted, _MOST_BYTES / share.workers, load.file_key)
        return _InMemory(requests, wanted)

    if isinstance(schedule, SteadySlots | SteadyArrivals):
        count = _PADDING_A_SLOT * schedule.concurrency if schedule.concurrency else 2 * len(load.requests)
        schedule.padding = stock(schedule.padding, count, lambda at: share.owns(at, schedule.concurrency))
    return stock(load.requests, len(load.requests), lambda at: schedule.deals(at, share))
