"""Requests that are slow to make are made before the load begins, and wait in a temporary file."""

import os
import tempfile
import weakref
from time import perf_counter

import msgspec

from paircard_loadgen.load import Load
from paircard_loadgen.request import Request, Requests
from paircard_loadgen.schedule import WorkerShare
from paircard_loadgen.steady import SteadyArrivals, SteadySlots

# Making a request in less than this holds up no send.
_QUICK_S = 0.0003
# Beyond either of these the rest are made during the load, and any delay shows as the client's own.
_MOST_S, _MOST_BYTES = 30.0, 2 << 30
# For the lead-in, the tail, and those that are prepared and never sent.
_PADDING_A_SLOT = 5


class _Stock:
    def __init__(self, requests: Requests, wanted: range, load: Load, share: WorkerShare) -> None:
        self._requests, self._spans = requests, dict[int, tuple[int, int]]()
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        window_s = load.schedule.window_s if isinstance(load.schedule, SteadySlots) else None
        deadline = perf_counter() + min(_MOST_S, load.duration_s or window_s or _MOST_S)
        for at in (at for at in wanted if share.owns(at, load.schedule.concurrency)):
            if perf_counter() > deadline or (offset := self._file.tell()) > _MOST_BYTES / share.workers:
                break
            self._spans[at] = self._file.write(msgspec.json.encode(requests[at])), offset
        self._file.flush()

    def __len__(self) -> int:
        return len(self._requests)

    def __getitem__(self, at: int) -> Request:
        if span := self._spans.get(at):
            return msgspec.json.decode(os.pread(self._file.fileno(), *span), type=Request)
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
    if not _is_slow(load.requests):
        return load.requests
    if isinstance(schedule := load.schedule, SteadySlots | SteadyArrivals):
        count = _PADDING_A_SLOT * schedule.concurrency if schedule.concurrency else 2 * len(load.requests)
        schedule.padding = _Stock(schedule.padding, range(count), load, share)
    return _Stock(load.requests, range(len(load.requests)), load, share)
