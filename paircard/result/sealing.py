"""Sealing a folder with its hashes, opening one whose hashes hold, and the commands that need no more."""

import hashlib
import zlib
from collections.abc import Iterator
from typing import TypeVar

from paircard.evidence import MANIFEST, PLAN, DamagedError, Folder, most_unpacked, write_file, write_json
from paircard.result.analysis import Analysis, Derived
from paircard.result.manifest import PACKABLE, hash_faults, write_manifest
from paircard_loadgen import InputError

_Result = TypeVar("_Result", bound=Derived)
# What is raised by evidence that has the right types, and impossible values.
IMPOSSIBLE_VALUE_ERRORS = (ArithmeticError, LookupError, TypeError, ValueError)


def seal(folder: Folder, kind: type[_Result]) -> _Result:
    """Writes all that is derived from the evidence, and last the manifest."""
    for inner in kind.inner_results(folder):
        if not inner.has(MANIFEST):
            seal(inner, Analysis)
    result = kind.of(folder)
    for name, value in result.files().items():
        write_json(folder.path / name, value)
    _render(folder, result)
    write_manifest(folder)
    return result


def _render(folder: Folder, result: Derived) -> None:
    for name, data in result.renderings().items():
        write_file(folder.path / name, data)


def open_sealed(folder: Folder, kind: type[_Result]) -> tuple[_Result | None, list[str]]:
    """The result as it was saved if every hash holds, and else the faults. Nothing is changed."""
    faults: list[str] = []
    try:
        if not folder.has(MANIFEST):
            folder.recorded.header()  # It raises if this is no result at all.
            return None, [
                f"There is no {MANIFEST}: the run is still going or was killed. `report` closes it."
            ]
        inner_results = kind.inner_results(folder)
        faults += hash_faults(folder, [f"{inner.path.name}/{MANIFEST}" for inner in inner_results])
        for inner in inner_results:
            _, inner_faults = open_sealed(inner, Analysis)
            faults += [f"{inner.path.name}: {fault}" for fault in inner_faults]
        if faults:
            return None, faults
        folder.recorded.header()  # It refuses a newer format, before that could be taken for damage.
        result = kind.saved(folder)
        faults.extend(_origin_faults(folder, result))
    except DamagedError as error:
        return None, [*faults, str(error)]
    return (None, faults) if faults else (result, [])


def _origin_faults(folder: Folder, result: Derived) -> Iterator[str]:
    """Why the saved result cannot have come from this folder's evidence and plan."""
    header = folder.recorded.header()
    if result.evidence_sha256 != folder.recorded.evidence_sha256():
        yield "The evidence is not that from which the result was computed: its hash differs."
    if header.pair and hashlib.sha256(folder.read(PLAN)).hexdigest() != header.plan_sha256:
        yield f"{PLAN} is not the plan that was hashed before the first request."
    if result.method < header.method:
        yield f"The result says method {result.method}, and was measured by {header.method}."


def unusable(folder: Folder, error: Exception) -> InputError:
    return InputError(
        f"No result follows from what {folder.path} holds ({error!r:.200}). Restore it from a copy; "
        "if it was never changed, please report this."
    )


def require_intact(folder: Folder, kind: type[_Result]) -> _Result:
    result, faults = open_sealed(folder, kind)
    if result is None:
        raise InputError(
            f"{folder.path} does not verify, so it is not used. {faults[0]} "
            "`paircard verify` lists its faults. Restore it from a copy."
        )
    return result


def report(folder: Folder, kind: type[_Result]) -> _Result:
    """Renders again. Only a folder that was never sealed gets new figures and a manifest."""
    try:
        if not folder.has(MANIFEST):
            return seal(folder, kind)
        result = require_intact(folder, kind)
        _render(folder, result)
    except IMPOSSIBLE_VALUE_ERRORS as error:
        raise unusable(folder, error) from None
    return result


def pack(folder: Folder, kind: type[Derived]) -> None:
    """Compresses the bulky files. The folder verifies throughout, so a second `pack` finishes a first."""
    require_intact(folder, kind)
    for name in filter(PACKABLE.fullmatch, folder.files()):
        plain = folder.path / name
        packed = folder.path / f"{name}.gz"
        write_file(packed, _compressed(folder.blocks(name)))
        if plain.stat().st_size <= most_unpacked(packed.stat().st_size):
            plain.unlink()
        else:  # It shrank so far that it would be refused when it is read.
            packed.unlink()
    for sealed in (*kind.inner_results(folder), folder):
        write_manifest(sealed)


def _compressed(blocks: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(6, wbits=31)  # The gzip format, with no date in it.
    yield from map(packer.compress, blocks)
    yield packer.flush()
