"""run.json: what was set out to be measured. It is written before the first request, and never again."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, Self

import msgspec

from paircard import __version__
from paircard.evidence.finding import Finding
from paircard.evidence.pins import pins_of_arm
from paircard.evidence.versions import FORMAT, LAST_RELEASES, METHOD
from paircard.plan import BenchStudy, PairStudy, Placement, Traffic
from paircard_loadgen import InputError, Settings
from paircard_servers import EngineFacts, Hardware, Pin


class BenchFacts(msgspec.Struct, frozen=True, kw_only=True):
    """What a bench learnt of its server, its client and its prompts before the first load."""

    settings: Settings
    engine: EngineFacts = EngineFacts()
    engine_version: str | None
    simulated: bool
    # Of the model, where the server shows its configuration.
    revision: str | None = None
    tokenizer: str | None = None
    server_metrics: bool = True
    client_hardware: Hardware
    header_names: list[str] = []
    # What --tokenizer named.
    counting_tokenizer: str | None = None
    # How many requests each cell was to have. None: as many as the duration takes.
    requests: list[int | None]
    distinct_prompts: int | None = None
    prompts_sha256: str | None = None
    prompt_notes: list[str] = []
    # In which ways the rows of its files are not sent as they are written.
    request_changes: list[str] = []


class Declared(msgspec.Struct, frozen=True):
    """What the user says of the servers' hardware."""

    label: str | None = None
    gpus: int | None = None


class RunHeader(msgspec.Struct, frozen=True, kw_only=True):
    format: int
    method: int
    paircard: str
    created: str
    study: PairStudy | BenchStudy
    declared: Declared = Declared()
    # A bench has these, and a pair the fields below.
    bench: BenchFacts | None = None
    plan_sha256: str | None = None
    pins: dict[str, Pin] = {}
    checks: list[Finding] = []
    placement: Placement | Literal["attached"] | None = None
    # The version of the candidate's engine, and that of the baseline's where it is another.
    installed_version: str | None = None
    baseline_version: str | None = None
    # SHA-256 of each workload's input files.
    prompts_sha256: dict[str, str] = {}
    # The criteria that the plan's file names.
    stated_criteria: list[str] = []
    # Where each field of the sampling came from: the plan, the command, the server, the model or the engine.
    sampling_from: dict[str, str] = {}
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

    def pin_of(self, arm: str, role: str) -> Pin | None:
        return pins_of_arm(self.pins, arm).get(role)

    @property
    def pair(self) -> PairStudy | None:
        return self.study if isinstance(self.study, PairStudy) else None

    @property
    def traffic(self) -> Traffic:
        return self.study.traffic


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
