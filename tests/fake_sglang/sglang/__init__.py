"""A stand-in for SGLang. Its settings, log, metrics and chunks are those of tests/data/captures/sglang."""

import gzip
from pathlib import Path

CAPTURES = Path(__file__).parents[2] / "data/captures/sglang"


def captured(name):
    path = CAPTURES / name
    return path.read_text() if path.exists() else gzip.decompress(Path(f"{path}.gz").read_bytes()).decode()
