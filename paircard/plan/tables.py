"""A plan's tables as its file has them, and the study that they describe."""

from typing import Any, Literal

import msgspec
from msgspec.structs import replace

from paircard.plan.criteria import Criteria
from paircard.plan.pair_traffic import PairTraffic
from paircard.plan.study import DEFAULT_STARTUP_TIMEOUT_S, Address, Arm, Launch, PairStudy, Placement
from paircard.plan.workload import Name, Positive


class Target(msgspec.Struct, frozen=True):
    model: Name
    revision: Name | None = None


class EngineTable(Launch, frozen=True):
    placement: Literal["auto", Placement] = "auto"
    startup_timeout: Positive = DEFAULT_STARTUP_TIMEOUT_S


class DiagnosisTable(msgspec.Struct, frozen=True):
    control: bool = False
    draft_alone: bool = False


class Plan(PairTraffic, frozen=True):
    """It is only checked and turned into a study. Everything that measures or judges uses the study."""

    target: Target
    speculation: dict[str, Any]
    engine: EngineTable = EngineTable()
    baseline: Address | None = None
    candidate: Address | None = None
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
        )

    def _arms(self) -> dict[str, Arm]:
        launch = None if self.candidate else Launch(self.engine.args, self.engine.env, self.engine.python)
        shared = Arm(self.target.model, self.target.revision, launch=launch)
        arms = {
            "baseline": replace(shared, address=self.baseline),
            "candidate": replace(shared, address=self.candidate, speculation=self.speculation),
        }
        if self.diagnosis.control:
            arms["control"] = replace(shared, mode_of="candidate")
        if self.diagnosis.draft_alone:
            arms["draft"] = replace(shared, mode_of="candidate", draft_of="candidate")
        return arms
