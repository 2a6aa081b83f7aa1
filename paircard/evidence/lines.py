"""A file of JSON lines that only grows, whose lines are known by the offsets at which they begin."""

import os
import weakref
from collections.abc import Iterator
from typing import TypeVar

from paircard.evidence.files import Files

_T = TypeVar("_T")


class JsonLines:
    """The file stays open for as long as this object lives."""

    def __init__(self, files: Files, name: str) -> None:
        self._files = files
        self._name = name
        self._file = files.seekable(name)
        weakref.finalize(self, self._file.close)
        # How many lines `read_new` has given, and the offset at which they end.
        self.count = 0
        self._end = 0

    def read_new(self) -> Iterator[tuple[int, bytes]]:
        """The lines that were appended since the last call, each with its offset."""
        self._file.seek(self._end)
        for line in self._file:
            if not line.endswith(b"\n"):
                return  # It is still being written, or a kill cut it short.
            yield self._end, line
            self.count += 1
            self._end += len(line)

    def decode_new(self, line: bytes, kind: type[_T]) -> _T:
        """Decodes the line that `read_new` has just given. If it is damaged, the error names it."""
        return self._files.decode(line, kind, f"{self._name}, line {self.count + 1},")

    def line_at(self, offset: int) -> bytes:
        """This is buffered, so that a pass over many short lines takes few system calls."""
        self._file.seek(offset)
        return self._file.readline()

    def bytes_at(self, offset: int, size: int) -> bytes:
        """This moves no position, so a user's threads and forked processes may share the file."""
        return os.pread(self._file.fileno(), size, offset)
