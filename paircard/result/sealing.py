"""Sealing a folder with its hashes, opening one whose hashes hold, and the commands that need no more."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from typing import Self, TypeVar

import msgspec

from paircard.evidence import (
    MANIFEST,
    PLAN,
    RENDERED,
    DamagedError,
    Folder,
    most_unpacked,
    write_file,
    write_json,
)
from paircard.result.analysis import Analysis, Derived
from paircard_loadgen import InputError

_D = TypeVar("_D", bound=Derived)
# What evidence of the right types and impossible values comes to.
NONSENSE = (ArithmeticError, LookupError, TypeError, ValueError)
_BULKY = re.compile(r"(\w+/)?(requests|records/.*|evidence/journal-.*)\.jsonl")


class Manifest(msgspec.Struct, frozen=True):
    # SHA-256 by file name.
    files: dict[str, str]

    @classmethod
    def of(cls, folder: Folder) -> Self:
        files = (file for file in folder.files() if file not in (MANIFEST, *RENDERED))
        return cls({file: folder.sha256(file) for file in files})


def seal(folder: Folder, kind: type[_D]) -> _D:
    """Writes all that is derived from the evidence, and last the manifest."""
    for inner in kind.inner_results(folder):
        if not inner.has(MANIFEST):
            seal(inner, Analysis)
    result = kind.of(folder)
    for name, value in result.files().items():
        write_json(folder.path / name, value)
    _render(folder, result)
    write_json(folder.path / MANIFEST, Manifest.of(folder))
    return result


def _render(folder: Folder, result: Derived) -> None:
    for name, data in result.renderings().items():
        write_file(folder.path / name, data)


def open_sealed(folder: Folder, kind: type[_D]) -> tuple[_D | None, list[str]]:
    """The result as it was saved if every hash holds, and else the faults. Nothing is changed."""
    faults: list[str] = []
    try:
        if not folder.has(MANIFEST):
            folder.recorded.header()  # It raises if this is no result at all.
            return None, [
                f"There is no {MANIFEST}: the run is still going or was killed. `report` closes it."
            ]
        inner_results = kind.inner_results(folder)
        faults += _hash_faults(folder, [f"{inner.path.name}/{MANIFEST}" for inner in inner_results])
        for inner in inner_results:
            faults += [f"{inner.path.name}: {fault}" for fault in open_sealed(inner, Analysis)[1]]
        if faults:
            return None, faults
        header = folder.recorded.header()
        result = kind.saved(folder)
        if result.evidence_sha256 != folder.recorded.evidence_sha256():
            faults.append("The evidence is not that from which the result was computed: its hash differs.")
        if header.pair and hashlib.sha256(folder.read(PLAN)).hexdigest() != header.plan_sha256:
            faults.append(f"{PLAN} is not the plan that was hashed before the first request.")
        if result.method < header.method:
            faults.append(f"The result says method {result.method}, and was measured by {header.method}.")
    except DamagedError as error:
        return None, [*faults, str(error)]
    return None if faults else result, faults


def unusable(folder: Folder, error: Exception) -> InputError:
    return InputError(
        f"No result follows from what {folder.path} holds ({error!r:.200}). Restore it from a copy; "
        "if it was never changed, please report this."
    )


def _hash_faults(folder: Folder, inner_manifests: list[str]) -> Iterator[str]:
    listed, found = folder.json(MANIFEST, Manifest).files, Manifest.of(folder).files
    for name in filter(_BULKY.fullmatch, listed):
        if f"{name}.gz" in found and f"{name}.gz" not in listed:  # A `pack` was cut off.
            del found[f"{name}.gz"]
            found[name] = found.get(name) or folder.sha256(name)  # The plain file is the one that is read.
    for name in listed | found:
        if name in inner_manifests and name in found:
            continue  # `pack` renews it first. It is verified with its own folder.
        if name not in found:
            yield f"{name} is missing."
        elif name not in listed:
            yield f"{name} is not in the manifest."
        elif listed[name] != found[name]:
            yield f"{name} has changed: its hash is not the manifest's."


def require_intact(folder: Folder, kind: type[_D]) -> _D:
    result, faults = open_sealed(folder, kind)
    if result is None:
        raise InputError(
            f"{folder.path} does not verify, so it is not used. {faults[0]} "
            "`paircard verify` lists its faults. Restore it from a copy."
        )
    return result


def report(folder: Folder, kind: type[_D]) -> _D:
    """Renders again. Only a folder that was never sealed gets new figures and a manifest."""
    try:
        if not folder.has(MANIFEST):
            return seal(folder, kind)
        _render(folder, result := require_intact(folder, kind))
    except NONSENSE as error:
        raise unusable(folder, error) from None
    return result


def pack(folder: Folder, kind: type[Derived]) -> None:
    """Compresses the bulky files. The folder verifies throughout, so a second `pack` finishes a first."""
    require_intact(folder, kind)
    for name in filter(_BULKY.fullmatch, folder.files()):
        plain, packed = folder.path / name, folder.path / f"{name}.gz"
        write_file(packed, _compressed(folder.blocks(name)))
        (plain if plain.stat().st_size <= most_unpacked(packed.stat().st_size) else packed).unlink()
    for sealed in (*kind.inner_results(folder), folder):
        write_json(sealed.path / MANIFEST, Manifest.of(sealed))


def _compressed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(6, wbits=31)  # The gzip format, with no date in it.
    yield from map(packer.compress, blocks)
    yield packer.flush()
