"""The flags of `bench` that describe its traffic, and back. A flag is named after its key in a plan.

A field of the tables below is a flag if its annotation holds `flag(...)`.
"""

import functools
import itertools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect
from msgspec.structs import asdict, replace

from paircard.plan.goodput import Limits
from paircard.plan.notation import (
    adapter_weights,
    dotted_pairs,
    field_paths,
    limits_in_ms,
    mix_weights,
    plain_value,
    spelt,
)
from paircard.plan.sweep import SWEEP
from paircard.plan.traffic import BenchTraffic, LoadTable
from paircard.plan.validation import converted, traffic_problems, with_files_pinned, with_traces
from paircard.plan.workload import Workload
from paircard_loadgen import InputError, Sampling, SettingError, nearest
from paircard_workloads import DIALOGUES, WORKLOADS, is_on_hub

_TABLES: dict[str, type[msgspec.Struct]] = {
    "workload": Workload,
    "load": LoadTable,
    "goodput": Limits,
    "sampling": Sampling,
}
# The keys whose flag has another name. The limits in ms are all given by --goodput.
_FLAG_OF_KEY = {
    "name": "workload",
    "file": "workload",
    "weight": "mix",
    "model": "adapter",
    "fields": "field",
}
_NEEDS_LIMITS = " needs limits. Add --goodput, as in ttft:200,tpot:20."


class TrafficFlag(NamedTuple):
    # With underscores.
    name: str
    kind: inspect.Type
    help: str
    # What applies if it is not given, where the help can show that.
    default: object = None
    # What stands for its value in the help.
    metavar: str | None = None


_REPEATED_TEXT = inspect.VarTupleType(inspect.StrType())
# By the table before whose flags they stand in the help: the flags that no field of their name declares.
_FURTHER_FLAGS: dict[type[msgspec.Struct], list[TrafficFlag]] = {
    Workload: [
        TrafficFlag(
            "workload",
            inspect.StrType(),
            "short (the default), long, document, chat, agent or a prompt file.",
            metavar="NAME|FILE",
        ),
        TrafficFlag("mix", _REPEATED_TEXT, "Play workloads together, by weight.", metavar="NAME=WEIGHT,..."),
        TrafficFlag("adapter", _REPEATED_TEXT, "The LoRA adapters to ask.", metavar="NAME[=WEIGHT],..."),
        TrafficFlag(
            "field", _REPEATED_TEXT, "Where a row keeps a field; may be repeated.", metavar="NAME=PATH"
        ),
    ],
    LoadTable: [],
    BenchTraffic: [],
    Limits: [
        TrafficFlag("goodput", _REPEATED_TEXT, "Limits in ms, as in ttft:200,tpot.p99:20.", metavar="LIMITS"),
        TrafficFlag(
            "search", inspect.LiteralType(("concurrency", "rate")), "Find the highest load within --goodput."
        ),
    ],
    Sampling: [
        TrafficFlag(
            "seed",
            inspect.IntType(),
            "Picks the prompts and arrival times. If given, every request carries it.",
            Sampling().seed,
        ),
        TrafficFlag("unseeded", inspect.BoolType(), "Send no seed to the server."),
        TrafficFlag("temperature", inspect.FloatType(), "Sent with every request.", Sampling().temperature),
        TrafficFlag("top_p", inspect.FloatType(), "Sent with every request.", Sampling().top_p),
        TrafficFlag(
            "row_temperature", inspect.BoolType(), "Whether a file's row may set its own sampling.", True
        ),
        TrafficFlag("stop", _REPEATED_TEXT, "A stop string; may be repeated."),
        TrafficFlag("ignore_eos", inspect.BoolType(), "Always generate --max-tokens."),
    ],
}


@functools.cache
def traffic_flags() -> dict[str, TrafficFlag]:
    structs = inspect.multi_type_info(_FURTHER_FLAGS)
    return {
        flag.name: flag
        for struct, further in zip(structs, _FURTHER_FLAGS.values(), strict=True)
        for flag in (*further, *_declared_flags(struct))
    }


def _declared_flags(struct: inspect.Type) -> Iterator[TrafficFlag]:
    assert isinstance(struct, inspect.StructType)
    for field in struct.fields:
        if isinstance(field.type, inspect.Metadata) and (declared := field.type.extra_json_schema):
            default = None if field.default is msgspec.NODEFAULT else field.default
            yield TrafficFlag(
                field.name, field.type.type, declared["description"], default, declared.get("title")
            )


def flag_for(key: str) -> str:
    """The flag that sets a plan's key, such as `workload[0].max_tokens`."""
    name = re.sub(r".*\.|\[\d+\]", "", key.removesuffix("[...]"))
    is_limit = name.endswith("_ms") and name in Limits.__struct_fields__
    return spelt("goodput" if is_limit else _FLAG_OF_KEY.get(name, name))


def resolve_flags(flags: Mapping[str, Any], fail_on_goodput: bool = False) -> BenchTraffic:
    """`flags` are by their names with underscores. Those that are None were not given."""
    given = {name: _value(name, value) for name, value in flags.items() if value is not None}
    settings = _with_implied(given)
    tables: dict[str, Any] = {
        name: {key: settings[key] for key in table.__struct_fields__ if key in settings}
        for name, table in _TABLES.items()
    }
    tables["workload"] = list(_workloads(tables["workload"], given.get("workload"), given.get("mix", {})))
    if not given.get("goodput"):
        tables["goodput"] = None
    tables |= {
        key: settings[key] for key in BenchTraffic.__struct_fields__ - _TABLES.keys() if key in settings
    }
    try:
        traffic = converted(tables, BenchTraffic)
        for problem in itertools.chain(
            traffic_problems(traffic, flag_for), _flag_problems(given, traffic.load)
        ):
            raise problem
        if fail_on_goodput and not traffic.goodput:
            raise SettingError("fail_on_goodput", _NEEDS_LIMITS)
    except SettingError as error:
        raise InputError(flag_for(error.key) + error.complaint) from None
    return with_traces(with_files_pinned(traffic), Path())


def _value(name: str, given: Any) -> Any:
    known = traffic_flags()
    if name not in known:
        meant = nearest(name, known)
        remedy = f"The nearest is {spelt(meant)}." if meant else "`paircard bench --help` lists them."
        raise InputError(f"There is no flag {spelt(name)}. {remedy}")
    if name == "goodput":
        return limits_in_ms(given)
    if name == "concurrency" and isinstance(given, str) and given.strip().lower() == SWEEP:
        return SWEEP
    if name == "field":
        return field_paths(given)
    if name == "adapter":
        return adapter_weights(given) if given else None
    if name == "mix":
        return mix_weights(given)
    if name == "prompt_tokens":  # One length is a workload's own, and several make a workload each.
        lengths = plain_value(name, given, inspect.ListType(inspect.IntType()))
        return lengths[0] if len(lengths) == 1 else lengths
    return plain_value(name, given, known[name].kind)


def _with_implied(given: dict[str, Any]) -> dict[str, Any]:
    """The given settings by their keys in a plan, with those that follow from them."""
    settings = {"search": "rate" if "demand" in given else "none"} | given | given.get("goodput", {})
    if given.get("adapter"):
        settings["model"] = given["adapter"]
    if given.get("field"):
        settings["fields"] = given["field"]
    if "trace" in settings:
        settings.setdefault("concurrency", [])
        if "duration" in settings:
            settings.setdefault("trace_seconds", settings.pop("duration") * settings.get("speed", 1))
    body = settings.get("body", {})
    if "seed" in body and body["seed"] is None:  # A null seed is the API's own way to send none.
        settings["unseeded"] = True
        settings["body"] = {name: value for name, value in body.items() if name != "seed"}
    if "seed" in settings:
        settings.setdefault("unseeded", False)
    if "burstiness" in settings:
        settings.setdefault("arrival", "bursty")
    if settings["search"] != "none" and "rate" not in given:  # It begins at 1 unless it is told where.
        settings.setdefault("concurrency", [1])
    return dict(settings)


def _workloads(shared: dict[str, Any], chosen: str | None, mix: dict[str, float]) -> Iterator[dict[str, Any]]:
    """The [[workload]] tables. `shared` holds the keys that flags give to each."""

    def named(word: str) -> dict[str, Any]:
        is_file = word not in WORKLOADS and (is_on_hub(word) or os.path.exists(os.path.expanduser(word)))
        return shared | {"file" if is_file else "name": word}

    for word, weight in mix.items():
        part = named(word) | {"weight": weight}
        # Some flags are only for the parts that can take them.
        unfit = [] if "file" in part else ["public_kinds", "fields"]
        if not (part.get("name") in DIALOGUES or ("file" in part and part.get("sessions"))):
            unfit += ["sessions", "think_time"]
        yield {key: value for key, value in part.items() if key not in unfit}
    if chosen:
        yield named(chosen)
    elif not mix:
        lengths = shared.get("prompt_tokens")
        names_itself = shared.get("trace") or shared.get("sessions") or isinstance(lengths, list)
        yield shared if names_itself else shared | {"name": "prose" if lengths else "short"}


def _flag_problems(given: Mapping[str, Any], load: LoadTable) -> Iterator[SettingError]:
    search = given.get("search") or ("rate" if given.get("demand") else None)
    by_slots = search == "concurrency"
    if given.get("mix") and given.get("workload"):
        yield SettingError("mix", " names the workloads itself. Leave --workload out.")
    if given.get("trace") and (load.rate or (given.get("duration") and given.get("trace_seconds"))):
        yield SettingError("trace", " has its own times. Leave out --rate, or else --duration.")
    if (given.get("arrival") or given.get("burstiness")) and not (load.rate or search == "rate"):
        yield SettingError("arrival", " and --burstiness shape a rate. Add --rate.")
    if given.get("burstiness") and load.arrival != "bursty":
        yield SettingError("burstiness", " is for --arrival bursty. Leave one out.")
    if load.sweep and (load.rate or given.get("max_rate") or given.get("trace") or by_slots):
        key = "sweep" if given.get("sweep") else "concurrency"
        sweep = "" if given.get("sweep") else f" {SWEEP}"
        yield SettingError(
            key,
            f"{sweep} raises the load until the server is full. "
            "Leave out --rate, --max-rate, --trace and --search concurrency.",
        )
    if search and not given.get("goodput"):
        yield SettingError("search" if given.get("search") else "demand", _NEEDS_LIMITS)
    for name in ("gpu_price", "precision", "search_seconds"):
        if given.get(name) and not given.get("goodput"):
            yield SettingError(name, _NEEDS_LIMITS)
    if by_slots and load.rate:
        yield SettingError("search", " concurrency sends at no fixed rate. Leave --rate out.")
    if (by_slots or (search and load.rate)) and max(len(load.rate), len(load.concurrency)) > 1:
        yield SettingError("search", " begins at one load. Give one value to --concurrency and --rate.")
    if by_slots and load.steady:
        yield SettingError("steady", " cannot go with --search concurrency, which judges no load's start.")
    if search and given.get("max_rate"):
        yield SettingError("max_rate", " would be what --search finds. Use --search-max instead.")


def flags_of(traffic: BenchTraffic) -> Iterator[tuple[str, Any]]:
    """Each flag that gives this traffic, with its value. Those at their defaults are left out."""
    workload = next((each for each in traffic.workload if each.sessions), traffic.workload[0])
    for name, path in next((each.fields for each in traffic.workload if each.fields), {}).items():
        yield "--field", f"{name}={path}"
    workload = replace(workload, fields={}, trace_rate=None, log_requests=None)
    if isinstance(workload.model, dict):
        yield "--adapter", [f"{name}={weight:g}" for name, weight in workload.model.items()]
        workload = replace(workload, model=None)
    if traffic.mixed:
        yield "--mix", [f"{part.file or part.name}={part.weight:g}" for part in traffic.mixed]
        workload = replace(workload, name="", file=None, weight=None)
    elif workload.file or (workload.name not in WORKLOADS and (workload.prompt_tokens or workload.trace)):
        workload = replace(workload, name="")  # Its name follows from the other flags.
    sampling = traffic.sampling
    if sampling.unseeded is False:  # A seed is sent with every request if it is stated.
        yield "--seed", sampling.seed
        sampling = replace(sampling, seed=0, unseeded=None)
    if not sampling.row_temperature:
        yield "--no-row-temperature", True
        sampling = replace(sampling, row_temperature=True)
    for table in (workload, traffic.load, sampling, traffic.goodput, traffic):
        if table is not None:
            yield from _flags_of_table(table)


def _flags_of_table(table: msgspec.Struct) -> Iterator[tuple[str, Any]]:
    defaults = asdict(type(table)())
    for key, value in asdict(table).items():
        if key in _TABLES or value in (None, [], "", "none"):
            continue
        # A bench's defaults for these two are not a plan's.
        if value != defaults[key] or key in ("concurrency", "search"):
            flag = flag_for(key)
            yield (
                flag,
                ",".join(dotted_pairs({key.removesuffix("_ms"): value})) if flag == "--goodput" else value,
            )
