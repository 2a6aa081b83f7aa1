"""The flags of `bench` as a load specification, and back. A flag is named after its key in a plan."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.plan.goodput import Limits
from paircard.plan.traffic import BenchTraffic, LoadTable
from paircard.plan.validation import converted, traffic_problems, with_traces
from paircard.plan.workload import Workload
from paircard_loadgen import InputError, Sampling, SettingError
from paircard_workloads import DIALOGUES, WORKLOADS

_TABLES: dict[str, type[msgspec.Struct]] = {
    "sampling": Sampling,
    "load": LoadTable,
    "workload": Workload,
    "goodput": Limits,
}


def flag_for(key: str) -> str:
    name = re.sub(r".*\.|\[\d+\]", "", key)
    name = {"name": "workload", "file": "workload", "weight": "mix"}.get(
        name, "goodput" if name.endswith("_ms") else name
    )
    return f"--{name.replace('_', '-')}"


def resolve_flags(flags: Mapping[str, Any]) -> BenchTraffic:
    """`flags` are by their names with underscores. Those that are None were not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    given.pop("model", None)  # That is the whole bench's, and no key of a workload.
    search = given.get("search")
    if isinstance(lengths := given.get("prompt_tokens"), list) and len(lengths) == 1:
        given["prompt_tokens"] = lengths[0]
    if "trace" in given:
        given.setdefault("concurrency", [])
        if "duration" in given:
            given.setdefault("trace_seconds", given.pop("duration") * given.get("speed", 1))
    if given.get("body", {}).get("seed", ...) is None:  # A null seed is the API's own way to say so.
        given |= {"unseeded": True, "body": {name: v for name, v in given["body"].items() if name != "seed"}}
    if "seed" in given:
        given.setdefault("unseeded", False)
    if "burstiness" in given:
        given.setdefault("arrival", "bursty")
    if search:  # It begins at 1 unless it is told where.
        given.setdefault(search, [1])
    given = {"search": "none"} | given | given.pop("goodput", {})
    tables: dict[str, Any] = {
        table: {key: given[key] for key in kind.__struct_fields__ if key in given}
        for table, kind in _TABLES.items()
    }
    tables["workload"], tables["goodput"] = (
        list(_workloads(tables["workload"], given.get("workload"), given.get("mix"))),
        tables["goodput"] if flags.get("goodput") else None,
    )
    try:
        traffic = converted(
            tables | {key: given.get(key) for key in ("duration", "max_rate", "warmup")}, BenchTraffic
        )
        for problem in itertools.chain(
            traffic_problems(traffic, flag_for), _flag_problems(flags, traffic.load)
        ):
            raise problem
    except SettingError as error:
        raise InputError(flag_for(error.key) + error.complaint) from None
    return with_traces(traffic, Path())


def _workloads(
    shared: dict[str, Any], chosen: str | None, mix: dict[str, float] | None
) -> Iterator[dict[str, Any]]:
    def named(word: str) -> dict[str, Any]:
        is_file = word not in WORKLOADS and os.path.exists(os.path.expanduser(word))
        return shared | {"file" if is_file else "name": word}

    for word, weight in (mix or {}).items():
        part = named(word) | {"weight": weight}
        # These flags are for the parts that can take them.
        talks = part.get("name") in DIALOGUES or ("file" in part and part.get("sessions"))
        unfit = [] if talks else ["sessions", "think_time"]
        unfit += [] if "file" in part else ["public_kinds"]
        yield {key: value for key, value in part.items() if key not in unfit}
    if chosen:
        yield named(chosen)
    elif not mix:
        lengths = shared.get("prompt_tokens")
        names_itself = shared.get("trace") or shared.get("sessions") or isinstance(lengths, list)
        yield shared if names_itself else shared | {"name": "prose" if lengths else "short"}


def _flag_problems(flags: Mapping[str, Any], load: LoadTable) -> Iterator[SettingError]:
    search = flags.get("search")
    if flags.get("mix") and flags.get("workload"):
        yield SettingError("mix", " names the workloads itself. Leave --workload out.")
    if flags.get("trace") and (load.rate or (flags.get("duration") and flags.get("trace_seconds"))):
        yield SettingError("trace", " has its own times. Leave out --rate, or else --duration.")
    if (flags.get("arrival") or flags.get("burstiness")) and not load.rate:
        yield SettingError("arrival", " and --burstiness shape a rate. Add --rate.")
    if flags.get("burstiness") and load.arrival != "bursty":
        yield SettingError("burstiness", " is for --arrival bursty. Leave one out.")
    if search and not flags.get("goodput"):
        yield SettingError("search", " needs limits. Add --goodput, as in ttft:200,tpot:20.")
    if flags.get("fail_on_goodput") and not flags.get("goodput"):
        yield SettingError("fail_on_goodput", " needs limits. Add --goodput, as in ttft:200,tpot:20.")
    if search == "concurrency" and load.rate:
        yield SettingError("search", " concurrency sends at no fixed rate. Leave --rate out.")
    if search and max(len(load.rate), len(load.concurrency)) > 1:
        yield SettingError("search", " begins at one load. Give one value to --concurrency and --rate.")
    if search and load.steady:
        yield SettingError("steady", " cannot go with --search, which leaves out each load's start itself.")
    if search and flags.get("max_rate"):
        yield SettingError("max_rate", " would be what --search finds. Use --search-max instead.")


def flags_of(traffic: BenchTraffic) -> Iterator[tuple[str, Any]]:
    """Each flag that gives this specification, with its value. Those at their defaults are left out."""
    workload = next((one for one in traffic.workload if one.sessions), traffic.workload[0])
    is_free = workload.name not in WORKLOADS and (workload.prompt_tokens or workload.trace)
    unnamed = replace(workload, name="" if workload.file or is_free else workload.name, trace_rate=None)
    if parts := traffic.mixed:
        yield "--mix", [f"{part.file or part.name}={part.weight:g}" for part in parts]
        unnamed = replace(workload, name="", file=None, weight=None)
    sampling = traffic.sampling
    if sampling.unseeded is False:  # A seed is sent with every request if it is stated.
        yield "--seed", sampling.seed
        sampling = replace(sampling, seed=0, unseeded=None)
    if not sampling.row_temperature:
        yield "--no-row-temperature", True
        sampling = replace(sampling, row_temperature=True)
    for table in (unnamed, traffic.load, sampling, traffic.goodput, traffic):
        for key, value in msgspec.structs.asdict(table).items() if table else ():
            always = key == "concurrency" or (key == "search" and value != "none")
            if (
                key not in _TABLES
                and value not in (None, [], "", "none")
                and (always or value != getattr(type(table)(), key))
            ):
                yield (
                    flag_for(key),
                    f"{key.removesuffix('_ms')}:{Decimal(repr(value)):f}" if key.endswith("_ms") else value,
                )
