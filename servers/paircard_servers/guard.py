"""A script that runs one server and ends its whole process tree once its own standard input closes.

The pipe also closes when paircard is killed outright, so one mechanism serves every way of stopping.
The first line of input is JSON: the command, and the patterns to replace in the server's output.
"""

import contextlib
import ctypes
import json
import os
import re
import select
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


def _copy_log(source: IO[bytes], rules: list[tuple[str, str]]) -> None:
    for raw in source:
        line = raw.decode(errors="replace")
        for pattern, replacement in rules:
            line = re.sub(pattern, replacement, line)
        with contextlib.suppress(OSError):  # A full disk must not leave the server blocked on its pipe.
            os.write(1, line.encode())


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
    if sys.platform == "linux":  # Orphans become our children, wherever they moved their session.
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    server = subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, process_group=0
    )
    copier = threading.Thread(target=_copy_log, args=(server.stdout, rules), daemon=True)
    copier.start()
    while server.poll() is None and not stop.is_set() and not select.select([0], [], [], 0.1)[0]:
        pass
    status = server.returncode or 0
    _end_tree(server)
    copier.join(2)
    return 128 - status if status < 0 else status


if __name__ == "__main__":
    os._exit(_main())
