"""A file of JSON lines that only grows, and where each of its lines begins."""

import os
import weakref
from array import array
from collections.abc import Iterator
from typing import TypeVar

from paircard.evidence.files import Files

_T = TypeVar("_T")


class JsonLines:
    """The file stays open for as long as this object lives. Its lines are numbered from 0."""

    def __init__(self, files: Files, name: str) -> None:
        self._files = files
        self._name = name
        self._file = files.seekable(name)
        self._descriptor = self._file.fileno()
        weakref.finalize(self, self._file.close)
        # Line n reaches from offset n to offset n + 1.
        self._offsets = array("q", [0])

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def read_new(self) -> Iterator[tuple[int, bytes]]:
        """The lines that were appended since the last call, with their numbers."""
        self._file.seek(self._offsets[-1])
        for line in self._file:
            if not line.endswith(b"\n"):
                return  # It is still being written, or a kill cut it short.
            yield len(self), line
            self._offsets.append(self._offsets[-1] + len(line))

    def read(self, number: int) -> bytes:
        """A line that `read_new` has given."""
        start = self._offsets[number]
        return os.pread(self._descriptor, self._offsets[number + 1] - start, start)

    def decode(self, number: int, line: bytes, kind: type[_T]) -> _T:
        """If the line is damaged, the error names it."""
        return self._files.decode(line, kind, f"{self._name}, line {number + 1},")
