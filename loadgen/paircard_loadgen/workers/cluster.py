"""Workers on a Ray cluster. Each actor only starts a worker process and hands on what that writes."""

import contextlib
import hashlib
import ipaddress
import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.load import Load
from paircard_loadgen.workers.process import Hired, WorkerProcess

try:
    import ray
    from ray.exceptions import RayError
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
except ImportError:
    raise InputError('--ray needs Ray. Install paircard with its extra: pip install ".[ray]".') from None

_PATIENCE_S = 120
_PINGS = 8


def _identity() -> tuple[str, str]:
    """This host's name, and a hash of the client's source."""
    source = b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))
    return socket.gethostname(), hashlib.sha256(source).hexdigest()


def _rest_of(path: str, offset: int) -> bytes:
    with open(path, "rb") as file:
        os.unlink(path)
        file.seek(offset)
        return file.read()


class _Actor:
    def __init__(self, node: str) -> None:
        self._on_node = {
            "scheduling_strategy": NodeAffinitySchedulingStrategy(node, soft=False),
            "num_cpus": 0,
        }
        self._handle = ray.remote(WorkerProcess).options(**self._on_node).remote(named=True)
        self._path: str | None = None
        self.lost = False

    def _call(self, method: str, *args: Any) -> Any:
        if not self.lost:
            try:
                return ray.get(getattr(self._handle, method).remote(*args), timeout=_PATIENCE_S)
            except RayError:
                self.lost = True
        return None

    def task(self, function: Any, *args: Any) -> Any:
        """Runs on the actor's node, whether or not the actor lives."""
        return ray.get(ray.remote(function).options(**self._on_node).remote(*args), timeout=_PATIENCE_S)

    def hired(self) -> Hired:
        """Its clock was read somewhere within the quickest round trip."""
        trips = []
        for _ in range(_PINGS):
            began, theirs, ended = perf_counter(), self._call("clock") or 0.0, perf_counter()
            trips.append(((ended - began) / 2, theirs - (began + ended) / 2))
        error, offset = min(trips)
        return Hired(self, offset, error)

    def start(self, job: bytes) -> None:
        self._path = self._call("start", job)

    def go(self, origin: float) -> None:
        self._call("go", origin)

    def read(self, offset: int) -> tuple[bytes, bool]:
        if answer := self._call("read", offset):
            return answer[0], answer[1]
        with contextlib.suppress(RayError):  # If the node went too, so did its file.
            return self.task(_rest_of, self._path, offset) if self._path else b"", False
        return b"", False

    def stop(self) -> None:
        self._call("stop")

    def discard(self) -> None:
        self._call("discard")


def _nodes() -> list[str]:
    """A node's id once for each of its CPUs, with the nodes taking turns."""
    cpus = {node["NodeID"]: int(node["Resources"].get("CPU", 0)) for node in ray.nodes() if node["Alive"]}
    return [node for turn in range(max(cpus.values())) for node in sorted(cpus) if turn < cpus[node]]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class _Crew:
    """Actors stay from one load to the next; a lost one is replaced."""

    def __init__(self) -> None:
        self._actors: dict[int, _Actor] = {}
        self._hosts: set[str] = set()

    def hire(self, load: Load, size: int) -> list[Hired]:
        for at in range(size):
            if at not in self._actors or self._actors[at].lost:
                if not (nodes := _nodes()):
                    raise MeasureError("No node of the Ray cluster has a CPU left. Add one.")
                self._actors[at] = self._checked(_Actor(nodes[at % len(nodes)]))
        if _is_loopback(load.endpoint.host) and (others := self._hosts - {socket.gethostname()}):
            raise InputError(
                f"On {min(others)}, {load.endpoint.url} would be that node itself. "
                "Give an address that every node reaches."
            )
        return [self._actors[at].hired() for at in range(size)]

    def _checked(self, actor: _Actor) -> _Actor:
        remedy = "Install this version of paircard on every node."
        try:
            host, source = actor.task(_identity)
        except RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise MeasureError(f"A Ray node cannot run a worker ({cause}). {remedy}") from None
        if source != _identity()[1]:
            raise MeasureError(f"The Ray node {host} has another version of paircard. {remedy}")
        self._hosts.add(host)
        return actor


def _require_listening(address: str) -> None:
    """Ray itself would keep trying for many minutes."""
    host, _, port = address.removeprefix("ray://").rpartition(":")
    if address != "auto":
        socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()


@contextlib.contextmanager
def cluster(
    address: str, workers: int | None
) -> Iterator[tuple[int, Callable[[Load, int], Sequence[Hired]]]]:
    """Gives the number of workers, by default one on each node, and the function that hires them."""
    try:
        _require_listening(address)
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, OverflowError, RuntimeError, ValueError) as error:
        raise MeasureError(
            f"Cannot join the Ray cluster at {address} ({error}). Give its head's HOST:PORT, or 'auto'."
        ) from None
    try:
        nodes = _nodes()
        if (size := workers or len(set(nodes)) or 1) > len(nodes):
            raise InputError(
                f"{size} workers need as many CPUs; the cluster has {len(nodes)}. Lower --workers."
            )
        yield size, _Crew().hire
    finally:
        ray.shutdown()
