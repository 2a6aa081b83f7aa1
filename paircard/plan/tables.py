"""A plan: what to compare, under which load, and what counts as a win."""

import math
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from paircard.plan.cell import Cell
from paircard.plan.goodput import Limits
from paircard_loadgen import DEFAULT_BURSTINESS, DEFAULT_TIMEOUT_S, Api, Arrival, Sampling
from paircard_workloads import DEFAULT_MAX_TOKENS, SHORTEST, Prompts, default_max_tokens

Count = Annotated[int, Meta(ge=1, le=10**7)]
Positive = Annotated[float, Meta(gt=0)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Name = Annotated[str, Meta(min_length=1)]
Placement = Literal["together", "alternate", "separate"]

# The method of a plan that measures a baseline against itself.
NO_SPECULATION = "none"
# The widest spread of any cell in results/h100-baseline-against-itself, rounded up.
DEFAULT_LAUNCH_ALLOWANCE = 0.03


class Target(msgspec.Struct, frozen=True):
    model: Name
    revision: Name | None = None


class EngineTable(msgspec.Struct, frozen=True):
    args: list[str] = []
    env: dict[str, str] = {}
    python: Name | None = None
    placement: Literal["auto", Placement] = "auto"
    startup_timeout: Positive = 1800.0


class Attached(msgspec.Struct, frozen=True):
    url: Name
    model: Name | None = None
    ca_file: Name | None = None
    proxy: Name | None = None
    # Plans are saved, so what may be secret comes from the environment variables named here.
    proxy_env: Name | None = None
    headers_env: dict[str, Name] = {}


class LoadTable(msgspec.Struct, frozen=True):
    concurrency: list[Count] = msgspec.field(default_factory=lambda: [1, 8, 64])
    rounds: Count = 6
    max_rounds: Count | None = None
    launches: Count = 1
    api: Api = "chat"
    timeout: Positive = DEFAULT_TIMEOUT_S
    rate: list[Annotated[float, Meta(ge=1e-3, le=1e6)]] = []
    arrival: Arrival = "poisson"
    burstiness: Annotated[float, Meta(ge=0.01, le=100)] = DEFAULT_BURSTINESS
    body: dict[str, Any] = {}
    private: bool = False

    @property
    def levels(self) -> list[tuple[int | None, float | None]]:
        """Each cell's concurrency and rate. A rate has no cap, so all its queueing is the server's."""
        return [*((level, None) for level in self.concurrency), *((None, rate) for rate in self.rate)]


class Workload(msgspec.Struct, frozen=True):
    # By default the file's.
    name: str = ""
    max_tokens: Count | None = None
    requests: Count | list[Count] | None = None
    decisive: list[Count] | None = None
    decisive_rates: list[Positive] | None = None
    prompt_tokens: Annotated[int, Meta(ge=SHORTEST, le=10**7)] | None = None
    length_spread: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    prefix_tokens: Annotated[int, Meta(ge=0, le=10**7)] = 0
    prefixes: Count = 1
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    file: Name | None = None


class Criteria(msgspec.Struct, frozen=True):
    min_latency_speedup: Positive = 1.05
    max_ttft_ratio: Positive = 1.25
    ttft_slack_ms: Annotated[float, Meta(ge=0)] = 10.0
    min_throughput_ratio: Positive = 0.95
    max_error_rate: Fraction = 0.0
    max_length_difference: Fraction = 0.05
    min_kv_capacity_ratio: Positive | None = None
    max_extra_gpu_gib: Annotated[float, Meta(ge=0)] | None = None
    max_p99_latency_ms: Positive | None = None
    max_p99_ttft_ms: Positive | None = None
    launch_allowance: Fraction = DEFAULT_LAUNCH_ALLOWANCE


class DiagnosisTable(msgspec.Struct, frozen=True):
    control: bool = False
    draft_alone: bool = False


class Plan(msgspec.Struct, frozen=True):
    target: Target
    speculation: dict[str, Any]
    engine: EngineTable = EngineTable()
    baseline: Attached | None = None
    candidate: Attached | None = None
    sampling: Sampling = Sampling()
    load: LoadTable = LoadTable()
    workload: Annotated[list[Workload], Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Workload("short"), Workload("long")]
    )
    criteria: Criteria = Criteria()
    diagnosis: DiagnosisTable = DiagnosisTable()
    goodput: Limits | None = None

    @property
    def attached(self) -> bool:
        return self.baseline is not None

    @property
    def method(self) -> str:
        return str(self.speculation["method"])

    @property
    def draft(self) -> str | None:
        """The draft's checkpoint. For some methods vLLM's `model` key holds something else."""
        weightless = self.method in ("ngram", "ngram_gpu", "suffix", "custom_class", NO_SPECULATION)
        return None if weightless else self.speculation.get("model")

    @property
    def arms(self) -> list[str]:
        extra = {"control": self.diagnosis.control, "draft": self.diagnosis.draft_alone}
        return ["baseline", "candidate", *(name for name, wanted in extra.items() if wanted)]

    @property
    def cells(self) -> list[Cell]:
        return [Cell(workload.name, *level) for workload in self.workload for level in self.load.levels]

    def workload_named(self, name: str) -> Workload:
        return next(workload for workload in self.workload if workload.name == name)

    def max_tokens(self, workload: str) -> int:
        planned = self.workload_named(workload)
        return planned.max_tokens or (DEFAULT_MAX_TOKENS if planned.file else default_max_tokens(workload))

    def prompts(self, name: str) -> Prompts:
        """Without the rows of a file, which `load_prompts` adds."""
        workload = self.workload_named(name)
        lengths = ("prompt_tokens", "length_spread", "prefix_tokens", "prefixes", "skip")
        return Prompts(
            name,
            self.sampling.seed,
            self.max_tokens(name),
            **{key: getattr(workload, key) for key in lengths},
        )

    def is_decisive(self, cell: Cell) -> bool:
        workload = self.workload_named(cell.workload)
        decisive = workload.decisive_rates if cell.rate else workload.decisive
        return decisive is None or cell.size in decisive

    def prompts_needed(self, workload: str, rounds: int) -> int:
        """For so many rounds of all its cells, counting those that it skips."""
        per_round = sum(self.requests_per_round(cell) for cell in self.cells if cell.workload == workload)
        return self.workload_named(workload).skip + per_round * rounds

    def warm_up_requests(self, cell: Cell) -> int:
        return max(2, cell.concurrency or self.requests_per_round(cell) // 4)

    def requests_per_round(self, cell: Cell) -> int:
        """Never fewer than the concurrency, which would then not be reached."""
        requests = self.workload_named(cell.workload).requests or default_requests(cell)
        if isinstance(requests, list):
            requests = requests[self.load.levels.index((cell.concurrency, cell.rate))]
        return max(requests, cell.concurrency or 1)


def default_requests(cell: Cell) -> int:
    """Four for each slot, or ten seconds' worth: start-up and drain are then the smaller part of a load."""
    return max(8, math.ceil(10 * cell.rate) if cell.rate else 4 * (cell.concurrency or 0))
