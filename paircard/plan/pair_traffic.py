"""The traffic of a pair: which cells decide, and how many requests each kind of round has."""

import math
from typing import Literal

from paircard.plan.cell import Cell
from paircard.plan.traffic import Traffic
from paircard.plan.workload import Workload

# At concurrency 1: one prompt of each kind of task in the largest workload.
_ONE_OF_EACH_KIND = 4
# The concurrency at which answers are compared under load, for a plan that has only rates.
_ANSWERS_UNDER_RATES = 16
# The test of sampling takes so many requests of each workload, and at least so many at once.
_SAMPLES = 32
_SAMPLES_AT_ONCE = 8
# The lead-in and the tail of a steady load take about this many requests for each slot.
_PADDING_PER_SLOT = 2.5


class PairTraffic(Traffic, frozen=True, kw_only=True):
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
            for name, workload in self.workloads_by_name.items()
            for level, count in sorted(counts(self._highest_concurrency(workload)).items())
        }

    def sampled_requests(self) -> dict[Cell, int]:
        """For the test of sampling, if the run's own sampling calls for one."""
        return self.compared_requests("samples") if self.sampling.temperature > 0 else {}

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

    def with_padding(self, cell: Cell, judged: int) -> int:
        """About how many requests a load sends, with its lead-in and tail."""
        slots = cell.concurrency or judged // 10  # A rate is taken to have a second's requests in flight.
        return judged + (math.ceil(_PADDING_PER_SLOT * slots) if self.load.steady and slots > 1 else 0)
