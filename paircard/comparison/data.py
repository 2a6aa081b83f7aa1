"""What `compare` keeps of a result, whichever program wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from paircard.evidence import Verdict
from paircard.plan import ENDPOINT, Cell, Limits
from paircard.verdict import Estimate, Interval
from paircard_servers import Hardware

# The figures that get a ratio and can regress, with their names in reports.
JUDGED = {"latency_mean_ms": "mean latency", "ttft_p50_ms": "median TTFT", "tokens_per_s": "throughput"}
# Every cell is asked for these, so that one that is not recorded is reported and never taken as equal.
CONDITIONS = ("max_tokens", "sampling", "api", "model", "model revision", "tokenizer")
SIMULATED_MARK = "SIMULATED"
# A control or a lone draft is in the tables only.
SHOWN_ARMS = (ENDPOINT, "baseline", "candidate")


class ComparedFigures(msgspec.Struct, frozen=True):
    # Under a rate, paircard's latency and TTFT count from the due time.
    latency_mean_ms: float | None = None
    ttft_p50_ms: float | None = None
    tokens_per_s: float | None = None
    tpot_mean_ms: float | None = None
    mean_prompt_tokens: float | None = None
    mean_output_tokens: float | None = None
    joules_per_token: float | None = None


class OwnVerdict(msgspec.Struct, frozen=True):
    """What a pair's card says of one cell."""

    load: str
    latency_speedup: Interval
    verdict: Verdict
    marks: list[str]
    workload: str = ""
    concurrency: int | None = None
    rate: float | None = None


class Setup(msgspec.Struct, frozen=True):
    """What is being compared. Its hardware is the server's, never the client's."""

    kind: Literal["pair", "bench", "foreign"]
    client: str
    created: str | None = None
    label: str | None = None
    simulated: bool = False
    complete: bool = True
    evidence_sha256: str | None = None
    hardware: Hardware = Hardware()
    gpu_count: int | None = None
    # A pair's baseline's, as a share. A low one says that the GPU did not set the pace.
    gpu_utilisation: float | None = None
    engine_version: str | None = None
    engine_settings: str | None = None
    speculation: str | None = None
    placement: str | None = None
    verdict: Verdict | None = None
    verdicts: list[OwnVerdict] = []
    notes: list[str] = []


@dataclass(frozen=True)
class Measured:
    """One arm in one cell. Another program's cell has the workload ''."""

    cell: Cell
    arm: str
    requests: int
    errors: Mapping[str, int]
    figures: ComparedFigures
    # What must be equal for a fair comparison. None: not recorded.
    conditions: Mapping[str, str | None]
    # Why no verdict may rest on it.
    marks: tuple[str, ...] = ()
    # By the keys of JUDGED, where there is enough for an interval.
    noise: Mapping[str, Estimate] = field(default_factory=dict)
    # Hashes of the prompts that were sent, and whether `conditions` say all about how they were drawn.
    prompts: frozenset[bytes] | None = None
    seeded: bool = False
    # The share of its requests that kept to the comparison's limits, where that can be told.
    within_limits: float | None = None

    def marked(self, mark: str) -> bool:
        return mark in self.marks

    @property
    def doubts(self) -> list[str]:
        """Why its figures may not be the server's at that load. A simulated result says so elsewhere."""
        return [mark for mark in self.marks if mark != SIMULATED_MARK]

    @property
    def failed(self) -> int:
        return sum(self.errors.values())

    @property
    def load(self) -> str:
        level = self.cell.level if self.cell.size else "no fixed load"
        return f"{self.cell.workload or 'own prompts'} at {level}"


class Tried(NamedTuple):
    """A load, held against the comparison's limits."""

    cell: Cell
    # None: that cannot be told.
    meets: bool | None
    tokens_per_s: float | None


class SearchedLoads(NamedTuple):
    """The loads that a search for one arm's capacity tried."""

    arm: str
    workload: str
    loads: list[Tried]
    # Whether it found the capacity within these very limits. No other load then counts.
    is_capacity: bool = False


@dataclass(frozen=True)
class Measurements:
    setup: Setup
    cells: list[Measured]
    # The servers' effective settings, by arm and key.
    config: Mapping[str, str] = field(default_factory=dict)
    # Those that its cells were held against.
    limits: Limits | None = None
    searches: list[SearchedLoads] = field(default_factory=list)


class Contender(msgspec.Struct, frozen=True):
    name: str
    file: str
    source: Measurements
    price: float | None = None

    def per_gpu(self, tokens_per_s: float | None) -> float | None:
        gpus = self.source.setup.gpu_count
        return tokens_per_s / gpus if tokens_per_s and gpus else None

    def cost(self, tokens_per_s: float | None) -> float | None:
        """Of a million output tokens."""
        return self.price / (tokens_per_s * 3600) * 1e6 if tokens_per_s and self.price else None


def encodable(text: str) -> str:
    """File names and JSON escapes can hold lone surrogates, which no output takes."""
    return text.encode(errors="replace").decode()
