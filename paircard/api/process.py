"""A command in a child process, with keywords for its flags.

So it works inside a running event loop, and nothing else that this process does can delay a timestamp.
"""

import contextlib
import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from paircard.api.results import Where
from paircard_loadgen import InputError, MeasureError

_ERRORS: dict[int, type[BaseException]] = {2: InputError, 4: MeasureError, 130: KeyboardInterrupt}
_REPEATED_FLAGS = ("stop", "header", "set")


def _words(flags: Mapping[str, Any]) -> Iterator[str]:
    for name, value in flags.items():
        flag = f"--{name.replace('_', '-')}"
        if value is None or isinstance(value, bool):
            yield from [flag] if value else []
        elif isinstance(value, Mapping) and name == "body":
            yield f"{flag}={json.dumps(value)}"
        elif isinstance(value, Mapping):
            yield from (f"{flag}={key}:{member}" for key, member in value.items())
        elif isinstance(value, os.PathLike):
            yield f"{flag}={os.fspath(value)}"
        elif isinstance(value, str | int | float) or not hasattr(value, "__iter__"):
            yield f"{flag}={value}"
        elif name in _REPEATED_FLAGS:
            yield from (f"{flag}={member}" for member in value)
        else:
            yield f"{flag}={','.join(map(str, value))}"


def in_child(command: str, subjects: Sequence[Where], flags: Mapping[str, Any]) -> None:
    """Raises what the command's failure stands for. A verdict is no failure."""
    from paircard_loadgen import own_module

    argv = own_module("paircard.cli.child")
    with subprocess.Popen(
        argv,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
        start_new_session=True,
    ) as child:
        assert child.stdin and child.stdout and child.stderr
        try:
            words = [command, *_words(flags), "--", *(os.fspath(one) for one in subjects)]
            print(json.dumps(words), file=child.stdin, flush=True)
            for line in child.stderr:
                print(line, end="", file=sys.stderr)
            answer = child.stdout.read()
        except BaseException:
            child.terminate()  # It stops its servers and saves what had finished.
            with contextlib.suppress(OSError):
                child.stderr.read()
            child.wait()
            raise
    if child.returncode:
        raise MeasureError(f"The child process ended with status {child.returncode}. Check the free memory.")
    if failure := json.loads(answer):
        raise _ERRORS[failure["exit_code"]](failure["message"])
