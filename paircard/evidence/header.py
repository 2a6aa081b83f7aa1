"""run.json: what was set out to be measured. It is written before the first request, and never again."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec
from msgspec.structs import replace

from paircard import __version__
from paircard.evidence.finding import Finding
from paircard.evidence.upgrades import LAST_RELEASES, METHOD
from paircard.plan import PROMPT_SHAPE, BenchTraffic, Limits, LoadTable, Placement, Plan, Traffic, Workload
from paircard_loadgen import DEFAULT_BURSTINESS, Arrival, InputError, Settings
from paircard_servers import Hardware, Pin

FORMAT = 1


class BenchSetup(msgspec.Struct, frozen=True):
    """A bench's load specification as it is saved, with what first contact showed of the server."""

    url: str
    settings: Settings
    workload: str
    max_tokens: int
    # For each cell. None: a rate with no cap, and as many requests as the duration took.
    concurrency: list[int | None]
    requests: list[int | None]
    warmup: int
    timeout: float
    engine_version: str | None
    simulated: bool
    client_hardware: Hardware
    rates: list[float] = []
    arrival: Arrival = "poisson"
    burstiness: float = DEFAULT_BURSTINESS
    duration_s: float | None = None
    max_rate: float | None = None
    prompt_tokens: int | None = None
    length_spread: float = 0.0
    prefix_tokens: int = 0
    prefixes: int = 1
    distinct_prompts: int | None = None
    goodput: Limits | None = None
    # Where the server shows its configuration.
    revision: str | None = None
    tokenizer: str | None = None
    header_names: list[str] = []
    proxy: str | None = None
    # What --tokenizer named.
    counting_tokenizer: str | None = None
    prompts_sha256: str | None = None
    prompt_notes: list[str] = []
    private: bool = False
    steady: bool = False
    # As they were given, unless the fields above say all: for a mix, conversations, a trace or a map.
    workloads: list[Workload] = []
    # The default number of requests is a multiple of this, so that a file's kinds have equal shares in each.
    kinds_cycle: int = 1
    server_metrics: bool = True
    # Whether each request's output limit was drawn around `max_tokens`.
    max_tokens_drawn: bool = False

    @property
    def traffic(self) -> BenchTraffic:
        caps, rates = list(filter(None, dict.fromkeys(self.concurrency))), list(dict.fromkeys(self.rates))
        shape = {key: getattr(self, key) for key in PROMPT_SHAPE}
        max_tokens = None if self.max_tokens_drawn else self.max_tokens
        workload = Workload(self.workload, max_tokens, file="FILE" if self.prompts_sha256 else None, **shape)
        shared = {key: getattr(self, key) for key in ("timeout", "arrival", "burstiness", "private")}
        load = LoadTable(caps, rate=rates, api=self.settings.api, body=self.settings.extra or {}, **shared)
        load = replace(load, steady=self.steady or None)
        traffic = BenchTraffic(
            sampling=self.settings.sampling,
            load=load,
            workload=self.workloads or [workload],
            goodput=self.goodput,
        )
        traffic = replace(traffic, duration=self.duration_s, max_rate=self.max_rate, warmup=self.warmup)
        usual = [traffic.requests(cell, kinds_cycle=self.kinds_cycle) for cell in traffic.cells]
        if self.workloads or self.requests == usual:
            return traffic
        # Each cell's count is saved, and not the number that was asked for. That is the largest of them.
        return replace(
            traffic, workload=[replace(workload, requests=max(filter(None, self.requests), default=None))]
        )


class Declared(msgspec.Struct, frozen=True):
    """What the user says of the servers' hardware."""

    label: str | None = None
    gpus: int | None = None


class RunHeader(msgspec.Struct, frozen=True, kw_only=True):
    """It has a plan or a bench."""

    format: int
    method: int
    paircard: str
    created: str
    plan: Plan | None = None
    plan_sha256: str | None = None
    pins: dict[str, Pin] = {}
    checks: list[Finding] = []
    placement: Placement | Literal["attached"] | None = None
    installed_version: str | None = None
    bench: BenchSetup | None = None
    declared: Declared = Declared()
    # Of a plan's prompt files, by workload.
    prompts_sha256: dict[str, str] = {}
    # The criteria that the plan's file names.
    stated_criteria: list[str] = []
    # Where each field of the sampling came from: the plan, the command, the server, the model or the engine.
    sampling_from: dict[str, str] = {}
    # Whether the engine takes a draft length for each batch size, if that is known.
    takes_schedule: bool | None = None
    # What today's method would have measured, and the older one of this run did not.
    not_recorded: list[str] = []
    # In a copy that `share` made: the hash of the original's evidence.
    shared_from: str | None = None

    @classmethod
    def new(cls, **fields: Any) -> Self:
        return cls(format=FORMAT, method=METHOD, paircard=__version__, created=now(), **fields)

    def require_resumable(self, path: Path) -> None:
        if self.shared_from:
            raise InputError(f"{path} is a copy that `share` made, without its prompts. Resume the original.")
        if self.method != METHOD:
            raise InputError(
                f"{path} was measured by method {self.method}, and this release measures by method {METHOD}. "
                f"Resume it with {LAST_RELEASES[self.method]}, or start a new run in another folder."
            )

    @property
    def traffic(self) -> Traffic:
        traffic = self.bench.traffic if self.bench else self.plan
        assert traffic is not None
        return traffic


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
