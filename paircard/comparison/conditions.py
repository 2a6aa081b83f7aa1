"""The conditions under which a cell of a paircard result was measured.

Every load setting is a condition under its own key, such as `load.pause`, unless it is listed here.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any

import msgspec

from paircard.comparison.data import CLOSED_LOOP, Condition, Conditions
from paircard.comparison.sampling import listed
from paircard.evidence import BenchFacts, Evidence
from paircard.plan import PROMPT_SHAPE, BenchStudy, Cell, LoadTable, Traffic, Workload
from paircard_loadgen import NEUTRAL_SAMPLING, without_secrets
from paircard_servers import model_identity

_TRAFFIC_SHAPE = (
    "model",
    "image_size",
    "images",
    "think_time",
    "instruction",
    "speed",
    "trace_start",
    "trace_seconds",
)
# These settings are compared in another form: as a `Condition`, as the cell, or by the prompts sent.
_COMPARED_OTHERWISE = {
    "load": {"concurrency", "sweep", "rate", "api", "arrival", "burstiness", "body", "steady"},
    "sampling": {*NEUTRAL_SAMPLING, "seed", "stop", "ignore_eos", "unseeded", "row_temperature"},
    "workload": {
        *PROMPT_SHAPE, *_TRAFFIC_SHAPE, "name", "max_tokens", "requests", "weight", "sessions", "file",
        "skip", "trace", "trace_unit", "trace_block", "trace_rate", "log_requests", "fields",
    },
}  # fmt: skip
# These say how often a load is played, how it is judged or what is saved, and not what a server is sent.
_NO_CONDITIONS = {
    "load": {"rounds", "max_rounds", "launches", "timeout", "private"},
    "sampling": set[str](),
    "workload": {"decisive", "decisive_rates", "public_kinds", "opening_requests"},
}


def _yes_or_no(holds: object) -> str:
    return "yes" if holds else "no"


def _other_settings(table: str, structs: Sequence[msgspec.Struct], known: Container[str]) -> Conditions:
    """A mix has a struct for each part, whose values are listed if they differ."""
    conditions: Conditions = {}
    tables = [without_secrets(msgspec.to_builtins(msgspec.structs.asdict(struct))) for struct in structs]
    for key in tables[0]:
        if key not in known:
            values = [json.dumps(settings[key], ensure_ascii=False, sort_keys=True) for settings in tables]
            conditions[f"{table}.{key}"] = values[0] if len(set(values)) == 1 else ", ".join(values)
    return conditions


def _prompt_shape(parts: Sequence[Workload], key: str) -> str:
    """A mix's parts are listed if they differ."""
    values = [str(getattr(part, key) or "none") for part in parts]
    return values[0] if len(set(values)) == 1 else ", ".join(values)


def _traffic_shape(traffic: Traffic, workload: Workload) -> dict[str, Any]:
    if workload.weight:
        shares = Counter(traffic.mixed[index].name for index in traffic.cycle)
        return {
            part.name: [
                shares[part.name],
                part.output_limit,
                part.think_time,
                *filter(None, [part.model, part.seeded_images]),
            ]
            for part in traffic.mixed
        }
    default = Workload()
    shape = {key: getattr(workload, key) for key in _TRAFFIC_SHAPE}
    changed = {key: value for key, value in shape.items() if value != getattr(default, key)}
    return changed | {key: True for key in ("has_sessions", "trace") if getattr(workload, key)}


def arrival_pattern(load: LoadTable) -> str:
    return f"bursty {load.burstiness:g}" if load.arrival == "bursty" else load.arrival


def _traffic_conditions(traffic: Traffic, cell: Cell, max_rate: float | None = None) -> Conditions:
    load = traffic.load
    workload = traffic.workload_named(cell.workload)
    parts = traffic.mixed if workload.weight else [workload]
    arrivals = arrival_pattern(load) if cell.rate else CLOSED_LOOP
    if max_rate:
        arrivals += f", at most {max_rate:g}/s"
    conditions: Conditions = {
        Condition.CLIENT: "paircard",
        Condition.SEED: str(traffic.sampling.seed),
        Condition.MAX_TOKENS: workload.output_limit,
        Condition.API: load.api,
        Condition.STEADY: _yes_or_no(load.steady and (cell.rate or cell.size > 1)),
        Condition.BODY: listed(load.body) or "none",
        Condition.ARRIVALS: arrivals,
        **{key: _prompt_shape(parts, key) for key in PROMPT_SHAPE},
        Condition.TRAFFIC: listed(_traffic_shape(traffic, workload)) or "single prompts",
    }
    tables: dict[str, Sequence[msgspec.Struct]] = {
        "load": [load],
        "sampling": [traffic.sampling],
        "workload": parts,
    }
    for table, structs in tables.items():
        conditions |= _other_settings(
            table, structs, known=_COMPARED_OTHERWISE[table] | _NO_CONDITIONS[table]
        )
    return conditions


def _revision(revision: object) -> str | None:
    """`main` names another commit from one day to the next, so it counts as not recorded."""
    return None if revision in (None, "", "main") else str(revision)


def bench_conditions(study: BenchStudy, facts: BenchFacts, cell: Cell, requests: int) -> Conditions:
    model, commit = model_identity(facts.settings.model)
    traffic = study.traffic
    return _traffic_conditions(traffic, cell, traffic.max_rate) | {
        Condition.PROXY: _yes_or_no(study.address.proxy),
        Condition.LOAD_LENGTH: f"{traffic.duration:g} s" if traffic.duration else f"{requests} requests",
        Condition.WARM_UP: _yes_or_no(traffic.warm_up[1]),
        Condition.MODEL: " + ".join(
            [model, *sorted(facts.settings.adapters.keys() - {facts.settings.model})]
        ),
        Condition.REVISION: _revision(commit or facts.revision),
        Condition.TOKENIZER: model_identity(facts.tokenizer)[0] if facts.tokenizer else None,
    }


def pair_conditions(evidence: Evidence, arm: str, cell: Cell) -> Conditions:
    study = evidence.pair
    config = next((launch.config for launch in evidence.launches_of(arm) if launch.config), {})
    revision = model_identity(str(config.get("model.model")))[1] or config.get("model.revision")
    tokenizer = config.get("model.tokenizer")
    addresses = [each.address for each in study.arms.values() if each.address]
    conditions = _traffic_conditions(study.traffic, cell) | {
        Condition.PROXY: _yes_or_no(any(address.proxy or address.proxy_env for address in addresses)),
        Condition.LOAD_LENGTH: f"{study.traffic.requests_per_round(cell)} requests",
        Condition.WARM_UP: "yes",
        Condition.MODEL: model_identity(study.arms[arm].model)[0],
        Condition.REVISION: _revision(revision),
        Condition.TOKENIZER: model_identity(str(tokenizer))[0] if tokenizer else None,
    }
    # The pin says what an attached server should have loaded, not what it did.
    pin = evidence.header.pin_of(arm, "target")
    if pin and not study.attached:
        conditions[Condition.REVISION] = _revision(pin.revision or revision)
        if pin.files:
            digest = hashlib.sha256(json.dumps(pin.files, sort_keys=True).encode()).hexdigest()
            conditions[Condition.MODEL_FILES] = digest[:16]
    return conditions
