"""Sealing a folder, `verify`, and the commands that may touch only a folder that passes it."""

import hashlib
import re
import zlib
from collections.abc import Iterator
from typing import Any, Self, TypeVar

import msgspec

from paircard.evidence import (
    FORMAT,
    HEADER,
    MANIFEST,
    PLAN,
    RENDERED,
    SEARCH,
    DamagedError,
    Folder,
    most_unpacked,
    write_file,
    write_json,
)
from paircard.plan import parse_tables
from paircard.result.analysis import Analysis, Derived
from paircard.result.differences import as_json, json_differences
from paircard_loadgen import InputError

_D = TypeVar("_D", bound=Derived)
# What evidence of the right types and impossible values comes to.
_NONSENSE = (ArithmeticError, LookupError, TypeError, ValueError)
_BULKY = re.compile(r"(\w+/)?(requests|records/.*|evidence/journal-.*)\.jsonl")


class Manifest(msgspec.Struct, frozen=True):
    # SHA-256 by file name.
    files: dict[str, str]

    @classmethod
    def of(cls, folder: Folder) -> Self:
        files = (file for file in folder.files() if file not in (MANIFEST, *RENDERED))
        return cls({file: folder.sha256(file) for file in files})


def saved_files(result: Derived) -> dict[str, Any]:
    return {
        name: {"format": FORMAT} | as_json(result.method.saved(value))
        for name, value in result.files().items()
    }


def seal(folder: Folder, kind: type[_D]) -> _D:
    """Writes all that is derived from the evidence, and last the manifest."""
    for inner in kind.inner_results(folder):
        if not inner.has(MANIFEST):
            seal(inner, Analysis)
    result = kind.of(folder)
    for name, value in saved_files(result).items():
        write_json(folder.path / name, value)
    _render(folder, result)
    write_json(folder.path / MANIFEST, Manifest.of(folder))
    return result


def _render(folder: Folder, result: Derived) -> None:
    for name, data in result.renderings().items():
        write_file(folder.path / name, data)


def verify(folder: Folder, kind: type[_D]) -> tuple[_D | None, list[str]]:
    """The recomputed result if nothing is wrong with the folder, and else what is."""
    faults: list[str] = []
    try:
        if not folder.has(MANIFEST):
            (folder.within(SEARCH) if folder.is_tuning else folder).header()  # Is it a result at all?
            return None, [
                f"There is no {MANIFEST}: the run is still going or was killed. `report` closes it."
            ]
        faults += _hash_faults(
            folder, [f"{inner.path.name}/{MANIFEST}" for inner in kind.inner_results(folder)]
        )
        for inner in kind.inner_results(folder):
            faults += [f"{inner.path.name}: {fault}" for fault in verify(inner, Analysis)[1]]
        result = kind.of(folder)
        optional, sentences = result.method.optional.split(), result.method.sentences.split()
        for name, due in saved_files(result).items():
            changes = json_differences(
                folder.json(name, dict[str, Any]),
                due,
                lambda key, saved: key in sentences or (key in optional and not saved),
            )
            faults += [f"{name} differs from what the records give: {change}." for change in changes]
        faults += _plan_faults(folder)
    except DamagedError as error:
        return None, [*faults, str(error)]
    except (InputError, *_NONSENSE) as error:
        if not faults:
            raise error if isinstance(error, InputError) else _unusable(folder, error) from None
        return None, [*faults, f"The result cannot be recomputed: {error}"]
    return None if faults else result, faults


def _unusable(folder: Folder, error: Exception) -> InputError:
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


def _plan_faults(folder: Folder) -> Iterator[str]:
    if folder.is_tuning or (header := folder.header()).plan is None:
        return
    source = folder.read(PLAN)
    if hashlib.sha256(source).hexdigest() != header.plan_sha256:
        yield f"{PLAN} is not the plan that was hashed before the first request."
        return
    written = parse_tables(source)
    for workload in written.get("workload", []):
        workload.pop("requests", None)  # Stored as the count for each concurrency.
    for change in json_differences(written, as_json(header.plan), lambda _, is_written: not is_written):
        yield f"{PLAN} and {HEADER} disagree: {change}."


def stale_renderings(folder: Folder, result: Derived) -> Iterator[str]:
    """What is said of a folder that verifies, where its words are not those that this version would write."""
    for name, data in result.renderings().items():
        if folder.has(name) and folder.read(name) != data:
            yield f"But {name} is not what this version renders from it. `paircard report` renews it."
    for name, due in saved_files(result).items():
        if any(json_differences(folder.json(name, dict[str, Any]), due, lambda _, saved: not saved)):
            yield f"But the sentences in {name} are not this version's. Only its facts were verified."


def require_intact(folder: Folder, kind: type[_D]) -> _D:
    result, faults = verify(folder, kind)
    if result is None:
        raise InputError(
            f"{folder.path} does not verify, so it is not used. {faults[0]} "
            "`paircard verify` lists its faults. Restore it from a copy."
        )
    return result


def report(folder: Folder, kind: type[_D]) -> _D:
    """Renders again. Only a folder that was never sealed gets new figures and a manifest."""
    if not folder.has(MANIFEST):
        try:
            return seal(folder, kind)
        except _NONSENSE as error:
            raise _unusable(folder, error) from None
    _render(folder, result := require_intact(folder, kind))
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
