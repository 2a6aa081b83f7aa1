"""A study: traffic, the named arms that get it, and for a pair its criteria. It is saved as it is."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from paircard.plan.arguments import values_by_flag
from paircard.plan.criteria import Criteria
from paircard.plan.pair_traffic import PairTraffic
from paircard.plan.traffic import BenchTraffic, Traffic
from paircard.plan.workload import Name, Positive
from paircard_servers import DEFAULT_ENGINE, draft_length, without_lengths

Placement = Literal["together", "swap", "alternate", "separate"]
# The speculation method of an arm that does not speculate.
NO_SPECULATION = "none"
DEFAULT_STARTUP_TIMEOUT_S = 1800.0
# The name of a bench's only arm.
ENDPOINT = "endpoint"
# The name of a change in speculation, among those of flags and other settings.
SPECULATION = "speculation"


class Launch(msgspec.Struct, frozen=True):
    """How paircard starts an arm's server."""

    args: list[str] = []
    env: dict[str, str] = {}
    # None: the interpreter that runs paircard.
    python: Name | None = None


class Address(msgspec.Struct, frozen=True):
    """Where an arm's server runs already."""

    url: Name
    # The name under which it serves the model, if that is not the model's own.
    model: Name | None = None
    ca_file: Name | None = None
    proxy: Name | None = None
    # Plans are saved, so what may be secret comes from the environment variables named here.
    proxy_env: Name | None = None
    headers_env: dict[str, Name] = {}


class Arm(msgspec.Struct, frozen=True, omit_defaults=True):
    """One way of serving. It has a launch or an address; an attached arm is declared to be as stated here."""

    model: Name
    revision: Name | None = None
    speculation: dict[str, Any] = msgspec.field(default_factory=lambda: {"method": NO_SPECULATION})
    # None: paircard's default engine. A running server is asked for its own.
    engine: str | None = None
    launch: Launch | None = None
    address: Address | None = None
    # The arm whose runner and scheduling are forced on this one. That arm has to start first.
    mode_of: str | None = None
    # The arm whose draft this one serves by itself, in place of the model. Only its pace is measured.
    draft_of: str | None = None
    # The keys that the arm's own table states, so that a complaint can name the right line.
    stated_keys: list[str] = []

    @property
    def speculation_method(self) -> str:
        return str(self.speculation["method"])

    @property
    def speculates(self) -> bool:
        return self.speculation_method != NO_SPECULATION

    def draft_length(self, batch_size: int) -> int | None:
        """The tokens that it drafts in a step of so many requests. None if its plan does not say."""
        return draft_length(self.speculation, batch_size) if self.speculates else 0

    @property
    def args(self) -> list[str]:
        """Its engine's arguments. Those of an attached server are not known."""
        return self.launch.args if self.launch else []

    @property
    def env(self) -> dict[str, str]:
        return self.launch.env if self.launch else {}


class Change(msgspec.Struct, frozen=True):
    """A setting in which the arms are meant to differ. None stands for a setting that an arm lacks."""

    # "speculation", "model", "revision", "engine", "python", a flag, or `$NAME` for a variable. Between
    # attached arms it may also be a setting as their servers show it.
    setting: str
    baseline: Any
    candidate: Any


def _settings(arm: Arm) -> dict[str, Any]:
    """All that an arm states, by the names of `Change`. A flag has the list of its values."""
    return {
        "model": arm.model,
        "revision": arm.revision,
        "engine": arm.engine or DEFAULT_ENGINE,
        "python": arm.launch.python if arm.launch else None,
        SPECULATION: arm.speculation if arm.speculates else None,
        **values_by_flag(arm.args),
        **{f"${name}": value for name, value in arm.env.items()},
    }


def _changes(baseline: Arm, candidate: Arm) -> Iterator[Change]:
    before = _settings(baseline)
    after = _settings(candidate)
    for setting in before | after:
        if before.get(setting) != after.get(setting):
            yield Change(setting, before.get(setting), after.get(setting))


class Study(msgspec.Struct, frozen=True, tag_field="kind"):
    traffic: Traffic
    # By name, in the order in which they first play.
    arms: dict[str, Arm]


class BenchStudy(Study, frozen=True, tag="bench"):
    """One attached arm, which plays each cell once."""

    traffic: BenchTraffic

    @property
    def address(self) -> Address:
        address = self.arms[ENDPOINT].address
        assert address is not None
        return address


class PairStudy(Study, frozen=True, tag="pair"):
    """A baseline, a candidate and perhaps arms that explain the result, which play the same rounds."""

    traffic: PairTraffic
    criteria: Criteria = Criteria()
    # How launched arms are to share the GPUs, and how long each may take to start.
    placement: Literal["auto", Placement] = "auto"
    startup_timeout: Positive = DEFAULT_STARTUP_TIMEOUT_S
    # The settings beside speculation in which attached servers are meant to differ. An empty list says that
    # they differ in something that they do not show.
    differs: list[str] | None = None

    @property
    def baseline(self) -> Arm:
        return self.arms["baseline"]

    @property
    def candidate(self) -> Arm:
        return self.arms["candidate"]

    @property
    def attached(self) -> bool:
        return self.candidate.address is not None

    @property
    def changes(self) -> list[Change]:
        """What the two arms state differently. It leaves out `differs`, whose values only servers show."""
        return list(_changes(self.baseline, self.candidate))

    @property
    def changes_speculation(self) -> bool:
        return self.baseline.speculation != self.candidate.speculation

    @property
    def changes_only_speculation(self) -> bool:
        return [change.setting for change in self.changes] == [SPECULATION] and not self.differs

    @property
    def changes_only_draft_length(self) -> bool:
        """Then a schedule can give each load the length of either arm. No speculation is a length of 0."""
        same_drafter = without_lengths(self.baseline.speculation) == without_lengths(
            self.candidate.speculation
        )
        return self.changes_only_speculation and (same_drafter or not self.baseline.speculates)

    @property
    def is_self_comparison(self) -> bool:
        return not self.changes and self.differs is None

    def with_traffic(self, **changes: Any) -> "PairStudy":
        return msgspec.structs.replace(self, traffic=msgspec.structs.replace(self.traffic, **changes))
