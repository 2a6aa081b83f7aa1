"""Fuzz the readers of deployments: they give a plan or an InputError, and neither holds a secret.

pip install atheris
python fuzz/deployment.py -max_total_time=600
"""

import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import atheris  # type: ignore[import-untyped]
from _harness import ROOT, fuzz

os.environ["HF_HUB_OFFLINE"] = "1"
sys.path += [str(ROOT / "tests"), str(ROOT / "tests" / "plan")]

with atheris.instrument_imports(include=["paircard", "paircard_servers"]):
    import paircard_servers.engines.deployment  # The reader imports these too late to be instrumented.
    import paircard_servers.engines.vllm.command_line  # noqa: F401
    from paircard.preflight import plan_from
    from paircard_loadgen import InputError

# Each input lies in this folder, beside the files that it may name.
FOLDER = tempfile.TemporaryDirectory()
SECRET = "zq7marker"
BESIDE = {".env": f"N=8\nHF_TOKEN={SECRET}\n", "other.yaml": "services: {base: {command: m -tp 2}}"}
BETWEEN_TWO = b"\n====\n"
WORDS = (
    *("$(", "${", ":-", ":+", "$$", "$@", "{{", "}}", "<<: ", "&a ", "*a", "null", "[]", "{}", "\n---\n"),
    *("$HF_TOKEN", "pvc://", "hf://", "--config", "-sc", "--model", "extends: ", "include: ", "\\0"),
    *("env_file: .env", "configs: ", "volumes: ", "subPath: ", "items: ", "hostPath: ", "prefill: "),
    *("workingDir: ", "initContainers: ", "lora: ", "adapters: ", "lmcacheConfig: ", "chatTemplate: "),
)  # fmt: skip


def check(data: bytes) -> None:
    """An input with a line `====` is two deployments."""
    folder = Path(FOLDER.name)
    for name, text in BESIDE.items():
        (folder / name).write_text(text)
    first, is_pair, second = data.partition(BETWEEN_TWO)
    (folder / "first").write_bytes(first)
    (folder / "second").write_bytes(second)
    try:
        plan, notes = plan_from(folder / "first", other=folder / "second" if is_pair else None)
        shown = "\n".join([plan, *notes])
    except InputError as error:
        shown = str(error)
    assert "\0" not in shown
    assert SECRET not in shown or SECRET.encode() in data


def seeds() -> Iterator[bytes]:
    from test_first_plan import SCRIPT, UNIT, YAML
    from test_manifests import REFUSED, SAME_SERVER

    texts = [text.encode() for text in (*SAME_SERVER.values(), *REFUSED.values(), SCRIPT, UNIT, YAML)]
    yield from (text for text in texts if len(text) < 2000)
    yield from (BETWEEN_TWO.join([text, text.replace(b"8", b"9")]) for text in texts[: len(SAME_SERVER) : 4])


if __name__ == "__main__":
    fuzz(check, seeds(), WORDS)
