"""How hard the client worked in a cell, and whether that spoils the cell's figures."""

from collections.abc import Sequence
from statistics import fmean

import msgspec

from paircard.evidence import CountedLoad
from paircard.figures.measures import latency_of
from paircard_loadgen import Reader, Record, Timing

# A client this busy cannot take more; and delays above these shares of a latency move it visibly. The
# floors, in ms, keep a scheduler's ordinary jitter from flagging very short requests.
_MAX_CPU = 0.9
_MEAN_LAG = (0.02, 2.0)
_MAX_LAG = (0.25, 150.0)
_MEAN_LATE = (0.05, 5.0)


class ClientLoad(msgspec.Struct, frozen=True):
    cpu_share: float
    lag_mean_ms: float
    lag_max_ms: float
    bound: bool
    late_mean_ms: float | None
    late_max_ms: float | None
    kernel_timestamps: bool | None
    workers: int
    lost_workers: int
    clock_error_ms: float | None
    # "python" if any load or worker read without the compiled reader.
    reader: Reader | None

    @property
    def kept_up(self) -> bool:
        """Whether the load tells of the server, and not of the client."""
        return not (self.bound or self.lost_workers)


def client_load(timings: Sequence[Timing], records: Sequence[Record]) -> ClientLoad | None:
    wall = sum(timing.wall_s for timing in timings)
    if wall <= 0:
        return None
    cpu = sum(timing.cpu_s for timing in timings) / wall
    mean_lag = sum(timing.lag_mean_ms * timing.wall_s for timing in timings) / wall
    max_lag = max(timing.lag_max_ms for timing in timings)
    late_means = [timing.late_mean_ms for timing in timings if timing.late_mean_ms is not None]
    mean_late = fmean(late_means) if late_means else None
    latency = latency_of(records).mean
    delays = ((mean_lag, _MEAN_LAG), (max_lag, _MAX_LAG), (mean_late or 0, _MEAN_LATE))
    bound = latency is not None and (
        cpu > _MAX_CPU or any(delay > max(share * latency, floor) for delay, (share, floor) in delays)
    )
    return ClientLoad(
        cpu_share=cpu,
        lag_mean_ms=mean_lag,
        lag_max_ms=max_lag,
        bound=bound,
        late_mean_ms=mean_late,
        late_max_ms=max(timing.late_max_ms or 0 for timing in timings) if late_means else None,
        kernel_timestamps=all(timing.kernel_timestamps for timing in timings) if late_means else None,
        workers=max(timing.workers for timing in timings),
        lost_workers=sum(timing.lost_workers for timing in timings),
        clock_error_ms=max(filter(None, (timing.clock_error_ms for timing in timings)), default=None),
        reader=max((timing.reader for timing in timings if timing.reader), default=None),
    )


def client_was_bound(load: CountedLoad) -> bool:
    effort = client_load([load.played.timing], load.records) if load.played else None
    return effort is not None and effort.bound
