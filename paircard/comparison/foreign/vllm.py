"""What the figures of vllm bench serve mean, and their units."""

from typing import Any, Literal

from msgspec import Struct, convert

from paircard.comparison.data import (
    CLOSED_LOOP,
    Condition,
    Conditions,
    Mark,
    MeasuredCell,
    Measurements,
    Setup,
    compared_figures,
)
from paircard.comparison.foreign.fields import UNRECORDED, Count, Level, Rate, api_of, failures, known
from paircard.figures import LATENCY, OUTPUT_LENGTH, PROMPT_LENGTH, THROUGHPUT, TPOT, TTFT
from paircard.plan import ENDPOINT, Cell


class _Vllm(Struct):
    num_prompts: Level
    completed: Count
    output_throughput: float
    total_input_tokens: Count
    total_output_tokens: Count
    request_rate: Rate | Literal["inf"]
    max_concurrency: Level | None = None
    failed: Count | None = None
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


def read_vllm(document: Any) -> Measurements:
    run = convert(document, _Vllm)
    # Only the Rust client writes this figure.
    client = "vllm-rs bench serve" if "input_throughput" in document else "vllm bench serve"
    failed = max(0, run.num_prompts - run.completed) if run.failed is None else run.failed
    if run.ramp_up_strategy:
        cell = Cell("", None)
        arrivals = f"{run.ramp_up_strategy} ramp"
    elif run.request_rate == "inf":
        cell = Cell("", run.max_concurrency or run.num_prompts)
        arrivals = CLOSED_LOOP
    else:
        cell = Cell("", run.max_concurrency, run.request_rate)
        arrivals = "poisson" if run.burstiness == 1 else f"bursty {run.burstiness}"
    per_reply = 1 / max(1, run.completed)
    figures = compared_figures(
        {
            LATENCY: known(run.mean_e2el_ms),
            TTFT: known(run.median_ttft_ms),
            THROUGHPUT: known(run.output_throughput),
            TPOT: known(run.mean_tpot_ms),
            PROMPT_LENGTH: known(run.total_input_tokens, scale=per_reply),
            OUTPUT_LENGTH: known(run.total_output_tokens, scale=per_reply),
        }
    )
    conditions: Conditions = {
        Condition.CLIENT: client,
        Condition.API: api_of(run.backend),
        Condition.ARRIVALS: arrivals,
        Condition.LOAD_LENGTH: f"{run.num_prompts} requests",
        Condition.MODEL: run.model_id,
        Condition.TOKENIZER: run.tokenizer_id,
    }
    notes = [
        "Its TTFT ends at the first chunk, even one with only a role. Its TPOT is (latency - TTFT) / "
        "(tokens - 1), as if that chunk held one token. Its ITL is the gap between chunks and is not shown.",
        UNRECORDED,
    ]
    if run.mean_e2el_ms is None:
        notes.append("It has no latency: add e2el to --percentile-metrics.")
    partial = run.completed + failed < run.num_prompts
    marks = (Mark.PARTIAL,) if partial else ()
    measured = MeasuredCell(
        cell, ENDPOINT, run.completed + failed, failures(failed), figures, conditions, marks
    )
    return Measurements(
        Setup("foreign", client, run.date, run.label, complete=not partial, notes=notes), [measured]
    )
