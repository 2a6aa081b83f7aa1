"""The traffic of a pair: which cells decide, and how many requests each kind of round has."""

import itertools
import math
from collections.abc import Sequence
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
# Of so many answers, at least one is damaged 99 times in 100 if one in twenty is.
_SCORED_ANSWERS = 96
# The lead-in and the tail of a steady load take about this many requests for each slot.
_PADDING_PER_SLOT = 2.5
# A cell is small up to so many requests in a round, if another has this many times as many.
_SMALL_CELL = 32
_HEAVY_TIMES = 4
# Fewer requests than this miss a stall that hits 1% of them too often, so a win is not yet taken.
FEWEST_REQUESTS_TO_WIN = 400
# A request with so many tokens lasts through enough steps to average out what happens beside it.
_LONG_ANSWER = 128
# A new server is slow in its first seconds under a heavy load, and one wave of brief answers ends before
# that does. So they warm up in as many waves as make so many tokens in a slot, and at most this many.
_WARM_UP_TOKENS = 256
_MOST_WARM_UP_WAVES = 5


class PairTraffic(Traffic, frozen=True, kw_only=True):
    def is_decisive(self, cell: Cell) -> bool:
        workload = self.workload_named(cell.workload)
        decisive = workload.decisive_rates if cell.rate else workload.decisive
        return decisive is None or cell.size in decisive

    def reference_cell(self, cell: Cell) -> Cell | None:
        """The workload's heavy cell, which tells how lucky the prompts of a small one were.

        Under a rate and in a conversation, a request's latency also depends on the requests before it.
        """
        requests = self.requests_per_round(cell)
        if cell.rate or requests > _SMALL_CELL or self.shares_prefixes(cell.workload):
            return None
        # The loads that a sweep adds come too late: the small cells have borrowed their prompts by then.
        planned = (Cell(cell.workload, concurrency) for concurrency in self.load.concurrency)
        heavy = max(planned, key=self.requests_per_round, default=cell)
        return heavy if self.requests_per_round(heavy) >= _HEAVY_TIMES * requests else None

    def prompts_needed(self, workload: str, rounds: int) -> int:
        """For so many rounds of all its cells, counting those that it skips."""
        per_round = sum(self.requests_per_round(cell) for cell in self.cells if cell.workload == workload)
        return self.workload_named(workload).skip + per_round * rounds

    def warm_ups(self, cells: Sequence[Cell]) -> dict[Cell, int]:
        """The requests that warm up these cells.

        A workload's highest concurrency drains through every smaller batch. So the lower ones are played
        only with the workload whose answers are shortest, and only if they have no lead-in of their own.
        """
        briefest = self.briefest_workload(cells)
        highest = {cell.workload: cell for cell in sorted(cells, key=lambda cell: cell.concurrency or 0)}

        def needs_one(cell: Cell) -> bool:
            has_lead_in = self.load.steady and cell.size > 1
            return cell == highest[cell.workload] or (cell.workload == briefest and not has_lead_in)

        return {
            cell: self._warm_up_requests(cell, is_highest=cell == highest[cell.workload])
            for cell in cells
            if cell.rate or needs_one(cell)
        }

    def briefest_workload(self, cells: Sequence[Cell]) -> str | None:
        return min((cell.workload for cell in cells), key=self.max_tokens, default=None)

    def _warm_up_requests(self, cell: Cell, is_highest: bool) -> int:
        slots = cell.concurrency or 0
        if is_highest and slots > 1:
            waves = _WARM_UP_TOKENS // self.max_tokens(cell.workload)
            return slots * min(max(waves, 1), _MOST_WARM_UP_WAVES)
        return max(2, slots or self.requests_per_round(cell) // 4)

    @property
    def is_freely_greedy(self) -> bool:
        """Whether its timed answers can be scored, as far as its temperature and its endings go."""
        return not (self.sampling.temperature or self.sampling.ignore_eos)

    @property
    def answers_to_score(self) -> int:
        """Of each workload, at least."""
        return _SCORED_ANSWERS // min(2, len(self.workloads_by_name))

    def compared_requests(self, phase: Literal["greedy", "answers", "samples"]) -> dict[Cell, int]:
        """For the untimed rounds that give greedy answers to score or to compare, or test sampled ones."""
        requests: dict[Cell, int] = {}
        for name, workload in self.workloads_by_name.items():
            highest = self._highest_concurrency(workload)
            if phase == "greedy":
                counts = {highest: self._greedy(name, highest)}
            else:
                counts = self._answered(highest) if phase == "answers" else self._sampled(highest)
            requests |= {Cell(name, level): count for level, count in sorted(counts.items())}
        return requests

    def greedy_requests(self) -> dict[Cell, int]:
        """For answers to score, if the run's own sampling calls for an untimed load of them."""
        return {} if self.is_freely_greedy else self.compared_requests("greedy")

    def _greedy(self, workload: str, highest: int) -> int:
        """No more than the fewest rounds have, but so many that some join a full batch."""
        in_a_round = sum(self.requests_per_round(cell) for cell in self.cells if cell.workload == workload)
        wanted = min(self.answers_to_score, self.load.rounds * in_a_round)
        return max(wanted, 2 * _ONE_OF_EACH_KIND, math.ceil(1.5 * highest))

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
        if self._is_sized_among_loads(cell) and not searching:
            return self._steady_requests(cell.workload, int(cell.size), halved=self._may_halve())
        return super().usual_requests(cell, searching)

    def _is_sized_among_loads(self, cell: Cell) -> bool:
        return bool(cell.concurrency and self.load.steady and len(self.load.levels) > 1)

    def _steady_requests(self, workload: str, concurrency: int, halved: bool) -> int:
        requests = _ONE_OF_EACH_KIND if concurrency == 1 else max(8, 2 * concurrency)
        return requests // 2 if halved and self._has_long_answers(workload) else requests

    def _has_long_answers(self, workload: str) -> bool:
        return self.max_tokens(workload) >= _LONG_ANSWER and not self.shares_prefixes(workload)

    def _may_halve(self) -> bool:
        """Long answers need half as many requests, if the fewest rounds then have enough to win."""
        loads = itertools.product(self.workloads_by_name, self.load.concurrency)
        per_round = itertools.accumulate(self._steady_requests(*load, halved=True) for load in loads)
        return any(self.load.rounds * requests >= FEWEST_REQUESTS_TO_WIN for requests in per_round)

    def opening_sizes(self) -> dict[Cell, int]:
        """The requests of an opening round. Empty if the fewest rounds would then have too few to win."""
        sizes = {cell: self._opening_size(cell) for cell in self.cells}
        is_enough = self.load.rounds * sum(sizes.values()) >= FEWEST_REQUESTS_TO_WIN
        return sizes if is_enough and self._may_halve() else {}

    def _opening_size(self, cell: Cell) -> int:
        """Fewer will do for long answers, and where a reference cell takes the prompts' luck out."""
        workload = self.workload_named(cell.workload)
        requests = self.requests_per_round(cell)
        if workload.requests or not self._is_sized_among_loads(cell):
            return requests
        reference = self.reference_cell(cell)
        if not (self._has_long_answers(cell.workload) or reference):
            return requests
        if reference and cell.size == 1:  # Only in a lone slot does each request cost a whole latency.
            return self.in_whole_cycles(cell, 1)
        # Long prompts join in waves. It takes a request for each slot to meet all of a wave.
        fewest = 1 if workload.has_short_prompts else int(cell.size)
        return self.in_whole_cycles(cell, max(requests // 2, fewest))

    def requests_in_round(self, cell: Cell, is_opening: bool) -> int:
        opening = self.workload_named(cell.workload).opening_requests
        if is_opening and opening and (requests := self._at_load(opening, cell)):
            return requests
        return self.requests_per_round(cell)

    def _at_load(self, by_load: list[int], cell: Cell) -> int | None:
        """None for a load that a sweep added."""
        level = (cell.concurrency, cell.rate)
        return by_load[self.load.levels.index(level)] if level in self.load.levels else None

    def requests_per_round(self, cell: Cell) -> int:
        """After the opening. Never fewer than the concurrency, which only a steady load would then reach."""
        requests = self.workload_named(cell.workload).requests or self.usual_requests(cell)
        if isinstance(requests, list):  # Of a load that a sweep added, the slots alone are many requests.
            requests = self._at_load(requests, cell) or int(cell.size) * (1 if self.load.steady else 2)
        return self.in_whole_cycles(cell, max(requests, cell.concurrency or 1))

    def with_padding(self, cell: Cell, judged: int) -> int:
        """About how many requests a load sends, with its lead-in and tail."""
        slots = cell.concurrency or judged // 10  # A rate is taken to have a second's requests in flight.
        return judged + (math.ceil(_PADDING_PER_SLOT * slots) if self.load.steady and slots > 1 else 0)
