"""Where two JSON values differ."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

_ABSENT = "(absent)"


def json_differences(
    one: Any, other: Any, skip: Callable[[str, bool], bool] = lambda *_: False, path: str = ""
) -> Iterator[str]:
    """`skip` gets each key and whether `one` has it, and says which are not compared."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one | other:
            if not skip(key, key in one):
                yield from json_differences(
                    one.get(key, _ABSENT), other.get(key, _ABSENT), skip, f"{path}.{key}"
                )
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for at, (ours, theirs) in enumerate(zip(one, other, strict=True)):
            yield from json_differences(ours, theirs, skip, f"{path}[{at}]")
    elif not _same(one, other):
        yield f"{path.lstrip('.')} {one!r:.100} against {other!r:.100}".lstrip()


def _same(one: Any, other: Any) -> bool:
    if type(one) is float and type(other) is float:  # Mathematics libraries differ in the last digits.
        return math.isclose(one, other, rel_tol=1e-7, abs_tol=1e-12)
    return bool(one == other)


def first_difference(one: Any, other: Any) -> str | None:
    return next(json_differences(one, other), None)


def as_json(value: Any) -> Any:
    return msgspec.json.decode(msgspec.json.encode(value))
