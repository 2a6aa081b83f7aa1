"""The command line for the Python API.

Its words come on standard input, where `ps` shows no secret. A failure goes to standard output as JSON.
"""

import contextlib
import io
import json
import os
import signal
import sys
import threading
from typing import cast

import click

from paircard.cli import commands


def _stop_with_parent() -> None:
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    words = json.loads(sys.stdin.readline())
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    cast(io.TextIOWrapper, sys.stderr).reconfigure(encoding="utf-8")
    failure = None
    try:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):  # A verdict exits.
            commands.main(words, prog_name="paircard", standalone_mode=False)
    except click.ClickException as error:
        failure = {"exit_code": error.exit_code, "message": error.format_message()}
    print(json.dumps(failure))
