"""The load specification: what is sent, and at which loads. Flags and plan keys both resolve to it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, cast

import msgspec
from msgspec import Meta

from paircard.plan.cell import Cell
from paircard.plan.goodput import Limits
from paircard.plan.notation import flag
from paircard.plan.workload import Count, Positive, Workload, played
from paircard_loadgen import (
    DEFAULT_BURSTINESS,
    DEFAULT_TIMEOUT_S,
    Api,
    Arrival,
    Arrivals,
    Recorded,
    Requests,
    Sampling,
    Schedule,
    Sessions,
    Slots,
    SteadyArrivals,
    SteadySlots,
)
from paircard_workloads import (
    Draw,
    LogSource,
    Mix,
    OngoingSessions,
    Prompts,
    Replay,
    TraceSource,
    WholeSessions,
    weighted_cycle,
)

PerSecond = Annotated[float, Meta(ge=1e-3, le=1e7)]
_Duration = Annotated[float, Meta(gt=0, le=1e7)]
_Requests = Annotated[int, Meta(ge=0, le=10**12)]
# The concurrency of a bench's warm-up when its rates have no cap.
_WARM_UP_WITHOUT_CAP = 8


class LoadTable(msgspec.Struct, frozen=True):
    concurrency: Annotated[
        list[Count],
        flag("Requests in flight, a cell for each; or 'sweep'. With --rate, a cap.  [default: 1,8,64]"),
    ] = msgspec.field(default_factory=lambda: [1, 8, 64])
    # A plan with one launch that does not say gets fewer when it is read.
    rounds: Count = 6
    max_rounds: Count | None = None
    launches: Count = 1
    api: Annotated[Api, flag("The API to ask.")] = "chat"
    timeout: Annotated[Positive, flag("The time limit for one request.", "SECONDS")] = DEFAULT_TIMEOUT_S
    rate: Annotated[list[PerSecond], flag("Requests a second, a cell for each.")] = []
    arrival: Annotated[Arrival, flag("How the requests of a rate are spaced.")] = "poisson"
    burstiness: Annotated[
        float, Meta(ge=0.01, le=100), flag("Below 1, arrivals are burstier than Poisson.")
    ] = DEFAULT_BURSTINESS
    body: Annotated[dict[str, Any], flag("Further fields for every request.", "JSON")] = {}
    private: Annotated[bool, flag("Keep prompts and replies out of the result.")] = False
    # A plan that does not say gets True when it is read.
    steady: Annotated[bool | None, flag("Keep the load on before and after the measured requests.")] = None
    sweep: Annotated[
        bool, flag("After the concurrencies, go on to higher ones until the server is full.")
    ] = False

    @property
    def levels(self) -> list[tuple[int | None, float | None]]:
        """Each cell's concurrency and rate. A rate has no cap, so all its queueing is the server's."""
        return [*((level, None) for level in self.concurrency), *((None, rate) for rate in self.rate)]


class Traffic(msgspec.Struct, frozen=True, kw_only=True):
    sampling: Sampling = Sampling()
    load: LoadTable = LoadTable()
    workload: Annotated[list[Workload], Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [Workload("short"), Workload("long")]
    )
    goodput: Limits | None = None

    @property
    def workloads_by_name(self) -> dict[str, Workload]:
        """The workloads as they are played: a mix is one, and a list of prompt lengths is one for each."""
        return dict(played(self.workload))

    @property
    def mixed(self) -> list[Workload]:
        return [workload for workload in self.workload if workload.weight]

    @property
    def cycle(self) -> list[int]:
        """The order in which the mix's parts take turns."""
        return weighted_cycle(tuple(part.weight or 0 for part in self.mixed))

    def levels(self, workload: Workload) -> list[tuple[int | None, float | None]]:
        return [(None, workload.trace_rate)] if workload.trace else self.load.levels

    @property
    def cells(self) -> list[Cell]:
        return [
            Cell(name, *level)
            for name, workload in self.workloads_by_name.items()
            for level in self.levels(workload)
        ]

    @property
    def search_limits(self) -> Limits | None:
        """The limits within which the highest load is searched for, if one is."""
        return self.goodput if self.goodput and self.goodput.search != "none" else None

    def workload_named(self, name: str) -> Workload:
        return self.workloads_by_name[name]

    def max_tokens(self, name: str) -> int:
        return self.workloads_by_name[name].answer_tokens

    def shares_prefixes(self, name: str) -> bool:
        """Whether its requests are meant to find each other's text in the prefix cache."""
        return bool(self.workloads_by_name[name].has_sessions or self.workloads_by_name[name].trace)

    def read_prompts(self, base: Path, shuffled: bool = True) -> dict[str, Prompts]:
        """By workload. `base` is the folder in which relative paths begin."""

        def prompts(name: str, workload: Workload) -> Prompts:
            return workload.prompts(name, base, self.sampling, self.load.api, shuffled)

        def mix(name: str) -> Prompts:
            parts = [prompts(part.name, part) for part in self.mixed]
            return Prompts(name, self.sampling.seed, self.max_tokens(name), Mix(parts, self.cycle))

        return {
            name: mix(name) if each.weight else prompts(name, each)
            for name, each in self.workloads_by_name.items()
        }

    def assign_to_slots(self, draw: Draw, cell: Cell, timed: bool, rounds_done: int = 0) -> Draw:
        """A draw of conversations has to know the slots that will play it, and one of a log its round."""
        if isinstance(draw.prompts.source, LogSource):
            return Replay.of(draw, draw.prompts.source, rounds_done if timed else None)
        if draw.prompts.source.mean_turns == 1:
            return draw
        kind = WholeSessions if timed and not self.load.steady else OngoingSessions
        fields = {field.name: getattr(draw, field.name) for field in dataclasses.fields(Draw)}
        return kind(**fields, slots=cell.concurrency or 1)

    def schedule(
        self,
        cell: Cell,
        round_number: int,
        padding: Requests | None = None,
        answer_tokens: int | None = None,
        draw: Draw | None = None,
    ) -> Schedule:
        """With `padding` it is steady. The arms of a round share its number, and so their arrival times."""
        load = self.load
        seed = self.sampling.seed + round_number
        slots = cell.concurrency
        period = draw.period if draw else 1
        source = draw.prompts.source if draw else None
        if isinstance(draw, WholeSessions):
            return Sessions(concurrency=draw.slots, chains=draw.chains)
        if isinstance(draw, OngoingSessions):
            chains = functools.partial(draw.chains, steady=padding is not None, answer_tokens=answer_tokens)
            return Sessions(
                concurrency=draw.slots, chains=chains, has_tail=padding is not None and draw.slots > 1
            )
        if cell.rate:
            arrivals = Arrivals(slots, cell.rate, load.arrival, load.burstiness, seed, period=period)
            if isinstance(source, TraceSource):
                arrivals = Recorded(
                    slots, cell.rate, seed=seed, seconds=source.trace.seconds, speed=source.speed
                )
            if isinstance(draw, Replay):
                arrivals = draw.arrivals(slots, cell.rate, seed)
            if padding is None:
                return arrivals
            return SteadyArrivals(slots, padding=padding, arrivals=arrivals, period=period)
        if padding is None or not slots or slots == 1:  # A single slot is as steady as it can be.
            return Slots(slots or 1, period=period)
        return SteadySlots(
            concurrency=slots, padding=padding, seed=seed, answer_tokens=answer_tokens, period=period
        )

    def in_whole_cycles(self, cell: Cell, requests: int) -> int:
        """Rounded up, so that every load of a mix has the same shares."""
        size = len(self.cycle) if self.workloads_by_name[cell.workload].weight else 1
        return (requests + size - 1) // size * size

    def usual_requests(self, cell: Cell, searching: bool = False) -> int:
        """Ten seconds of a rate. Four for each slot, or three where a lead-in and a tail come on top.

        A search by concurrency takes enough that one request is not the whole of the allowed misses.
        """
        limits = self.goodput if searching and self.goodput and self.goodput.search == "concurrency" else None
        each = 3 if self.load.steady and not limits else 4
        count = max(8, math.ceil(10 * cell.rate) if cell.rate else each * (cell.concurrency or 0))
        if limits:
            share = max(objective.share for objective in limits.objectives)
            return max(count, min(400, math.ceil(4 / 3 / max(1 - share, 0.05 / 20))))
        return count


class BenchTraffic(Traffic, frozen=True, kw_only=True):
    """A bench plays each cell once. With a rate, each concurrency is a cap on it."""

    duration: Annotated[_Duration | None, flag("Send for this long.", "SECONDS")] = None
    max_rate: Annotated[PerSecond | None, flag("A ceiling on requests a second, for a shared endpoint.")] = (
        None
    )
    warmup: Annotated[
        _Requests | None, flag("Untimed requests to send first.  [default: one for each slot]")
    ] = None

    @property
    def cells(self) -> list[Cell]:
        caps: Sequence[int | None] = self.load.concurrency or [None]
        rates: Sequence[float | None] = self.load.rate or [None]
        return [
            Cell(name, cap, rate)
            for name, workload in self.workloads_by_name.items()
            for cap in caps
            for rate in ([workload.trace_rate] if workload.trace else rates)
        ]

    @property
    def warm_up(self) -> tuple[Cell, int]:
        """Where it is played, and how many requests it has."""
        widest = max(self.load.concurrency, default=_WARM_UP_WITHOUT_CAP)
        return Cell(next(iter(self.workloads_by_name)), widest), max(
            2, widest
        ) if self.warmup is None else self.warmup

    def requests(self, cell: Cell, mean_turns: float = 1, kinds_cycle: int = 1) -> int | None:
        """None: as many as the duration takes. By default a slot plays two whole conversations or more."""
        workload = self.workloads_by_name[cell.workload]
        given = cast(int | None, workload.requests)
        if self.duration and cell.rate and not workload.trace:
            due = math.ceil(self.duration * cell.rate)
            return min(given or due, due)
        if (
            given and self.load.sweep
        ):  # With fewer, a load would not be reached, and would seem to gain nothing.
            return max(given, 2 * (cell.concurrency or 0))
        if self.duration or given:
            return given
        whole = (
            0
            if self.load.steady or self.search_limits
            else math.ceil(2 * mean_turns) * (cell.concurrency or 0)
        )
        count = max(whole, self.usual_requests(cell, searching=True))
        return self.in_whole_cycles(cell, math.ceil(count / kinds_cycle) * kinds_cycle)
