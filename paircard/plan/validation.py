"""From tables of settings to a checked load specification. A wrong setting is refused by its key."""

import math
import re
import typing
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from paircard.plan.tables import Plan
from paircard.plan.traffic import Traffic
from paircard_loadgen import InputError, SettingError, check_fields, nearest, unknown_choice
from paircard_workloads import WORKLOADS, name_of_file

_T = TypeVar("_T", bound=Traffic)
# Writes a plan's key as the user knows it: as it is, or as a flag.
Spelling = Callable[[str], str]


def converted(tables: dict[str, Any], kind: type[_T]) -> _T:
    """Names, types and ranges are checked, and a workload with a file gets its name."""
    _check_names(tables, inspect.type_info(kind), "")
    try:
        traffic = msgspec.convert(tables, kind)
    except msgspec.ValidationError as error:
        raise _type_complaint(error) from None
    if traffic.load.rate and "concurrency" not in tables["load"]:
        traffic = replace(traffic, load=replace(traffic.load, concurrency=[]))
    named = [replace(w, name=w.name or name_of_file(w.file)) if w.file else w for w in traffic.workload]
    return replace(traffic, workload=named)


def traffic_problems(traffic: Traffic, spell: Spelling = str) -> Iterator[SettingError]:
    """Settings that are each valid, and do not go together."""
    load = traffic.load
    if not load.levels:
        yield SettingError("load.concurrency", " is empty. List at least one, or give load.rate.")
    for name, levels in (("concurrency", load.concurrency), ("rate", load.rate)):
        if len(set(levels)) < len(levels):
            yield SettingError(f"load.{name}", " names a value twice. Remove one.")
    if traffic.goodput is not None and not str(traffic.goodput):
        yield SettingError("goodput", " sets no limit. Give one for TTFT, TPOT or latency.")
    try:
        check_fields(load.body)
    except InputError as error:
        yield SettingError("load.body", f": {error}")
    for at, workload in enumerate(traffic.workload):
        key = f"workload[{at}]"
        if not workload.name:
            yield SettingError(f"{key}.name", " is missing. Add it, or a file.")
        if workload.prompt_tokens and (workload.file or workload.name in WORKLOADS):
            other = spell(f"{key}.file" if workload.file else f"{key}.name")
            yield SettingError(
                f"{key}.prompt_tokens", f" sends prose of its own. Leave it out, or change {other}."
            )
        if workload.prefixes > 1 and not workload.prefix_tokens:
            yield SettingError(f"{key}.prefixes", f" needs a length. Add {spell(f'{key}.prefix_tokens')}.")
        if workload.name not in WORKLOADS and not (workload.prompt_tokens or workload.file):
            yield unknown_choice(f"{key}.name", workload.name, list(WORKLOADS), " For your own, name a file.")
        if workload.name in [earlier.name for earlier in traffic.workload[:at]]:
            yield SettingError(f"{key}.name", f": '{workload.name}' is there twice. Remove one.")


def _type_complaint(error: msgspec.ValidationError) -> SettingError:
    """msgspec's complaint in the words of TOML."""
    text, _, path = str(error).partition(" - at `$.")
    key = path.rstrip("`")
    if missing := re.search(r"missing required field `(\w+)`", text):
        return SettingError(f"{key}.{missing[1]}" if key else f"[{missing[1]}]", " is missing. Add it.")
    text = text.replace(" | null", "").replace("`object`", "a table").replace("`array`", "a list")
    hint = " Write each workload under [[workload]]." if key == "workload" else ""
    if "got `str`" in text and re.search("`(int|float|bool)`", text):
        hint = " Write it without quotes."
    return SettingError(key, f": {text[0].lower()}{text[1:]}.{hint}")


def _check_names(value: Any, kind: inspect.Type, path: str) -> None:
    """Unknown keys and choices, which msgspec would ignore or refuse with no suggestion."""
    if isinstance(value, float) and not math.isfinite(value):
        raise SettingError(path, f": {value} is not a usable number. Give a finite one.")
    match kind, value:
        case inspect.UnionType(types=members), _:
            for member in members:
                _check_names(value, member, path)
        case inspect.ListType(item_type=item), list():
            for at, member in enumerate(value):
                _check_names(member, item, f"{path}[{at}]")
        case inspect.LiteralType(values=choices), str() if value not in choices:
            raise unknown_choice(path, value, list(map(str, choices)))
        case inspect.StructType(fields=fields), dict():
            known, prefix = {field.name: field.type for field in fields}, f"{path}." if path else ""
            for key, member in value.items():
                if key not in known:
                    meant = _keys_by_name().get(key) or prefix + nearest(key, known)
                    raise SettingError(prefix + key, f" is not a plan key. The nearest valid one is {meant}.")
                _check_names(member, known[key], prefix + key)


def _keys_by_name() -> dict[str, str]:
    """Where each key belongs that only one table has, for a key written under the wrong one."""
    homes: dict[str, list[str]] = {"method": ["speculation"], "num_speculative_tokens": ["speculation"]}
    for table in msgspec.structs.fields(Plan):
        kinds = [table.type]
        while kinds:
            kinds += typing.get_args(kind := kinds.pop())
            for name in getattr(kind, "__struct_fields__", ()):
                homes.setdefault(name, []).append(table.name)
    return {name: f"{tables[0]}.{name}" for name, tables in homes.items() if len(tables) == 1}
