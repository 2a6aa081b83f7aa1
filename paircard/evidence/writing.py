"""Writing files and folders safely: whole or not at all, by one process, and never over a result."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from paircard.evidence.files import HEADER
from paircard.evidence.folder import Folder
from paircard.evidence.versions import FORMAT
from paircard.plan import Traffic
from paircard_loadgen import InputError, secrets_in

# The hidden folder in which a new folder's files are gathered.
_STAGE = ".paircard-partial"


def partial_name(name: str) -> str:
    """What a file is called while it is being written."""
    return f".{name}.partial"


def write_file(path: Path, data: bytes | Iterable[bytes]) -> None:
    """The file appears whole or not at all."""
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
    """The value as indented JSON, which begins with the number of today's format."""
    return msgspec.json.format(msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(value))) + b"\n"


def require_unused(path: Path, remedy: str = "Choose another --out") -> None:
    if path.exists() and (not path.is_dir() or any(entry.name != _STAGE for entry in path.iterdir())):
        raise InputError(f"{path} already exists, and a result is never overwritten. {remedy}.")


def close_to_others(path: Path, traffic: Traffic) -> None:
    """A folder that holds the user's own text is for its owner alone. `share` makes the copy to pass on."""
    has_user_text = traffic.load.body or any(
        workload.has_rows or workload.instruction for workload in traffic.workload
    )
    # An older release may have saved a secret.
    if has_user_text or secrets_in(msgspec.to_builtins(traffic)):
        try:
            path.chmod(path.stat().st_mode & ~0o077)
        except PermissionError:
            raise InputError(
                f"{path} would hold your prompts, and cannot be closed to other users. Name a new folder "
                "on a file system that keeps permissions."
            ) from None


def require_apart(path: Path, flag: str, results: Iterable[Path]) -> None:
    """Refuses a path that is in use, or that lies in one of the results from which it is to be made."""
    for result in results:
        if Path(os.path.realpath(path)).is_relative_to(os.path.realpath(result)):
            raise InputError(f"{path} lies in {result}, which would then not verify. Choose another {flag}.")
    require_unused(path, f"Choose another {flag}")


@contextlib.contextmanager
def locked(path: Path, create: bool = False, reuse: bool = False) -> Iterator[Folder]:
    """Keeps other paircard processes out of the folder. With `create` it must be unused, unless `reuse`."""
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
        stage = path / _STAGE
        stage.mkdir()
        try:
            yield Folder(stage)
            # The header comes last, since it is what makes the folder a result.
            for entry in sorted(stage.iterdir(), key=lambda entry: entry.name == HEADER):
                entry.rename(path / entry.name)
        finally:
            shutil.rmtree(stage)


def write_folder(path: Path, files: Mapping[str, bytes]) -> None:
    with staged(path) as folder:
        for name, data in files.items():
            write_file(folder.path / name, data)
