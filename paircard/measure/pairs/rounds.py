"""Which requests each round of a pair has, and in which order its arms play them."""

from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from paircard.evidence import Evidence, Phase
from paircard.figures import ARMS, prompts_keep_their_luck
from paircard.measure.harness import Harness
from paircard.measure.pairs.lending import Lending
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
        self._lending = Lending()

    def arms_after(self, rounds_done: int) -> list[str]:
        """The arms that play the next round. Further arms decide nothing, so they play only the fewest."""
        return list(self._study.arms if rounds_done < self._fewest_rounds else ARMS)

    def warm_up(self, cells: list[Cell]) -> Round:
        """Real decoding at every batch size to come, so that kernels are compiled outside the timings."""
        return self._untimed("warmup", list(self._study.arms), self._traffic.warm_ups(cells))

    def answers(self, needed: Mapping[Literal["greedy", "answers"], Set[str]]) -> list[Round]:
        """The untimed rounds of greedy answers, for the workloads that need each phase."""
        rounds = []
        for phase, workloads in needed.items():
            of_all = self._traffic.compared_requests(phase)
            if requests := {cell: count for cell, count in of_all.items() if cell.workload in workloads}:
                rounds.append(self._untimed(phase, list(ARMS), requests))
        return rounds

    def samples(self, evidence: Evidence) -> list[Round]:
        """The untimed round that tests sampled answers, unless the run has it or needs none."""
        rounds = []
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
        borrowers = self._borrowers(list(rounds_done))
        draws = {}
        for heavy, requests_per_round in borrowers.items():
            draws[heavy] = self._timed_draw(heavy, rounds_done[heavy])
            self._lending.share_out(draws[heavy], requests_per_round)
        cells = []
        for cell, done in rounds_done.items():
            arms = self.arms_after(done)
            if done % 2:
                arms.reverse()
            draw = draws.get(cell) or self._lending.take(cell) or self._timed_draw(cell, done)
            cells.append(CellRound(cell, arms, draw))
        return Round(self._harness.next_round(), "timed", cells)

    def _borrowers(self, cells: list[Cell]) -> dict[Cell, dict[Cell, int]]:
        """By heavy cell: the small ones that play its prompts, and how many each takes in a round."""
        evidence = self._harness.store.evidence()
        # Without a salt, a prompt would find itself in the prefix cache.
        salts = [launch.ready.settings.capabilities.extra_fields.cache_salt for launch in evidence.arms]
        if not (salts and all(salts) and prompts_keep_their_luck(evidence)):
            return {}
        traffic = evidence.pair.traffic
        borrowers: dict[Cell, dict[Cell, int]] = {}
        for cell in cells:
            heavy = traffic.reference_cell(cell)
            if heavy not in cells or self._samples(cell):
                continue
            if self._harness.prompts[cell.workload].source.distinct >= traffic.requests_per_round(heavy):
                borrowers.setdefault(heavy, {})[cell] = traffic.requests_per_round(cell)
        return borrowers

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
        return self._draw(cell, count, timed=True, rounds_done=rounds_done)

    def _draw(
        self, cell: Cell, count: int, seed: int | None = None, timed: bool = False, rounds_done: int = 0
    ) -> Draw:
        store = self._harness.store
        draw = store.next_draw(self._harness.prompts[cell.workload], count, seed)
        return store.saved(self._traffic.assign_to_slots(draw, cell, timed, rounds_done))
