"""A name for each result: its label, or else what sets it apart from the others, such as "H100"."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from paircard.comparison.data import Measurements, encodable
from paircard.report import plain

# What takes more letters than this makes no name.
_LONGEST = 40
_MAKERS = re.compile(r"^(?:NVIDIA|AMD|Tesla|GeForce|Instinct| )+")
_VARIANT = re.compile(r"[ -](?:\d+GB|SXM|PCIE|NVL|HBM).*", re.IGNORECASE)
# A fact of a result, in parts. It is None where that is not recorded.
_Trait = Callable[[Measurements], list[str] | None]


def _program(source: Measurements) -> list[str] | None:
    return [source.setup.client if source.setup.kind == "foreign" else "paircard"]


def _gpu(source: Measurements) -> list[str] | None:
    return [_MAKERS.sub("", name) for name in dict.fromkeys(source.setup.hardware.gpus)] or None


def _gpu_family(source: Measurements) -> list[str] | None:
    return [_VARIANT.sub("", name) for name in _gpu(source) or []] or None


def _gpu_count(source: Measurements) -> list[str] | None:
    count = source.setup.gpu_count
    return [f"{count}-GPU server"] if count else None


def _model(source: Measurements) -> list[str] | None:
    return list(dict.fromkeys(Path(cell.model).name for cell in source.cells if cell.model)) or None


def _version(source: Measurements) -> list[str] | None:
    version = source.setup.engine_version
    return [f"v{version}" if version[0].isdigit() else f"engine {version}"] if version else None


def _speculation(source: Measurements) -> list[str] | None:
    if source.setup.speculation:
        return source.setup.speculation.replace('"', "").split(", ")
    if not source.config:
        return None
    keys = ("method", "num_speculative_tokens")
    values = {key: source.config.get(f"endpoint speculative.{key}", "null").strip('"') for key in keys}
    return [f"{key}={value}" for key, value in values.items() if value != "null"]


def _flags(source: Measurements) -> list[str] | None:
    settings = source.setup.engine_settings
    return None if settings is None else [] if settings == "defaults" else re.split(r" (?=--)", settings)


# The first that differs names a result. The next is added while two names are still alike.
_TRAITS: list[_Trait] = [_program, _gpu_family, _gpu_count, _model, _version, _speculation, _flags, _gpu]


def _apart(trait: _Trait, sources: Sequence[Measurements]) -> list[str] | None:
    """For each, the parts that the others do not all have. None unless that tells some of them apart."""
    known = [parts for parts in map(trait, sources) if parts is not None]
    if len(known) < len(sources):
        return None
    distinct = [[part for part in parts if not all(part in other for other in known)] for parts in known]
    lacking = " or ".join(dict.fromkeys(part for parts in distinct for part in parts))
    texts = [", ".join(parts) or f"without {lacking}" for parts in distinct]
    return texts if len(set(texts)) > 1 else None


def _refined(name: str, group: dict[int, Measurements], files: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The results of the group, by their places, have all been called `name` so far."""
    if len(group) == 1:
        yield from ((place, name or files[place]) for place in group)
        return
    for trait in _TRAITS:
        texts = _apart(trait, list(group.values()))
        if texts and max(map(len, texts)) <= _LONGEST:
            for text in dict.fromkeys(texts):
                alike = {place: group[place] for place, own in zip(group, texts, strict=True) if own == text}
                yield from _refined(f"{name} ({text})" if name else text, alike, files)
            return
    yield from ((place, f"{name} ({files[place]})" if name else files[place]) for place in group)


def result_names(sources: Sequence[Measurements], files: Sequence[str]) -> list[str]:
    """Where nothing that is recorded differs, the names of their files stand in."""
    names = dict(_refined("", dict(enumerate(sources)), files))
    for label in dict.fromkeys(filter(None, (source.setup.label for source in sources))):
        labelled = {place: source for place, source in enumerate(sources) if source.setup.label == label}
        names |= _refined(label, labelled, files)
    return unique([names[place] for place in range(len(sources))])


def unique(names: Sequence[str]) -> list[str]:
    """Each as one line. All are numbered if two would be alike."""
    lines = [" ".join(plain(name).split()) for name in names]
    if len(set(lines)) == len(lines):
        return lines
    return [f"{line} ({number})" for number, line in enumerate(lines, 1)]


def changes_between(earlier: Measurements, later: Measurements) -> list[str]:
    """What is recorded to differ, each as in "H100 to H200"."""
    traits = (trait for trait in _TRAITS if trait is not _gpu_family)
    return [" to ".join(texts) for trait in traits if (texts := _apart(trait, [earlier, later]))]


def file_names(paths: Sequence[Path]) -> list[str]:
    """No more of each path than tells the results apart, since a comparison is made to be passed on."""
    absolute = [Path(encodable(os.path.abspath(path))) for path in paths]
    names = [path.name for path in set(absolute)]
    return [
        f"{path.parent.name}/{path.name}" if names.count(path.name) > 1 else path.name for path in absolute
    ]
