"""Where two JSON values differ."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

_ABSENT = "(absent)"


def json_differences(
    left: Any, right: Any, skip: Callable[[str, bool], bool] = lambda *_: False, path: str = ""
) -> Iterator[str]:
    """Each difference, as its path with both values.

    `skip` gets each key and whether `left` has it, and says which are not compared.
    """
    if isinstance(left, dict) and isinstance(right, dict):
        for key in left | right:
            if not skip(key, key in left):
                yield from json_differences(
                    left.get(key, _ABSENT), right.get(key, _ABSENT), skip, f"{path}.{key}"
                )
    elif isinstance(left, list) and isinstance(right, list) and len(left) == len(right):
        for index, (left_item, right_item) in enumerate(zip(left, right, strict=True)):
            yield from json_differences(left_item, right_item, skip, f"{path}[{index}]")
    elif not _same(left, right):
        yield f"{path.lstrip('.')} {left!r:.100} against {right!r:.100}".lstrip()


def _same(left: Any, right: Any) -> bool:
    if type(left) is float and type(right) is float:  # Mathematics libraries differ in the last digits.
        return math.isclose(left, right, rel_tol=1e-7, abs_tol=1e-12)
    return bool(left == right)


def first_difference(left: Any, right: Any) -> str | None:
    return next(json_differences(left, right), None)


def as_json(value: Any) -> Any:
    """The value as it would be read back from a JSON file."""
    return msgspec.json.decode(msgspec.json.encode(value))
