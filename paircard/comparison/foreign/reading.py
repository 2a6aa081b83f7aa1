"""The JSON that other load generators save: its encoding, whose it is, and what to say if it is nobody's."""

import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from paircard.comparison.data import Measurements, encodable
from paircard.comparison.foreign.aiperf import read_aiperf
from paircard.comparison.foreign.guidellm import read_guidellm
from paircard.comparison.foreign.sglang import read_sglang
from paircard.comparison.foreign.vllm import read_vllm
from paircard.evidence import most_unpacked
from paircard_loadgen import InputError

# Each program's name and reader, by a key that only that program's result has.
_READERS: dict[str, tuple[str, Callable[[Any], Measurements]]] = {
    "num_prompts": ("vllm bench serve", read_vllm),
    "benchmarks": ("GuideLLM", read_guidellm),
    "input_config": ("AIPerf", read_aiperf),
    "total_output_tokens_retokenized": ("SGLang's bench_serving", read_sglang),
}
_REMEDY = (
    "Name a paircard result folder, or what `vllm bench serve --save-result`, SGLang's --output-file, "
    "GuideLLM's JSON output or AIPerf's profile_export_aiperf.json holds."
)
_NOT_SPACE = re.compile(r"\S")


def read_foreign(path: Path) -> Measurements:
    most_bytes = most_unpacked(path.stat().st_size)
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(most_bytes + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is no whole gzip file ({error}). Copy it again, or rename it.") from None
    if len(data) > most_bytes:
        raise InputError(f"{path} unpacks to far more than a result does. Unpack it, and name that file.")
    return parse_foreign(data, str(path))


def parse_foreign(data: bytes, name: str) -> Measurements:
    """`name` is for messages. Whatever is wrong with the bytes is an InputError."""
    try:
        documents = list(_documents(data))
    except RecursionError:
        raise InputError(f"{name} is nested more deeply than any result is. {_REMEDY}") from None
    except ValueError as error:
        raise InputError(f"{name} is not whole JSON ({error}). Save or copy it again. {_REMEDY}") from None
    if not documents:
        raise InputError(f"{name} is empty. {_REMEDY}")
    sources = [_source(document, name) for document in documents]
    cells = [cell for source in sources for cell in source.cells]
    if len({source.setup.client for source in sources}) > 1 or len(
        {measured.cell for measured in cells}
    ) < len(cells):
        raise InputError(
            f"{name} holds several runs of one load, or of several programs. Save each in a file of its own."
        )
    return Measurements(sources[0].setup, cells)


def _documents(data: bytes) -> Iterator[Any]:
    """vLLM's --append-result writes one after another. Python's parser takes the NaN that all may write."""
    text = data.decode(json.detect_encoding(data))
    decoder = json.JSONDecoder()
    position = 0
    while start := _NOT_SPACE.search(text, position):
        document, position = decoder.raw_decode(text, start.start())
        yield json.loads(encodable(json.dumps(document, ensure_ascii=False)))


def _source(document: Any, name: str) -> Measurements:
    for key, (program, read) in _READERS.items():
        if isinstance(document, dict) and key in document:
            try:
                return read(document)
            except msgspec.ValidationError as error:
                raise InputError(
                    f"{name} looks like a result of {program}, but is damaged or of a kind that paircard "
                    f"cannot read ({error}). Save it again with vLLM 0.32, SGLang 0.5.23, "
                    "GuideLLM 0.8 or AIPerf 0.13."
                ) from None
    raise InputError(f"{name} is JSON, but not a result that paircard knows. {_REMEDY}")
