"""A result folder on disk: where each thing lies, and reading it back."""

import gzip
import hashlib
import io
import itertools
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from paircard.evidence.header import FORMAT, METHOD, RunHeader
from paircard.evidence.types import Arm, ConfigFile, Evidence, JournalEntry, MinimalFile, Place, Ready
from paircard_loadgen import InputError, Record, Request

_T = TypeVar("_T")
HEADER, PLAN, REQUESTS = "run.json", "plan.toml", "requests.jsonl"
SUMMARY, CARD, MANIFEST = "summary.json", "card.json", "manifest.json"
# A tuning's folder holds these two, of which the second is a result of its own.
SEARCH, CONFIRM = "search", "confirm"
_OWN_RENDERINGS = ("card.md", "report.html", "summary.csv")
RENDERED = (*_OWN_RENDERINGS, "tune.md", *(f"{CONFIRM}/{name}" for name in _OWN_RENDERINGS))


_MIB = 2**20


def most_unpacked(packed: bytes) -> int:
    """Records shrink about tenfold. `pack` leaves a file alone that would shrink by more than this allows."""
    return (64 + 100 * len(packed) // _MIB) * _MIB


class DamagedError(InputError):
    """A file of a result folder is missing or unreadable."""


def arm_folder(arm: str, launch: int) -> str:
    return f"evidence/{arm}/launch-{launch:02}"


class Folder:
    """Names are relative to the folder and leave out `.gz`: any file may have been compressed."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def is_tuning(self) -> bool:
        return not self.has(HEADER) and self.has(f"{SEARCH}/{HEADER}")

    def within(self, name: str) -> "Folder":
        if (self.path / name).is_symlink():
            raise DamagedError(f"{self.path / name} is a link, not a part of this folder. Restore it.")
        return Folder(self.path / name)

    def files(self) -> list[str]:
        """As they are on disk, hidden ones aside."""
        paths = (path.relative_to(self.path) for path in self.path.rglob("*") if not path.is_dir())
        return sorted(path.as_posix() for path in paths if not path.name.startswith("."))

    def names(self, prefix: str | tuple[str, ...] = "") -> list[str]:
        return sorted({file.removesuffix(".gz") for file in self.files() if file.startswith(prefix)})

    def has(self, name: str) -> bool:
        return (self.path / name).exists() or (self.path / f"{name}.gz").exists()

    def raw(self, file: str) -> bytes:
        path = self.path / file
        if not path.is_file() or not path.resolve().is_relative_to(self.path.resolve()):
            raise DamagedError(f"{path} is missing, or is no file of this folder. Restore it from a copy.")
        return path.read_bytes()

    def read(self, name: str) -> bytes:
        if (self.path / name).exists() or not self.has(name):
            return self.raw(name)
        try:
            packed = self.raw(f"{name}.gz")
            with gzip.open(io.BytesIO(packed)) as file:
                blocks = list(
                    itertools.islice(iter(lambda: file.read(_MIB), b""), most_unpacked(packed) // _MIB)
                )
                if file.read(1):
                    raise EOFError("it unpacks to far more than any result does")
            return b"".join(blocks)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise DamagedError(
                f"{self.path / name}.gz is damaged ({error}). Restore it from a copy."
            ) from None

    def json(self, name: str, kind: type[_T]) -> _T:
        return self._decode(self.read(name), kind, name)

    def lines(self, name: str, *kinds: Any) -> Iterator[list[Any]]:
        """Each line decoded as each of `kinds`. A last line with no end was cut by a kill: it is skipped."""
        for number, line in enumerate(self.read(name).split(b"\n")[:-1], 1):
            yield [self._decode(line, kind, f"{name}, line {number},") for kind in kinds]

    def _decode(self, data: bytes, kind: type[_T], where: str) -> _T:
        try:
            return msgspec.json.decode(data, type=kind)
        except (ValueError, RecursionError) as error:
            raise DamagedError(f"{self.path / where} is damaged ({error}). Restore it from a copy.") from None

    def header(self) -> RunHeader:
        if self.is_tuning:
            raise InputError(f"{self.path} holds a tuning. Its winner's card is in {self.path / CONFIRM}.")
        if not self.has(HEADER):
            raise InputError(
                f"{self.path} is not a result folder: it has no {HEADER}. Name what --out wrote."
            )
        versions = self.json(HEADER, dict[str, Any])
        if versions.get("format") != FORMAT or versions.get("method") not in range(1, METHOD + 1):
            raise InputError(
                f"{self.path} has format {versions.get('format')} and method {versions.get('method')}; "
                f"this paircard reads format {FORMAT} and methods up to {METHOD}. Upgrade paircard."
            )
        header = self.json(HEADER, RunHeader)
        if (header.plan is None) == (header.bench is None):
            raise DamagedError(f"{self.path / HEADER} needs a plan or a bench. Restore it from a copy.")
        return header

    def evidence(self) -> Evidence:
        header = self.header()
        requests = {r.id: r for (r,) in self.lines(REQUESTS, Request)} if self.has(REQUESTS) else {}
        journals = sorted(self.names("evidence/journal-"), key=lambda name: (len(name), name))
        journal: list[JournalEntry] = [
            entry for name in journals for (entry,) in self.lines(name, JournalEntry)
        ]
        records: dict[Place, list[Record]] = {}
        for name in self.names("records/"):
            for place, record in self.lines(name, Place, Record):
                if record.request not in requests:
                    raise DamagedError(f"{self.path / REQUESTS} lacks request {record.request}. Restore it.")
                records.setdefault(place, []).append(record)
        for listed in records.values():
            listed.sort(key=lambda record: record.request)
        arms = [self._arm(entry) for entry in journal if isinstance(entry, Ready)]
        return Evidence(header, requests, journal, records, arms)

    def _arm(self, ready: Ready) -> Arm:
        home = arm_folder(ready.arm, ready.launch)
        config = self.json(f"{home}/config.json", ConfigFile).config
        return Arm(ready, config, self.json(f"{home}/minimal.json", MinimalFile).exchanges)

    def evidence_sha256(self) -> str:
        """One hash of everything that was recorded, the same whether or not it is compressed."""
        digest = hashlib.sha256()
        for name in self.names((HEADER, PLAN, REQUESTS, "records/", "evidence/")):
            digest.update(f"{hashlib.sha256(self.read(name)).hexdigest()}  {name}\n".encode())
        return digest.hexdigest()
