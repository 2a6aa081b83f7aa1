"""Servers that begin to start while their engine is still being asked about the plan.

Their commands are a guess until it has answered. A server is kept only if the guess was right.
"""

from collections.abc import Mapping
from pathlib import Path

from paircard_servers import Command, ServerProcess
from paircard_servers.engines import LaunchableEngine


class HeadStart:
    def __init__(self) -> None:
        self._started: dict[str, tuple[Command, ServerProcess]] = {}

    @property
    def has_servers(self) -> bool:
        return bool(self._started)

    def start(self, commands: Mapping[str, tuple[LaunchableEngine, Command]]) -> None:
        """Nothing is written to any folder yet."""
        for name, (engine, command) in commands.items():
            self._started[name] = command, ServerProcess(name, command, None, engine.cause_of_death)

    def take(self, name: str, command: Command, log: Path) -> ServerProcess | None:
        """That arm's server, if it has this very command and is still alive."""
        if name not in self._started:
            return None
        guessed, process = self._started.pop(name)
        if guessed != command or not process.is_alive:
            process.stop()
            return None
        process.move_log(log)
        return process

    def stop(self) -> None:
        """Ends the servers that were not taken."""
        for _, process in self._started.values():
            process.begin_stop()
        while self._started:
            _, (_, process) = self._started.popitem()
            process.stop()
