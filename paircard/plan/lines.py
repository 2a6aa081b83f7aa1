"""The line of a plan on which a key stands."""

import contextlib
import itertools
import re
from collections.abc import Sequence
from typing import Any

import tomli

# Finding a key's line takes a parse for each mention of its name, so it is given up after this much.
_MOST_MENTIONS, _MOST_PARSED = 200, 2 << 20


def line_of(text: str, key: Sequence[str]) -> int | None:
    """`text` is valid TOML. None unless the key stands there exactly once."""
    if _count(tomli.loads(text), key) != 1:
        return None
    mentions = re.finditer(rf"(?<![\w-]){re.escape(key[-1])}(?![\w-])", text)
    for mention in itertools.islice(mentions, min(_MOST_MENTIONS, _MOST_PARSED // len(text))):
        with contextlib.suppress(tomli.TOMLDecodeError, RecursionError):
            if not _count(tomli.loads(f"{text[: mention.end()]}-gone{text[mention.end() :]}"), key):
                return text.count("\n", 0, mention.start()) + 1
    return None


def _count(value: Any, key: Sequence[str]) -> int:
    """In a list of tables, a key with no index stands for that key in each."""
    if not key:
        return 1
    if isinstance(value, dict):
        return _count(value[key[0]], key[1:]) if key[0] in value else 0
    if not isinstance(value, list):
        return 0
    if key[0].isdecimal():
        return sum(_count(member, key[1:]) for at, member in enumerate(value) if str(at) == key[0])
    return sum(_count(member, key) for member in value if isinstance(member, dict))
