"""What `compare` keeps of a result, whichever program wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import msgspec

from paircard.evidence import Verdict
from paircard.plan import Cell, Limits
from paircard.verdict import Estimate, Interval
from paircard_servers import Hardware

# The figures that get a ratio and can regress, with their names in reports.
JUDGED = {"latency_mean_ms": "mean latency", "ttft_p50_ms": "median TTFT", "tokens_per_s": "throughput"}
# Every cell is asked for these, so that one that is not recorded is reported and never taken as equal.
CONDITIONS = ("max_tokens", "sampling", "api", "model", "model revision", "tokenizer")
ENDPOINT, SIMULATED_MARK = "endpoint", "SIMULATED"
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
    workload: str
    concurrency: int | None
    rate: float | None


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


@dataclass(frozen=True)
class Measurements:
    setup: Setup
    cells: list[Measured]
    # The servers' effective settings, by arm and key.
    config: Mapping[str, str] = field(default_factory=dict)
    # Those that its cells were held against.
    limits: Limits | None = None


class Contender(msgspec.Struct, frozen=True):
    name: str
    file: str
    source: Measurements
    price: float | None = None

    def per_gpu(self, measured: Measured) -> float | None:
        speed, gpus = measured.figures.tokens_per_s, self.source.setup.gpu_count
        return speed / gpus if speed and gpus else None

    def cost(self, measured: Measured) -> float | None:
        """Of a million output tokens."""
        speed = measured.figures.tokens_per_s
        return self.price / (speed * 3600) * 1e6 if speed and self.price else None


def encodable(text: str) -> str:
    """File names and JSON escapes can hold lone surrogates, which no output takes."""
    return text.encode(errors="replace").decode()
