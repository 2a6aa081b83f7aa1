"""The files beside a deployment that may change it. Only its user knows whether they are applied."""

import os
from collections.abc import Iterator
from pathlib import Path

from paircard_servers.startup.compose import ALL_AS_ONE

_ENDINGS = ("yaml", "yml")
_COMPOSE_FILES = [f"{stem}.{ending}" for stem in ("compose", "docker-compose") for ending in _ENDINGS]
_OVERRIDES = [name.replace(".", ".override.") for name in _COMPOSE_FILES]
_KUSTOMIZATIONS = ["Kustomization", *(f"kustomization.{ending}" for ending in _ENDINGS)]


def beside_compose_file(path: Path) -> Iterator[str]:
    """Compose itself lays an override over a file of the usual name. Any other is often such a layer."""
    is_base = path.name in _COMPOSE_FILES
    side = "over" if is_base else "under"
    for name in _beside(path, _OVERRIDES if is_base else _COMPOSE_FILES):
        yield f"Left out {name}, which Compose may lay {side} this file. {ALL_AS_ONE}"


def beside_manifest(path: Path) -> Iterator[str]:
    for name in _beside(path, _KUSTOMIZATIONS):
        yield (
            f"Left out {name}, by which Kustomize or an overlay may change this file's flags, variables and "
            "image. Give what `kubectl kustomize` prints."
        )


def beside_values(path: Path) -> Iterator[str]:
    """Helm merges all the files that it is given, such as values.yaml and values-prod.yaml."""
    if not path.name.startswith("values"):
        return
    if path.stem == "values":
        others = sorted(other.name for other in path.parent.glob("values?*.y*ml") if other != path)
    else:
        others = _beside(path, [f"values.{ending}" for ending in _ENDINGS])
    if others:
        yield (
            f"Left out {', '.join(others)}. If Helm is given several files, give what `helm template` prints "
            "for them all."
        )


def _beside(path: Path, names: list[str]) -> list[str]:
    return [name for name in names if os.path.isfile(path.with_name(name))]
