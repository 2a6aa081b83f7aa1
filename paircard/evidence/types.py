"""What a result folder holds before any judgement: the journal, the records, and which of them count."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

import msgspec
from msgspec.structs import asdict, replace

from paircard.evidence.header import RunHeader
from paircard.evidence.scores import Passage, ScoredPair, Unscored
from paircard.evidence.selections import joined
from paircard.plan import Cell, Criteria, PairStudy, criteria_from
from paircard_loadgen import Record, Request, Settings, Timing
from paircard_servers import (
    Config,
    EngineFacts,
    Exchange,
    GpuUse,
    Hardware,
    ServerState,
    Snapshot,
    StartupFacts,
)

# Only "timed" decides on speed. "greedy" gives answers to score where the timed ones cannot be. If none can,
# "answers" compares greedy outputs, and "repeat" is the baseline's second go at those. "samples" tests
# sampled ones, and "search" seeks the highest load within the limits. The requests around a steady load's
# judged ones are saved as "lead-in" and "tail".
Phase = Literal["warmup", "greedy", "answers", "repeat", "samples", "timed", "search", "lead-in", "tail"]
Accident = Literal["errors", "worker_lost", "counters", "client_bound"]
Outcome = Literal["finished", "budget", "interrupted", "failed"]
_PARALLEL_SIZES = [
    f"parallel.{kind}_parallel_size" for kind in ("tensor", "pipeline", "data", "prefill_context")
]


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

    @property
    def padding_places(self) -> list["Place"]:
        """Where this load's lead-in and tail are saved. Only a timed or a searched load can have them."""
        if self.phase not in ("timed", "search"):
            return []
        return [replace(self, phase="lead-in"), replace(self, phase="tail")]


class Launched(msgspec.Struct, frozen=True, tag="launched"):
    """A run began or was resumed, or its servers were started afresh."""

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
    settings_in_metrics: Config = {}
    # So many rows name a model that is neither the served one nor an adapter.
    rows_of_unknown_models: int = 0


class Played(msgspec.Struct, frozen=True, tag="played"):
    """A load ended. `before` and `after` are the server's counters around it."""

    place: Place
    timing: Timing
    before: Snapshot | None = None
    after: Snapshot | None = None
    gpu: GpuUse | None = None
    compilations: list[str] | None = None
    # A bench's readings of its server, in seconds from the load's start.
    server: list[ServerState] = []

    @property
    def counter_rises(self) -> dict[str, int] | None:
        return self.after.since(self.before) if self.after and self.before else None


class TokensCounted(msgspec.Struct, frozen=True, tag="counted"):
    """Output tokens by request, counted from the text of replies for which the server gave no count."""

    place: Place
    tokens: dict[int, int]


class Scored(msgspec.Struct, frozen=True, tag="scored", omit_defaults=True):
    """The baseline scored some of both arms' answers in one cell's round. `place` is the candidate's."""

    place: Place
    pairs: list[ScoredPair]
    # How many more it was to score, by what prevented that.
    left_out: dict[Unscored, int] = {}
    passages: list[Passage] = []


class CannotScore(msgspec.Struct, frozen=True, tag="cannot_score"):
    """No answer of this run can be scored."""

    cause: Unscored
    detail: str | None = None


class RoundDone(msgspec.Struct, frozen=True, tag="round"):
    """Every arm played every cell of this round. Loads of other rounds stay on disk and do not count."""

    round: int


class Stopped(msgspec.Struct, frozen=True, tag="stopped"):
    """The run ended other than by a kill."""

    outcome: Outcome
    message: str | None = None
    # Where a pair's time went until then, by stage.
    stages_s: dict[str, float] = {}


class SetAside(msgspec.Struct, frozen=True, tag="set_aside"):
    """A load met an accident. Its cell's round does not count in any arm, and is played again."""

    place: Place
    cause: Accident


class MoreRounds(msgspec.Struct, frozen=True, tag="more_rounds"):
    """The run was resumed with a higher load.max_rounds."""

    max_rounds: int


class SweepRose(msgspec.Struct, frozen=True, tag="sweep_rose"):
    """A pair's sweep added this load, since the heaviest so far had not filled the servers."""

    workload: str
    concurrency: int


class Rejudged(msgspec.Struct, frozen=True, tag="rejudged"):
    """Criteria and decisive cells that were chosen after the measurement."""

    # The settings as they were given, each KEY=VALUE.
    settings: list[str]
    criteria: Criteria
    stated_criteria: list[str]
    # For each workload: its decisive concurrencies and rates.
    decisive: list[tuple[list[int] | None, list[float] | None]]
    # In place of the plan's `candidate.differs`.
    differs: list[str] | None = None


JournalEntry = (
    Launched
    | Ready
    | Played
    | TokensCounted
    | Scored
    | CannotScore
    | RoundDone
    | SetAside
    | MoreRounds
    | SweepRose
    | Rejudged
    | Stopped
)
_Entry = TypeVar("_Entry", bound=JournalEntry)


class ConfigFile(msgspec.Struct, frozen=True):
    """An arm's config.json: the configuration that its server showed, and the facts of its engine."""

    config: Config | None
    # Format 1 did not save these.
    engine: EngineFacts | None = None


class MinimalFile(msgspec.Struct, frozen=True):
    """An arm's minimal.json: the requests that tried its server before any load, with their replies."""

    exchanges: dict[str, Exchange]


@dataclass(frozen=True)
class ArmLaunch:
    """What one arm's server showed in one launch."""

    ready: Ready
    config: Config | None
    exchanges: dict[str, Exchange]
    engine: EngineFacts


class CountedLoad(NamedTuple):
    """A load on which the figures rest."""

    place: Place
    # The records of the judged requests.
    records: Sequence[Record]
    # None for a bench's load that was interrupted.
    played: Played | None
    # The lead-in and the tail of a steady load.
    padding: Sequence[Record] = ()

    @property
    def overloaded(self) -> bool:
        return self.played is not None and self.played.timing.overloaded

    @property
    def all_records(self) -> Sequence[Record]:
        return joined([self.records, self.padding])


@dataclass(frozen=True)
class Evidence:
    """All that was recorded. The records of each load are in the order of their requests' ids."""

    header: RunHeader
    requests: Mapping[int, Request]
    journal: list[JournalEntry]
    records: Mapping[Place, Sequence[Record]]
    arms: list[ArmLaunch]

    def entries(self, kind: type[_Entry]) -> list[_Entry]:
        return [entry for entry in self.journal if isinstance(entry, kind)]

    @cached_property
    def pair(self) -> PairStudy:
        """The study of a pair, with the criteria and decisive cells that were chosen last."""
        study = self.header.pair
        assert study is not None
        rejudgements = self.entries(Rejudged)
        if not rejudgements:
            return study
        chosen = rejudgements[-1]
        workloads = [
            replace(workload, decisive=levels, decisive_rates=rates)
            for workload, (levels, rates) in zip(study.traffic.workload, chosen.decisive, strict=True)
        ]
        stated = {name: value for name, value in asdict(chosen.criteria).items() if self.plan_sets(name)}
        goodput = study.traffic.goodput
        criteria = criteria_from(stated, has_goodput_ttft=bool(goodput and goodput.ttft_ms))
        return replace(
            study.with_traffic(workload=workloads), criteria=criteria, differs=chosen.differs or study.differs
        )

    @property
    def cells(self) -> list[Cell]:
        """The planned cells, and after each workload's those that a pair's sweep has added."""
        traffic = self.header.traffic
        added = [Cell(entry.workload, entry.concurrency) for entry in self.entries(SweepRose)]
        workloads = list(traffic.workloads_by_name)
        return sorted([*traffic.cells, *added], key=lambda cell: workloads.index(cell.workload))

    def plan_sets(self, criterion: str) -> bool:
        """Whether the user wrote its value, as opposed to leaving it at its default."""
        later = (name for chosen in self.entries(Rejudged) for name in chosen.stated_criteria)
        return criterion in (*self.header.stated_criteria, *later)

    @property
    def launches(self) -> list[Launched]:
        return self.entries(Launched)

    @property
    def stopped(self) -> Stopped | None:
        """How the run ended. It is None if the run was killed, or is still going."""
        last = next((entry for entry in reversed(self.journal) if not isinstance(entry, Rejudged)), None)
        return last if isinstance(last, Stopped) else None

    @property
    def simulated(self) -> bool:
        bench = self.header.bench
        return bench.simulated if bench else any(arm.ready.simulated for arm in self.arms)

    @property
    def hardware(self) -> Hardware:
        """The hardware of the servers, and never that of the client."""
        if self.header.bench:
            return self.launches[0].hardware if self.launches else Hardware()
        configs = [arm.config or {} for arm in self.launches_of("candidate")] or [{}]
        if self.pair.attached or not self.launches:
            return Hardware(gpus=configs[0].get("system.gpus", []))
        local = self.launches[0].hardware
        on_cpu = configs[0].get("device.device") == "cpu"
        return Hardware(cpu=local.cpu, cpu_cores=local.cpu_cores) if on_cpu else local

    @property
    def gpu_count(self) -> int | None:
        """How many GPUs the servers use, if that is known."""
        if self.header.declared.gpus:
            return self.header.declared.gpus
        listed = len(self.hardware.gpus)
        launched = self.header.placement not in (None, "attached")
        # An attached server lists every GPU of its machine, whether it uses them or not.
        return listed if listed == 1 or (listed and launched) else None

    def gpus_of(self, name: str) -> int | None:
        """How many GPUs that arm uses: those that it was given, or else the product of its parallel sizes."""
        for arm in self.launches_of(name)[:1]:
            if arm.ready.gpus:
                return len(arm.ready.gpus)
            sizes = [(arm.config or {}).get(setting) for setting in _PARALLEL_SIZES]
            if any(isinstance(size, int) for size in sizes):
                return math.prod(size for size in sizes if isinstance(size, int)) or None
        return None

    def launches_of(self, name: str) -> list[ArmLaunch]:
        return [arm for arm in self.arms if arm.ready.arm == name]

    def paired_launches(self) -> Iterator[tuple[ArmLaunch, ArmLaunch]]:
        """The baseline and the candidate of each launch in which both became ready."""
        candidates = {arm.ready.launch: arm for arm in self.launches_of("candidate")}
        for baseline in self.launches_of("baseline"):
            if candidate := candidates.get(baseline.ready.launch):
                yield baseline, candidate

    def engine_of(self, name: str) -> EngineFacts:
        """The facts of that arm's engine, or those of an unknown one if the arm never became ready."""
        return next((arm.engine for arm in self.launches_of(name)), EngineFacts())

    def completed_loads(self, phase: Phase) -> list[Played]:
        """The loads of whole rounds that were not set aside, in the order played."""
        whole_rounds = {entry.round for entry in self.entries(RoundDone)}
        loads = [
            played
            for played in self.entries(Played)
            if played.place.phase == phase and played.place.round in whole_rounds
        ]
        set_aside = {(entry.place.round, entry.place.cell) for entry in self.entries(SetAside)}
        if not set_aside:
            return loads
        return [played for played in loads if (played.place.round, played.place.cell) not in set_aside]

    def counted_loads(self) -> list[CountedLoad]:
        """The one rule for which requests count: a pair's whole timed rounds, or a bench less its warm-up."""
        return self._counted

    @cached_property
    def _counted(self) -> list[CountedLoad]:
        if self.header.pair:
            return [self.load_at(played.place, played) for played in self.completed_loads("timed")]
        plays = {played.place: played for played in self.entries(Played)}
        places = sorted(self.records.keys() | plays.keys(), key=lambda place: place.round)
        return [
            self.load_at(place, plays.get(place)) for place in places if place.phase in ("timed", "search")
        ]

    def load_at(self, place: Place, played: Played | None = None) -> CountedLoad:
        padding = joined(self.records.get(other, []) for other in place.padding_places)
        return CountedLoad(place, self.records.get(place, []), played, padding)

    def records_of(self, played: Played) -> Sequence[Record]:
        return self.records.get(played.place, [])
