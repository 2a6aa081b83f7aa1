"""A plan's tables as its file has them, and the study that they describe."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from paircard.plan.arguments import overridden
from paircard.plan.criteria import Criteria
from paircard.plan.pair_traffic import PairTraffic
from paircard.plan.study import (
    DEFAULT_STARTUP_TIMEOUT_S,
    NO_SPECULATION,
    Address,
    Arm,
    Launch,
    PairStudy,
    Placement,
)
from paircard.plan.workload import Name, Positive


class Target(msgspec.Struct, frozen=True):
    model: Name
    revision: Name | None = None


class EngineTable(Launch, frozen=True):
    placement: Literal["auto", Placement] = "auto"
    startup_timeout: Positive = DEFAULT_STARTUP_TIMEOUT_S
    name: Name | None = None


class ArmTable(msgspec.Struct, frozen=True):
    """[baseline] or [candidate]: where the arm runs already, or what it has beside [target] and [engine]."""

    # These are the fields of `Address`. Without a URL, `model` is the checkpoint to launch.
    url: Name | None = None
    model: Name | None = None
    ca_file: Name | None = None
    proxy: Name | None = None
    proxy_env: Name | None = None
    headers_env: dict[str, Name] = {}
    revision: Name | None = None
    args: list[str] = []
    env: dict[str, str] = {}
    python: Name | None = None
    engine: Name | None = None
    # Only the baseline may have the first, and only the candidate the second.
    speculation: dict[str, Any] | None = None
    differs: list[Name] | None = None

    @property
    def stated_keys(self) -> list[str]:
        return [key for key in self.__struct_fields__ if getattr(self, key) != getattr(ArmTable(), key)]

    @property
    def address(self) -> Address | None:
        return msgspec.convert(self, Address, from_attributes=True) if self.url else None


class DiagnosisTable(msgspec.Struct, frozen=True):
    control: bool = False
    draft_alone: bool = False


class Plan(PairTraffic, frozen=True):
    """It is only checked and turned into a study. Everything that measures or judges uses the study."""

    target: Target
    # The candidate's. None: it has the baseline's.
    speculation: dict[str, Any] | None = None
    engine: EngineTable = EngineTable()
    baseline: ArmTable = ArmTable()
    candidate: ArmTable = ArmTable()
    criteria: Criteria = Criteria()
    diagnosis: DiagnosisTable = DiagnosisTable()

    def study(self) -> PairStudy:
        traffic = PairTraffic(**{name: getattr(self, name) for name in PairTraffic.__struct_fields__})
        return PairStudy(
            traffic=traffic,
            arms=self._arms(),
            criteria=self.criteria,
            placement=self.engine.placement,
            startup_timeout=self.engine.startup_timeout,
            differs=self.candidate.differs,
        )

    def _arms(self) -> dict[str, Arm]:
        plain = {"method": NO_SPECULATION}
        baseline = self._arm(self.baseline, self.baseline.speculation or plain)
        candidate = self._arm(self.candidate, self.speculation or baseline.speculation)
        arms = {"baseline": baseline, "candidate": candidate}
        if self.diagnosis.control:
            arms["control"] = replace(baseline, mode_of="candidate")
        if self.diagnosis.draft_alone:
            arms["draft"] = replace(candidate, speculation=plain, mode_of="candidate", draft_of="candidate")
        return arms

    def _arm(self, table: ArmTable, speculation: dict[str, Any]) -> Arm:
        arm = Arm(self.target.model, self.target.revision, speculation, table.engine or self.engine.name)
        if table.url:
            return replace(arm, address=table.address, stated_keys=["engine"] if table.engine else [])
        if table.model and table.model != arm.model:  # The target's revision is one of another model.
            arm = replace(arm, model=table.model, revision=None)
        launch = Launch(
            args=overridden(self.engine.args, table.args),
            env=self.engine.env | table.env,
            python=table.python or self.engine.python,
        )
        revision = table.revision or arm.revision
        return replace(arm, revision=revision, launch=launch, stated_keys=table.stated_keys)
