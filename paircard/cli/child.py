"""The command line for the Python API. Its words come on standard input, where `ps` shows no secret."""

import json
import os
import signal
import sys
import threading

from paircard.cli import commands


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    words = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    commands.main(words, prog_name="paircard")
