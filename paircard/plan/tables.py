"""A plan: what to compare, under which load, and what counts as a win."""

from typing import Any, Literal

import msgspec

from paircard.plan.cell import Cell
from paircard.plan.criteria import Criteria
from paircard.plan.traffic import Traffic
from paircard.plan.workload import Name, Positive, Workload
from paircard_servers import LAUNCHED, Needs

Placement = Literal["together", "swap", "alternate", "separate"]

# The speculation method of a plan that measures a baseline against itself.
NO_SPECULATION = "none"
# At concurrency 1: one prompt of each kind of task in the largest workload.
_ONE_OF_EACH_KIND = 4
# The concurrency at which answers are compared under load, for a plan that has only rates.
_ANSWERS_UNDER_RATES = 16
# Of each workload, for the test of sampling; and the least concurrency at which they are drawn.
_SAMPLES, _SAMPLES_AT_ONCE = 32, 8


class Target(msgspec.Struct, frozen=True):
    model: Name
    revision: Name | None = None


class EngineTable(msgspec.Struct, frozen=True):
    args: list[str] = []
    env: dict[str, str] = {}
    python: Name | None = None
    placement: Literal["auto", Placement] = "auto"
    startup_timeout: Positive = 1800.0


class Attached(msgspec.Struct, frozen=True):
    url: Name
    model: Name | None = None
    ca_file: Name | None = None
    proxy: Name | None = None
    # Plans are saved, so what may be secret comes from the environment variables named here.
    proxy_env: Name | None = None
    headers_env: dict[str, Name] = {}


class DiagnosisTable(msgspec.Struct, frozen=True):
    control: bool = False
    draft_alone: bool = False


class Plan(Traffic, frozen=True):
    target: Target
    speculation: dict[str, Any]
    engine: EngineTable = EngineTable()
    baseline: Attached | None = None
    candidate: Attached | None = None
    criteria: Criteria = Criteria()
    diagnosis: DiagnosisTable = DiagnosisTable()

    @property
    def attached(self) -> bool:
        return self.baseline is not None

    @property
    def speculation_method(self) -> str:
        return str(self.speculation["method"])

    @property
    def draft(self) -> str | None:
        """The draft's checkpoint."""
        return LAUNCHED.draft_of(self.speculation)

    @property
    def speculates(self) -> bool:
        return self.speculation_method != NO_SPECULATION

    @property
    def needs(self) -> Needs:
        return LAUNCHED.needs(self.engine.args)

    @property
    def arms(self) -> list[str]:
        extra = {"control": self.diagnosis.control, "draft": self.diagnosis.draft_alone}
        return ["baseline", "candidate", *(name for name, wanted in extra.items() if wanted)]

    def is_decisive(self, cell: Cell) -> bool:
        workload = self.workload_named(cell.workload)
        decisive = workload.decisive_rates if cell.rate else workload.decisive
        return decisive is None or cell.size in decisive

    def prompts_needed(self, workload: str, rounds: int) -> int:
        """For so many rounds of all its cells, counting those that it skips."""
        per_round = sum(self.requests_per_round(cell) for cell in self.cells if cell.workload == workload)
        return self.workload_named(workload).skip + per_round * rounds

    def warm_up_requests(self, cell: Cell) -> int:
        return max(2, cell.concurrency or self.requests_per_round(cell) // 4)

    def compared_requests(self, phase: Literal["answers", "samples"]) -> dict[Cell, int]:
        """For the untimed rounds that compare greedy answers, and that test sampled ones."""
        counts = self._answered if phase == "answers" else self._sampled
        return {
            Cell(name, level): count
            for name, own in self.played.items()
            for level, count in sorted(counts(self._highest_concurrency(own)).items())
        }

    def _highest_concurrency(self, workload: Workload) -> int:
        return max([] if workload.trace else self.load.concurrency, default=_ANSWERS_UNDER_RATES)

    def _sampled(self, highest: int) -> dict[int, int]:
        return {min(max(highest, _SAMPLES_AT_ONCE), _SAMPLES): _SAMPLES}

    def _answered(self, highest: int) -> dict[int, int]:
        # Rounding differs most in steps that take in new requests beside old ones. A load that is not
        # steady needs two requests a slot for that.
        under_load = {highest: max(2 * _ONE_OF_EACH_KIND, highest * (1 if self.load.steady else 2))}
        return under_load if self.sampling.temperature > 0 else under_load | {1: _ONE_OF_EACH_KIND}

    def usual_requests(self, cell: Cell, searching: bool = False) -> int:
        """A load lasts as long as one slot's requests do. Where other loads add evidence, a few will do."""
        if cell.concurrency and self.load.steady and len(self.load.levels) > 1 and not searching:
            return _ONE_OF_EACH_KIND if cell.concurrency == 1 else max(8, 2 * cell.concurrency)
        return super().usual_requests(cell, searching)

    def requests_per_round(self, cell: Cell) -> int:
        """Never fewer than the concurrency, which would then not be reached."""
        requests = self.workload_named(cell.workload).requests or self.usual_requests(cell)
        if isinstance(requests, list):
            requests = requests[self.load.levels.index((cell.concurrency, cell.rate))]
        return self.in_whole_cycles(cell, max(requests, cell.concurrency or 1))
