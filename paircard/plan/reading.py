"""Reading a plan file, and refusing a wrong one by the name of its key."""

import math
import re
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from paircard.plan.engine_args import check_engine
from paircard.plan.tables import NO_SPECULATION, Attached, Plan
from paircard.plan.text import located, parse_tables
from paircard_loadgen import Endpoint, InputError, Proxy, check_fields, check_header, nearest, secrets_in
from paircard_workloads import WORKLOADS, name_of_file

_DEFAULT_MAX_ROUNDS = 20
_NEEDS = {
    "model": ("draft_model", "eagle", "eagle3", "medusa", "mlp_speculator"),
    "num_speculative_tokens": ("draft_model", "ngram", "ngram_gpu"),
}


def read_plan(path: Path) -> tuple[Plan, bytes]:
    """The plan with its defaults filled in, and the file as it was."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read the plan {path}: {error.strerror}. `paircard init` writes one."
        ) from None
    with located(path, source, always=True):
        return resolve_plan(parse_tables(source)), source


def resolve_plan(tables: dict[str, Any]) -> Plan:
    _check_names(tables, inspect.type_info(Plan), "")
    try:
        plan = msgspec.convert(tables, Plan)
    except msgspec.ValidationError as error:
        raise InputError(type_complaint(error)) from None
    if plan.load.rate and "concurrency" not in tables["load"]:
        plan = replace(plan, load=replace(plan.load, concurrency=[]))
    named = [replace(w, name=w.name or name_of_file(w.file)) if w.file else w for w in plan.workload]
    plan = replace(plan, workload=named)
    for problem in (
        *_speculation_problems(plan),
        *_load_problems(plan),
        *_body_problems(plan),
        *_server_problems(plan),
    ):
        raise InputError(problem)
    check_engine(plan.engine)
    load = replace(plan.load, max_rounds=plan.load.max_rounds or max(plan.load.rounds, _DEFAULT_MAX_ROUNDS))
    workloads = [
        replace(
            workload,
            max_tokens=plan.max_tokens(workload.name),
            requests=[plan.requests_per_round(cell) for cell in plan.cells if cell.workload == workload.name],
        )
        for workload in plan.workload
    ]
    return replace(plan, load=load, workload=workloads)


def type_complaint(error: msgspec.ValidationError) -> str:
    """msgspec's complaint in the words of TOML, key first."""
    text, _, path = str(error).partition(" - at `$.")
    key = path.rstrip("`")
    if missing := re.search(r"missing required field `(\w+)`", text):
        return f"{key}.{missing[1]} is missing. Add it." if key else f"[{missing[1]}] is missing. Add it."
    text = text.replace(" | null", "").replace("`object`", "a table").replace("`array`", "a list")
    hint = " Write each workload under [[workload]]." if key == "workload" else ""
    if "got `str`" in text and re.search("`(int|float|bool)`", text):
        hint = " Write it without quotes."
    return f"{key}: {text[0].lower()}{text[1:]}.{hint}"


def _check_names(value: Any, kind: inspect.Type, path: str) -> None:
    """Unknown keys and choices, which msgspec would ignore or refuse with no suggestion."""
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"{path}: {value} is not a usable number. Give a finite one.")
    match kind, value:
        case inspect.UnionType(types=members), _:
            for member in members:
                _check_names(value, member, path)
        case inspect.ListType(item_type=item), list():
            for at, member in enumerate(value):
                _check_names(member, item, f"{path}[{at}]")
        case inspect.LiteralType(values=choices), str() if value not in choices:
            raise InputError(unknown_choice(path, value, list(map(str, choices))))
        case inspect.StructType(fields=fields), dict():
            known, prefix = {field.name: field.type for field in fields}, f"{path}." if path else ""
            for key, member in value.items():
                if key not in known:
                    meant = _keys_by_name().get(key) or prefix + nearest(key, known)
                    raise InputError(f"{prefix}{key} is not a plan key. The nearest valid one is {meant}.")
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


def unknown_choice(key: str, value: str, choices: list[str]) -> str:
    listed = f" (of {', '.join(choices)})" if len(choices) <= 6 else ""
    return f"{key}: '{value}' is not valid. The nearest valid value is '{nearest(value, choices)}'{listed}."


def _speculation_problems(plan: Plan) -> Iterator[str]:
    """Its keys and types are checked later, against the engine's own schema."""
    table = plan.speculation
    needed = ["method", *(key for key, methods in _NEEDS.items() if table.get("method") in methods)]
    for key in needed:
        if key not in table:
            others = table.keys() - {"method", *_NEEDS}
            alike = [name for name in others if nearest(name, [*_NEEDS, "method", "prompt_lookup"]) == key]
            yield f"speculation.{key} is missing. " + (
                f"Is '{alike[0]}' meant to be it?" if alike else "Add it."
            )
    for key in ("method", "model", "revision"):
        if key in table and not (isinstance(table[key], str) and table[key]):
            yield f"speculation.{key}: expected a name in quotes."
    if table.get("method") == NO_SPECULATION and len(table) > 1:
        yield f"speculation.method '{NO_SPECULATION}' takes no other key. Remove them."


def _load_problems(plan: Plan) -> Iterator[str]:
    load = plan.load
    if not load.levels:
        yield "load.concurrency is empty. List at least one, or give load.rate."
    for name, levels in (("concurrency", load.concurrency), ("rate", load.rate)):
        if len(set(levels)) < len(levels):
            yield f"load.{name} names a value twice. Remove one."
    if plan.goodput is not None and not str(plan.goodput):
        yield "[goodput] sets no limit. Add ttft_ms, tpot_ms or latency_ms."
    if load.max_rounds is not None and load.max_rounds < max(load.rounds, load.launches):
        yield f"load.max_rounds ({load.max_rounds}) is below load.rounds or load.launches. Raise it."
    names = [workload.name for workload in plan.workload]
    for at, workload in enumerate(plan.workload):
        key = f"workload[{at}]"
        if not workload.name:
            yield f"{key}.name is missing. Add it, or a file."
        if workload.file and workload.prompt_tokens:
            yield f"{key}.prompt_tokens sends prose of its own. Leave it or file out."
        if workload.prompt_tokens and workload.name in WORKLOADS:
            yield f"{key}.prompt_tokens sends prose in place of '{workload.name}'. Give it another name."
        if workload.prefixes > 1 and not workload.prefix_tokens:
            yield f"{key}.prefixes needs a length. Add prefix_tokens."
        if workload.name not in WORKLOADS and not (workload.prompt_tokens or workload.file):
            yield unknown_choice(f"{key}.name", workload.name, list(WORKLOADS)) + " For your own, set file."
        if workload.name in names[:at]:
            yield f"{key}.name: '{workload.name}' is there twice. Remove one."
        if isinstance(workload.requests, list) and len(workload.requests) != len(load.levels):
            rates = f" and then of load.rate {load.rate}" if load.rate else ""
            each = f"load.concurrency {load.concurrency}{rates}"
            yield f"{key}.requests: give one number, or one for each of {each}."
        if strays := set(workload.decisive_rates or []) - set(load.rate):
            yield f"{key}.decisive_rates: {min(strays):g} is not in load.rate {load.rate}. Add it there."
        if stray := set(workload.decisive or []) - set(load.concurrency):
            yield f"{key}.decisive: {min(stray)} is not in load.concurrency {load.concurrency}. Add it there."
    if not any(map(plan.is_decisive, plan.cells)):
        yield "workload.decisive leaves no cell to decide on. List at least one concurrency."


def _body_problems(plan: Plan) -> Iterator[str]:
    try:
        check_fields(plan.load.body)
    except InputError as error:
        yield f"load.body: {error}"
        return
    for name, value in plan.load.body.items():
        if any(secrets_in({name: value})):
            yield f"load.body.{name} looks like a secret, and plans are saved. Use headers_env."


def _access_problems(name: str, server: Attached) -> Iterator[str]:
    try:
        if server.proxy and Proxy.at(server.proxy).headers:
            yield f"{name}.proxy holds credentials, which would be saved with the plan. Use {name}.proxy_env."
        for header in server.headers_env:
            check_header(header, "unread")
    except InputError as error:
        yield f"{name}: {error}"
    if server.proxy and server.proxy_env:
        yield f"{name}.proxy and {name}.proxy_env both name a proxy. Remove one."
    variables = [*server.headers_env.values(), *filter(None, [server.proxy_env])]
    if not all(re.fullmatch(r"[A-Z_][A-Z0-9_]*", variable) for variable in variables):
        yield f"{name}.headers_env and proxy_env take names of variables, in capitals. Export the value."


def _server_problems(plan: Plan) -> Iterator[str]:
    servers = {"baseline": plan.baseline, "candidate": plan.candidate}
    for name, server in servers.items():
        if server is None:
            if plan.baseline or plan.candidate:
                yield f"{name}.url is missing. Give both URLs to attach, or neither to launch."
            continue
        try:
            if Endpoint(server.url).headers:
                yield f"{name}.url holds credentials, which would be saved with the plan. Use OPENAI_API_KEY."
        except InputError as error:
            yield f"{name}.url: {error}"
        yield from _access_problems(name, server)
    logged = [arg for arg in plan.engine.args if re.match(r"--enable.log.(requests|outputs)", arg)]
    if plan.load.private and logged:
        yield f"engine.args: {logged[0]} would write private text to the server's log. Remove it."
    if plan.attached and len(plan.arms) > 2:
        yield "[diagnosis] launches further servers, so it cannot go with [baseline] and [candidate]."
    if plan.diagnosis.draft_alone and plan.method != "draft_model":
        yield "diagnosis.draft_alone needs speculation.method 'draft_model': no other draft serves alone."
