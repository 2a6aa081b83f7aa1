"""Starting the servers that paircard brings with it: the simulator and the metronome."""

import contextlib
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from paircard_loadgen import own_module
from paircard_servers.process import Command, ServerProcess
from paircard_servers.simulated.metronome import Pace, Truth

_START_S = 60


@contextlib.contextmanager
def own_servers(modules: Mapping[str, Sequence[str]]) -> Iterator[dict[str, ServerProcess]]:
    """Runs a server for each name, from a module and its arguments."""
    with tempfile.TemporaryDirectory() as logs, contextlib.ExitStack() as stack:
        servers = {}
        for name, arguments in modules.items():
            servers[name] = ServerProcess(name, Command(own_module(*arguments)), Path(logs, f"{name}.log"))
            stack.callback(servers[name].stop)
        while not all(server.is_ready(_START_S) for server in servers.values()):
            time.sleep(0.05)
        yield servers


@dataclass(frozen=True)
class Metronome:
    process: ServerProcess

    def set(self, pace: Pace) -> None:
        self.process.endpoint.post("/pace", pace)

    def truth(self) -> Truth:
        return msgspec.json.decode(self.process.endpoint.get("/truth")[1], type=Truth)


@contextlib.contextmanager
def metronome(*flags: str) -> Iterator[Metronome]:
    with own_servers({"metronome": ["paircard_servers.simulated.metronome", *flags]}) as servers:
        yield Metronome(servers["metronome"])
