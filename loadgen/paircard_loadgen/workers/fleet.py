"""Spreading a load over workers, with one start and one merged stream of records."""

import contextlib
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from time import perf_counter

import msgspec
from msgspec.structs import replace

from paircard_loadgen.cipher import decrypt
from paircard_loadgen.errors import MeasureError
from paircard_loadgen.load import Load, Sink, Timing, reserve_files
from paircard_loadgen.playing.player import play
from paircard_loadgen.record import Record
from paircard_loadgen.request import Request
from paircard_loadgen.schedule import WorkerShare
from paircard_loadgen.signals import on_stop_signal, raise_if_stopped
from paircard_loadgen.workers import process as worker
from paircard_loadgen.workers.process import Hired, Worker

_POLL_S = 0.05
# The load starts this much later, and this much for each worker, so that every one hears of it in time.
_LEAD_S = 0.02
_LEAD_PER_WORKER_S = 0.005


@dataclass(frozen=True)
class Fleet:
    size: int = 1
    # This gives that many workers for a load. With None they are local processes, or just this one.
    hire: Callable[[Load, int], Sequence[Hired]] | None = None

    def reserve(self, concurrency: int | None) -> None:
        """Refuses now what would fail in the middle of a run."""
        if self.hire is None and concurrency:
            reserve_files(WorkerShare(worker=0, workers=self.size).slots(concurrency))

    def play(self, load: Load, sink: Sink) -> Timing:
        """Under a rate, the timing also tells whether the server fell behind, by all workers' replies."""
        rate = load.schedule.rate
        if not rate:
            return self._play(load, sink)
        from paircard_loadgen.backlog import Backlog  # It imports NumPy, which would slow every start.

        # What waits for the user's own ceiling on the rate is no queue of the server's.
        offered = min(rate, load.max_rate or rate)
        backlog = Backlog(offered, from_due=load.schedule.concurrency is not None and offered == rate)

        def on_record(record: Record) -> None:
            backlog.hear(record)
            sink.record(record)

        timing = self._play(load, Sink(on_record, sink.request))
        if timing.overloaded or timing.lost_workers:
            return timing
        return replace(timing, overloaded=backlog.kept_growing())

    def _play(self, load: Load, sink: Sink) -> Timing:
        size = max(1, min(self.size, load.schedule.concurrency or self.size, len(load.requests)))
        if self.hire is None and size == 1:
            return play(load, sink)
        hired = self.hire(load, size) if self.hire else [Hired(worker.WorkerProcess()) for _ in range(size)]
        feeds = [_Feed(member.worker, sink, load.file_key) for member in hired]
        # A signal is only noted, so that it cannot fall between reading a record and saving it.
        with on_stop_signal(lambda: None), contextlib.ExitStack() as stack:
            for number, feed in enumerate(feeds):
                try:
                    feed.worker.start(pickle.dumps((load, WorkerShare(number, size))))
                except OSError as error:
                    raise MeasureError(
                        f"A worker could not start: {error.strerror}. Check the memory, and TMPDIR."
                    ) from None
                stack.enter_context(feed.drained())
            _follow(feeds, until=lambda feed: feed.ready, poll_s=_POLL_S / 10)
            if lost := [feed for feed in feeds if not feed.ready]:
                raise MeasureError(
                    f"A worker was lost before the load began: {lost[0].fate}. "
                    "Check its machine's memory, disk and logs."
                )
            origin = perf_counter() + _LEAD_S + _LEAD_PER_WORKER_S * size
            for member in hired:
                member.worker.go(origin + member.offset_s)

            def is_spoilt() -> bool:
                return load.stops_at_loss and any(feed.fate for feed in feeds)

            _follow(feeds, until=lambda feed: feed.in_tail or is_spoilt(), poll_s=_POLL_S)
            for feed in feeds:
                if feed.open and feed.in_tail:
                    feed.worker.go(0.0)  # The second word cuts the tail.
            _follow(feeds, until=lambda _: is_spoilt(), poll_s=_POLL_S)
        clock_errors_s = [member.error_s for member in hired if member.error_s is not None]
        return _merged(feeds, clock_error_ms=round(max(clock_errors_s) * 1e3, 3) if clock_errors_s else None)


class _Feed:
    """One worker's lines, each passed on once."""

    def __init__(self, source: Worker, sink: Sink, key: bytes | None) -> None:
        self.worker = source
        self._sink = sink
        self._key = key
        # What became of the worker, if it was lost.
        self.fate: str | None = None
        self._dismissed = False
        self.ready = False
        self.in_tail = False
        # Whether more lines may follow.
        self.open = True
        self.end_s = 0.0
        self.timing: Timing | None = None
        self._offset = 0
        self._partial_line = b""

    def pull(self) -> None:
        data, self.open = self.worker.read(self._offset)
        self._offset += len(data)
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            match line[:1]:
                case worker.RECORD:
                    record = msgspec.json.decode(decrypt(line[1:], self._key), type=Record)
                    self.end_s = max(self.end_s, record.ended_s)
                    self._sink.record(record)
                case worker.REQUEST:
                    self._sink.request(msgspec.json.decode(decrypt(line[1:], self._key), type=Request))
                case worker.READY:
                    self.ready = True
                case worker.IN_TAIL:
                    self.in_tail = True
                case worker.TIMING:
                    self.timing = msgspec.json.decode(line[1:], type=Timing)
                case worker.REFUSED:
                    raise MeasureError(msgspec.json.decode(line[1:]))
        if not (self.open or self.timing or self._dismissed):
            self.fate = self.worker.fate()

    @contextlib.contextmanager
    def drained(self) -> Iterator[None]:
        """However the block ends, the worker is gone and what it had finished is passed on."""
        try:
            yield
        finally:
            try:
                self._dismissed = True
                self.worker.stop()
                while self.open:
                    self.pull()
            finally:
                self.worker.discard()


def _follow(feeds: Sequence[_Feed], until: Callable[[_Feed], bool], poll_s: float) -> None:
    """Passes on each worker's lines until it has ended, or `until` holds for it."""
    while waiting := [feed for feed in feeds if feed.open and not until(feed)]:
        time.sleep(poll_s)
        raise_if_stopped()
        for feed in waiting:
            feed.pull()


def _merged(feeds: Sequence[_Feed], clock_error_ms: float | None) -> Timing:
    timings = [feed.timing for feed in feeds if feed.timing]
    fates = [feed.fate for feed in feeds if feed.fate]
    efforts = ("cpu_s", "lag_mean_ms", "lag_max_ms", "late_mean_ms", "late_max_ms")
    return Timing(
        wall_s=max(feed.end_s for feed in feeds),
        **{name: max((getattr(timing, name) for timing in timings), default=0.0) for name in efforts},
        kernel_timestamps=all(timing.kernel_timestamps for timing in timings if timing.wall_s),
        workers=len(feeds),
        lost_workers=len(fates),
        worker_fate=fates[0] if fates else None,
        clock_error_ms=clock_error_ms,
        overloaded=any(timing.overloaded for timing in timings),
        # "python" sorts last, so the slower reader is named if any worker had it.
        reader=max((timing.reader for timing in timings if timing.reader), default=None),
    )


@contextlib.contextmanager
def fleet(workers: int | None, ray_address: str | None) -> Iterator[Fleet]:
    if ray_address is None:
        yield Fleet(workers or 1)
        return
    from paircard_loadgen.workers.cluster import cluster

    with cluster(ray_address, workers) as (size, hire):
        yield Fleet(size, hire)
