"""A script that runs one server and ends its whole process tree once its own standard input closes.

The pipe also closes when paircard is killed outright, so one mechanism serves every way of stopping.
Each line of input is JSON. The first has the command, and the ScrubRules for the server's output.
A second one makes the log private: it has the log's size so far, and the pattern of what may still be added.
"""

import contextlib
import ctypes
import json
import os
import re
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import IO

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_GRACE_S = 5.0
_KILL_WAIT_S = 60.0
# A pattern that never matches.
_NOTHING = "(?!)"


class _Log:
    """The server's output, on its way to this script's standard output."""

    def __init__(self, rules: tuple[str, list[str], list[tuple[str, str]]]) -> None:
        rule_file, self._known_secrets, self._paths = rules
        self._replace_secrets = runpy.run_path(rule_file)["replace_secrets"]
        self._lock = threading.Lock()
        # Once the log is private: the size to cut it back to, and all that may be written until then.
        self._public_bytes: int | None = None
        self._allowed: str | None = None

    def copy(self, source: IO[bytes]) -> None:
        for raw in source:
            line = self._replace_secrets(raw.decode(errors="replace"), known=self._known_secrets)
            for pattern, replacement in self._paths:
                line = re.sub(pattern, replacement, line)
            # A full disk must not leave the server blocked on its pipe.
            with self._lock, contextlib.suppress(OSError):
                if self._allowed is not None:
                    line = "".join(f"{found[0]}\n" for found in re.finditer(self._allowed, line))
                os.write(1, line.encode())

    def make_private(self, public_bytes: int, allowed: str) -> None:
        with self._lock:
            self._public_bytes = public_bytes
            self._allowed = allowed
            os.ftruncate(1, public_bytes)

    def cut_if_private(self) -> None:
        with self._lock:
            if self._public_bytes is not None:
                self._allowed = _NOTHING
                os.ftruncate(1, self._public_bytes)


def _follow_input(log: _Log, stop: threading.Event) -> None:
    try:
        for line in sys.stdin:
            log.make_private(*json.loads(line))
    finally:
        stop.set()


def _end_tree(server: subprocess.Popen[bytes]) -> None:
    tree: set[psutil.Process] = set()

    def signal_and_wait(send: Callable[[psutil.Process], None], seconds: float) -> None:
        deadline, told = time.monotonic() + seconds, set[psutil.Process]()
        while time.monotonic() < deadline:
            tree.update(psutil.Process().children(recursive=True))
            if not tree:
                return
            for process in tree - told:
                with contextlib.suppress(psutil.Error):
                    send(process)
            told |= tree
            tree.difference_update(psutil.wait_procs(tree, timeout=0.1)[0])

    signal_and_wait(psutil.Process.terminate, _GRACE_S)
    signal_and_wait(psutil.Process.kill, _KILL_WAIT_S)
    if sys.platform != "linux":  # Without a subreaper, orphans are found by their group alone.
        with contextlib.suppress(OSError):
            os.killpg(server.pid, signal.SIGKILL)


def _main() -> int:
    command, rules = json.loads(sys.stdin.readline())
    log = _Log(rules)
    if sys.platform == "linux":  # Orphans become our children, wherever they moved their session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    )
    copier = threading.Thread(target=log.copy, args=(server.stdout,), daemon=True)
    copier.start()
    threading.Thread(target=_follow_input, args=(log, stop), daemon=True).start()
    while server.poll() is None and not stop.wait(0.1):
        pass
    status = server.returncode or 0
    log.cut_if_private()
    _end_tree(server)
    copier.join(2)
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    os._exit(_main())
