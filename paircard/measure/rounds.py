"""Which requests each round of a pair has, and in which order its arms play them."""

from typing import NamedTuple

from paircard.evidence import Evidence, Phase
from paircard.figures import ARMS
from paircard.measure.harness import Harness
from paircard.plan import Cell, PairStudy
from paircard_workloads import Draw


class CellRound(NamedTuple):
    """One cell in one round."""

    cell: Cell
    # In the order of play.
    arms: list[str]
    draw: Draw


class Round(NamedTuple):
    number: int
    phase: Phase
    cells: list[CellRound]


class RoundMaker:
    """Each round takes the next number, and its requests are saved before any arm plays them."""

    def __init__(self, study: PairStudy, harness: Harness, fewest_rounds: int) -> None:
        self._study = study
        self._traffic = study.traffic
        self._harness = harness
        self._fewest_rounds = fewest_rounds

    def arms_after(self, rounds_done: int) -> list[str]:
        """The arms that play the next round. Further arms decide nothing, so they play only the fewest."""
        return list(self._study.arms if rounds_done < self._fewest_rounds else ARMS)

    def warm_up(self, cells: list[Cell]) -> Round:
        """Real decoding at every batch size to come, so that kernels are compiled outside the timings."""
        return self._untimed(
            "warmup", list(self._study.arms), {cell: self._traffic.warm_up_requests(cell) for cell in cells}
        )

    def comparisons(self, evidence: Evidence) -> list[Round]:
        """The untimed rounds that compare greedy answers and test sampled ones, unless the run has them."""
        rounds = []
        if not evidence.completed_loads("answers"):
            rounds.append(self._untimed("answers", list(ARMS), self._traffic.compared_requests("answers")))
        requests = self._traffic.compared_requests("samples")
        requests = {cell: count for cell, count in requests.items() if self._samples(cell)}
        if requests and not evidence.completed_loads("samples"):
            # They are seeded if the timed requests are, and then each apart, so that their draws differ.
            sampling = self._traffic.sampling
            seed = sampling.seed if sampling.unseeded is False else None
            rounds.append(self._untimed("samples", list(ARMS), requests, seed))
        return rounds

    def timed(self, rounds_done: dict[Cell, int]) -> Round:
        """The arms go first in turn, so that a drift in the machine's speed cancels out."""
        cells = []
        for cell, done in rounds_done.items():
            arms = self.arms_after(done)
            if done % 2:
                arms.reverse()
            cells.append(CellRound(cell, arms, self._timed_draw(cell, done)))
        return Round(self._harness.next_round(), "timed", cells)

    def _untimed(
        self, phase: Phase, arms: list[str], requests: dict[Cell, int], seed: int | None = None
    ) -> Round:
        cells = [CellRound(cell, arms, self._draw(cell, count, seed)) for cell, count in requests.items()]
        return Round(self._harness.next_round(), phase, cells)

    def _samples(self, cell: Cell) -> bool:
        sampling = self._traffic.sampling
        rows = self._harness.prompts[cell.workload].rows()
        return sampling.temperature > 0 or any(map(sampling.samples, rows))

    def _timed_draw(self, cell: Cell, rounds_done: int) -> Draw:
        prompts = self._harness.prompts[cell.workload]
        count = self._traffic.requests_per_round(cell)
        next_index = self._harness.store.next_draw(prompts, count).first_index
        if left_out := prompts.prompts_to_skip(next_index, count, rounds_done):
            self._draw(cell, left_out)  # Saved all the same: a resumed run finds its place by their number.
        return self._draw(cell, count, timed=True)

    def _draw(self, cell: Cell, count: int, seed: int | None = None, timed: bool = False) -> Draw:
        store = self._harness.store
        draw = store.next_draw(self._harness.prompts[cell.workload], count, seed)
        return store.saved(self._traffic.assign_to_slots(draw, cell, timed))
