"""A study: traffic, the named arms that get it, and for a pair its criteria. It is saved as it is."""

from typing import Any, Literal

import msgspec

from paircard.plan.criteria import Criteria
from paircard.plan.pair_traffic import PairTraffic
from paircard.plan.traffic import BenchTraffic, Traffic
from paircard.plan.workload import Name, Positive

Placement = Literal["together", "swap", "alternate", "separate"]
# The speculation method of an arm that does not speculate.
NO_SPECULATION = "none"
DEFAULT_STARTUP_TIMEOUT_S = 1800.0
# The name of a bench's only arm.
ENDPOINT = "endpoint"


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

    @property
    def speculation_method(self) -> str:
        return str(self.speculation["method"])

    @property
    def speculates(self) -> bool:
        return self.speculation_method != NO_SPECULATION

    @property
    def args(self) -> list[str]:
        """Its engine's arguments. Those of an attached server are not known."""
        return self.launch.args if self.launch else []

    @property
    def env(self) -> dict[str, str]:
        return self.launch.env if self.launch else {}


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

    @property
    def baseline(self) -> Arm:
        return self.arms["baseline"]

    @property
    def candidate(self) -> Arm:
        return self.arms["candidate"]

    @property
    def attached(self) -> bool:
        return self.candidate.address is not None

    def with_traffic(self, **changes: Any) -> "PairStudy":
        return msgspec.structs.replace(self, traffic=msgspec.structs.replace(self.traffic, **changes))
