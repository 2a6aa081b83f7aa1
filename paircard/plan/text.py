"""A plan's bytes as TOML tables, and the line on which a key stands."""

import contextlib
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli

from paircard_loadgen import InputError, SettingError

_MOST_MENTIONS = 200


def read_plan_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the plan {path}: {error.strerror}. `paircard init` writes one."
        ) from None


def decoded(source: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(source), json.detect_encoding(source)).read()


def parse_tables(source: bytes) -> dict[str, Any]:
    try:
        return tomli.loads(decoded(source))
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the plan as UTF-8.") from None
    except (tomli.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"this is not valid TOML: {error}. `paircard init` writes an example.") from None


@contextlib.contextmanager
def located(path: Path, source: bytes, always: bool = False) -> Iterator[None]:
    """A wrong setting's error gets the plan's file and line. `always`: any gets the file."""
    try:
        yield
    except InputError as error:
        key = re.sub(r"\[\d+\]$", "", error.key) if isinstance(error, SettingError) else ""
        if line := key and _line_of(source, re.findall(r"[\w-]+", key) or [key]):
            raise InputError(f"{path}, line {line}: {error}") from None
        if always:
            raise InputError(f"{path}: {error}") from None
        raise


def _line_of(source: bytes, key: Sequence[str]) -> int | None:
    """The parser keeps no positions, so it is the mention of the key's name that it cannot do without."""
    try:
        if _count(parse_tables(source), key) != 1:
            return None
    except InputError:
        return None
    text = decoded(source)
    mentions = re.finditer(rf"(?<![\w-]){re.escape(key[-1])}(?![\w-])", text)
    for mention in itertools.islice(mentions, _MOST_MENTIONS):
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
