"""A server that paircard started: on loopback, under a guard, with its output in a log file."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paircard_loadgen import Endpoint, MeasureError, raise_if_stopped
from paircard_servers.scrubbing import scrub_rules
from paircard_servers.variables import fill_variables

_KILLED = 128 + 9
_handed_out: set[int] = set()


@dataclass(frozen=True)
class Lock:
    """How a server is made to ask every caller for a secret."""

    # The environment variables in which it expects the secret.
    variables: Sequence[str]
    # A folder for its import path, with the code that asks.
    import_path: Path


@dataclass(frozen=True)
class Command:
    """A server's command line, less its address, and what it adds to the environment."""

    argv: Sequence[str]
    env: Mapping[str, str] = field(default_factory=dict)
    lock: Lock | None = None


def free_port() -> int:
    """A port that is free now and was not given to a server that has yet to bind it."""
    while True:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port: int = probe.getsockname()[1]
        if port not in _handed_out:
            _handed_out.add(port)
            return port


class ServerProcess:
    def __init__(
        self, name: str, command: Command, log: Path, diagnose: Callable[[str], str | None] | None = None
    ) -> None:
        """`diagnose` finds the cause of a death in the log."""
        port = free_port()
        self.name, self.log_path, self._diagnose = name, log, diagnose
        self.endpoint = Endpoint(f"http://127.0.0.1:{port}")
        self._locked = command.lock is not None
        self.argv = [*command.argv, "--host", "127.0.0.1", "--port", str(port)]
        filled = fill_variables(self.argv)
        self._began = time.monotonic()
        env = {**os.environ, **command.env, "PYTHONUNBUFFERED": "1"}
        env.pop("VLLM_API_KEY", None)
        if command.lock:
            # Any user can read a process's arguments, but only its owner can read its environment.
            secret = secrets.token_hex(32)
            env |= dict.fromkeys(command.lock.variables, secret)
            import_paths = [env.get("PYTHONPATH"), str(command.lock.import_path)]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
            self.endpoint = Endpoint(self.endpoint.url, headers={"Authorization": f"Bearer {secret}"})
        with log.open("ab") as output:
            self._guard = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("guard.py")],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=env,
                start_new_session=True,
            )
        assert self._guard.stdin is not None
        self._lifeline = self._guard.stdin
        self._tell_guard(filled, scrub_rules(env))

    def _tell_guard(self, *message: object) -> None:
        # The guard ends when its server dies, which the next look at the server reports.
        with contextlib.suppress(BrokenPipeError):
            self._lifeline.write(json.dumps(message).encode() + b"\n")

    def make_log_private(self, allowed: str) -> None:
        """From now on only what matches this pattern is logged, and that is cut off when the server ends."""
        self._tell_guard(self.log_path.stat().st_size, allowed)

    def log(self, start: int = 0) -> str:
        with self.log_path.open("rb") as file:
            file.seek(start)
            return file.read().decode(errors="replace")

    def pids(self) -> set[int]:
        import psutil

        try:
            return {child.pid for child in psutil.Process(self._guard.pid).children(recursive=True)}
        except psutil.Error:
            return set()

    def _holds_its_port(self) -> bool:
        """Until it does, another user could listen there and be sent the secret."""
        import psutil

        for pid in self.pids():
            with contextlib.suppress(psutil.Error):
                for connection in psutil.Process(pid).net_connections("tcp4"):
                    if (
                        connection.status == psutil.CONN_LISTEN
                        and connection.laddr.port == self.endpoint.port
                    ):
                        return True
        return False

    def is_ready(self, timeout_s: float) -> bool:
        """Whether it answers yet. Raises once it never will."""
        raise_if_stopped()
        self.check_alive("did not start")
        with contextlib.suppress(MeasureError):
            may_ask = not self._locked or self._holds_its_port()
            if may_ask and self.endpoint.get("/health", timeout=5)[0] == 200:
                return True
        if time.monotonic() - self._began > timeout_s:
            raise MeasureError(
                f"The {self.name} server was not ready after {timeout_s:g} s; "
                f"{self._cause()} If it was still working, raise "
                f"engine.startup_timeout. Full log: {self.log_path}"
            )
        return False

    def check_alive(self, event: str, patience_s: float = 0) -> None:
        """Raise with the cause if the server has exited, or does so within `patience_s`."""
        try:
            status = self._guard.wait(patience_s)
        except subprocess.TimeoutExpired:
            return
        cause = self._cause()
        if status == _KILLED:
            cause = f"it was killed, as happens when the host runs out of memory; {cause}"
        raise MeasureError(
            f"The {self.name} server {event} (exit status {status}): {cause} Full log: {self.log_path}"
        )

    def _cause(self) -> str:
        lines = (log := self.log()).strip().splitlines()
        last_words = f'its log ends with "{lines[-1].strip()[:400]}".' if lines else "its log is empty."
        return (self._diagnose and self._diagnose(log)) or last_words

    def begin_stop(self) -> None:
        self._lifeline.close()

    def stop(self) -> None:
        """Returns once every process of the server is gone."""
        self.begin_stop()
        self._guard.wait()
