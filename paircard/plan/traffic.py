"""The load specification: what is sent, and at which loads. Flags and plan keys both resolve to it."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta

from paircard.plan.cell import Cell
from paircard.plan.goodput import Limits
from paircard_loadgen import (
    DEFAULT_BURSTINESS,
    DEFAULT_TIMEOUT_S,
    Api,
    Arrival,
    Arrivals,
    Requests,
    Sampling,
    Schedule,
    Slots,
    SteadyArrivals,
    SteadySlots,
)
from paircard_workloads import (
    DEFAULT_MAX_TOKENS,
    SHORTEST,
    WORKLOADS,
    FileSource,
    Prompts,
    ProseSource,
    Source,
)

Count = Annotated[int, Meta(ge=1, le=10**9)]
RequestCount = Annotated[int, Meta(ge=1, le=10**12)]
Positive = Annotated[float, Meta(gt=0)]
PerSecond = Annotated[float, Meta(ge=1e-3, le=1e7)]
Name = Annotated[str, Meta(min_length=1)]
# The keys of a workload that shape its prompts.
PROMPT_SHAPE = ("prompt_tokens", "length_spread", "prefix_tokens", "prefixes")
# The concurrency of a bench's warm-up when its rates have no cap.
_WARM_UP_WITHOUT_CAP = 8


class LoadTable(msgspec.Struct, frozen=True):
    concurrency: list[Count] = msgspec.field(default_factory=lambda: [1, 8, 64])
    rounds: Count = 6
    max_rounds: Count | None = None
    launches: Count = 1
    api: Api = "chat"
    timeout: Positive = DEFAULT_TIMEOUT_S
    rate: list[PerSecond] = []
    arrival: Arrival = "poisson"
    burstiness: Annotated[float, Meta(ge=0.01, le=100)] = DEFAULT_BURSTINESS
    body: dict[str, Any] = {}
    private: bool = False
    # A plan that does not say gets True when it is read. Results that were saved without it were not steady.
    steady: bool | None = None

    @property
    def levels(self) -> list[tuple[int | None, float | None]]:
        """Each cell's concurrency and rate. A rate has no cap, so all its queueing is the server's."""
        return [*((level, None) for level in self.concurrency), *((None, rate) for rate in self.rate)]


class Workload(msgspec.Struct, frozen=True):
    # By default the file's.
    name: str = ""
    max_tokens: Count | None = None
    requests: RequestCount | list[RequestCount] | None = None
    decisive: list[Count] | None = None
    decisive_rates: list[Positive] | None = None
    prompt_tokens: Annotated[int, Meta(ge=SHORTEST, le=10**7)] | None = None
    length_spread: Annotated[float, Meta(ge=0, lt=1)] = 0.0
    prefix_tokens: Annotated[int, Meta(ge=0, le=10**7)] = 0
    prefixes: Count = 1
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0
    file: Name | None = None


class Traffic(msgspec.Struct, frozen=True, kw_only=True):
    sampling: Sampling = Sampling()
    load: LoadTable = LoadTable()
    workload: Annotated[list[Workload], Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Workload("short"), Workload("long")]
    )
    goodput: Limits | None = None

    @property
    def cells(self) -> list[Cell]:
        return [Cell(workload.name, *level) for workload in self.workload for level in self.load.levels]

    @property
    def sought(self) -> Limits | None:
        """The limits within which the highest load is searched for, if one is."""
        return self.goodput if self.goodput and self.goodput.search != "none" else None

    def workload_named(self, name: str) -> Workload:
        return next(workload for workload in self.workload if workload.name == name)

    def max_tokens(self, name: str) -> int:
        workload = self.workload_named(name)
        built_in = name in WORKLOADS and not workload.file
        return workload.max_tokens or (WORKLOADS[name].max_tokens if built_in else DEFAULT_MAX_TOKENS)

    def read_prompts(self, base: Path, shuffled: bool = True) -> dict[str, Prompts]:
        """By workload. `base` is the folder in which relative paths begin."""

        def prompts(workload: Workload) -> Prompts:
            source: Source
            if workload.file:
                source = FileSource.read(base / Path(workload.file).expanduser(), self.load.api, shuffled)
            elif workload.prompt_tokens:
                source = ProseSource(workload.prompt_tokens, workload.length_spread)
            else:
                source = WORKLOADS[workload.name]
            shape = (workload.length_spread, workload.prefix_tokens, workload.prefixes, workload.skip)
            return Prompts(workload.name, self.sampling.seed, self.max_tokens(workload.name), source, *shape)

        return {workload.name: prompts(workload) for workload in self.workload}

    def schedule(
        self, cell: Cell, round_number: int, padding: Requests | None = None, answer_tokens: int | None = None
    ) -> Schedule:
        """With `padding` it is steady. The arms of a round share its number, and so their arrival times."""
        load, seed, slots = self.load, self.sampling.seed + round_number, cell.concurrency
        if cell.rate:
            arrivals = Arrivals(slots, cell.rate, load.arrival, load.burstiness, seed)
            return arrivals if padding is None else SteadyArrivals(slots, padding=padding, arrivals=arrivals)
        if padding is None or not slots or slots == 1:  # A single slot is as steady as it can be.
            return Slots(slots or 1)
        return SteadySlots(concurrency=slots, padding=padding, seed=seed, answer_tokens=answer_tokens)

    def usual_requests(self, cell: Cell, searching: bool = False) -> int:
        """Ten seconds of a rate. Four for each slot, or three where a lead-in and a tail come on top.

        A search takes enough that one request more or less does not make the whole of the allowed misses.
        """
        each = 3 if self.load.steady and not (searching and self.sought) else 4
        count = max(8, math.ceil(10 * cell.rate) if cell.rate else each * (cell.concurrency or 0))
        if searching and self.sought:
            return max(count, min(400, math.ceil(4 / 3 / max(1 - self.sought.attainment, 0.05 / 20))))
        return count


class BenchTraffic(Traffic, frozen=True, kw_only=True):
    """A bench has one workload and plays each cell once. With a rate, each concurrency is a cap on it."""

    duration: Annotated[float, Meta(gt=0, le=1e7)] | None = None
    max_rate: PerSecond | None = None
    warmup: Annotated[int, Meta(ge=0, le=10**12)] | None = None

    @property
    def cells(self) -> list[Cell]:
        caps: Sequence[int | None] = self.load.concurrency or [None]
        rates: Sequence[float | None] = self.load.rate or [None]
        return [Cell(self.workload[0].name, cap, rate) for cap in caps for rate in rates]

    @property
    def warm_up(self) -> tuple[Cell, int]:
        """Where it is played, and how many requests it has."""
        widest = max(self.load.concurrency, default=_WARM_UP_WITHOUT_CAP)
        return Cell(self.workload[0].name, widest), max(2, widest) if self.warmup is None else self.warmup

    def requests(self, cell: Cell) -> int | None:
        """None: as many as the duration takes."""
        given = cast(int | None, self.workload[0].requests)
        if self.duration and cell.rate:
            due = math.ceil(self.duration * cell.rate)
            return min(given or due, due)
        return given if self.duration or given else self.usual_requests(cell, searching=True)
