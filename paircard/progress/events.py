"""What happens during a command, as figures. A terminal and a log each render these in their own way."""

from collections.abc import Callable
from pathlib import Path

import msgspec

from paircard.evidence import Finding, Phase
from paircard.plan import Cell
from paircard.tuning import Setting
from paircard_loadgen import Sampling


class Event(msgspec.Struct, frozen=True):
    pass


class Notice(Event, frozen=True):
    """A sentence that comes ready from elsewhere, such as a note on a prompt file or a server's failure."""

    text: str


class Working(Event, frozen=True):
    """A stage begins that plays no load and may take long."""

    # Such as "Scoring answers".
    activity: str


class AskingEngine(Event, frozen=True):
    engine: str


class Found(Event, frozen=True):
    """A finding that the user may want to act on before the run ends. It is in words already."""

    finding: Finding
    with_remedy: bool = False
    cell: Cell | None = None


class SamplingFixed(Event, frozen=True):
    sampling: Sampling
    # As `sampling_from` in run.json.
    sources: dict[str, str]


class RunSize(msgspec.Struct, frozen=True):
    """What a pair takes if every cell plays so many rounds."""

    rounds: int
    server_starts: int
    requests: int
    # At most. It is None where the rows of a file or a log may set their own limits.
    output_tokens: int | None


class Forecast(Event, frozen=True):
    # With the fewest rounds, and then with the most if that is another number.
    sizes: list[RunSize]
    # None if it is chosen on another machine.
    placement: str | None
    # For an unknown placement: the fewest starts that `alternate` would take.
    starts_if_alternating: int
    searches: bool
    sweeps: bool = False


class BeginsAnew(Event, frozen=True):
    """A run was to be resumed, and had measured nothing."""

    out: Path


class RoundsExtended(Event, frozen=True):
    max_rounds: int
    error_rate: float


class GpuInUse(Event, frozen=True):
    other_processes: int


class PromptsRepeat(Event, frozen=True):
    file: str
    prompts: int
    needed: int


class ModelNotListed(Event, frozen=True):
    model: str
    first_listed: str


class ServerStarting(Event, frozen=True):
    arm: str
    log: Path


class ServerStage(Event, frozen=True):
    arm: str
    elapsed_s: float
    # In its engine's words, such as "loading weights".
    stage: str
    # Given when the stage has lasted for a while.
    last_log_line: str | None = None


class ServerReady(Event, frozen=True):
    arm: str
    elapsed_s: float


class ServerFallsAsleep(Event, frozen=True):
    arm: str


class StartsRetriedAlone(Event, frozen=True):
    """Servers that started at once met this failure."""

    failure: str


class WarmingUp(Event, frozen=True):
    """A pair's servers are up, and its warm-up begins."""


class LoadBegan(Event, frozen=True):
    phase: Phase
    arm: str
    cell: Cell
    # None if its duration ends it.
    requests: int | None
    duration_s: float | None
    # Whether it is one of a round, whose progress is reported as a whole.
    in_round: bool


class LoadFigures(msgspec.Struct, frozen=True):
    """A load so far, by the requests that have ended. It holds no text of a prompt, a reply or an error."""

    # Seconds from the load's start to now, and to the last successful reply.
    elapsed_s: float
    answered_s: float
    # Seconds from the first judged request to that reply.
    judged_s: float
    # The successful requests that are judged, and those of a steady load's lead-in.
    succeeded: int
    lead_in: int
    # By kind.
    failures: dict[str, int]
    # The median of the latest replies. Under a rate it counts from the due time.
    ttft_ms: float | None
    tokens_per_s: float | None
    # False while requests only fail, or replies stay out for unusually long.
    advances: bool


class LoadPlaying(Event, frozen=True):
    """Its server is ready for it. Until it has ended, any thread may ask for its figures."""

    load: LoadBegan
    figures: Callable[[], LoadFigures]


class LoadEnded(Event, frozen=True):
    """It also comes when the load is cut short."""

    load: LoadBegan
    figures: LoadFigures


class RunningSpeedup(msgspec.Struct, frozen=True):
    """A cell's latency speed-up in its whole rounds so far. It has no interval, and has passed no gate."""

    cell: Cell
    rounds: int
    value: float | None


class RoundsAdvanced(Event, frozen=True):
    done: int
    # The number of rounds that the run will probably have, or once that is passed the most that it may have.
    expected: int
    past_likely: bool
    # The cells that need further rounds.
    open_cells: list[Cell]
    remaining_s: float
    just_warmed_up: bool = False
    speedups: list[RunningSpeedup] = []


class StagesTimed(Event, frozen=True):
    seconds: dict[str, float]


class CheckingSettings(Event, frozen=True):
    settings: int


class SearchPlanned(Event, frozen=True):
    settings: int
    confirmation: Forecast


class TrialBegan(Event, frozen=True):
    setting: Setting


class ConfirmationBegan(Event, frozen=True):
    setting: Setting


class Calibrating(Event, frozen=True):
    # None for the search of the client's ceiling.
    streams: int | None
