"""What the figures of GuideLLM mean, and their units."""

from typing import Annotated, Any

from msgspec import Meta, Struct, convert, field

from paircard.comparison.data import (
    CLOSED_LOOP,
    Condition,
    Conditions,
    MeasuredCell,
    Measurements,
    Setup,
    compared_figures,
)
from paircard.comparison.foreign.fields import (
    UNRECORDED,
    Count,
    Distribution,
    Level,
    Rate,
    api_of,
    asked_lengths,
    failures,
    known,
)
from paircard.figures import LATENCY, OUTPUT_LENGTH, PROMPT_LENGTH, THROUGHPUT, TPOT, TTFT
from paircard.plan import ENDPOINT, Cell

# What GuideLLM writes where its user set no cap.
_DEFAULT_MAX_CONCURRENCY = 10240


class _ByStatus(Struct):
    successful: Distribution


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

    @property
    def cell(self) -> Cell:
        if self.type_ == "synchronous":
            return Cell("", 1)
        uncapped = self.type_ != "concurrent" and self.max_concurrency == _DEFAULT_MAX_CONCURRENCY
        return Cell("", None if uncapped else self.max_concurrency, self.rate)


class _Backend(Struct):
    model: str | None = None
    request_format: str | None = None


class _LimitArgs(Struct):
    kind: str | None = None
    count: int | float | list[int | float] | None = None
    seconds: int | float | list[int | float] | None = None


class _Limit(Struct):
    args: _LimitArgs = field(default_factory=_LimitArgs)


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


class _Tokenizer(Struct):
    model: str | None = None


class _Seed(Struct):
    value: int | None = None


class _Spec(Struct):
    data: list[_Data] = []
    tokenizer: _Tokenizer | None = None
    seed: _Seed | None = None


class _ReportConfig(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Report(Struct):
    metadata: _Metadata
    benchmarks: Annotated[list[_Benchmark], Meta(min_length=1)]
    config: _ReportConfig = field(default_factory=_ReportConfig)


def read_guidellm(document: Any) -> Measurements:
    report = convert(document, _Report)
    cells = []
    spec = report.config.spec
    notes = [
        "Its latency runs to the end of the stream. The TPOT shown is its inter_token_latency_ms, which "
        "takes the first chunk for one token; its own time_per_output_token_ms includes TTFT.",
        UNRECORDED,
    ]
    for run in report.benchmarks:
        metrics = run.metrics
        strategy = run.config.strategy
        totals = metrics.request_totals
        figures = compared_figures(
            {
                LATENCY: known(metrics.request_latency.successful.mean, scale=1e3),
                TTFT: known(metrics.time_to_first_token_ms.successful.median),
                THROUGHPUT: known(metrics.output_tokens_per_second.successful.mean),
                TPOT: known(metrics.inter_token_latency_ms.successful.mean),
                PROMPT_LENGTH: known(metrics.prompt_token_count.successful.mean),
                OUTPUT_LENGTH: known(metrics.output_token_count.successful.mean),
            }
        )
        limits = [limit.args for limit in run.config.constraints.values()]
        lengths = [f"{args.count} requests" for args in limits if args.kind == "max_requests"]
        lengths += [f"{args.seconds} s" for args in limits if args.kind == "max_duration"]
        closed = strategy.type_ in ("synchronous", "concurrent", "throughput")
        conditions: Conditions = {
            Condition.CLIENT: "GuideLLM",
            Condition.MAX_TOKENS: asked_lengths([data.output_tokens for data in spec.data]),
            Condition.SEED: str(spec.seed.value) if spec.seed and spec.seed.value is not None else None,
            Condition.API: api_of(run.config.backend.request_format),
            Condition.ARRIVALS: CLOSED_LOOP if closed else strategy.type_,
            Condition.LOAD_LENGTH: " or ".join(lengths) or None,
            Condition.MODEL: run.config.backend.model or None,
            Condition.TOKENIZER: spec.tokenizer.model if spec.tokenizer else None,
        }
        requests = totals.successful + totals.errored
        cells.append(
            MeasuredCell(strategy.cell, ENDPOINT, requests, failures(totals.errored), figures, conditions)
        )
        for warning in run.warnings:
            notes.append(f"It warns of {cells[-1].load}: {warning.message} {warning.note or ''}".strip())
    return Measurements(Setup("foreign", f"GuideLLM {report.metadata.guidellm_version}", notes=notes), cells)
