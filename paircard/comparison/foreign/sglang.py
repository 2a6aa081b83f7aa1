"""What the figures of SGLang's serving benchmark mean, and their units. It appends a line for each run."""

import math
from typing import Any, Literal

from msgspec import Struct, convert

from paircard.comparison.data import (
    CLOSED_LOOP,
    Condition,
    Conditions,
    MeasuredCell,
    Measurements,
    Setup,
    compared_figures,
)
from paircard.comparison.foreign.fields import UNRECORDED, Count, Level, Rate, failures, known
from paircard.figures import LATENCY, OUTPUT_LENGTH, PROMPT_LENGTH, THROUGHPUT, TPOT, TTFT
from paircard.plan import ENDPOINT, Cell

CLIENT = "SGLang bench_serving"
# paircard's names of the APIs, by this program's back ends. Its default is SGLang's own route.
_APIS = {
    "sglang": "/generate",
    "sglang-native": "/generate",
    **dict.fromkeys(("sglang-oai", "vllm", "lmdeploy"), "completions"),
    **dict.fromkeys(("sglang-oai-chat", "vllm-chat", "lmdeploy-chat"), "chat"),
}


class _Server(Struct):
    """Only these are read of the server's settings, which also hold its API key."""

    served_model_name: str | None = None
    tokenizer_path: str | None = None


class _Run(Struct):
    completed: Count
    output_throughput: float
    total_input_tokens: Count
    total_output_tokens: Count
    # None stands for its Infinity.
    request_rate: Rate | Literal["trace"] | None
    max_concurrency: Level | None = None
    tag: str | None = None
    backend: str | None = None
    dataset_name: str | None = None
    sharegpt_output_len: Count | None = None
    random_input_len: Count | None = None
    random_output_len: Count | None = None
    random_range_ratio: float | None = None
    server_info: _Server | None = None
    mean_e2e_latency_ms: float | None = None
    median_ttft_ms: float | None = None
    mean_tpot_ms: float | None = None
    # With --output-details, one for each request. It is empty where that succeeded.
    errors: list[str] | None = None


def read_sglang(document: Any) -> Measurements:
    if document.get("request_rate") == math.inf:
        document = document | {"request_rate": None}
    run = convert(document, _Run)
    failed = sum(map(bool, run.errors or []))
    requests = run.completed + failed
    if run.request_rate == "trace":
        cell = Cell("", None)
        arrivals = "trace"
    elif run.request_rate is None:
        cell = Cell("", run.max_concurrency or requests)
        arrivals = CLOSED_LOOP
    else:
        cell = Cell("", run.max_concurrency, run.request_rate)
        arrivals = "poisson"
    per_reply = 1 / max(1, run.completed)
    figures = compared_figures(
        {
            LATENCY: known(run.mean_e2e_latency_ms),
            TTFT: known(run.median_ttft_ms),
            THROUGHPUT: known(run.output_throughput),
            TPOT: known(run.mean_tpot_ms),
            PROMPT_LENGTH: known(run.total_input_tokens, scale=per_reply),
            OUTPUT_LENGTH: known(run.total_output_tokens, scale=per_reply),
        }
    )
    server = run.server_info or _Server()
    conditions: Conditions = {
        Condition.CLIENT: CLIENT,
        Condition.API: _APIS.get(run.backend or "", run.backend),
        Condition.ARRIVALS: arrivals,
        Condition.LOAD_LENGTH: f"{requests} requests",
        Condition.TRAFFIC: _traffic(run),
        Condition.MODEL: server.served_model_name,
        Condition.TOKENIZER: server.tokenizer_path,
    }
    notes = [
        "Its TPOT is (latency - TTFT) / (tokens - 1), as if the first chunk held one token. Its times leave "
        "out the wait for a slot under --max-concurrency. Its ITL is not shown.",
        UNRECORDED,
    ]
    if run.errors is None:
        notes.append("It counts only the requests that succeeded: add --output-details to see failures.")
    measured = MeasuredCell(cell, ENDPOINT, requests, failures(failed), figures, conditions, ())
    return Measurements(Setup("foreign", CLIENT, label=run.tag, notes=notes), [measured])


def _traffic(run: _Run) -> str | None:
    """It saves the lengths for random prompts whatever the data set is."""
    if (run.dataset_name or "").startswith("random"):
        lengths = f"{run.random_input_len} tokens in, {run.random_output_len} out"
        return f"{run.dataset_name}: {lengths}, range ratio {run.random_range_ratio}"
    if run.sharegpt_output_len:
        return f"{run.dataset_name}: {run.sharegpt_output_len} tokens out"
    return run.dataset_name
