"""What a result folder holds before any judgement: the types of format 1."""

from dataclasses import dataclass
from typing import Literal

import msgspec

from paircard.evidence.finding import Finding
from paircard.plan import Cell, Limits, Placement, Plan
from paircard_loadgen import DEFAULT_BURSTINESS, Arrival, Record, Request, Settings, Timing
from paircard_servers import Config, Exchange, GpuUse, Hardware, Pin, Snapshot, StartupFacts

FORMAT = 1
# The version of the analysis. A change to anything in card.json or summary.json needs a new one, with
# the old kept for `verify`. Method 2 computes all that method 1 does, alike, and adds these keys.
METHOD = 2
# By the file or key that holds them.
KEYS_SINCE_2 = {
    "summary.json": "hardware label gpu_count limits capacity",
    "card.json": "capacity",
    "cells": "rate valid peak_in_flight mean_prompt_tokens steady_tokens_per_s steady_s arrivals goodput "
    "counted_by_tokenizer cached_prompts",
    "client": "late_mean_ms late_max_ms kernel_timestamps workers lost_workers clock_error_ms",
    "bench": "rates arrival burstiness duration_s max_rate prompt_tokens length_spread prefix_tokens "
    "prefixes distinct_prompts goodput revision tokenizer header_names proxy counting_tokenizer "
    "prompts_sha256 prompt_notes private",
    "settings": "limit_field extra",
    "findings": "rate",
    "reasons": "rate",
}

# Only "timed" decides. "answers" compares outputs, "repeat" is the baseline's second go at those, and
# "search" seeks the highest load within the limits.
Phase = Literal["warmup", "answers", "repeat", "timed", "search"]
Outcome = Literal["finished", "budget", "interrupted", "failed"]


class BenchSetup(msgspec.Struct, frozen=True):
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


class Declared(msgspec.Struct, frozen=True):
    """What the user says of the servers' hardware."""

    label: str | None = None
    gpus: int | None = None


class RunHeader(msgspec.Struct, frozen=True, kw_only=True):
    """run.json, written before the first request and never again. It has a plan or a bench."""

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

    @property
    def private(self) -> bool:
        return self.plan.load.private if self.plan else self.bench is not None and self.bench.private

    @property
    def limits(self) -> Limits | None:
        return self.plan.goodput if self.plan else self.bench.goodput if self.bench else None


class Place(msgspec.Struct, frozen=True, omit_defaults=True):
    """Which load a record belongs to."""

    arm: str
    launch: int
    phase: Phase
    round: int
    workload: str
    concurrency: int | None
    rate: float | None = None

    @property
    def cell(self) -> Cell:
        return Cell.of(self)


class Launched(msgspec.Struct, frozen=True, tag="launched"):
    launch: int
    at: str
    hardware: Hardware


class Ready(msgspec.Struct, frozen=True, tag="ready"):
    """An arm answered its minimal request."""

    launch: int
    arm: str
    engine_version: str | None
    simulated: bool
    settings: Settings
    kv_tokens: int | None
    gpus: list[str] | None
    log: StartupFacts | None
    proxy: str | None = None


class Played(msgspec.Struct, frozen=True, tag="played"):
    place: Place
    timing: Timing
    before: Snapshot | None = None
    after: Snapshot | None = None
    gpu: GpuUse | None = None
    compilations: list[str] | None = None

    @property
    def counted(self) -> dict[str, int] | None:
        return self.after.since(self.before) if self.after and self.before else None


class Counted(msgspec.Struct, frozen=True, tag="counted"):
    """Output tokens by request, counted from the text of replies for which the server gave no count."""

    place: Place
    tokens: dict[int, int]


class RoundDone(msgspec.Struct, frozen=True, tag="round"):
    """Every arm played every cell of this round. Loads of other rounds stay on disk and do not count."""

    round: int


class Stopped(msgspec.Struct, frozen=True, tag="stopped"):
    outcome: Outcome
    message: str | None = None


Entry = Launched | Ready | Played | Counted | RoundDone | Stopped


class ConfigFile(msgspec.Struct, frozen=True):
    config: Config | None


class MinimalFile(msgspec.Struct, frozen=True):
    exchanges: dict[str, Exchange]


@dataclass(frozen=True)
class Arm:
    """One arm in one launch."""

    ready: Ready
    config: Config | None
    exchanges: dict[str, Exchange]


@dataclass(frozen=True)
class Evidence:
    header: RunHeader
    requests: dict[int, Request]
    journal: list[Entry]
    records: dict[Place, list[Record]]
    arms: list[Arm]

    def __post_init__(self) -> None:
        for entry in self.journal:
            if isinstance(entry, Counted):
                for record in self.records.get(entry.place, []):
                    record.output_tokens = entry.tokens.get(record.request, record.output_tokens)

    @property
    def plan(self) -> Plan:
        assert self.header.plan is not None
        return self.header.plan

    @property
    def launches(self) -> list[Launched]:
        return [entry for entry in self.journal if isinstance(entry, Launched)]

    @property
    def stopped(self) -> Stopped | None:
        """None if the run was killed, or is still going."""
        return last if self.journal and isinstance(last := self.journal[-1], Stopped) else None

    @property
    def simulated(self) -> bool:
        bench = self.header.bench
        return bench.simulated if bench else any(arm.ready.simulated for arm in self.arms)

    @property
    def hardware(self) -> Hardware:
        """The servers', never the client's."""
        if self.header.bench:
            return self.launches[0].hardware if self.launches else Hardware()
        configs = [arm.config or {} for arm in self.launches_of("candidate")] or [{}]
        if self.plan.attached or not self.launches:
            return Hardware(gpus=configs[0].get("system.gpus", []))
        local = self.launches[0].hardware
        on_cpu = configs[0].get("device.device") == "cpu"
        return Hardware(cpu=local.cpu, cpu_cores=local.cpu_cores) if on_cpu else local

    @property
    def gpu_count(self) -> int | None:
        """A running server lists every GPU of its machine, whether it uses them or not."""
        listed, launched = len(self.hardware.gpus), self.header.placement not in (None, "attached")
        return self.header.declared.gpus or (listed if listed == 1 or (listed and launched) else None)

    def launches_of(self, name: str) -> list[Arm]:
        return [arm for arm in self.arms if arm.ready.arm == name]

    def whole(self, phase: Phase) -> list[Played]:
        """The loads of whole rounds, in the order played."""
        done = {entry.round for entry in self.journal if isinstance(entry, RoundDone)}
        return [
            entry
            for entry in self.journal
            if isinstance(entry, Played) and entry.place.phase == phase and entry.place.round in done
        ]

    def records_of(self, played: Played) -> list[Record]:
        return self.records.get(played.place, [])
