"""Questions for an engine's own interpreter: where its package lies, and what it takes."""

import json
import os
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from paircard_loadgen import SettingError
from paircard_servers.engines.interface import Installation
from paircard_servers.scrubbing import scrub

_LOCATING_TIMEOUT_S = 120
_PROBE_TIMEOUT_S = 300
_LONGEST_QUOTE = 600
# It prints the path of the package's first file, and the version of each distribution that may hold it.
_LOCATE = """
import importlib.metadata, importlib.util, json, sys
spec = importlib.util.find_spec(sys.argv[1])
versions = {}
for name in sys.argv[1:]:
    try:
        versions[name] = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        pass
print(json.dumps([spec and spec.origin, versions]))
"""
_Part = TypeVar("_Part")


def find_package(
    python: str, env: Mapping[str, str], engine: str, distributions: Sequence[str]
) -> Installation | None:
    """The first distribution is the official one, and has the package's name.

    The package is not imported, which would take many seconds.
    """
    try:
        located = subprocess.run(
            [python, "-c", _LOCATE, *distributions],
            capture_output=True,
            env={**os.environ, **env},
            timeout=_LOCATING_TIMEOUT_S,
            check=True,
        )
        origin, versions = json.loads(located.stdout.splitlines()[-1])
    except (OSError, subprocess.SubprocessError, ValueError, IndexError, TypeError):
        complaint = f": '{python}' does not run as a Python interpreter. Name the one that has {engine}."
        raise SettingError("engine.python", complaint) from None
    if origin is None:
        return None
    version = next(iter(versions.values()), None)
    return Installation(python, Path(origin).parent, version, official=distributions[0] in versions)


class ProbeAnswer(NamedTuple):
    output: bytes
    # The cause, if a part is missing.
    last_words: str

    def part(self, label: str, kind: type[_Part]) -> _Part | None:
        """The engine logs to the same output, so each part is a line of JSON that follows its label."""
        _, _, rest = self.output.partition(f"\npaircard-{label} ".encode())
        try:
            return msgspec.json.decode(rest.partition(b"\n")[0], type=kind)
        except ValueError:
            return None


def run_probe(python: str, script: Path, question: object, env: Mapping[str, str]) -> ProbeAnswer:
    """The script gets the question on its standard input, as JSON."""
    try:
        probe = subprocess.run(
            [python, "-c", script.read_text("utf-8")],
            input=json.dumps(question).encode(),
            capture_output=True,
            env={**os.environ, **env},
            timeout=_PROBE_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired as timeout:
        return ProbeAnswer(timeout.stdout or b"", f"it gave no answer in {_PROBE_TIMEOUT_S} s")
    except (OSError, ValueError) as error:
        return ProbeAnswer(b"", str(error))
    last_error = probe.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return ProbeAnswer(probe.stdout, last_error or f"it gave no answer (exit status {probe.returncode})")


def quotable(message: str | None) -> str | None:
    return scrub(" ".join(message.split()))[:_LONGEST_QUOTE] if message else None
