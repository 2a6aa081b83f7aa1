"""Writing a result folder, so that whatever had finished survives a kill."""

import contextlib
import fcntl
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from paircard.evidence.folder import CARD, HEADER, MANIFEST, RENDERED, REQUESTS, SUMMARY, Folder
from paircard.evidence.private import Mask
from paircard.evidence.types import FORMAT, Entry, Place
from paircard_loadgen import InputError, Record, Request, Sampling
from paircard_servers import scrub
from paircard_workloads import Draw, Prompts


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def partial_name(name: str) -> str:
    return f".{name}.partial"


def write_file(path: Path, data: bytes) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name))
    partial.unlink(missing_ok=True)
    partial.write_bytes(data)
    partial.replace(path)


def write_json(path: Path, value: Any) -> None:
    write_file(
        path,
        msgspec.json.format(msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(value))) + b"\n",
    )


def require_unused(path: Path, remedy: str = "Choose another --out") -> None:
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} already exists, and a result is never overwritten. {remedy}.")


@contextlib.contextmanager
def locked(path: Path, create: bool = False, reuse: bool = False) -> Iterator[Folder]:
    try:
        if create:
            path.mkdir(parents=True, exist_ok=True)
        handle = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InputError(f"Cannot use the folder {path}: {error.strerror}. Check the path.") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(
                f"Another paircard is using {path}. Wait for it, or choose another folder."
            ) from None
        except OSError:
            pass  # Some network file systems cannot lock a folder.
        if create and not reuse:
            require_unused(path)
        yield Folder(path)
    finally:
        os.close(handle)


class Store:
    """Appends to a locked folder. Each launch has its own files, so none is written after a cut line."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        for name in (MANIFEST, SUMMARY, CARD, *RENDERED):
            (folder.path / name).unlink(missing_ok=True)
        header = folder.header() if folder.has(HEADER) else None
        self._paired = header is not None and header.plan is not None
        self._mask = None
        if header and header.private:
            self._mask = Mask(header.plan.sampling if header.plan else Sampling())
        self._drawn = Counter[str]()
        if folder.has(REQUESTS):
            for (request,) in folder.lines(REQUESTS, Request):
                self._drawn[request.workload] += 1
            whole_lines, end, _ = folder.read(REQUESTS).rpartition(b"\n")
            write_file(folder.path / REQUESTS, whole_lines + end)
            (folder.path / f"{REQUESTS}.gz").unlink(missing_ok=True)
        self.launch = max((int(name[17:-6]) for name in folder.names("evidence/journal-")), default=0)
        self._last_closed = self.launch

    def fresh_requests(self, prompts: Prompts, count: int) -> list[Request]:
        """The workload's next prompts, saved before they are sent."""
        draw = self._draw(prompts, count)
        requests = [draw[at] for at in range(count)]
        self._append(REQUESTS, [self._as_saved(request, prompts) for request in requests])
        self._drawn[prompts.name] += count
        return requests

    @contextlib.contextmanager
    def drawing(self, prompts: Prompts, count: int) -> Iterator[tuple[Draw, Callable[[Request], None]]]:
        """The same for a load of any length: each is made when needed, and saved by the function given."""
        draw = self._draw(prompts, count)
        with (self.folder.path / REQUESTS).open("ab") as file:

            def save(request: Request) -> None:
                file.write(msgspec.json.encode(self._as_saved(request, prompts)) + b"\n")
                file.flush()
                taken = draw.first_index + request.id - draw.first_id + 1
                self._drawn[prompts.name] = max(self._drawn[prompts.name], taken)

            yield draw, save
            os.fsync(file.fileno())

    def _as_saved(self, request: Request, prompts: Prompts) -> Request:
        return self._mask.request(request, bool(prompts.rows)) if self._mask else request

    def _draw(self, prompts: Prompts, count: int) -> Draw:
        return Draw(prompts, self._drawn[prompts.name], self._drawn.total(), count)

    def note(self, entry: Entry) -> None:
        if self.launch == self._last_closed > 0:  # That journal may be packed, or end in a cut line.
            self.launch += 1
        self._append(f"evidence/journal-{self.launch:02}.jsonl", [entry])

    def _append(self, name: str, values: Sequence[Any]) -> None:
        path = self.folder.path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:
            file.write(msgspec.json.Encoder().encode_lines(values))
            file.flush()
            os.fsync(file.fileno())

    @contextlib.contextmanager
    def recorder(self, place: Place) -> Iterator[Callable[[Record], None]]:
        """Each record goes to the kernel as it ends, as one flat object with its place.

        A private pair's wait for the end of the load, since masking takes time and a cut load never counts.
        """
        path = self.folder.path / "records" / f"{place.arm}-{place.launch:02}.jsonl"
        path.parent.mkdir(exist_ok=True)
        opening = msgspec.json.encode(place)[:-1]
        with path.open("ab") as file:

            def save(record: Record) -> None:
                if record.message:
                    record.message = scrub(record.message)
                file.write(b"%b,%b\n" % (opening, msgspec.json.encode(record)[1:]))
                file.flush()

            mask, held = self._mask, list[Record]()
            if mask is None:
                yield save
            elif not self._paired:
                yield lambda record: save(mask.blank(record))
            else:
                try:
                    yield held.append
                finally:
                    for record in held:
                        save(mask.comparable(record))
            os.fsync(file.fileno())
