"""What the figures of vllm bench serve mean, and their units."""

from typing import Any, Literal

from msgspec import Struct, convert

from paircard.comparison.data import ComparedFigures, Measured, Measurements, Setup
from paircard.comparison.foreign.fields import UNRECORDED, Level, Rate, Tally, api_of, failures, known
from paircard.plan import ENDPOINT, Cell


class _Vllm(Struct):
    num_prompts: Level
    completed: Tally
    output_throughput: float
    total_input_tokens: Tally
    total_output_tokens: Tally
    request_rate: Rate | Literal["inf"]
    max_concurrency: Level | None = None
    failed: Tally | None = None
    burstiness: float | str | None = 1.0
    ramp_up_strategy: str | None = None
    date: str | None = None
    label: str | None = None
    backend: str | None = None
    model_id: str | None = None
    tokenizer_id: str | None = None
    mean_e2el_ms: float | None = None
    median_ttft_ms: float | None = None
    mean_tpot_ms: float | None = None


def vllm(document: Any) -> Measurements:
    run = convert(document, _Vllm)
    # Only the Rust client writes this figure.
    client = "vllm-rs bench serve" if "input_throughput" in document else "vllm bench serve"
    failed = max(0, run.num_prompts - run.completed) if run.failed is None else run.failed
    if run.ramp_up_strategy:
        cell, arrivals = Cell("", None), f"{run.ramp_up_strategy} ramp"
    elif run.request_rate == "inf":
        cell, arrivals = Cell("", run.max_concurrency or run.num_prompts), "closed loop"
    else:
        cell = Cell("", run.max_concurrency, run.request_rate)
        arrivals = "poisson" if run.burstiness == 1 else f"bursty {run.burstiness}"
    each = 1 / max(1, run.completed)
    figures = ComparedFigures(
        latency_mean_ms=known(run.mean_e2el_ms),
        ttft_p50_ms=known(run.median_ttft_ms),
        tokens_per_s=known(run.output_throughput),
        tpot_mean_ms=known(run.mean_tpot_ms),
        mean_prompt_tokens=known(run.total_input_tokens, each),
        mean_output_tokens=known(run.total_output_tokens, each),
    )
    conditions = {
        "client": client,
        "api": api_of(run.backend),
        "arrivals": arrivals,
        "length of a load": f"{run.num_prompts} requests",
        "model": run.model_id,
        "tokenizer": run.tokenizer_id,
    }
    notes = [
        "Its TTFT ends at the first chunk, even one with only a role. Its TPOT is (latency - TTFT) / "
        "(tokens - 1), as if that chunk held one token. Its ITL is the gap between chunks and is not shown.",
        UNRECORDED,
    ]
    if run.mean_e2el_ms is None:
        notes.append("It has no latency: add e2el to --percentile-metrics.")
    partial = run.completed + failed < run.num_prompts
    marks = ("partial",) if partial else ()
    measured = Measured(cell, ENDPOINT, run.completed + failed, failures(failed), figures, conditions, marks)
    return Measurements(
        Setup("foreign", client, run.date, run.label, complete=not partial, notes=notes), [measured]
    )
