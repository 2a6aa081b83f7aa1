"""The shape of the code, as CONTRIBUTING.md describes it."""

import ast
import graphlib
import importlib
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Container

import pytest
from helpers import DATA, ROOT

from paircard_servers import engines

ENGINES = "paircard_servers.engines"
LIBRARIES = {"paircard_loadgen": "loadgen", "paircard_workloads": "workloads", "paircard_servers": "servers"}
# A folder of paircard imports only those before it.
STUDY = "plan evidence figures verdict report result comparison tuning progress preflight measure api cli"
# These check, start or load servers. All the others only read what was saved.
MEET_SERVERS = {ENGINES, "paircard.preflight", "paircard.measure"}
ENGINE_NAMES = re.compile(r"(?i)vllm|llama|sglang")
# The simulator plays an engine, `compare` reads the files of an engine's own load generator, and format 1
# told its two engines apart by name. One module holds the default's name, and no code.
MAY_NAME_AN_ENGINE = (
    ENGINES, "paircard_servers.simulated", "paircard.comparison.foreign", "paircard.comparison.reading",
    "paircard.evidence.upgrades", "paircard_servers.default_engine",
)  # fmt: skip
FILES = {
    ".".join(path.relative_to(home).with_suffix("").parts).removesuffix(".__init__"): path
    for package, home in {"paircard": ROOT, **{name: ROOT / top for name, top in LIBRARIES.items()}}.items()
    for path in (home / package).rglob("*.py")
}
TREES = {module: ast.parse(path.read_text()) for module, path in FILES.items()}


def package_of(module):
    return ".".join(module.split(".")[: 2 if module.startswith(("paircard.", ENGINES)) else 1])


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
    order = [*LIBRARIES, ENGINES, *(f"paircard.{folder}" for folder in STUDY.split())]
    edges = {(package_of(module), package_of(target)) for module, target in foreign_imports()}
    assert [(one, other) for one, other in edges if order.index(other) > order.index(one)] == []
    assert ("paircard_servers", "paircard_workloads") not in edges


def is_exported(module):
    """A package, or one of its modules that stands in its __all__."""
    package = package_of(module)
    return module == package or module.removeprefix(f"{package}.") in importlib.import_module(package).__all__


def test_a_package_is_used_through_its_exports():
    # The engines are a part of paircard_servers that its exports leave out.
    outside = [
        edge for edge in foreign_imports() if tuple(map(package_of, edge)) != (ENGINES, "paircard_servers")
    ]
    assert [(module, target) for module, target in outside if not is_exported(target)] == []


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


def test_only_code_that_meets_servers_imports_the_engines():
    assert {package_of(module) for module, target in foreign_imports() if target == ENGINES} <= MEET_SERVERS


def test_reading_a_folder_loads_no_engine(tmp_path):
    pair, bench, tuning = (DATA / "format-1" / f"{kind}-method-3" for kind in ("pair", "bench", "tuning"))
    commands = [
        ["verify", pair],
        ["verify", tuning],
        ["rejudge", pair, "--out", "rejudged"],
        ["report", "rejudged"],
        ["share", tuning, "--out", "shared"],
        ["compare", bench, pair],
    ]
    code = f"""
import sys, paircard, paircard.cli
for words in {[list(map(str, words)) for words in commands]}:
    try:
        paircard.cli.main(words)
    except SystemExit as end:
        assert end.code in (0, 1, 3), words
paircard.load({str(pair)!r}).records
print("Engines:", *[name for name in sys.modules if name.startswith({ENGINES!r})])
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path)
    assert output.splitlines()[-1] == "Engines:"


def test_an_engine_is_never_imported():
    assert {"vllm", "torch"} & {
        target.split(".")[0] for module in FILES for target in imports(module)
    } == set()


def test_the_engines_package_exports_no_particular_engine():
    """So no other code can get hold of one under another name, and compare with it."""
    exported = [getattr(engines, name) for name in engines.__all__]
    assert [each for each in exported if isinstance(each, engines.Engine | Container)] == []
    classes = [each for each in exported if isinstance(each, type) and issubclass(each, engines.Engine)]
    assert classes == [engines.Engine, engines.LaunchableEngine]


def dependences_on_an_engine(tree):
    """The places where code could tell one engine from another."""
    documentation = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        match node:
            case ast.Constant(value=str(text)) if node not in documentation and ENGINE_NAMES.search(text):
                yield text
            case ast.Name(id=name) | ast.Attribute(attr=name) if ENGINE_NAMES.search(name):
                yield name
            case ast.Compare(left=left, comparators=others) if any(map(is_an_engine, [left, *others])):
                # Whether two arms have the same engine does not tell which one it is.
                is_between_arms = all(ast.unparse(side).endswith(".engine.name") for side in (left, *others))
                if [ast.unparse(other) for other in others] != ["None"] and not is_between_arms:
                    yield ast.unparse(node)
            case ast.Call(func=ast.Name(id="isinstance" | "type"), args=[first, *_]) if is_an_engine(first):
                yield ast.unparse(node)
            case ast.Match(subject=subject) if is_an_engine(subject):
                yield ast.unparse(subject)
            case ast.Subscript(slice=key) if is_an_engine(key):
                yield ast.unparse(node)


def is_an_engine(node):
    return re.search(r"(\bengine|\bengine_(named|of)\(.*\))(\.name)?$", ast.unparse(node)) is not None


@pytest.mark.parametrize(
    "code",
    [
        'if name == "vLLM": pass',
        "if snapshot.is_vllm: pass",
        "if arm.engine is engine_named(None): pass",
        "if facts.engine.name != FIRST: pass",
        "if isinstance(server.engine, Usual): pass",
        'FLAGS[evidence.engine_of("candidate").name]',
    ],
)
def test_a_dependence_on_an_engine_is_found(code):
    assert list(dependences_on_an_engine(ast.parse(code))) != []


def test_no_code_outside_the_engines_depends_on_which_one_it_meets():
    outside = [module for module in FILES if not module.startswith(MAY_NAME_AN_ENGINE)]
    found = {module: list(dependences_on_an_engine(TREES[module])) for module in outside}
    assert {module: places for module, places in found.items() if places} == {}


def test_help_imports_nothing_but_click():
    code = "import sys, paircard.cli; print(*{'msgspec', 'numpy', 'asyncio', 'rich'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
