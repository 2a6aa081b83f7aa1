"""Writing a result folder, so that whatever had finished survives a kill."""

import contextlib
import fcntl
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.evidence.files import CARD, HEADER, MANIFEST, RENDERED, REQUESTS, SUMMARY
from paircard.evidence.folder import Folder
from paircard.evidence.header import now
from paircard.evidence.private import Mask
from paircard.evidence.reader import EvidenceReader
from paircard.evidence.types import Evidence, JournalEntry, Launched, Place
from paircard.evidence.versions import FORMAT
from paircard.plan import Traffic
from paircard_loadgen import InputError, Record, Request, secrets_in
from paircard_servers import Hardware, scrub
from paircard_workloads import Draw, Prompts

_STAGE = ".paircard-partial"


def partial_name(name: str) -> str:
    return f".{name}.partial"


def write_file(path: Path, data: bytes | Iterable[bytes]) -> None:
    """Whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name(path.name))
    partial.unlink(missing_ok=True)
    try:
        with partial.open("wb") as file:
            file.writelines([data] if isinstance(data, bytes) else data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: Any) -> None:
    write_file(path, json_file(value))


def json_file(value: Any) -> bytes:
    return msgspec.json.format(msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(value))) + b"\n"


def require_unused(path: Path, remedy: str = "Choose another --out") -> None:
    if path.exists() and (not path.is_dir() or any(entry.name != _STAGE for entry in path.iterdir())):
        raise InputError(f"{path} already exists, and a result is never overwritten. {remedy}.")


def close_to_others(path: Path, traffic: Traffic) -> None:
    """A folder that holds the user's own text is for its owner alone. `share` makes the copy to pass on."""
    own_text = traffic.load.body or any(one.file or one.instruction for one in traffic.workload)
    if own_text or secrets_in(msgspec.to_builtins(traffic)):  # An older release may have saved a secret.
        try:
            path.chmod(path.stat().st_mode & ~0o077)
        except PermissionError:
            raise InputError(
                f"{path} would hold your prompts, and cannot be closed to other users. Name a new folder "
                "on a file system that keeps permissions."
            ) from None


def require_apart(path: Path, flag: str, results: Iterable[Path]) -> None:
    """For a new folder that is made from results, which must stay as they are."""
    for result in results:
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(result)):
            raise InputError(f"{path} lies in {result}, which would then not verify. Choose another {flag}.")
    require_unused(path, f"Choose another {flag}")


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
        shutil.rmtree(path / _STAGE, ignore_errors=True)
        yield Folder(path)
    finally:
        os.close(handle)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Folder]:
    """A new folder whose files appear once all are written. If that is cut off, it still counts as unused."""
    with locked(path, create=True):
        (stage := path / _STAGE).mkdir()
        try:
            yield Folder(stage)
            for entry in sorted(stage.iterdir(), key=lambda entry: entry.name == HEADER):
                entry.rename(path / entry.name)
        finally:
            shutil.rmtree(stage)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    with staged(path) as folder:
        for name, data in files.items():
            write_file(folder.path / name, data)


class Store:
    """Appends to a locked folder. Each launch has its own files, so none is written after a cut line."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        header = folder.header()
        close_to_others(folder.path, header.traffic)
        for name in (MANIFEST, SUMMARY, CARD, *RENDERED):
            (folder.path / name).unlink(missing_ok=True)
        self._paired = header.pair is not None
        self._mask = (
            Mask(header.traffic.sampling, header.traffic.load.body) if header.traffic.load.private else None
        )
        self._drawn, self._padding_saved = Counter[str](), set[int]()
        if folder.has(REQUESTS):
            with folder.seekable(REQUESTS) as saved:  # Unpacked, and without a line that a kill cut short.
                write_file(folder.path / REQUESTS, (line for line in saved if line.endswith(b"\n")))
            (folder.path / f"{REQUESTS}.gz").unlink(missing_ok=True)
        self._reader = EvidenceReader(folder, header)
        for request in self.evidence().requests.values():
            self._drawn[request.workload] += request.id >= 0
            self._padding_saved |= {request.id} if request.id < 0 else set()
        self.launch = max((int(name[17:-6]) for name in folder.names("evidence/journal-")), default=0)
        self._last_closed = self.launch

    def evidence(self) -> Evidence:
        """All that the folder holds now. Only what was added since the last call is read."""
        return self._reader.read()

    def next_draw(self, prompts: Prompts, count: int, seed: int | None = None) -> Draw:
        """The workload's next requests. Each is saved when it is sent, so any number will do."""
        return Draw(prompts, self._drawn[prompts.name], self._drawn.total(), count, seed)

    def saved(self, draw: Draw) -> Draw:
        """For requests that several arms play. Those that the folder holds already are not saved twice."""
        with self.saving(draw) as save:
            for request in draw:
                save(request)
        return draw

    @contextlib.contextmanager
    def saving(self, draw: Draw) -> Iterator[Callable[[Request], None]]:
        """Gives the function to call before a request of the draw, or of its padding, is sent."""
        name, saved_before = draw.prompts.name, self._drawn.total()
        with self._appending(REQUESTS) as append:

            def save(request: Request) -> None:
                if 0 <= request.id < saved_before or request.id in self._padding_saved:
                    return
                if request.id < 0:
                    self._padding_saved.add(request.id)
                else:
                    self._drawn[name] = max(
                        self._drawn[name], draw.first_index + request.id - draw.first_id + 1
                    )
                if self._mask:
                    request = self._mask.request(request, draw.prompts.public_kind(request.kind))
                append(msgspec.json.encode(request))

            yield save

    def portable(self, message: str, home: str = "") -> str:
        """An error's text for saving: paths in this folder become relative, or begin with `home`."""
        return scrub(message.replace(f"{self.folder.path}/evidence", f"{home}evidence"))

    def begin_launch(self, hardware: Hardware) -> None:
        self.launch += 1
        self.note(Launched(self.launch, now(), hardware))

    def note(self, entry: JournalEntry) -> None:
        if self.launch == self._last_closed > 0:  # That journal may be packed, or end in a cut line.
            self.launch += 1
        with self._appending(f"evidence/journal-{self.launch:02}.jsonl") as append:
            append(msgspec.json.encode(entry))

    @contextlib.contextmanager
    def _appending(self, name: str) -> Iterator[Callable[[bytes], None]]:
        """Each line goes to the kernel at once, and to the disk when the block ends."""
        path = self.folder.path / name
        path.parent.mkdir(exist_ok=True)
        with path.open("ab") as file:

            def append(line: bytes) -> None:
                file.write(line + b"\n")
                file.flush()

            yield append
            os.fsync(file.fileno())

    @contextlib.contextmanager
    def recorder(self, place: Place) -> Iterator[Callable[[Record], None]]:
        """Gives the function that saves each record as it ends, as one flat object with its place.

        A private pair's wait for the end of the load, since masking takes time and a cut load never counts.
        """
        places = {"judged": place, **{part: replace(place, phase=part) for part in ("lead-in", "tail")}}
        openings = {part: msgspec.json.encode(own)[:-1] for part, own in places.items()}
        mask = self._mask
        with self._appending(f"records/{place.arm}-{place.launch:02}.jsonl") as append:

            def save(record: Record) -> None:
                if record.message:
                    record.message = scrub(record.message)
                if record.part != "judged":
                    record.token_ids, record.logprobs = [], []
                append(b"%b,%b" % (openings[record.part], msgspec.json.encode(record)[1:]))

            if mask is None:
                yield save
            elif not self._paired:
                yield lambda record: save(mask.blank(record))
            else:
                with tempfile.TemporaryFile() as held:
                    try:
                        yield lambda record: held.writelines([msgspec.json.encode(record), b"\n"])
                    finally:
                        held.seek(0)
                        for line in held:
                            save(mask.comparable(msgspec.json.decode(line, type=Record)))
