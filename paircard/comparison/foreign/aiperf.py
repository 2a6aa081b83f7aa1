"""What the figures of AIPerf mean, and their units."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, ValidationError, convert, field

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
from paircard.comparison.foreign.fields import (
    UNRECORDED,
    Count,
    Distribution,
    Level,
    Rate,
    asked_lengths,
    failures,
    known,
)
from paircard.figures import LATENCY, OUTPUT_LENGTH, PROMPT_LENGTH, THROUGHPUT, TPOT, TTFT
from paircard.plan import ENDPOINT, Cell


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
    osl: Distribution | float | None = None


class _Dataset(Struct):
    prompts: _Lengths | None = None

    @property
    def output_tokens(self) -> float | None:
        length = self.prompts.osl if self.prompts else None
        return length.mean if isinstance(length, Distribution) else length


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


def read_aiperf(document: Any) -> Measurements:
    run = convert(document, _Aiperf)
    config = run.input_config
    phases = [phase for phase in config.phases if (phase.kind or phase.name) != "warmup"]
    if len(phases) != 1:
        raise ValidationError(f"its figures are of {len(phases)} profiling phases, not of one load")
    (phase,) = phases
    failed = round(run.error_request_count.avg)
    figures = compared_figures(
        {
            LATENCY: known(run.request_latency.avg),
            TTFT: known(run.time_to_first_token.p50),
            THROUGHPUT: known(run.output_token_throughput.avg),
            TPOT: known(run.inter_token_latency.avg),
            PROMPT_LENGTH: known(run.input_sequence_length.avg),
            OUTPUT_LENGTH: known(run.output_sequence_length.avg),
        }
    )
    length = f"{phase.requests} requests" if phase.requests else None
    conditions: Conditions = {
        Condition.CLIENT: "AIPerf",
        Condition.MAX_TOKENS: asked_lengths([dataset.output_tokens for dataset in config.datasets]),
        Condition.API: config.endpoint.type,
        Condition.ARRIVALS: CLOSED_LOOP if phase.type == "concurrency" else phase.type,
        Condition.LOAD_LENGTH: f"{phase.duration:g} s" if phase.duration else length,
        Condition.WARM_UP: "yes" if len(config.phases) > 1 else "no",
        Condition.MODEL: ", ".join(model.name for model in config.models.items if model.name) or None,
        Condition.TOKENIZER: config.tokenizer.name if config.tokenizer else None,
    }
    notes = [
        "Its times include connecting, and by default it counts tokens with its own tokenizer. The TPOT "
        "shown is its inter_token_latency: without --per-chunk-usage, the first chunk counts as one token.",
        UNRECORDED,
    ]
    complete = run.is_complete and not run.was_cancelled
    cell = Cell("", phase.concurrency, phase.rate)
    requests = round(run.request_count.avg) + failed
    marks = () if complete else (Mark.PARTIAL,)
    setup = Setup("foreign", f"AIPerf {run.aiperf_version}", run.start_time, complete=complete, notes=notes)
    return Measurements(
        setup, [MeasuredCell(cell, ENDPOINT, requests, failures(failed), figures, conditions, marks)]
    )
