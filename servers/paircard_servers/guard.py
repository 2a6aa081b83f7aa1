"""A script that runs one server and ends its whole process tree once its own standard input closes.

The pipe also closes when paircard is killed outright, so one mechanism serves every way of stopping.
Each line of input is JSON. The first has the command, and the ScrubRules for the server's output.
Each further one names a method of _Log, and has its arguments.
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
# How long the processes get to end after SIGTERM, and then after SIGKILL.
_GRACE_S = 5.0
_KILL_WAIT_S = 60.0
_MATCHES_NOTHING = "(?!)"


class _Log:
    """The server's output, on its way to this script's standard output."""

    def __init__(self, rules: tuple[str, list[str], list[tuple[str, str]]]) -> None:
        rule_file, self._known_secrets, self._path_rules = rules
        # Only that file is loaded, which is quicker than importing its package.
        self._replace_secrets = runpy.run_path(rule_file)["replace_secrets"]
        self._lock = threading.Lock()
        # A private log is cut back to this size at the end. Until then it gets only what the pattern matches.
        self._public_bytes: int | None = None
        self._allowed_pattern: str | None = None

    def copy(self, source: IO[bytes]) -> None:
        for raw_line in source:
            line = self._replace_secrets(raw_line.decode(errors="replace"), known=self._known_secrets)
            for pattern, replacement in self._path_rules:
                line = re.sub(pattern, replacement, line)
            # A full disk must not leave the server blocked on its pipe.
            with self._lock, contextlib.suppress(OSError):
                if self._allowed_pattern is not None:
                    line = "".join(f"{match[0]}\n" for match in re.finditer(self._allowed_pattern, line))
                os.write(1, line.encode())

    def move(self, path: str) -> None:
        """The log so far goes to that file, and so does all that follows."""
        with self._lock, contextlib.suppress(OSError), open(path, "ab") as file:
            file.write(os.pread(1, os.fstat(1).st_size, 0))
            file.flush()
            os.dup2(file.fileno(), 1)
            os.dup2(file.fileno(), 2)

    def make_private(self, public_bytes: int, allowed_pattern: str) -> None:
        """It takes the log's size so far, and the pattern of what may still be added."""
        with self._lock:
            self._public_bytes = public_bytes
            self._allowed_pattern = allowed_pattern
            os.ftruncate(1, public_bytes)

    def cut_if_private(self) -> None:
        with self._lock:
            if self._public_bytes is not None:
                self._allowed_pattern = _MATCHES_NOTHING
                os.ftruncate(1, self._public_bytes)


def _follow_input(log: _Log, stop: threading.Event) -> None:
    try:
        for line in sys.stdin:
            method, *arguments = json.loads(line)
            getattr(log, method)(*arguments)
    finally:
        stop.set()


def _end_tree(server: subprocess.Popen[bytes]) -> None:
    """Ends every descendant of this process, also those that appear while it waits."""
    tree: set[psutil.Process] = set()

    def signal_and_wait(send: Callable[[psutil.Process], None], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        signalled: set[psutil.Process] = set()
        while time.monotonic() < deadline:
            tree.update(psutil.Process().children(recursive=True))
            if not tree:
                return
            for process in tree - signalled:
                with contextlib.suppress(psutil.Error):
                    send(process)
            signalled |= tree
            ended, _ = psutil.wait_procs(tree, timeout=0.1)
            tree.difference_update(ended)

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
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: stop.set())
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
    copier.join(timeout=2)
    # As in a shell, a server that signal N has ended gives the status 128 + N.
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    os._exit(_main())
