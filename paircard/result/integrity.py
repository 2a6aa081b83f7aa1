"""`verify`, and the commands that may touch only a folder that passes it."""

import gzip
import hashlib
import math
from collections.abc import Iterator
from typing import Any

import msgspec

from paircard.evidence import (
    CARD,
    FORMAT,
    HEADER,
    KEYS_SINCE_2,
    MANIFEST,
    PLAN,
    REQUESTS,
    SUMMARY,
    DamagedError,
    Folder,
    RunHeader,
    most_unpacked,
    write_file,
    write_json,
)
from paircard.plan import parse_tables
from paircard.result.analysis import Analysis, Manifest, seal
from paircard_loadgen import InputError

_ABSENT = "(absent)"
# What evidence of the right types and impossible values comes to.
_NONSENSE = (ArithmeticError, LookupError, TypeError, ValueError)


def _unusable(folder: Folder, error: Exception) -> InputError:
    return InputError(
        f"No result follows from what {folder.path} holds ({error!r:.200}). Restore it from a copy; "
        "if it was never changed, please report this."
    )


def _differences(one: Any, other: Any, path: str, subset: bool = False) -> Iterator[str]:
    """With `subset`, only the keys of `one` count."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one if subset else one | other:
            yield from _differences(one.get(key, _ABSENT), other.get(key, _ABSENT), f"{path}.{key}", subset)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for at, (ours, theirs) in enumerate(zip(one, other, strict=True)):
            yield from _differences(ours, theirs, f"{path}[{at}]", subset)
    elif not _same(one, other):
        yield f"{path.lstrip('.')} {one!r:.100} against {other!r:.100}".lstrip()


def _same(one: Any, other: Any) -> bool:
    if type(one) is float and type(other) is float:  # Mathematics libraries differ in the last digits.
        return math.isclose(one, other, rel_tol=1e-7, abs_tol=1e-12)
    return bool(one == other)


def first_difference(one: Any, other: Any) -> str | None:
    return next(_differences(one, other, ""), None)


def _as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))


def _as_method_1(recomputed: Any, saved: Any, parent: str) -> Any:
    """Without the keys that method 1 did not write."""
    if isinstance(recomputed, dict) and isinstance(saved, dict):
        kept = (key for key in recomputed if key in saved or key not in KEYS_SINCE_2.get(parent, "").split())
        return {key: _as_method_1(recomputed[key], saved.get(key), key) for key in kept}
    if isinstance(recomputed, list) and isinstance(saved, list) and len(recomputed) == len(saved):
        return [_as_method_1(*both, parent) for both in zip(recomputed, saved, strict=True)]
    return recomputed


def verify(folder: Folder) -> tuple[Analysis | None, list[str]]:
    """The recomputed result, and what is wrong with the folder."""
    faults: list[str] = []
    try:
        if folder.has(MANIFEST):
            faults += hash_faults(folder)
        header = folder.header()
        if not folder.has(MANIFEST):
            return None, [
                f"There is no {MANIFEST}: the run is still going or was killed. `report` closes it."
            ]
        result = Analysis.of(folder)
        for name, recomputed in ((SUMMARY, result.summary), (CARD, result.card)):
            if recomputed is not None:
                saved, due = folder.json(name, dict[str, Any]), {"format": FORMAT} | _as_json(recomputed)
                found = _differences(saved, _as_method_1(due, saved, name) if header.method == 1 else due, "")
                faults += [
                    f"{name} differs from what the records give: {difference}." for difference in found
                ]
        faults += _plan_faults(folder, header)
    except DamagedError as error:
        return None, [*faults, str(error)]
    except (InputError, *_NONSENSE) as error:
        if not faults:
            raise error if isinstance(error, InputError) else _unusable(folder, error) from None
        return None, [*faults, f"The result cannot be recomputed: {error}"]
    return result, faults


def hash_faults(folder: Folder) -> Iterator[str]:
    listed, found = folder.json(MANIFEST, Manifest).files, Manifest.of(folder).files
    for name in listed | found:
        if name not in found:
            yield f"{name} is missing."
        elif name not in listed:
            yield f"{name} is not in the manifest."
        elif listed[name] != found[name]:
            yield f"{name} has changed: its hash is not the manifest's."


def _plan_faults(folder: Folder, header: RunHeader) -> Iterator[str]:
    if header.plan is None:
        return
    source = folder.read(PLAN)
    if hashlib.sha256(source).hexdigest() != header.plan_sha256:
        yield f"{PLAN} is not the plan that was hashed before the first request."
        return
    written = parse_tables(source)
    for workload in written.get("workload", []):
        workload.pop("requests", None)  # Stored as the count for each concurrency.
    for difference in _differences(written, _as_json(header.plan), "", subset=True):
        yield f"{PLAN} and {HEADER} disagree: {difference}."


def require_intact(folder: Folder) -> Analysis:
    result, faults = verify(folder)
    if faults or result is None:
        raise InputError(
            f"{folder.path} does not verify, so it is left alone. {faults[0]} Restore it from a copy."
        )
    return result


def report(folder: Folder) -> Analysis:
    """Renders again. Only a folder that was never sealed gets new figures and a manifest."""
    if not folder.has(MANIFEST):
        try:
            return seal(folder)
        except _NONSENSE as error:
            raise _unusable(folder, error) from None
    result = require_intact(folder)
    result.render(folder)
    return result


def pack(folder: Folder) -> None:
    """Compresses the bulky files. The card stays as it is, since its hash is of their content."""
    require_intact(folder)
    compress(folder)
    write_json(folder.path / MANIFEST, Manifest.of(folder))


def compress(folder: Folder) -> None:
    for name in folder.names((REQUESTS, "records/", "evidence/journal-")):
        if (folder.path / name).exists():
            packed = gzip.compress(data := folder.read(name), mtime=0)
            if len(data) <= most_unpacked(packed):
                write_file(folder.path / f"{name}.gz", packed)
                (folder.path / name).unlink()
