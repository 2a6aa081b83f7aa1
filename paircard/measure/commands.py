"""The commands that measure, with their flags as typed keywords. The command line and the API call these."""

import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated

from msgspec import Meta

from paircard.evidence import Declared
from paircard.measure.benching import BenchOptions, run_bench
from paircard.measure.forecast import plan_forecast
from paircard.measure.launching.launcher import placement_here
from paircard.measure.pair import RunOptions, run_pair
from paircard.measure.sampling import as_served
from paircard.measure.trials.command import run_tuning, tuning_around
from paircard.plan import BenchTraffic, flag_value, located
from paircard.preflight import Checked, TokenCounter, check, read_study
from paircard.progress import Progress, forecast_sentences
from paircard.report import sampling_sentence
from paircard.result import Analysis
from paircard.tuning import TuningResult
from paircard_loadgen import Endpoint, Fleet, MeasureError, fleet

_Workers = Annotated[int, Meta(ge=1, le=1024)] | None
_Gpus = Annotated[int, Meta(ge=1)] | None
_Seconds = Annotated[float, Meta(gt=0)] | None


def check_plan(path: Path, progress: Progress) -> tuple[Checked, str | None]:
    """`check`: the findings, and the forecast in words. There is none for a pair that cannot run."""
    study, source = read_study(path)
    with located(path, source):
        checked = check(study, path.parent, progress=progress, consult=True)
        served = as_served(study, source, checked, path.parent, ask_servers=False)
    if any(finding.blocks for finding in checked.findings):
        return checked, None
    if study.attached and served.sampling_from.get("temperature") != "plan":
        sampling = "`run` asks the servers how they sample."
    else:
        sampling = sampling_sentence(served.study.traffic.sampling, served.sampling_from)
    forecast = plan_forecast(served.study, placement_here(study, checked))
    return checked, f"{sampling} {forecast_sentences(forecast)}"


def run(
    progress: Progress,
    plan: Path,
    out: Path,
    *,
    resume: bool = False,
    time_budget: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
    label: str | None = None,
    gpus: int | None = None,
) -> Analysis:
    budget_s = flag_value("time_budget", time_budget, _Seconds)
    declared = _declared(label, gpus)
    with _fleet(workers, ray) as clients, tuning_around(out):
        return run_pair(plan, out, progress, RunOptions(resume, budget_s, clients, declared))


def tune(
    progress: Progress,
    plan: Path,
    out: Path,
    *,
    resume: bool = False,
    time_budget: float | None = None,
    workers: int | None = None,
    ray: str | None = None,
) -> TuningResult:
    budget_s = flag_value("time_budget", time_budget, _Seconds)
    with _fleet(workers, ray) as clients:
        return run_tuning(plan, out, progress, RunOptions(resume, budget_s, clients))


def bench(
    progress: Progress,
    url: str,
    out: Path,
    traffic: BenchTraffic,
    *,
    model: str | None = None,
    api_key: str | None = None,
    headers: Mapping[str, str] | None = None,
    ca_file: Path | None = None,
    proxy: str | None = None,
    tokenizer: str | None = None,
    no_server_metrics: bool = False,
    fail_on_goodput: bool = False,
    workers: int | None = None,
    ray: str | None = None,
    label: str | None = None,
    gpus: int | None = None,
    on_failure: Callable[[Analysis], None] | None = None,
) -> Analysis:
    """`api_key` goes only to a server that refuses without it.

    `on_failure` gets what had been measured, before a MeasureError is raised.
    """
    endpoint = Endpoint(flag_value("url", url, str), api_key, dict(headers or {}), ca_file, proxy)
    options = BenchOptions(
        model=flag_value("model", model, str | None),
        declared=_declared(label, gpus),
        counter=TokenCounter(tokenizer) if tokenizer else None,
        server_metrics=not no_server_metrics,
    )
    with _fleet(workers, ray) as clients:
        result = run_bench(endpoint, traffic, out, progress, clients, options, on_failure)
    cells = result.summary.cells
    overloaded = any(cell.overloaded for cell in cells)
    if any(cell.succeeded for cell in cells) or (overloaded and fail_on_goodput):  # That misses the limits.
        return result
    if on_failure:
        on_failure(result)
    if overloaded:
        raise MeasureError("The server was overloaded before any judged request. Lower --rate.")
    raise MeasureError(f"No request succeeded. The errors are in {out}.")


def _declared(label: str | None, gpus: int | None) -> Declared:
    return Declared(flag_value("label", label, str | None), flag_value("gpus", gpus, _Gpus))


def _fleet(workers: int | None, ray: str | None) -> contextlib.AbstractContextManager[Fleet]:
    return fleet(flag_value("workers", workers, _Workers), ray)
