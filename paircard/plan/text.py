"""A plan's bytes as TOML tables, and the line on which a key stands."""

import contextlib
import io
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import tomli

from paircard.plan.lines import line_of
from paircard.plan.secrets import ArgumentCheck, refuse_secrets
from paircard_loadgen import MOST_NESTING, InputError, SettingError

# A plan has a few kilobytes. These leave room for a chat template or the definitions of many tools.
_MOST_BYTES = 1 << 20
_MOST_VALUES = 50_000
_LONGEST_KEY = 200
# The parser's time for a dotted key grows with the square of its parts, so it is not shown such a key.
_DEEP_KEY = re.compile(rf"""(?m)^[ \t\[]*+(?:[\w"'-]++[ \t]*+\.[ \t]*+){{{MOST_NESTING}}}""")


def read_plan_bytes(path: Path, check_arguments: ArgumentCheck | None = None) -> bytes:
    """A plan's file, if it is fit to be saved with a result."""
    try:
        with path.open("rb") as file:
            source = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(
            f"Cannot read the plan {path}: {error.strerror}. `paircard init` writes one."
        ) from None
    if len(source) > _MOST_BYTES:
        raise InputError(f"{path} is larger than a plan may be, 1 MiB. Put long texts in files of their own.")
    with located(path, source, always=True):
        refuse_secrets(parse_tables(source), decoded(source), check_arguments)
    return source


def decoded(source: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(source), json.detect_encoding(source)).read()


def parse_tables(source: bytes) -> dict[str, Any]:
    try:
        if _DEEP_KEY.search(text := decoded(source)):
            raise InputError(f"a key is nested more than {MOST_NESTING} deep. Flatten it.")
        tables = tomli.loads(text)
    except UnicodeDecodeError as error:
        line = source.count(b"\n", 0, error.start) + 1
        raise InputError(f"line {line} is not UTF-8 text. Save the plan as UTF-8.") from None
    except tomli.TOMLDecodeError as error:
        raise InputError(f"this is not valid TOML: {error}. `paircard init` writes an example.") from None
    except RecursionError:
        raise InputError(f"it is nested more than {MOST_NESTING} deep. Flatten it.") from None
    except ValueError:  # Python refuses to read a number of thousands of digits.
        raise InputError("it holds a number that is too long. Give a plainer one.") from None
    _check_size(tables)
    return tables


def _check_size(tables: dict[str, Any]) -> None:
    """Within these limits, whatever reads the plan later is quick."""
    waiting: list[tuple[str, Any, int]] = [("", tables, 0)]
    for count, (key, value, depth) in enumerate(waiting):
        if count > _MOST_VALUES:
            raise InputError(f"it has more than {_MOST_VALUES:,} values. Shorten {key}.")
        if depth > MOST_NESTING:
            raise InputError(f"{key} is nested more than {MOST_NESTING} deep. Flatten it.")
        if isinstance(value, int) and value.bit_length() > 128:
            raise InputError(f"{key} holds a number that is too long. Give a plainer one.")
        if isinstance(value, list):
            waiting += ((key, member, depth + 1) for member in value)
        elif isinstance(value, dict):
            for name, member in value.items():
                if len(name) > _LONGEST_KEY:
                    raise InputError(f"a key has more than {_LONGEST_KEY} characters. Shorten it.")
                # Two names, such as load.body, tell where it is.
                waiting.append((key if "." in key else f"{key}.{name}".lstrip("."), member, depth + 1))


@contextlib.contextmanager
def located(path: Path, source: bytes, always: bool = False) -> Iterator[None]:
    """A wrong setting's error gets the plan's file and line. `always`: any gets the file."""
    try:
        yield
    except InputError as error:
        key = re.sub(r"\[\d+\]$", "", error.key) if isinstance(error, SettingError) else ""
        if line := key and _line_of(source, re.findall(r"[\w-]+", key) or [key]):
            raise InputError(f"{path}, line {line}: {shortened(str(error))}") from None
        if always:
            raise InputError(f"{path}: {shortened(str(error))}") from None
        raise


def shortened(message: str) -> str:
    """A message may quote a value of any length. Its cause comes first, and its remedy last."""
    return message if len(message) <= 4000 else f"{message[:1000]} ... {message[-1000:]}"


def _line_of(source: bytes, key: Sequence[str]) -> int | None:
    try:
        parse_tables(source)
    except InputError:
        return None
    return line_of(decoded(source), key)
