"""What a result folder holds before any judgement: the journal, the records, and which of them count."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec

from paircard.evidence.header import RunHeader
from paircard.plan import Cell, Plan
from paircard_loadgen import Record, Request, Settings, Timing
from paircard_servers import Config, Exchange, GpuUse, Hardware, Snapshot, StartupFacts

# Only "timed" decides. "answers" compares outputs, "repeat" is the baseline's second go at those, and
# "search" seeks the highest load within the limits.
Phase = Literal["warmup", "answers", "repeat", "timed", "search"]
Outcome = Literal["finished", "budget", "interrupted", "failed"]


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
    def counter_rises(self) -> dict[str, int] | None:
        return self.after.since(self.before) if self.after and self.before else None


class TokensCounted(msgspec.Struct, frozen=True, tag="counted"):
    """Output tokens by request, counted from the text of replies for which the server gave no count."""

    place: Place
    tokens: dict[int, int]


class RoundDone(msgspec.Struct, frozen=True, tag="round"):
    """Every arm played every cell of this round. Loads of other rounds stay on disk and do not count."""

    round: int


class Stopped(msgspec.Struct, frozen=True, tag="stopped"):
    outcome: Outcome
    message: str | None = None


JournalEntry = Launched | Ready | Played | TokensCounted | RoundDone | Stopped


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


class CountedLoad(NamedTuple):
    place: Place
    records: list[Record]
    # None for a bench's load that was interrupted.
    played: Played | None


@dataclass(frozen=True)
class Evidence:
    header: RunHeader
    requests: dict[int, Request]
    journal: list[JournalEntry]
    records: dict[Place, list[Record]]
    arms: list[Arm]

    def __post_init__(self) -> None:
        for entry in self.journal:
            if isinstance(entry, TokensCounted):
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

    def counted_loads(self) -> list[CountedLoad]:
        """The one rule for which requests count: a pair's whole timed rounds, or a bench less its warm-up."""
        if self.header.plan:
            return [
                CountedLoad(played.place, self.records_of(played), played) for played in self.whole("timed")
            ]
        plays = {entry.place: entry for entry in self.journal if isinstance(entry, Played)}
        places = sorted(self.records.keys() | plays.keys(), key=lambda place: place.round)
        return [CountedLoad(p, self.records.get(p, []), plays.get(p)) for p in places if p.phase != "warmup"]

    def records_of(self, played: Played) -> list[Record]:
        return self.records.get(played.place, [])
