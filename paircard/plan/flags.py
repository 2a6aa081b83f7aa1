"""The flags of `bench` as a load specification, and back. A flag is named after its key in a plan."""

import itertools
import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.plan.goodput import Limits
from paircard.plan.traffic import BenchTraffic, LoadTable, Workload
from paircard.plan.validation import converted, traffic_problems
from paircard_loadgen import InputError, Sampling, SettingError
from paircard_workloads import WORKLOADS

_TABLES: dict[str, type[msgspec.Struct]] = {
    "sampling": Sampling,
    "load": LoadTable,
    "workload": Workload,
    "goodput": Limits,
}


def flag_for(key: str) -> str:
    name = re.sub(r".*\.|\[\d+\]", "", key)
    name = {"name": "workload", "file": "workload"}.get(name, "goodput" if name.endswith("_ms") else name)
    return f"--{name.replace('_', '-')}"


def resolve_flags(flags: Mapping[str, Any]) -> BenchTraffic:
    """`flags` are by their names with underscores. Those that are None were not given."""
    given = {name: value for name, value in flags.items() if value is not None}
    chosen, search = given.pop("workload", None), given.get("search")
    if chosen and chosen not in WORKLOADS and os.path.exists(os.path.expanduser(chosen)):
        given["file"] = chosen
    else:
        given["name"] = chosen or ("prose" if "prompt_tokens" in given else "short")
    if given.get("body", {}).get("seed", ...) is None:  # A null seed is the API's own way to say so.
        given |= {"unseeded": True, "body": {name: v for name, v in given["body"].items() if name != "seed"}}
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
        [tables["workload"]],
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
    return traffic


def _flag_problems(flags: Mapping[str, Any], load: LoadTable) -> Iterator[SettingError]:
    search = flags.get("search")
    if (flags.get("arrival") or flags.get("burstiness")) and not load.rate:
        yield SettingError("arrival", " and --burstiness shape a rate. Add --rate.")
    if flags.get("burstiness") and load.arrival != "bursty":
        yield SettingError("burstiness", " is for --arrival bursty. Leave one out.")
    if search and not flags.get("goodput"):
        yield SettingError("search", " needs limits. Add --goodput, as in ttft:200,tpot:20.")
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
    workload = traffic.workload[0]
    unnamed = replace(workload, name="") if workload.file or workload.prompt_tokens else workload
    for table in (unnamed, traffic.load, traffic.sampling, traffic.goodput, traffic):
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
