"""Fuzz the reader of other load generators' files: only an InputError may escape.

pip install atheris
python fuzz/foreign.py -max_total_time=600
"""

import contextlib
import gzip
import json
from collections.abc import Iterator
from typing import Any

import atheris  # type: ignore[import-untyped]
from _harness import ROOT, fuzz

READERS = [
    f"paircard.comparison.foreign.{part}"
    for part in ("reading", "fields", "vllm", "sglang", "guidellm", "aiperf")
]
with atheris.instrument_imports(include=READERS):
    from paircard.comparison.foreign.reading import parse_foreign
    from paircard_loadgen import InputError


def check(data: bytes) -> None:
    with contextlib.suppress(InputError):
        parse_foreign(data, "file.json")


def _short(value: Any) -> Any:
    """Without the long lists, in which nearly every change would land."""
    if isinstance(value, dict):
        return {key: _short(member) for key, member in value.items()}
    return list(map(_short, value[:1])) if isinstance(value, list) else value


def seeds() -> Iterator[bytes]:
    for path in sorted((ROOT / "tests" / "data" / "peers").glob("*.json*")):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        yield json.dumps(_short(json.loads(data)), separators=(",", ":")).encode()


if __name__ == "__main__":
    fuzz(check, seeds(), ("null", "NaN", "1e999", "-1", "[]", "{}", '""', "true", "9" * 400, "\\ud800"))
