"""A server that paircard started: on loopback, under a guard, with its output in a log file."""

import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from paircard_loadgen import Endpoint, MeasureError, raise_if_stopped
from paircard_servers.scrubbing import scrub_rules
from paircard_servers.variables import fill_variables

# The guard's exit status when SIGKILL has ended its server.
_KILLED = 128 + signal.SIGKILL
# importable/paircard_secret.py expects the secret in this variable.
SECRET_VARIABLE = "PAIRCARD_SERVER_SECRET"
_MIDDLEWARE_FOLDER = Path(__file__).with_name("importable")
_ports_handed_out: set[int] = set()


@dataclass(frozen=True)
class Lock:
    """How a server is made to ask every caller for a secret."""

    # The environment variables in which it expects the secret.
    variables: Sequence[str]
    # Folders for its import path, beside that of the middleware that asks.
    import_paths: Sequence[Path] = ()
    # The variables that it must not inherit, because it would take another secret from them.
    removed_variables: Sequence[str] = ()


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
        if port not in _ports_handed_out:
            _ports_handed_out.add(port)
            return port


class ServerProcess:
    """A server that starts as this is made. It runs until `stop`, or until this process ends."""

    def __init__(
        self,
        name: str,
        command: Command,
        log: Path | None,
        diagnose: Callable[[str], str | None] | None = None,
    ) -> None:
        """`diagnose` is given the log of a server that has failed, and gives the cause if it finds one.

        Without a `log`, the output is held in a nameless file until `move_log`.
        """
        port = free_port()
        self.name = name
        self.log_path = log or Path(os.devnull)
        self._diagnose = diagnose
        self.endpoint = Endpoint(f"http://127.0.0.1:{port}")
        self._locked = command.lock is not None
        self.argv = [*command.argv, "--host", "127.0.0.1", "--port", str(port)]
        filled_argv = fill_variables(self.argv)
        self._started_at = time.monotonic()
        env = {**os.environ, **command.env, "PYTHONUNBUFFERED": "1"}
        if command.lock:
            env = {name: value for name, value in env.items() if name not in command.lock.removed_variables}
            # Any user can read a process's arguments, but only its owner can read its environment.
            secret = secrets.token_hex(32)
            env |= dict.fromkeys(command.lock.variables, secret)
            import_paths = [
                env.get("PYTHONPATH"),
                *map(str, [_MIDDLEWARE_FOLDER, *command.lock.import_paths]),
            ]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, import_paths))
            self.endpoint = Endpoint(self.endpoint.url, headers={"Authorization": f"Bearer {secret}"})
        with log.open("ab") if log else tempfile.TemporaryFile("a+b") as output:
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
        # The guard ends the server when this pipe closes.
        self._guard_input = self._guard.stdin
        self._tell_guard(filled_argv, scrub_rules(env))

    def _tell_guard(self, *message: object) -> None:
        # The guard ends when its server dies, which the next look at the server reports.
        with contextlib.suppress(BrokenPipeError):
            self._guard_input.write(json.dumps(message).encode() + b"\n")

    @property
    def age_s(self) -> float:
        return time.monotonic() - self._started_at

    @property
    def is_alive(self) -> bool:
        return self._guard.poll() is None

    def move_log(self, log: Path) -> None:
        log.touch()
        self.log_path = log
        self._tell_guard("move", str(log))

    def make_log_private(self, allowed: str) -> None:
        """From now on only what matches this pattern is logged, and that is cut off when the server ends."""
        self._tell_guard("make_private", self.log_path.stat().st_size, allowed)

    def log(self, start: int = 0) -> str:
        """The text of the log from this byte on."""
        with self.log_path.open("rb") as file:
            file.seek(start)
            return file.read().decode(errors="replace")

    def pids(self) -> set[int]:
        """The ids of the server's process and of all its descendants."""
        import psutil

        try:
            return {child.pid for child in psutil.Process(self._guard.pid).children(recursive=True)}
        except psutil.Error:
            return set()

    def _holds_its_port(self) -> bool:
        """Until the server listens on its port, another user could listen there and be sent the secret."""
        import psutil

        for pid in self.pids():
            with contextlib.suppress(psutil.Error):
                for connection in psutil.Process(pid).net_connections("tcp4"):
                    is_listening = connection.status == psutil.CONN_LISTEN
                    if is_listening and connection.laddr.port == self.endpoint.port:
                        return True
        return False

    def is_ready(self, timeout_s: float) -> bool:
        """Whether the server answers yet. Raises if it has exited, or if `timeout_s` has passed."""
        raise_if_stopped()
        self.check_alive("did not start")
        with contextlib.suppress(MeasureError):
            may_ask = not self._locked or self._holds_its_port()
            if may_ask and self.endpoint.get("/health", timeout=5)[0] == 200:
                return True
        if self.age_s > timeout_s:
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
        log = self.log()
        diagnosis = self._diagnose(log) if self._diagnose else None
        if diagnosis:
            return diagnosis
        lines = log.strip().splitlines()
        return f'its log ends with "{lines[-1].strip()[:400]}".' if lines else "its log is empty."

    def begin_stop(self) -> None:
        """Tells the server to end, and does not wait for it."""
        self._guard_input.close()

    def stop(self) -> None:
        """Returns once every process of the server is gone."""
        self.begin_stop()
        self._guard.wait()
