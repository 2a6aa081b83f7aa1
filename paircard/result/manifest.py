"""manifest.json: the hash of each file of a sealed folder."""

import re
from collections.abc import Container, Iterator
from typing import Self

import msgspec

from paircard.evidence import MANIFEST, RENDERED, Folder, write_json

# The files that `pack` compresses, also within a tuning's two folders.
PACKABLE = re.compile(r"(\w+/)?((requests|records/.*|evidence/journal-.*)\.jsonl|evidence/.*/server\.log)")


class Manifest(msgspec.Struct, frozen=True):
    # The SHA-256 of each file, by its name.
    files: dict[str, str]

    @classmethod
    def of(cls, folder: Folder) -> Self:
        files = (file for file in folder.files() if file not in (MANIFEST, *RENDERED))
        return cls({file: folder.sha256(file) for file in files})


def write_manifest(folder: Folder) -> None:
    write_json(folder.path / MANIFEST, Manifest.of(folder))


def hash_faults(folder: Folder, inner_manifests: Container[str]) -> Iterator[str]:
    """How the folder's files differ from its manifest. The manifests of inner results need only exist."""
    listed = folder.json(MANIFEST, Manifest).files
    actual = Manifest.of(folder).files
    for name in filter(PACKABLE.fullmatch, listed):
        if f"{name}.gz" in actual and f"{name}.gz" not in listed:  # A `pack` was cut off.
            del actual[f"{name}.gz"]
            actual[name] = actual.get(name) or folder.sha256(name)  # The plain file is the one that is read.
    for name in listed | actual:
        if name in inner_manifests and name in actual:
            continue  # `pack` renews it first. It is verified with its own folder.
        if name not in actual:
            yield f"{name} is missing."
        elif name not in listed:
            yield f"{name} is not in the manifest."
        elif listed[name] != actual[name]:
            yield f"{name} has changed: its hash is not the manifest's."
