"""What `compare` keeps of a result, whichever program wrote it."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from paircard.comparison.regression.watched import DRAFT_ACCEPTANCE, TAILS, Watched
from paircard.evidence import Verdict
from paircard.figures import COMPARED, Capacity, Measure
from paircard.plan import ENDPOINT, Cell, Limits
from paircard.verdict import Estimate, Interval
from paircard_loadgen import Record
from paircard_servers import Hardware

# A control or a lone draft is in the tables only.
SHOWN_ARMS = (ENDPOINT, "baseline", "candidate")
# What reports call the workload of another program's file, which names none.
UNNAMED_WORKLOAD = "own prompts"
# The key of the one compared figure that is read from the GPUs, and so is no measure of records.
ENERGY = "joules_per_token"
FIGURE_KEYS = [*(measure.main_key for measure in COMPARED), ENERGY]
FIGURE_KEYS += [watched.key for watched in (*TAILS, DRAFT_ACCEPTANCE)]


class Mark(enum.StrEnum):
    """Why no verdict may rest on a cell, as compare.json has it. A card's failed gates are marks too."""

    SIMULATED = "SIMULATED"
    PARTIAL = "partial"
    INVALID = "invalid"
    OVERLOADED = "overloaded"
    SOMETIMES_OVERLOADED = "overloaded in some rounds"
    CLIENT_BOUND = "client-bound"
    NOT_COMPARABLE = "not comparable"
    UNMATCHED = "not in the reference"


class Condition(enum.StrEnum):
    """What must be equal for a fair comparison, as compare.json has it. Other settings go by their keys."""

    CLIENT = "client"
    SEED = "seed"
    MAX_TOKENS = "max_tokens"
    SAMPLING = "sampling"
    API = "api"
    MODEL = "model"
    REVISION = "model revision"
    TOKENIZER = "tokenizer"
    MODEL_FILES = "hash of the tokenizer and config files"
    ARRIVALS = "arrivals"
    LOAD_LENGTH = "length of a load"
    WARM_UP = "warm-up"
    STEADY = "lead-in and tail"
    BODY = "extra body fields"
    TRAFFIC = "traffic"
    PROXY = "proxy"
    TOKEN_COUNTER = "tokens counted by"
    CELLS = "workload and load"
    PROMPTS = "prompts"
    PROMPTS_SENT = "prompts sent"
    PROMPTS_DRAWN = "prompts drawn from the same workload and seed"


# Each condition's value in words. None: it is not recorded.
Conditions = dict[str, str | None]
# The value of Condition.ARRIVALS for a load with no rate.
CLOSED_LOOP = "closed loop"


def compared_figures(
    values: Mapping[Measure, float | None], joules_per_token: float | None = None
) -> dict[str, float | None]:
    """By FIGURE_KEYS. A measure that `values` lacks is unknown."""
    known = {measure.main_key: values.get(measure) for measure in COMPARED}
    return dict.fromkeys(FIGURE_KEYS) | known | {ENERGY: joules_per_token}


class CellVerdict(msgspec.Struct, frozen=True):
    """What a pair's card says of one cell."""

    load: str
    latency_speedup: Interval
    verdict: Verdict
    marks: list[str]
    workload: str = ""
    concurrency: int | None = None
    rate: float | None = None

    @property
    def doubts(self) -> list[str]:
        return [mark for mark in self.marks if mark != Mark.SIMULATED]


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
    # A pair's other fields are its candidate's. This is set where its baseline has another number of GPUs.
    baseline_gpu_count: int | None = None
    # What a pair's candidate changes, in words.
    change: str | None = None
    # The share of the time that a pair's baseline kept its GPUs busy.
    gpu_utilisation: float | None = None
    engine_version: str | None = None
    engine_settings: str | None = None
    speculation: str | None = None
    placement: str | None = None
    verdict: Verdict | None = None
    verdicts: list[CellVerdict] = []
    notes: list[str] = []
    model: str | None = None
    # Such as "greedy", if all its requests sampled alike.
    sampling: str | None = None
    # Whether that is all that a pair's candidate changes.
    switches_speculation_on: bool = False


@dataclass(frozen=True)
class MeasuredCell:
    """One arm in one cell. Another program's cell has the workload ''."""

    cell: Cell
    arm: str
    requests: int
    errors: Mapping[str, int]
    # By FIGURE_KEYS. Under a rate, paircard's latency and TTFT count from the due time.
    figures: dict[str, float | None]
    conditions: Conditions
    marks: tuple[str, ...] = ()
    # The spread of each watched figure that has enough units for an interval, by its key.
    noise: Mapping[str, Estimate] = field(default_factory=dict)
    # The hashes of the prompts that were sent.
    prompts: frozenset[bytes] | None = None
    # Whether `conditions` say all about how the prompts were drawn.
    seeded: bool = False
    # Its prompts were saved as keyed hashes, which match those of no other result.
    private: bool = False
    # A hash of the user's files and of what chose rows from them. If it is equal, so are the prompts.
    rows_drawn: bytes | None = None
    # That of every request, if they had one and it is known.
    temperature: float | None = None
    # For each objective of the comparison's limits, the share that kept to it, where that can be told.
    within_limits: list[float] | None = None
    # Some of its greedy replies, by the hashes of their prompts. A private result has none.
    replies: Mapping[bytes, Record] = field(default_factory=dict)
    # The names that the user declared to be those of one model.
    same_model: frozenset[str] = frozenset()
    # The most tokens in one of its drafts, if that is known.
    draft_length: int | None = None

    @property
    def model(self) -> str | None:
        """Its model's name, without the adapters that follow it."""
        return (self.conditions.get(Condition.MODEL) or "").partition(" + ")[0] or None

    def figure(self, measure: Measure) -> float | None:
        return self.figures[measure.main_key]

    def drafts_longer_than(self, other: "MeasuredCell") -> bool:
        """Less of a longer draft is accepted, however good it is."""
        return bool(self.draft_length and other.draft_length and self.draft_length > other.draft_length)

    def is_better_than(self, other: "MeasuredCell", watched: Watched, tolerance: float) -> bool:
        value = self.figures.get(watched.key)
        others = other.figures.get(watched.key)
        return bool(value and others and watched.worse_by(value / others) < -tolerance)

    @property
    def doubts(self) -> list[str]:
        """Why its figures may not be the server's at that load. A simulated result says so elsewhere."""
        return [mark for mark in self.marks if mark != Mark.SIMULATED]

    @property
    def failed(self) -> int:
        return sum(self.errors.values())

    @property
    def load(self) -> str:
        level = self.cell.level if self.cell.size else "no fixed load"
        return f"{self.cell.workload or UNNAMED_WORKLOAD} at {level}"


class JudgedLoad(NamedTuple):
    """A load, held against the comparison's limits."""

    cell: Cell
    # None: that cannot be told.
    meets: bool | None
    tokens_per_s: float | None


class SearchedLoads(NamedTuple):
    """The loads that a search for one arm's capacity tried."""

    arm: str
    workload: str
    loads: list[JudgedLoad]
    # Whether it found the capacity within these very limits. No other load then counts.
    is_capacity: bool = False


@dataclass(frozen=True)
class Measurements:
    setup: Setup
    cells: list[MeasuredCell]
    # The servers' effective settings, by arm and key.
    config: Mapping[str, str] = field(default_factory=dict)
    # The limits that its cells were held against.
    limits: Limits | None = None
    searches: list[SearchedLoads] = field(default_factory=list)
    # Its highest steady rates within those limits, and how the requests of a rate were spaced.
    capacities: list[Capacity] = field(default_factory=list)
    arrivals: str | None = None
    # As its own plan or flags state them.
    demand: float | None = None
    gpu_price: float | None = None


class Contender(msgspec.Struct, frozen=True):
    """One of the results that are compared."""

    # What sentences and pages call it.
    name: str
    file: str
    source: Measurements
    # The price of an hour of the whole server.
    price: float | None = None
    gpu_price: float | None = None
    # What programs know it by, if that is not `name`: its label, or else its file.
    key: str | None = None

    def gpus(self, arm: str) -> int | None:
        setup = self.source.setup
        return setup.baseline_gpu_count if arm == "baseline" and setup.baseline_gpu_count else setup.gpu_count

    def per_gpu(self, arm: str, tokens_per_s: float | None) -> float | None:
        gpus = self.gpus(arm)
        return tokens_per_s / gpus if tokens_per_s and gpus else None

    def server_price(self, arm: str) -> float | None:
        """Of an hour. A baseline with other GPUs costs in proportion to them."""
        gpus = self.gpus(arm)
        if self.price:
            return self.price * (gpus or 1) / (self.source.setup.gpu_count or 1)
        return self.gpu_price * gpus if self.gpu_price and gpus else None

    def cost(self, arm: str, tokens_per_s: float | None) -> float | None:
        """The cost of a million output tokens."""
        price = self.server_price(arm)
        return price / (tokens_per_s * 3600) * 1e6 if tokens_per_s and price else None


def with_arm(load: str, arm: str) -> str:
    """A bench has one arm, which needs no name."""
    return load if arm == ENDPOINT else f"{load}, {arm}"


def encodable(text: str) -> str:
    """File names and JSON escapes can hold lone surrogates, which no output takes."""
    return text.encode(errors="replace").decode()
