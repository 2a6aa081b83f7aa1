"""What the figures of vllm bench serve, GuideLLM and AIPerf mean, and their units."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert, field

from paircard._cell import Cell
from paircard._compare_data import ENDPOINT, Figures, Measured, Setup, Source

Count = Annotated[int, Meta(ge=0, le=10**12)]
Level = Annotated[int, Meta(ge=1, le=10**12)]
Rate = Annotated[float, Meta(gt=0, le=1e12)]

_UNRECORDED = "No single request, hardware or engine version is read from this file, so it has no interval."


def _known(value: float | None, scale: float = 1.0) -> float | None:
    """These programs write 0 or NaN for what they did not measure."""
    return value * scale if value is not None and 1e-9 < value < 1e15 else None


def _api(route: str | None) -> str | None:
    names = {"openai-chat": "chat", "/v1/chat/completions": "chat"}
    return (names | dict.fromkeys(("openai", "vllm", "/v1/completions"), "completions")).get(
        route or "", route
    )


def _errors(failed: int) -> dict[str, int]:
    return {"failed": failed} if failed else {}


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


def vllm(document: Any) -> Source:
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
    figures = Figures(
        latency_mean_ms=_known(run.mean_e2el_ms),
        ttft_p50_ms=_known(run.median_ttft_ms),
        tokens_per_s=_known(run.output_throughput),
        tpot_mean_ms=_known(run.mean_tpot_ms),
        mean_prompt_tokens=_known(run.total_input_tokens, each),
        mean_output_tokens=_known(run.total_output_tokens, each),
    )
    conditions = {
        "client": client,
        "api": _api(run.backend),
        "arrivals": arrivals,
        "length of a load": f"{run.num_prompts} requests",
        "model": run.model_id,
        "tokenizer": run.tokenizer_id,
    }
    notes = [
        "Its TTFT ends at the first chunk, even one with only a role. Its TPOT is (latency - TTFT) / "
        "(tokens - 1), as if that chunk held one token. Its ITL is the gap between chunks and is not shown.",
        _UNRECORDED,
    ]
    if run.mean_e2el_ms is None:
        notes.append("It has no latency: add e2el to --percentile-metrics.")
    partial = run.completed + failed < run.num_prompts
    marks = ("partial",) if partial else ()
    measured = Measured(cell, ENDPOINT, run.completed + failed, _errors(failed), figures, conditions, marks)
    return Source(
        Setup("foreign", client, run.date, run.label, complete=not partial, notes=notes), [measured]
    )


class _Distribution(Struct):
    mean: float | None = None
    median: float | None = None


class _ByStatus(Struct):
    successful: _Distribution


class _Totals(Struct):
    successful: Count
    errored: Count


class _Metrics(Struct):
    request_totals: _Totals
    request_latency: _ByStatus
    time_to_first_token_ms: _ByStatus
    inter_token_latency_ms: _ByStatus
    output_tokens_per_second: _ByStatus
    prompt_token_count: _ByStatus
    output_token_count: _ByStatus


class _Strategy(Struct):
    type_: str
    max_concurrency: Level | None = None
    rate: Rate | None = None


class _Backend(Struct):
    model: str | None = None
    request_format: str | None = None


class _Limit(Struct):
    args: dict[str, Any] = {}


class _BenchmarkConfig(Struct):
    strategy: _Strategy
    backend: _Backend
    constraints: dict[str, _Limit] = {}


class _Warning(Struct):
    message: str
    note: str | None = None


class _Benchmark(Struct):
    config: _BenchmarkConfig
    metrics: _Metrics
    warnings: list[_Warning] = []


class _Metadata(Struct):
    guidellm_version: str


class _Data(Struct):
    output_tokens: Level | None = None


class _Spec(Struct):
    data: list[_Data] = []
    tokenizer: dict[str, Any] | None = None
    seed: dict[str, Any] | None = None


class _GuideConfig(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Guide(Struct):
    metadata: _Metadata
    benchmarks: Annotated[list[_Benchmark], Meta(min_length=1)]
    config: _GuideConfig = field(default_factory=_GuideConfig)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _asked(lengths: list[float | None]) -> str | None:
    """The output lengths that its synthetic data sets ask for. A file's own are not in the result."""
    return ", ".join(f"{length:.0f}" for length in lengths if length) if lengths and all(lengths) else None


def guidellm(document: Any) -> Source:
    report, cells = convert(document, _Guide), []
    spec = report.config.spec
    notes = [
        "Its latency runs to the end of the stream. The TPOT shown is its inter_token_latency_ms, which "
        "takes the first chunk for one token; its own time_per_output_token_ms includes TTFT.",
        _UNRECORDED,
    ]
    for run in report.benchmarks:
        metrics, strategy, totals = run.metrics, run.config.strategy, run.metrics.request_totals
        figures = Figures(
            latency_mean_ms=_known(metrics.request_latency.successful.mean, 1e3),
            ttft_p50_ms=_known(metrics.time_to_first_token_ms.successful.median),
            tokens_per_s=_known(metrics.output_tokens_per_second.successful.mean),
            tpot_mean_ms=_known(metrics.inter_token_latency_ms.successful.mean),
            mean_prompt_tokens=_known(metrics.prompt_token_count.successful.mean),
            mean_output_tokens=_known(metrics.output_token_count.successful.mean),
        )
        limits = [limit.args for limit in run.config.constraints.values()]
        lengths = [f"{args.get('count')} requests" for args in limits if args.get("kind") == "max_requests"]
        lengths += [f"{args.get('seconds')} s" for args in limits if args.get("kind") == "max_duration"]
        closed = strategy.type_ in ("synchronous", "concurrent", "throughput")
        conditions = {
            "client": "GuideLLM",
            "max_tokens": _asked([data.output_tokens for data in spec.data]),
            "seed": _text((spec.seed or {}).get("value")),
            "api": _api(run.config.backend.request_format),
            "arrivals": "closed loop" if closed else strategy.type_,
            "length of a load": " or ".join(lengths) or None,
            "model": run.config.backend.model or None,
            "tokenizer": _text((spec.tokenizer or {}).get("model")),
        }
        cell = Cell("", 1 if strategy.type_ == "synchronous" else strategy.max_concurrency, strategy.rate)
        requests = totals.successful + totals.errored
        cells.append(Measured(cell, ENDPOINT, requests, _errors(totals.errored), figures, conditions))
        notes += [f"It warns of {cells[-1].load}: {w.message} {w.note or ''}".strip() for w in run.warnings]
    return Source(Setup("foreign", f"GuideLLM {report.metadata.guidellm_version}", notes=notes), cells)


class _Time(Struct):
    unit: Literal["ms"] = "ms"
    avg: float | None = None
    p50: float | None = None


class _Speed(Struct):
    unit: Literal["tokens/sec"] = "tokens/sec"
    avg: float | None = None


class _Amount(Struct):
    avg: Annotated[float, Meta(ge=0, le=1e12)] = 0.0


class _Phase(Struct):
    type: str
    name: str | None = None
    kind: str | None = None
    concurrency: Level | None = None
    rate: Rate | None = None
    requests: Count | None = None
    duration: float | None = None


class _Named(Struct):
    name: str | None = None


class _Models(Struct):
    items: list[_Named]


class _Route(Struct):
    type: str | None = None


class _Lengths(Struct):
    osl: _Distribution | float | None = None


class _Dataset(Struct):
    prompts: _Lengths | None = None

    @property
    def output_tokens(self) -> float | None:
        length = self.prompts.osl if self.prompts else None
        return length.mean if isinstance(length, _Distribution) else length


class _Input(Struct):
    models: _Models
    phases: list[_Phase]
    endpoint: _Route
    datasets: list[_Dataset] = []
    tokenizer: _Named | None = None


class _Aiperf(Struct):
    aiperf_version: str
    input_config: _Input
    start_time: str | None = None
    was_cancelled: bool = False
    is_complete: bool = True
    request_count: _Amount = field(default_factory=_Amount)
    error_request_count: _Amount = field(default_factory=_Amount)
    input_sequence_length: _Amount = field(default_factory=_Amount)
    output_sequence_length: _Amount = field(default_factory=_Amount)
    request_latency: _Time = field(default_factory=_Time)
    time_to_first_token: _Time = field(default_factory=_Time)
    inter_token_latency: _Time = field(default_factory=_Time)
    output_token_throughput: _Speed = field(default_factory=_Speed)


def aiperf(document: Any) -> Source:
    run = convert(document, _Aiperf)
    given = run.input_config
    phases = [phase for phase in given.phases if (phase.kind or phase.name) != "warmup"]
    if len(phases) != 1:
        raise ValidationError(f"its figures are of {len(phases)} profiling phases, not of one load")
    phase, failed = phases[0], round(run.error_request_count.avg)
    figures = Figures(
        latency_mean_ms=_known(run.request_latency.avg),
        ttft_p50_ms=_known(run.time_to_first_token.p50),
        tokens_per_s=_known(run.output_token_throughput.avg),
        tpot_mean_ms=_known(run.inter_token_latency.avg),
        mean_prompt_tokens=_known(run.input_sequence_length.avg),
        mean_output_tokens=_known(run.output_sequence_length.avg),
    )
    length = f"{phase.requests} requests" if phase.requests else None
    conditions = {
        "client": "AIPerf",
        "max_tokens": _asked([dataset.output_tokens for dataset in given.datasets]),
        "api": given.endpoint.type,
        "arrivals": "closed loop" if phase.type == "concurrency" else phase.type,
        "length of a load": f"{phase.duration:g} s" if phase.duration else length,
        "warm-up": "yes" if len(given.phases) > 1 else "no",
        "model": ", ".join(model.name for model in given.models.items if model.name) or None,
        "tokenizer": given.tokenizer.name if given.tokenizer else None,
    }
    notes = [
        "Its times include connecting, and by default it counts tokens with its own tokenizer. The TPOT "
        "shown is its inter_token_latency: without --per-chunk-usage, the first chunk counts as one token.",
        _UNRECORDED,
    ]
    complete = run.is_complete and not run.was_cancelled
    cell, requests = Cell("", phase.concurrency, phase.rate), round(run.request_count.avg) + failed
    marks = () if complete else ("partial",)
    setup = Setup("foreign", f"AIPerf {run.aiperf_version}", run.start_time, complete=complete, notes=notes)
    return Source(setup, [Measured(cell, ENDPOINT, requests, _errors(failed), figures, conditions, marks)])
