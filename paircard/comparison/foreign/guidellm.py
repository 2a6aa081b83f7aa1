"""What the figures of GuideLLM mean, and their units."""

from typing import Annotated, Any

from msgspec import Meta, Struct, convert, field

from paircard.comparison.data import ComparedFigures, Measured, Measurements, Setup
from paircard.comparison.foreign.fields import (
    UNRECORDED,
    Distribution,
    Level,
    Rate,
    Tally,
    api_of,
    asked_lengths,
    failures,
    known,
)
from paircard.plan import ENDPOINT, Cell

# What GuideLLM writes where its user set no cap.
_DEFAULT_MAX_CONCURRENCY = 10240


class _ByStatus(Struct):
    successful: Distribution


class _Totals(Struct):
    successful: Tally
    errored: Tally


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


class _GuideConfig(Struct):
    spec: _Spec = field(default_factory=_Spec)


class _Guide(Struct):
    metadata: _Metadata
    benchmarks: Annotated[list[_Benchmark], Meta(min_length=1)]
    config: _GuideConfig = field(default_factory=_GuideConfig)


def guidellm(document: Any) -> Measurements:
    report, cells = convert(document, _Guide), []
    spec = report.config.spec
    notes = [
        "Its latency runs to the end of the stream. The TPOT shown is its inter_token_latency_ms, which "
        "takes the first chunk for one token; its own time_per_output_token_ms includes TTFT.",
        UNRECORDED,
    ]
    for run in report.benchmarks:
        metrics, strategy, totals = run.metrics, run.config.strategy, run.metrics.request_totals
        figures = ComparedFigures(
            latency_mean_ms=known(metrics.request_latency.successful.mean, 1e3),
            ttft_p50_ms=known(metrics.time_to_first_token_ms.successful.median),
            tokens_per_s=known(metrics.output_tokens_per_second.successful.mean),
            tpot_mean_ms=known(metrics.inter_token_latency_ms.successful.mean),
            mean_prompt_tokens=known(metrics.prompt_token_count.successful.mean),
            mean_output_tokens=known(metrics.output_token_count.successful.mean),
        )
        limits = [limit.args for limit in run.config.constraints.values()]
        lengths = [f"{args.count} requests" for args in limits if args.kind == "max_requests"]
        lengths += [f"{args.seconds} s" for args in limits if args.kind == "max_duration"]
        closed = strategy.type_ in ("synchronous", "concurrent", "throughput")
        conditions = {
            "client": "GuideLLM",
            "max_tokens": asked_lengths([data.output_tokens for data in spec.data]),
            "seed": str(spec.seed.value) if spec.seed and spec.seed.value is not None else None,
            "api": api_of(run.config.backend.request_format),
            "arrivals": "closed loop" if closed else strategy.type_,
            "length of a load": " or ".join(lengths) or None,
            "model": run.config.backend.model or None,
            "tokenizer": spec.tokenizer.model if spec.tokenizer else None,
        }
        requests = totals.successful + totals.errored
        cells.append(
            Measured(strategy.cell, ENDPOINT, requests, failures(totals.errored), figures, conditions)
        )
        notes += [f"It warns of {cells[-1].load}: {w.message} {w.note or ''}".strip() for w in run.warnings]
    return Measurements(Setup("foreign", f"GuideLLM {report.metadata.guidellm_version}", notes=notes), cells)
