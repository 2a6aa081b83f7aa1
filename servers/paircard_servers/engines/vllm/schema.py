"""The keys that `--speculative-config` takes, read from vLLM's source or from recorded versions."""

import ast
from pathlib import Path
from typing import Any, Self

import msgspec

RECORDED = Path(__file__).with_name("schemas.json")
_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (int, float),
    "str": (str,),
    "list": (list,),
    "dict": (dict,),
}


class SchemaKey(msgspec.Struct, frozen=True, omit_defaults=True):
    """With neither types nor choices, the source did not say and any value may do."""

    types: list[str] = []
    choices: list[str] = []

    def takes(self, value: Any) -> bool:
        if not self.types and not self.choices:
            return True
        return value in self.choices or any(type(value) in _TYPES[name] for name in self.types)

    def names(self, value: Any) -> bool:
        """Whether it takes the value with no plug-in."""
        return value in self.choices if self.choices and isinstance(value, str) else self.takes(value)


class Schema(msgspec.Struct, frozen=True, omit_defaults=True):
    keys: dict[str, SchemaKey]
    # The model types and architectures for which it has an MTP drafter.
    mtp_families: list[str] = []

    @classmethod
    def of_package(cls, package: Path) -> Self | None:
        try:
            return cls.from_source((package / "config" / "speculative.py").read_text("utf-8"))
        except (OSError, SyntaxError):
            return None

    @classmethod
    def from_source(cls, source: str) -> Self | None:
        module = ast.parse(source).body
        aliases = {
            ast.unparse(node.targets[0]): node.value for node in module if isinstance(node, ast.Assign)
        }
        keys = {
            ast.unparse(field.target): _key(field.annotation, aliases)
            for node in module
            if isinstance(node, ast.ClassDef) and node.name == "SpeculativeConfig"
            for field in node.body
            if isinstance(field, ast.AnnAssign) and not _is_internal(field)
        }
        return cls(keys, _mtp_families(module)) if keys else None


def _mtp_families(module: list[ast.stmt]) -> list[str]:
    """vLLM turns a target's config into its drafter's, in one branch for each family."""
    branches = [
        branch
        for function in ast.walk(ast.Module(module, []))
        if isinstance(function, ast.FunctionDef) and function.name == "hf_config_override"
        for branch in ast.walk(function)
        if isinstance(branch, ast.If) and "mtp" in " ".join(map(ast.unparse, branch.body)).lower()
    ]
    values = (node.value for one in branches for node in ast.walk(one.test) if isinstance(node, ast.Constant))
    return sorted({value for value in values if isinstance(value, str)})


def _is_internal(field: ast.AnnAssign) -> bool:
    text = ast.unparse(field)
    return "init=False" in text or "SkipValidation[ModelConfig]" in text or "[ParallelConfig]" in text


def _key(annotation: ast.expr, aliases: dict[str, ast.expr]) -> SchemaKey:
    types, choices, pending = [], [], [annotation]
    while pending:
        match pending.pop(0):
            case ast.BinOp(left=left, right=right):
                pending += [left, right]
            case ast.Tuple(elts=members):
                pending += members
            case ast.Constant(value=value):
                choices += [value] if isinstance(value, str) else []
            case ast.Subscript(value=ast.Name("Literal" | "Optional" | "Union" | "SkipValidation")) as node:
                pending.append(node.slice)
            case ast.Name(name) | ast.Subscript(value=ast.Name(name)) if name in _TYPES:
                types.append(name)
            case ast.Name(name) if name in aliases:
                pending.append(aliases[name])
            case _:
                return SchemaKey()
    return SchemaKey(types, choices)


def recorded_schemas() -> dict[str, Schema]:
    """By vLLM version, oldest first."""
    return msgspec.json.decode(RECORDED.read_bytes(), type=dict[str, Schema])
