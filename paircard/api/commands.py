"""The commands as functions. Keywords are their flags, with underscores."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from paircard.api.child import in_child
from paircard.api.results import CheckResult, CompareResult, Result, TuneResult, Where

# Names with their values; or the text of the flag, or several such texts.
_Pairs = Mapping[str, Any] | str | Iterable[str]


def load(path: Where) -> Result:
    """Opens what `run`, `bench` or `rejudge` wrote. Raises InputError if its hashes do not hold."""
    return Result(path)


def check(plan: Where) -> CheckResult:
    """`paircard check`. A pair that cannot run is a result; a wrong plan raises InputError."""
    from paircard.measure import check_plan
    from paircard.progress import unseen

    checked, forecast = check_plan(Path(plan), unseen)
    return CheckResult(forecast is not None, msgspec.to_builtins(checked.findings), forecast)


def run(
    plan: Where,
    out: Where,
    *,
    resume: bool = False,
    time_budget: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    label: str | None = None,
    gpus: int | None = None,
    verbose: bool = False,
) -> Result:
    """`paircard run`. Any verdict is returned."""
    from paircard import measure

    in_child(
        verbose,
        measure.run,
        Path(plan),
        Path(out),
        resume=resume,
        time_budget=time_budget,
        workers=workers,
        ray=ray,
        label=label,
        gpus=gpus,
    )
    return Result(out)


def tune(
    plan: Where,
    out: Where,
    *,
    resume: bool = False,
    time_budget: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    verbose: bool = False,
) -> TuneResult:
    """`paircard tune`. Any outcome is returned."""
    from paircard import measure

    in_child(
        verbose,
        measure.tune,
        Path(plan),
        Path(out),
        resume=resume,
        time_budget=time_budget,
        workers=workers,
        ray=ray,
    )
    return TuneResult(out)


def bench(
    url: str,
    out: Where,
    *,
    api_key: str | None = None,
    model: str | None = None,
    header: _Pairs | None = None,
    ca_file: Where | None = None,
    proxy: str | None = None,
    tokenizer: Where | None = None,
    no_server_metrics: bool = False,
    no_row_temperature: bool = False,
    fail_on_goodput: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    label: str | None = None,
    gpus: int | None = None,
    verbose: bool = False,
    **traffic: object,
) -> Result:
    """`paircard bench`. `api_key` is always sent, unless a header is named Authorization.

    The further keywords describe the traffic, as in `concurrency=[1, 8]` or `goodput={"ttft": 200}`. They
    have the types of a plan's keys, and are checked against those before anything starts.
    """
    from paircard import measure
    from paircard.plan import header_values, resolve_flags

    headers = header_values(header or [])
    if api_key and "authorization" not in map(str.lower, headers):
        headers["Authorization"] = f"Bearer {api_key.strip()}"
    if no_row_temperature:
        traffic["row_temperature"] = False
    if traffic.get("unseeded") is False:  # As a flag that is not given. In a plan it means "always send one".
        del traffic["unseeded"]
    in_child(
        verbose,
        measure.bench,
        url,
        Path(out),
        resolve_flags(traffic, fail_on_goodput),
        model=model,
        api_key=os.environ.get("OPENAI_API_KEY"),
        headers=headers,
        ca_file=Path(ca_file) if ca_file else None,
        proxy=proxy,
        tokenizer=os.fspath(tokenizer) if tokenizer else None,
        no_server_metrics=no_server_metrics,
        fail_on_goodput=fail_on_goodput,
        workers=workers,
        ray=ray,
        label=label,
        gpus=gpus,
    )
    return Result(out)


def compare(
    *results: Where,
    out: Where | None = None,
    charts: Where | None = None,
    price: float | Iterable[float] | None = None,
    goodput: _Pairs | None = None,
    attainment: float | None = None,
    demand: float | None = None,
    gpu_price: float | Iterable[float] | None = None,
    price_note: str | None = None,
    same_model: Iterable[str] | None = None,
    history: bool = False,
    fail_on_regression: bool = False,
    tolerance: float | str | None = None,
    rehearse: bool = False,
) -> CompareResult:
    """`paircard compare`, with `price=[2.5, 4]` or `fail_on_regression=True`. The first is the reference."""
    from paircard.comparison import compare_results
    from paircard.evidence import json_file

    comparison, _ = compare_results(
        [Path(result) for result in results],
        out=Path(out) if out else None,
        charts=Path(charts) if charts else None,
        price=price,
        goodput=goodput,
        attainment=attainment,
        demand=demand,
        gpu_price=gpu_price,
        price_note=price_note,
        same_model=same_model,
        history=history,
        fail_on_regression=fail_on_regression,
        tolerance=tolerance,
        rehearse=rehearse,
    )
    return CompareResult(msgspec.json.decode(json_file(comparison)))


def rejudge(result: Where, out: Where, *, set: _Pairs = ()) -> Result:
    """`paircard rejudge`, with `set={"criteria.ttft_slack_ms": 20, "workload.decisive": [1, 8]}`."""
    from paircard.evidence import Folder
    from paircard.result import rejudge

    if isinstance(set, Mapping):
        set = [f"{key}={list(value) if isinstance(value, tuple) else value}" for key, value in set.items()]
    rejudge(Folder(Path(result)), [set] if isinstance(set, str) else list(set), Path(out))
    return Result(out)
