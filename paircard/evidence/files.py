"""The files of a result folder: their names, and reading them without holding a large one whole."""

import gzip
import hashlib
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, TypeVar

import msgspec

from paircard_loadgen import InputError

_T = TypeVar("_T")
HEADER = "run.json"
PLAN = "plan.toml"
REQUESTS = "requests.jsonl"
SUMMARY = "summary.json"
CARD = "card.json"
MANIFEST = "manifest.json"
# The names of all files of records, and of all journals, begin with these.
RECORDS = "records/"
JOURNALS = "evidence/journal-"
# A tuning's folder holds these two, of which the second is a result of its own.
SEARCH = "search"
CONFIRM = "confirm"
_RENDERINGS = ("card.md", "report.html", "summary.csv")
# The files that are made for reading, and that the manifest leaves out.
RENDERED = (*_RENDERINGS, "tune.md", *(f"{CONFIRM}/{name}" for name in _RENDERINGS))
_MIB = 2**20


def most_unpacked(packed_bytes: int) -> int:
    """The most bytes to which a compressed file may unpack.

    Records shrink about tenfold. `pack` leaves a file alone that would shrink by more than this allows.
    """
    return (64 + 100 * packed_bytes // _MIB) * _MIB


class DamagedError(InputError):
    """A file of a result folder is missing or unreadable."""


def arm_folder(arm: str, launch: int) -> str:
    return f"evidence/{arm}/launch-{launch:02}"


class Files:
    """Reads a folder's files. A name is relative to it and leaves out `.gz`, as any file may be packed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self) -> list[str]:
        """The files as they are called on disk, without hidden ones."""
        paths = (path.relative_to(self.path) for path in self.path.rglob("*") if not path.is_dir())
        return sorted(path.as_posix() for path in paths if not path.name.startswith("."))

    def names(self, prefix: str | tuple[str, ...] = "") -> list[str]:
        return sorted({file.removesuffix(".gz") for file in self.files() if file.startswith(prefix)})

    def has(self, name: str) -> bool:
        return (self.path / name).exists() or (self.path / f"{name}.gz").exists()

    def raw(self, file: str) -> IO[bytes]:
        """Opens a file as it is on disk, without unpacking it."""
        path = self.path / file
        if not path.is_file() or not path.resolve().is_relative_to(self.path.resolve()):
            raise DamagedError(f"{path} is missing, or is no file of this folder. Restore it from a copy.")
        return path.open("rb")

    def _is_packed(self, name: str) -> bool:
        return not (self.path / name).exists() and self.has(name)

    def blocks(self, name: str) -> Iterator[bytes]:
        """The file's unpacked content, a mebibyte at a time."""
        if not self._is_packed(name):
            with self.raw(name) as plain:
                yield from iter(lambda: plain.read(_MIB), b"")
            return
        try:
            with self.raw(f"{name}.gz") as source, gzip.open(source) as file:
                most_bytes = most_unpacked((self.path / f"{name}.gz").stat().st_size)
                while block := file.read(_MIB):
                    if file.tell() > most_bytes:
                        raise EOFError("it unpacks to far more than any result does")
                    yield block
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DamagedError(
                f"{self.path / name}.gz is damaged ({error}). Restore it from a copy."
            ) from None

    def read(self, name: str) -> bytes:
        return b"".join(self.blocks(name))

    def sha256(self, name: str) -> str:
        digest = hashlib.sha256()
        for block in self.blocks(name):
            digest.update(block)
        return digest.hexdigest()

    def seekable(self, name: str) -> IO[bytes]:
        """Opens a file for reading at any offset. A packed one is unpacked into a temporary file."""
        if not self._is_packed(name):
            return self.raw(name)
        unpacked = tempfile.TemporaryFile()  # noqa: SIM115
        unpacked.writelines(self.blocks(name))
        unpacked.seek(0)
        return unpacked

    def whole_lines(self, name: str) -> Iterator[bytes]:
        """The file's lines, without a last one that a kill cut short."""
        with self.seekable(name) as file:
            yield from (line for line in file if line.endswith(b"\n"))

    def json(self, name: str, kind: type[_T], upgrade: Callable[[dict[str, Any]], Any] | None = None) -> _T:
        """`upgrade` brings an older layout up to today's."""
        data = self.read(name)
        if upgrade:
            try:
                data = msgspec.json.encode(upgrade(self.decode(data, dict[str, Any], name)))
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise DamagedError(
                    f"{self.path / name} is damaged ({error!r}). Restore it from a copy."
                ) from None
        return self.decode(data, kind, name)

    def decode(self, data: bytes, kind: type[_T], where: str) -> _T:
        """`where` names the file or its line, for the message if the data is damaged."""
        try:
            return msgspec.json.decode(data, type=kind)
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"{self.path / where} is damaged ({error}). Restore it from a copy.") from None
