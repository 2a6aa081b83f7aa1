"""The commands as functions. Keywords are their flags, with underscores."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from paircard.api.process import in_child
from paircard.api.results import CheckResult, CompareResult, Result, TuneResult, Where


def load(path: Where) -> Result:
    """Opens what `run`, `bench` or `rejudge` wrote. Raises InputError if its hashes do not hold."""
    return Result(path)


def check(plan: Where) -> CheckResult:
    """`paircard check`. A pair that cannot run is a result; a wrong plan raises InputError."""
    import msgspec

    from paircard.measure import check_plan

    checked, forecast = check_plan(Path(plan))
    return CheckResult(forecast is not None, msgspec.to_builtins(checked.findings), forecast)


def run(plan: Where, out: Where, **flags: Any) -> Result:
    """`paircard run`, with `resume=True` or `time_budget=600`. Any verdict is returned."""
    in_child("run", [plan], flags | {"out": out})
    return Result(out)


def bench(url: str, out: Where, *, api_key: str | None = None, **flags: Any) -> Result:
    """`paircard bench`, with `concurrency=[1, 8]` or `goodput={"ttft": 200}`. `api_key` is always sent."""
    if api_key:
        flags["header"] = _with_key(flags.get("header") or [], api_key)
    in_child("bench", [url], flags | {"out": out})
    return Result(out)


def _with_key(headers: str | Mapping[str, str] | Iterable[str], api_key: str) -> list[str]:
    """The headers as lines. One of them that is named Authorization replaces the key."""
    if isinstance(headers, Mapping):
        headers = [f"{name}: {value}" for name, value in headers.items()]
    lines = [headers] if isinstance(headers, str) else list(headers)
    if any(line.partition(":")[0].strip().lower() == "authorization" for line in lines):
        return lines
    return [*lines, f"Authorization: Bearer {api_key.strip()}"]


def tune(plan: Where, out: Where, **flags: Any) -> TuneResult:
    """`paircard tune`, with `resume=True` or `time_budget=3600`. Any outcome is returned."""
    in_child("tune", [plan], flags | {"out": out})
    return TuneResult(out)


def compare(*results: Where, out: Where | None = None, **flags: Any) -> CompareResult:
    """`paircard compare`, with `price=[2.5, 4]` or `fail_on_regression=True`. The first is the reference."""
    with tempfile.TemporaryDirectory() as scratch:
        in_child("compare", results, flags | {"out": out or scratch})
        return CompareResult(json.loads(Path(out or scratch, "compare.json").read_bytes()))


def rejudge(result: Where, out: Where, *, set: Mapping[str, Any] | Iterable[str] = ()) -> Result:
    """`paircard rejudge`, with `set={"criteria.ttft_slack_ms": 20, "workload.decisive": [1, 8]}`."""
    if isinstance(set, Mapping):
        set = [f"{key}={list(value) if isinstance(value, tuple) else value}" for key, value in set.items()]
    in_child("rejudge", [result], {"set": set, "out": out})
    return Result(out)
