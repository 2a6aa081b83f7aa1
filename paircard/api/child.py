"""Calling a function that measures in a child process.

So it works inside a running event loop, and nothing else that the caller does can delay a timestamp.
The call goes to the child on standard input, where `ps` shows no secret. A failure comes back on standard
output.
"""

import contextlib
import gc
import io
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, ParamSpec, cast

from paircard.api.failures import INTERRUPTED_TEXT, explained_failures
from paircard_loadgen import InputError, MeasureError, on_stop_signal, own_module, raise_if_stopped

if TYPE_CHECKING:
    from paircard.progress import Progress

_Keywords = ParamSpec("_Keywords")


def in_child(
    verbose: bool,
    function: "Callable[Concatenate[Progress, _Keywords], object]",
    *args: _Keywords.args,
    **keywords: _Keywords.kwargs,
) -> None:
    """The function's progress goes to this process's standard error, and what it raises is raised here."""
    call = pickle.dumps((verbose, function, args, keywords))
    pipe = subprocess.PIPE
    with subprocess.Popen(
        own_module(__name__), stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
    ) as child:
        assert child.stdin and child.stdout and child.stderr
        try:
            child.stdin.write(call)
            child.stdin.flush()
            for line in child.stderr:
                print(line.decode(errors="replace"), end="", file=sys.stderr)
            answer = child.stdout.read()
        except BaseException:
            child.terminate()  # It stops its servers and saves what had finished.
            with contextlib.suppress(OSError):
                child.stderr.read()
            child.wait()
            raise
    if child.returncode:
        raise MeasureError(f"The child process ended with status {child.returncode}. Check the free memory.")
    if failure := pickle.loads(answer):
        raise failure


def main() -> None:
    """The child's side."""
    gc.set_threshold(10_000)  # Collecting garbage among the libraries as they load would slow a short bench.
    from paircard.progress import progress_on_stderr, verbose_logging

    verbose, function, args, keywords = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    cast(io.TextIOWrapper, sys.stderr).reconfigure(encoding="utf-8")
    failure: BaseException | None = None
    try:
        with (
            contextlib.redirect_stdout(io.StringIO()),
            explained_failures(),
            verbose_logging() if verbose else contextlib.nullcontext(),
            on_stop_signal(raise_if_stopped),
            progress_on_stderr() as progress,
        ):
            function(progress, *args, **keywords)
    except InputError as error:
        failure = InputError(str(error))
    except MeasureError as error:
        failure = error
    except KeyboardInterrupt:
        failure = KeyboardInterrupt(INTERRUPTED_TEXT)
    sys.stdout.buffer.write(pickle.dumps(failure))


def _stop_with_parent() -> None:
    """Standard input ends when the parent does."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)
