"""Workers on a Ray cluster, reached through a separate process that is Ray's driver.

Ray ends its driver with exit code 1, and no exception, when it loses the cluster. So the driver runs apart.
"""

import contextlib
import importlib.util
import math
import socket
import subprocess
from collections.abc import Callable, Iterator, Sequence
from multiprocessing import Pipe
from time import monotonic
from typing import Any

from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.load import Load
from paircard_loadgen.spawn import own_module
from paircard_loadgen.workers.process import Hired

# The head is checked this often, and is lost when it misses this many checks in a row.
_CHECK_S = 1.0
_MOST_MISSES = 2
# After that, or when the run ends, the driver has this long to stop the workers.
_PATIENCE_S = 8.0


def _require_listener(address: str) -> None:
    """Raises if nothing listens there. Ray itself would keep trying for minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()


class _Driver:
    """The handle of the process in driver.py."""

    def __init__(self) -> None:
        self._pipe, driver_end = Pipe()
        with driver_end:
            self._process = subprocess.Popen(
                own_module("paircard_loadgen.workers.driver", str(driver_end.fileno())),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[driver_end.fileno()],
                start_new_session=True,
            )
        self.head: str | None = None
        self._checked_at = monotonic()
        self._misses = 0
        # Why the cluster is lost, once it is.
        self.loss: str | None = None
        # After a loss, the driver is waited for until this time.
        self._deadline = math.inf

    def call(self, method: str, *args: Any) -> Any:
        """Calls a method of the driver's actor pool. Gives None once the driver is gone."""
        try:
            self._pipe.send((method, args))
            self._watch_head()
            while not self._pipe.poll(_CHECK_S):
                self._watch_head()
            answer = self._pipe.recv()
        except (OSError, EOFError):
            self.loss = self.loss or "Ray ended its driver, as it does when the head or this node fails"
            return None
        if isinstance(answer, InputError | MeasureError) and not self.loss:
            raise answer
        return None if isinstance(answer, Exception) else answer

    def _watch_head(self) -> None:
        if monotonic() > self._deadline:
            self._process.kill()
        if self.loss or not self.head or monotonic() - self._checked_at < _CHECK_S:
            return
        try:
            _require_listener(self.head)
            self._misses = 0
        except OSError:
            self._misses += 1
        self._checked_at = monotonic()
        if self._misses == _MOST_MISSES:
            self.loss = f"its head at {self.head} stopped answering"
            self._deadline = monotonic() + _PATIENCE_S

    def require_cluster(self) -> None:
        if self.loss:
            raise MeasureError(f"The Ray cluster was lost: {self.loss}. See its logs, and start it again.")

    def hire(self, load: Load, size: int) -> list[Hired]:
        clocks = self.call("hire", load.endpoint.host, load.endpoint.url, size)
        self.require_cluster()
        return [Hired(_RemoteWorker(self, number), *clock) for number, clock in enumerate(clocks)]

    def close(self) -> None:
        self._pipe.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(0 if self.loss else _PATIENCE_S)
        self._process.kill()
        self._process.wait()


class _RemoteWorker:
    def __init__(self, driver: _Driver, number: int) -> None:
        self._driver = driver
        self._number = number
        self._stopped = False

    def _call(self, method: str, *args: Any) -> Any:
        return self._driver.call("tell", self._number, method, *args)

    def start(self, job: bytes) -> None:
        self._call("start", job)

    def go(self, origin: float) -> None:
        self._call("go", origin)

    def read(self, offset: int) -> tuple[bytes, bool]:
        answer = self._call("read", offset)
        if not self._stopped:  # What a stopped worker had finished is still fetched, if that can be done.
            self._driver.require_cluster()
        return answer or (b"", False)

    def fate(self) -> str:
        return self._call("fate") or "its Ray node was lost"

    def stop(self) -> None:
        self._stopped = True
        self._call("stop")

    def discard(self) -> None:
        self._call("discard")


@contextlib.contextmanager
def cluster(
    address: str, workers: int | None
) -> Iterator[tuple[int, Callable[[Load, int], Sequence[Hired]]]]:
    """Gives the number of workers, by default one on each node, and the function that hires them."""
    if importlib.util.find_spec("ray") is None:
        raise InputError('--ray needs Ray. Install paircard with its extra: pip install ".[ray]".')
    with contextlib.closing(_Driver()) as driver:
        try:
            if address != "auto":
                _require_listener(address)
            joined = driver.call("join", address)
            driver.require_cluster()
        except (OSError, OverflowError, ValueError, MeasureError) as error:
            raise MeasureError(
                f"Cannot join the Ray cluster at {address} ({error}). Give its head's HOST:PORT, or 'auto'."
            ) from None
        driver.head, nodes = joined
        size = workers or len(set(nodes)) or 1
        if size > len(nodes):
            raise InputError(
                f"{size} workers need as many CPUs; the cluster has {len(nodes)}. Lower --workers."
            )
        yield size, driver.hire
