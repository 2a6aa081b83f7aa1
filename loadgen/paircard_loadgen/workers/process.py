"""A process that plays its share of one load, and the handle that starts and reads it.

It reads a pickled job from standard input, then the word to start, and for a steady load the word to leave
its tail. It stops when that input closes. It writes one tagged line for each event to a file, where a
finished record outlives it and no reader can hold it up. A private load's requests and records are encrypted.
"""

import asyncio
import contextlib
import errno
import os
import pickle
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Protocol

import msgspec

from paircard_loadgen.cipher import encrypt
from paircard_loadgen.errors import InputError, MeasureError
from paircard_loadgen.load import Sink
from paircard_loadgen.playing.player import play
from paircard_loadgen.spawn import own_module

# Each line that a worker writes begins with one of these tags.
READY = b"."
REQUEST = b"Q"
RECORD = b"R"
IN_TAIL = b"-"
TIMING = b"T"
REFUSED = b"E"
_READ_BYTES = 8 << 20
_PATIENCE_S = 5
# A worker that cannot write has only its exit status to say why: this plus the number of the error.
_CANNOT_WRITE = 100


class Worker(Protocol):
    """See WorkerProcess. Once a worker is lost, `read` gives what is left and the others do nothing."""

    def start(self, job: bytes) -> object: ...
    def go(self, origin: float) -> None: ...
    def read(self, offset: int) -> tuple[bytes, bool]: ...
    def fate(self) -> str: ...
    def stop(self) -> None: ...
    def discard(self) -> None: ...


@dataclass(frozen=True)
class Hired:
    worker: Worker
    # The worker's clock less this one, and how far off that may be. The error is None on the same clock.
    offset_s: float = 0.0
    error_s: float | None = None


class WorkerProcess:
    """Its methods take and give plain values, so that it also serves as a Ray actor."""

    def __init__(self, named: bool = False) -> None:
        """A named file can be fetched after this process has died; one with no name can never be left."""
        self._named = named
        self._process: subprocess.Popen[bytes] | None = None

    def clock(self) -> float:
        return perf_counter()

    def start(self, job: bytes) -> str:
        """Starts the worker, and gives the name of the file that it writes, if that has one."""
        self._spool, path = tempfile.mkstemp(prefix="paircard-worker-")
        self._path = Path(path)
        if not self._named:
            self._path.unlink()
        self._process = subprocess.Popen(
            own_module(__name__), stdin=subprocess.PIPE, stdout=self._spool, start_new_session=True
        )
        self._tell(job)
        return path

    def go(self, origin: float) -> None:
        """The first time, the load starts at `origin`. The second time, its tail is cut at once."""
        self._tell(b"%r\n" % origin)

    def read(self, offset: int) -> tuple[bytes, bool]:
        """What it has written from `offset` on, and whether more may follow."""
        running = self._process is not None and self._process.poll() is None
        data = os.pread(self._spool, _READ_BYTES, offset)
        return data, running or len(data) == _READ_BYTES

    def fate(self) -> str:
        """Why it ended before its load did."""
        status = self._process.wait() if self._process else 0
        if status < 0:
            return f"it was ended by signal {-status} ({signal.strsignal(-status)})"
        if status > _CANNOT_WRITE:
            return f"it could not write its file in TMPDIR ({os.strerror(status - _CANNOT_WRITE)})"
        return f"it ended with status {status}" if status else "it was told to stop"

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            try:
                self._process.wait(_PATIENCE_S)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()

    def discard(self) -> None:
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()
            os.close(self._spool)
            self._path.unlink(missing_ok=True)
            self._process = None

    def _tell(self, data: bytes) -> None:
        assert self._process and self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # Its death shows in `read`.
            self._process.stdin.write(data)
            self._process.stdin.flush()


def _emit(tag: bytes, value: Any, key: bytes | None = None) -> None:
    try:
        sys.stdout.buffer.write(b"%b%b\n" % (tag, encrypt(msgspec.json.encode(value), key)))
        sys.stdout.buffer.flush()
    except OSError as error:
        os._exit(_CANNOT_WRITE + (error.errno or errno.EIO))  # Nothing may follow a line that was cut.


class _Coordinator:
    """The worker's parent, which answers READY and IN_TAIL each with a time on standard input."""

    async def start(self) -> float:
        self._answers: asyncio.Queue[float] = asyncio.Queue()
        asyncio.get_running_loop().add_reader(0, self._listen)
        _emit(READY, None)
        return await self._answers.get()

    async def leave(self) -> float:
        _emit(IN_TAIL, None)
        return await self._answers.get()

    def _listen(self) -> None:
        if line := os.read(0, 64):
            self._answers.put_nowait(float(line))
        else:
            asyncio.get_running_loop().remove_reader(0)
            signal.raise_signal(signal.SIGTERM)


def main() -> None:
    coordinator = _Coordinator()
    try:
        load, share = pickle.load(sys.stdin.buffer)
        key = load.file_key
        sink = Sink(
            record=lambda record: _emit(RECORD, record, key),
            request=lambda request: _emit(REQUEST, request, key),
        )
        _emit(TIMING, play(load, sink, share, start=coordinator.start, leave=coordinator.leave))
    except MeasureError as error:
        _emit(REFUSED, str(error))
    except (InputError, OSError) as error:
        _emit(REFUSED, f"A worker could not go on: {error}")
    except (KeyboardInterrupt, EOFError):
        pass  # It was told to stop, or its parent is gone.
