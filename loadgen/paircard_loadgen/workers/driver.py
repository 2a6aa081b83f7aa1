"""The process that is Ray's driver. Each actor only starts a worker process and hands on what that writes."""

import contextlib
import hashlib
import ipaddress
import logging
import os
import socket
import sys
from multiprocessing.connection import Connection
from pathlib import Path
from time import perf_counter
from typing import Any

import ray
from ray.exceptions import RayError, RayTaskError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.workers.process import WorkerProcess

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
        strategy = NodeAffinitySchedulingStrategy(node, soft=False)
        self._on_node = {"scheduling_strategy": strategy, "num_cpus": 0}
        self._handle = ray.remote(WorkerProcess).options(**self._on_node).remote(named=True)
        self._path: str | None = None
        # Why it was lost, once it is.
        self.loss: str | None = None

    def _call(self, method: str, *args: Any) -> Any:
        if not self.loss:
            try:
                return ray.get(getattr(self._handle, method).remote(*args), timeout=_PATIENCE_S)
            except RayTaskError as error:
                self.loss = f"its Ray actor failed: {_last_line(error)}"
            except RayError:
                self.loss = "its Ray actor or node died, or stopped answering"
        return None

    def task(self, function: Any, *args: Any) -> Any:
        """Runs a function on the actor's node, whether or not the actor lives."""
        return ray.get(ray.remote(function).options(**self._on_node).remote(*args), timeout=_PATIENCE_S)

    def clock(self) -> tuple[float, float]:
        """The offset of the actor's clock from this one, and its error: half the quickest round trip."""
        trips = []
        for _ in range(_PINGS):
            began = perf_counter()
            remote_time = self._call("clock") or 0.0
            ended = perf_counter()
            trips.append(((ended - began) / 2, remote_time - (began + ended) / 2))
        error, offset = min(trips)
        return offset, error

    def start(self, job: bytes) -> None:
        self._path = self._call("start", job)

    def go(self, origin: float) -> None:
        self._call("go", origin)

    def read(self, offset: int) -> tuple[bytes, bool]:
        if answer := self._call("read", offset):
            return answer[0], answer[1]
        if self._path:
            with contextlib.suppress(RayError):  # If the node went too, so did its file.
                return self.task(_rest_of, self._path, offset), False
        return b"", False

    def fate(self) -> str | None:
        return self._call("fate") or self.loss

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


class _ActorPool:
    """Actors stay from one load to the next; a lost one is replaced."""

    def __init__(self) -> None:
        self._actors: dict[int, _Actor] = {}
        self._hosts: set[str] = set()

    def join(self, address: str) -> tuple[str, list[str]]:
        """Gives the address of the head, and `_nodes`."""
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
        head = ray.get_runtime_context().gcs_address if address == "auto" else address
        return head, _nodes()

    def tell(self, number: int, method: str, *args: Any) -> Any:
        return getattr(self._actors[number], method)(*args)

    def dismiss(self) -> None:
        """No worker and no file of one stays behind, however the run ended."""
        for actor in self._actors.values():
            actor.stop()
            actor.discard()

    def hire(self, host: str, url: str, size: int) -> list[tuple[float, float]]:
        """Makes sure of `size` live actors for a load on the server at `url`, and gives each one's clock."""
        for number in range(size):
            if number not in self._actors or self._actors[number].loss:
                nodes = _nodes()
                if not nodes:
                    raise MeasureError("No node of the Ray cluster has a CPU left. Add one.")
                actor = _Actor(nodes[number % len(nodes)])
                self._check_node(actor)
                self._actors[number] = actor
        other_hosts = self._hosts - {socket.gethostname()}
        if _is_loopback(host) and other_hosts:
            raise InputError(
                f"On {min(other_hosts)}, {url} would be that node itself. "
                "Give an address that every node reaches."
            )
        return [self._actors[number].clock() for number in range(size)]

    def _check_node(self, actor: _Actor) -> None:
        remedy = "Install this version of paircard on every node."
        try:
            host, source = actor.task(_identity)
        except RayError as error:
            raise MeasureError(f"A Ray node cannot run a worker ({_last_line(error)}). {remedy}") from None
        if source != _identity()[1]:
            raise MeasureError(f"The Ray node {host} has another version of paircard. {remedy}")
        self._hosts.add(host)


def main() -> None:
    """Answers each call of a method of the actor pool, until the caller closes the pipe or is killed."""
    pipe = Connection(int(sys.argv[1]))
    pool = _ActorPool()
    try:
        with contextlib.suppress(EOFError, OSError):
            while True:
                method, args = pipe.recv()
                pipe.send(_answer(pool, method, args))
    finally:
        pool.dismiss()
        ray.shutdown()


def _answer(pool: _ActorPool, method: str, args: tuple[Any, ...]) -> Any:
    try:
        return getattr(pool, method)(*args)
    except (InputError, MeasureError) as error:
        return error
    except Exception as error:  # Ray raises many kinds, and the caller has not imported it.
        return MeasureError(f"Ray failed: {_last_line(error)}")


def _last_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[-1]
