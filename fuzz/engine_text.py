"""Fuzz the readers of an engine's log, metrics and configuration: what they give can be saved and read back.

pip install atheris
python fuzz/engine_text.py -max_total_time=600
"""

import gzip
from collections.abc import Iterator
from typing import Any

import atheris  # type: ignore[import-untyped]
import msgspec
from _harness import CAPTURES, fuzz

with atheris.instrument_imports(include=["paircard_servers", "prometheus_client"]):
    import prometheus_client.parser  # noqa: F401  The reader imports it too late to be instrumented.

    from paircard_servers import Snapshot, model_identity
    from paircard_servers.engines.counters import parse_snapshot
    from paircard_servers.engines.llama import llama_config, llama_version
    from paircard_servers.engines.vllm.config import parse_config
    from paircard_servers.engines.vllm.log import cause_of_death, compilations, startup_facts

INFO = (
    b'{"vllm_config":{"model_config":{"model":"a/b","x":{"y":1}},'
    b'"compilation_config":{"cudagraph_mode":[2,1]},'
    b'"speculative_config":{"draft_model_config":{"model":"c"}}},'
    b'"system_env":{"nvidia_gpu_models":"GPU 0: X"}}'
)
WORDS = ("NaN", "+Inf", "1e308", "9" * 60, "null", "[]", "{}", 'position="', 'engine="', "\\", "\u0663")


def survives(value: msgspec.Struct) -> bool:
    return msgspec.json.decode(msgspec.json.encode(value), type=type(value)) == value


def log(text: str) -> None:
    assert survives(startup_facts(text))
    assert all(compilations(text))
    assert cause_of_death(text) != ""


def metrics(text: str) -> None:
    try:
        snapshot = parse_snapshot(text)
    except (ValueError, OverflowError):  # `snapshot` turns these into "unknown".
        return
    assert survives(snapshot)
    assert snapshot.since(Snapshot(True, {})) is not None
    assert set((snapshot.since(snapshot) or {}).values()) <= {0}


def config(text: str) -> None:
    try:
        info = msgspec.json.decode(text, type=dict[str, Any])
    except (ValueError, RecursionError):
        return
    llama_version(info)
    for configuration in filter(None, (parse_config(info), llama_config(info, info))):
        model_identity(str(configuration.get("model.model")))
        assert msgspec.json.decode(msgspec.json.encode(configuration)) == configuration


def check(data: bytes) -> None:
    """The first byte picks the reader."""
    (log, metrics, config)[sum(data[:1]) % 3](data[1:].decode(errors="replace"))


def seeds() -> Iterator[bytes]:
    logged = (CAPTURES / "draft.log").read_bytes().splitlines(keepends=True)
    yield from (b"\0" + b"".join(logged[start : start + 3])[:2000] for start in range(0, len(logged), 3))
    yield b"\0ERROR 01-01 00:00:00 [a.py:1] x.ValidationError: 1 validation error\n out of memory\n"
    for line in gzip.decompress((CAPTURES / "draft.metrics.txt.gz").read_bytes()).splitlines(keepends=True):
        if line.startswith((b"vllm:spec_decode", b"vllm:cache_config")):
            yield b"\1" + line * 2
    for info in (INFO, *(path.read_bytes() for path in sorted(CAPTURES.glob("llama.*.json")))):
        yield b"\2" + info


if __name__ == "__main__":
    fuzz(check, seeds(), WORDS)
