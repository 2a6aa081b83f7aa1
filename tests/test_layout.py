"""The shape of the code, as docs/development.md describes it."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import Counter

from helpers import ROOT

LIBRARIES = {"paircard_loadgen": "loadgen", "paircard_workloads": "workloads", "paircard_servers": "servers"}
# A folder of paircard imports only those before it.
STUDY = "plan evidence figures verdict report result preflight measure comparison tuning api cli"
FILES = {
    ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__"): path
    for package, home in {"paircard": ROOT, **{name: ROOT / top for name, top in LIBRARIES.items()}}.items()
    for path in (home / package).rglob("*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}


def package_of(module):
    return ".".join(module.split(".")[: 2 if module.startswith("paircard.") else 1])


def imports(module):
    """Every module that it names in an import, also inside a function."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            named = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in named)


def foreign_imports():
    for module in FILES.keys() - {"paircard", "paircard.__main__"}:
        for target in imports(module):
            if target in FILES and target != "paircard" and package_of(target) != package_of(module):
                yield module, target


def test_imports_point_one_way():
    order = [*LIBRARIES, *(f"paircard.{folder}" for folder in STUDY.split())]
    edges = {(package_of(module), package_of(target)) for module, target in foreign_imports()}
    assert [(one, other) for one, other in edges if order.index(other) > order.index(one)] == []
    assert ("paircard_servers", "paircard_workloads") not in edges


def test_a_package_is_used_through_its_exports():
    assert [(module, target) for module, target in foreign_imports() if target != package_of(target)] == []


def test_there_is_no_import_cycle():
    graph = {
        module: {target for target in imports(module) if target in FILES} - {"paircard"} for module in FILES
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_no_folder_is_crowded():
    assert max(Counter(path.parent for path in FILES.values()).values()) <= 20


def test_a_class_name_has_one_meaning():
    names = Counter(
        node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)
    )
    assert {name for name, count in names.items() if count > 1 and name[0] != "_"} == set()


def test_only_the_engines_folder_names_an_engine():
    assert {"vllm", "torch"} & {target for module in FILES for target in imports(module)} == set()
    # `compare` reads the files of vLLM's own load generator, which is another matter.
    study = {
        module: path
        for module, path in FILES.items()
        if re.match(r"paircard\.(?!compar|cli.compare)", module)
    }
    assert [
        module for module, path in study.items() if re.search("(?i)(?<!is_)vllm|llama", path.read_text())
    ] == []


def test_help_imports_nothing_but_click():
    code = "import sys, paircard.cli; print(*{'msgspec', 'numpy', 'asyncio', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
