"""A load: which requests go where, on what schedule; and how the client fared while it sent them."""

import resource
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from paircard_loadgen.errors import InputError
from paircard_loadgen.record import Record
from paircard_loadgen.request import Request, Requests
from paircard_loadgen.schedule import Schedule, Slots
from paircard_loadgen.settings import Settings
from paircard_loadgen.wire.endpoint import Endpoint
from paircard_loadgen.wire.intake import Reader

DEFAULT_TIMEOUT_S = 600.0
_SPARE_FILES = 64
# One client address has no more ports than this towards one server.
_MOST_FILES = 65536


class Timing(msgspec.Struct, frozen=True):
    """How long a load took, and how hard the client worked. Of several workers, the busiest counts."""

    wall_s: float
    cpu_s: float
    lag_mean_ms: float
    lag_max_ms: float
    # The delay from when a request was due and had its slot, to when the client turned to it.
    late_mean_ms: float | None = None
    late_max_ms: float | None = None
    kernel_timestamps: bool | None = None
    workers: int = 1
    lost_workers: int = 0
    # How far the workers' starts may lie from the common one, where they have clocks of their own.
    clock_error_ms: float | None = None
    # The server's queue kept growing under a rate. If a lead-in showed that, no request was judged.
    overloaded: bool = False
    reader: Reader | None = None
    # What became of the first worker that was lost.
    worker_fate: str | None = None


@dataclass(frozen=True)
class Sink:
    """Both callbacks run in the timed loop, so keep them short. A request comes just before it is sent."""

    record: Callable[[Record], None]
    request: Callable[[Request], None] = lambda _: None


@dataclass(frozen=True)
class Load:
    endpoint: Endpoint
    settings: Settings
    requests: Requests
    schedule: Schedule = field(default_factory=Slots)
    timeout_s: float = DEFAULT_TIMEOUT_S
    # Nothing is sent after this long, and never more than `max_rate` requests in a second.
    duration_s: float | None = None
    max_rate: float | None = None
    # Whether it ends early when the server or a worker is gone, for a caller that will not play it again.
    stops_at_loss: bool = False
    # A private load's temporary files are encrypted with this. It is never saved.
    file_key: bytes | None = field(default=None, repr=False)


def reserve_files(concurrency: int | None) -> int:
    """Raises the open-file limit, or refuses: running out mid-load would look like a server's fault.

    Gives the number of connections that may be open. With no concurrency, that is as many as can be had.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    most = _MOST_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_FILES)
    needed = most if concurrency is None else concurrency + _SPARE_FILES
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError, OverflowError):
            if concurrency is not None:
                raise InputError(
                    f"Concurrency {concurrency} needs {needed} open files, but the limit is {hard}. Lower "
                    "the concurrency, use more workers, or raise the hard limit (ulimit -Hn)."
                ) from None
            needed = soft
    return max(1, needed - _SPARE_FILES)
