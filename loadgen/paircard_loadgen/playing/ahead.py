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

# A request is quick to make if it takes less than this.
_QUICK_S = 0.0003
# Quick requests are made ahead for only this long, and stay in memory.
_MOST_QUICK_S = 0.05
# Beyond either of these, slow ones too are made during the load, and any delay shows as the client's own.
_MOST_S = 30.0
_MOST_BYTES = 2 << 30
# Each slot needs this much padding: for the lead-in, for the tail, and prepared but never sent.
_PADDING_PER_SLOT = 5


class _InMemory:
    def __init__(self, requests: Requests, wanted: Iterator[int]) -> None:
        self._requests = requests
        self._made = {index: requests[index] for index in wanted}

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, index: int) -> Request:
        return self._made.pop(index, None) or self._requests[index]


class _InFile:
    def __init__(
        self, requests: Requests, wanted: Iterator[int], most_bytes: float, key: bytes | None
    ) -> None:
        self._requests = requests
        self._key = key
        # By index, the size of each stored request and its offset in the file.
        self._spans: dict[int, tuple[int, int]] = {}
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for index in wanted:
            offset = self._file.tell()
            if offset > most_bytes:
                break
            size = self._file.write(encrypt(msgspec.json.encode(requests[index]), key))
            self._spans[index] = (size, offset)
        self._file.flush()

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, index: int) -> Request:
        if index not in self._spans:
            return self._requests[index]
        size, offset = self._spans[index]
        stored = os.pread(self._file.fileno(), size, offset)
        return msgspec.json.decode(decrypt(stored, self._key), type=Request)


def _are_slow(requests: Requests) -> bool:
    """The quicker of two decides, since the first may fill a cache or meet a hiccup."""
    for index in range(min(2, len(requests))):
        began = perf_counter()
        requests[index]
        if perf_counter() - began < _QUICK_S:
            return False
    return len(requests) > 1


def stocked(load: Load, share: WorkerShare) -> Requests:
    """Gives the judged requests, with the worker's made ahead. A steady schedule's padding is made too."""
    schedule = load.schedule
    if isinstance(schedule, Sessions):
        return load.requests  # Its turns come from its chains.
    slow = _are_slow(load.requests)
    window_s = schedule.window_s if isinstance(schedule, SteadySlots) else None
    most_s = min(_MOST_S, load.duration_s or window_s or _MOST_S) if slow else _MOST_QUICK_S

    def stock(requests: Requests, count: int, is_in_share: Callable[[int], bool]) -> Requests:
        deadline = perf_counter() + most_s
        in_time = itertools.takewhile(lambda _: perf_counter() < deadline, range(count))
        wanted = filter(is_in_share, in_time)
        if slow:
            return _InFile(requests, wanted, _MOST_BYTES / share.workers, load.file_key)
        return _InMemory(requests, wanted)

    if isinstance(schedule, SteadySlots | SteadyArrivals):
        concurrency = schedule.concurrency
        count = _PADDING_PER_SLOT * concurrency if concurrency else 2 * len(load.requests)
        schedule.padding = stock(schedule.padding, count, lambda index: share.owns(index, concurrency))
    return stock(load.requests, len(load.requests), lambda index: schedule.deals(index, share))
