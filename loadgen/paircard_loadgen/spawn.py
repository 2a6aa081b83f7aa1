"""Starting a module of paircard's as a process of its own."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path

_PACKAGES = ("paircard", "paircard_loadgen", "paircard_servers", "paircard_workloads")
# The packages' folders are passed as an argument. In PYTHONPATH they would also reach the process's own
# children, and an engine in another environment would then import these libraries in place of its own.
_START = (
    "import importlib, json, sys; folders = json.loads(sys.argv.pop(1)); "
    "sys.path[:0] = [folder for folder in folders if folder not in sys.path]; "
    "importlib.import_module(sys.argv.pop(1)).main()"
)


def own_module(module: str, *args: str) -> list[str]:
    """The command that calls the module's `main`. -P keeps namesakes in the working directory out."""
    specs = map(find_spec, _PACKAGES)
    folders = [str(Path(spec.origin).parents[1]) for spec in specs if spec and spec.origin]
    return [sys.executable, "-P", "-c", _START, json.dumps(folders), module, *args]
