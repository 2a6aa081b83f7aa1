import ast
import subprocess
import sys

import pytest
from click.testing import CliRunner
from helpers import ROOT

from paircard.cli import main

PACKAGES = {"loadgen", "workloads", "servers", "paircard"}


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("loadgen", set()), ("workloads", {"loadgen"}), ("servers", {"loadgen"}), ("paircard", PACKAGES)],
)
def test_imports_point_one_way(package, allowed):
    imported = set()
    for path in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                imported.add(node.module.partition(".")[0])
    assert imported & (PACKAGES | {"vllm", "torch"}) - allowed - {package} == set()


def test_the_command_line_starts_without_heavy_libraries():
    code = "import sys, paircard.cli; print(*{'numpy', 'openai', 'huggingface_hub'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_a_crash_never_exits_as_a_rejection(monkeypatch):
    monkeypatch.setattr("paircard.result.verify", lambda *_: 1 / 0)
    result = CliRunner().invoke(main, ["verify", "."])
    assert (result.exit_code, "ZeroDivisionError" in result.stderr) == (4, True)
