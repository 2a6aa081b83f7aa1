"""From tables of settings to a checked load specification. A wrong setting is refused by its key."""

import math
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import asdict, replace

from paircard.plan.goodput import Limits
from paircard.plan.sweep import SWEEP, with_sweep_spelt_out
from paircard.plan.tables import Plan
from paircard.plan.traffic import Traffic
from paircard.plan.workload import LONGEST_IMAGE_SIDE, MIX, OF_THE_MIX, Workload
from paircard_loadgen import CODECS, InputError, SettingError, check_fields, unknown_choice, valid_instead
from paircard_workloads import DIALOGUES, MAPPED_FIELDS, WORKLOADS, name_of_file

_T = TypeVar("_T", bound=Traffic)
_Table = TypeVar("_Table", bound=msgspec.Struct)
# Writes a plan's key as the user knows it: as it is, or as a flag.
Spelling = Callable[[str], str]
_SHARE_TOO_SMALL = ": a share is too small to come once in 1,000 requests. Raise it."
# Pairs of a workload's keys.
_NEEDED_BY = [
    ("speed", "trace"), ("trace_start", "trace"), ("trace_seconds", "trace"), ("think_time", "sessions"),
    ("instruction", "file"), ("trace_unit", "trace"), ("trace_block", "trace"), ("images", "image_size"),
]  # fmt: skip
_EXCLUDED_BY = [
    ("sessions", "prompt_tokens"), ("sessions", "trace"), ("weight", "trace"), ("length_spread", "trace"),
    ("fields", "sessions"),
]  # fmt: skip


def converted_table(tables: dict[str, Any], kind: type[_Table]) -> _Table:
    """Its names, types and ranges are checked."""
    _check_names(tables, inspect.type_info(kind), "")
    try:
        return msgspec.convert(tables, kind)
    except msgspec.ValidationError as error:
        raise _type_complaint(error) from None


def converted(tables: dict[str, Any], kind: type[_T]) -> _T:
    """As `converted_table`, and a workload with a file gets its name."""
    traffic = converted_table(with_sweep_spelt_out(tables), kind)
    if traffic.load.rate and "concurrency" not in tables["load"]:
        traffic = replace(traffic, load=replace(traffic.load, concurrency=[]))
    limits = traffic.goodput
    seeks_capacity = tables.get("criteria", {}).get("goal") == "capacity"
    if limits and "search" not in tables["goodput"]:
        if limits.demand or seeks_capacity:
            traffic = replace(traffic, goodput=replace(limits, search="rate"))
        elif any(workload.trace for workload in traffic.workload):
            traffic = replace(traffic, goodput=replace(limits, search="none"))
    return replace(
        traffic, workload=[replace(each, name=each.name or _default_name(each)) for each in traffic.workload]
    )


def _default_name(workload: Workload) -> str:
    if path := workload.trace or workload.file:
        return name_of_file(path)
    return "long" if isinstance(workload.prompt_tokens, list) else "chat" if workload.sessions else ""


def with_files_pinned(traffic: _T, earlier: Sequence[str] = ()) -> _T:
    """`earlier` are the addresses on the hub at which an earlier result read its files."""
    return replace(traffic, workload=[workload.with_files_pinned(earlier) for workload in traffic.workload])


def with_traces(traffic: _T, base: Path, rounds: int = 1, most_rounds: int = 1) -> _T:
    """Each trace is read, since its cell is known by its mean rate."""
    for index, workload in enumerate(traffic.workload):
        if workload.trace_rate:
            raise SettingError(f"workload[{index}].trace_rate", " follows from the trace. Set speed instead.")
        if workload.log_requests:
            raise SettingError(f"workload[{index}].log_requests", " follows from the log. Leave it out.")
        if workload.opening_requests:
            raise SettingError(f"workload[{index}].opening_requests", " is no setting. Set requests instead.")
    workloads = [
        workload.with_trace_read(base, traffic.sampling, traffic.load.api, rounds, most_rounds)
        for workload in traffic.workload
    ]
    return replace(traffic, workload=workloads)


def traffic_problems(traffic: Traffic, spell: Spelling = str) -> Iterator[SettingError]:
    """Settings that are each valid, and do not go together."""
    load = traffic.load
    if not load.levels and not all(workload.trace for workload in traffic.workload):
        yield SettingError("load.concurrency", " is empty. List at least one, or give load.rate.")
    if load.sweep and not load.concurrency:
        yield SettingError("load.sweep", f" goes on from {spell('load.concurrency')}. List at least one.")
    for name, levels in (("concurrency", load.concurrency), ("rate", load.rate)):
        if len(set(levels)) < len(levels):
            yield SettingError(f"load.{name}", " names a value twice. Remove one.")
    if traffic.goodput is not None:
        yield from traffic.goodput.problems()
        yield from _sizing_problems(traffic.goodput, spell)
    try:
        check_fields(load.body)
    except InputError as error:
        yield SettingError("load.body", f": {error}")
    if field := CODECS[load.api].cannot_say([], load.body):
        yield SettingError("load.body", f": the {load.api} API has no {field}. Remove it, or use chat.")
    for index, workload in enumerate(traffic.workload):
        key = f"workload[{index}]"
        if workload.model and not workload.model_cycle:
            yield SettingError(f"{key}.model", _SHARE_TOO_SMALL)
        if workload.image_size and not workload.seeded_images:
            yield SettingError(
                f"{key}.image_size", f": write it like 1024x768, with sides up to {LONGEST_IMAGE_SIDE}."
            )
        if not workload.name:
            yield SettingError(f"{key}.name", " is missing. Add it, or a file.")
        yield from _clashes(traffic, workload, key, spell)
        if workload.prefixes > 1 and not workload.prefix_tokens:
            yield SettingError(f"{key}.prefixes", f" needs a length. Add {spell(f'{key}.prefix_tokens')}.")
        built_in = [*WORKLOADS, *DIALOGUES]
        if workload.name not in built_in and not (workload.prompt_tokens or workload.file or workload.trace):
            yield unknown_choice(f"{key}.name", workload.name, built_in, " For your own, name a file.")
        taken = {name for earlier in traffic.workload[:index] for name in (earlier.name, *earlier.cell_names)}
        joins_mix = (
            {MIX} if workload.weight and any(each.weight for each in traffic.workload[:index]) else set()
        )
        for name in sorted({workload.name, *workload.cell_names} & taken - joins_mix):
            yield SettingError(f"{key}.name", f": '{name}' is there twice. Remove or rename one.")
    yield from _mix_problems(traffic)


def _sizing_problems(limits: Limits, spell: Spelling) -> Iterator[SettingError]:
    if limits.gpu_price and not limits.demand:
        yield SettingError("goodput.gpu_price", f" prices a demand. Add {spell('goodput.demand')}.")
    for key in ("demand", "precision", "search_seconds"):
        if limits.search != "rate" and getattr(limits, key) != getattr(Limits(), key):
            yield SettingError(
                f"goodput.{key}", f" needs a search by rate. Set {spell('goodput.search')} to rate."
            )


def _clashes(traffic: Traffic, workload: Workload, key: str, spell: Spelling) -> Iterator[SettingError]:
    given = {name for name, value in asdict(workload).items() if value != getattr(Workload(), name)}
    given |= {"sessions"} if workload.has_sessions else set()
    for name, other in _NEEDED_BY:
        if name in given and other not in given:
            yield SettingError(
                f"{key}.{name}", f" needs {spell(f'{key}.{other}')}. Add that, or leave it out."
            )
    for name, other in _EXCLUDED_BY:
        if {name, other} <= given:
            yield SettingError(f"{key}.{name}", f" cannot go with {spell(f'{key}.{other}')}. Leave one out.")
    for name in sorted(given & {"fields", "public_kinds"}):
        if not (workload.file or workload.trace):
            yield SettingError(f"{key}.{name}", f" needs {spell(f'{key}.file')}. Add that, or leave it out.")
    for name in sorted(workload.fields.keys() - set(MAPPED_FIELDS)):
        yield unknown_choice(f"{key}.fields", name, list(MAPPED_FIELDS))
    if isinstance(lengths := workload.prompt_tokens, list):
        if workload.weight or workload.trace:
            yield SettingError(f"{key}.prompt_tokens", " is one number in a mix or a trace. Give one.")
        if len(set(lengths)) < len(lengths):
            yield SettingError(f"{key}.prompt_tokens", " names a value twice. Remove one.")
    if workload.instruction and not (workload.prompt_tokens or workload.trace):
        yield SettingError(f"{key}.instruction", " follows a text that is cut to a length. Leave it out.")
    if workload.trace and (traffic.search_limits or isinstance(workload.requests, list)):
        yield SettingError(
            f"{key}.trace", " is one load. Leave out the search or the demand, and any list of requests."
        )
    if workload.sessions and not (workload.file or workload.is_dialogue):
        yield SettingError(f"{key}.sessions", f" needs a file, or the workload {' or '.join(DIALOGUES)}.")
    if workload.has_sessions and (
        traffic.load.rate or (traffic.search_limits and traffic.search_limits.search == "rate")
    ):
        by_rate = "goodput.demand" if traffic.goodput and traffic.goodput.demand else "goodput.search"
        yield SettingError(
            "load.rate" if traffic.load.rate else by_rate,
            ": a rate cannot pace conversations, whose turns wait for answers. Remove it.",
        )
    if (workload.has_sessions or workload.image_size) and not CODECS[traffic.load.api].takes_conversations:
        fitting = " or ".join(name for name, codec in CODECS.items() if codec.takes_conversations)
        needs = "conversations" if workload.has_sessions else "images"
        yield SettingError("load.api", f" must be {fitting} for {needs}. Change it.")


def _mix_problems(traffic: Traffic) -> Iterator[SettingError]:
    parts = traffic.mixed
    key = f"workload[{traffic.workload.index(parts[-1])}]" if parts else ""
    if len(parts) == 1:
        yield SettingError(f"{key}.weight", ": a mix has two workloads or more. Give another a weight.")
    if parts and not traffic.cycle:
        yield SettingError(f"{key}.weight", _SHARE_TOO_SMALL)
    for name in OF_THE_MIX:
        if len({repr(value) for part in parts if (value := getattr(part, name)) is not None}) > 1:
            yield SettingError(f"{key}.{name}", " is the whole mix's, and its parts differ. Give it once.")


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
    if key == "load.concurrency":
        hint = f' Write a list such as [1, 8, 64], or "{SWEEP}".'
    if key.startswith("goodput.") and key.endswith("[...]"):  # TOML reads p99.9 as a table in a table.
        key = key.removesuffix("[...]")
        hint = ' Give each percentile its ms, as in { p50 = 200, "p99.9" = 900 }.'
    return SettingError(key, f": {text[0].lower()}{text[1:]}.{hint}")


def _check_names(value: Any, kind: inspect.Type, path: str) -> None:
    """Unknown keys and choices, which msgspec would ignore or refuse with no suggestion."""
    if isinstance(value, float) and not math.isfinite(value):
        raise SettingError(path, f": {value} is not a usable number. Give a finite one.")
    match kind, value:
        case inspect.Metadata(type=described), _:
            _check_names(value, described, path)
        case inspect.UnionType(types=members), _:
            for member in members:
                _check_names(value, member, path)
        case inspect.ListType(item_type=item), list():
            for index, member in enumerate(value):
                _check_names(member, item, f"{path}[{index}]")
        case inspect.LiteralType(values=choices), str() if value not in choices:
            raise unknown_choice(path, value, list(map(str, choices)))
        case inspect.StructType(fields=fields), dict():
            known = {field.name: field.type for field in fields}
            prefix = f"{path}." if path else ""
            for key, member in value.items():
                if key not in known:
                    remedy = valid_instead(key, known, prefix)
                    if meant := _keys_by_name().get(key):
                        remedy = f"The nearest valid one is {meant}."
                    raise SettingError(prefix + key, f" is not a plan key. {remedy}")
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
