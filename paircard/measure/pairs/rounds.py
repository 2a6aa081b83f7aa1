"""Which requests each round of a pair has, and in which order its arms play them."""

import dataclasses
from collections.abc import Mapping, Set
from typing import Literal, NamedTuple

from paircard.evidence import Evidence, Phase
from paircard.figures import ARMS, prompts_keep_their_luck
from paircard.measure.harness import Harness
from paircard.measure.pairs.lending import Lending
from paircard.plan import Cell, PairStudy
from paircard.verdict import InterimAnalyses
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

    def __init__(self, study: PairStudy, harness: Harness, analyses: InterimAnalyses) -> None:
        self._study = study
        self._traffic = study.traffic
        self._harness = harness
        self._analyses = analyses
        self._lending = Lending()

    def arms_after(self, rounds_done: int) -> list[str]:
        """The arms that play the next round. Further arms decide nothing, so they play only the fewest."""
        return list(self._study.arms if rounds_done < self._analyses.minimum else ARMS)

    def warm_up(self, cells: list[Cell]) -> Round:
        """Real decoding at every batch size to come, so that kernels are compiled outside the timings."""
        briefest = self._traffic.briefest_workload(cells)
        planned = []
        for cell, count in self._traffic.warm_ups(cells).items():
            # The briefest workload drains through every batch size. The others need not wait to.
            draw = self._draw(cell, count, at_usual_length=cell.workload != briefest)
            planned.append(CellRound(cell, list(self._study.arms), draw))
        return Round(self._harness.next_round(), "warmup", planned)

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
        sizes = {cell: self._size(cell, done) for cell, done in rounds_done.items()}
        draws = {}
        for heavy, borrowed in self._borrowers(sizes).items():
            draws[heavy] = self._timed_draw(heavy, rounds_done[heavy])
            self._lending.share_out(draws[heavy], borrowed, rounds_done[heavy])
        cells = []
        for cell, done in rounds_done.items():
            arms = self.arms_after(done)
            if done % 2:
                arms.reverse()
            draw = draws.get(cell) or self._lending.take(cell, sizes[cell]) or self._timed_draw(cell, done)
            cells.append(CellRound(cell, arms, draw))
        return Round(self._harness.next_round(), "timed", cells)

    def _size(self, cell: Cell, rounds_done: int) -> int:
        return self._traffic.requests_in_round(cell, self._analyses.is_opening(rounds_done))

    def _borrowers(self, sizes: dict[Cell, int]) -> dict[Cell, dict[Cell, int]]:
        """By heavy cell: the small ones that play its prompts, and how many each takes in a round."""
        evidence = self._harness.store.evidence()
        # Without a salt, a prompt would find itself in the prefix cache.
        salts = [launch.ready.settings.capabilities.extra_fields.cache_salt for launch in evidence.arms]
        if not (salts and all(salts) and prompts_keep_their_luck(evidence)):
            return {}
        traffic = evidence.pair.traffic
        borrowers: dict[Cell, dict[Cell, int]] = {}
        for cell, size in sizes.items():
            heavy = traffic.reference_cell(cell)
            if heavy not in sizes or self._samples(cell):
                continue
            if self._harness.prompts[cell.workload].source.distinct >= sizes[heavy]:
                borrowers.setdefault(heavy, {})[cell] = size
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
        count = self._size(cell, rounds_done)
        played = sum(self._size(cell, earlier) for earlier in range(rounds_done))
        next_index = self._harness.store.next_draw(prompts, count).first_index
        if left_out := prompts.prompts_to_skip(next_index, count, played):
            self._draw(cell, left_out)  # Saved all the same: a resumed run finds its place by their number.
        return self._draw(cell, count, timed=True, rounds_done=rounds_done)

    def _draw(
        self,
        cell: Cell,
        count: int,
        seed: int | None = None,
        timed: bool = False,
        rounds_done: int = 0,
        at_usual_length: bool = False,
    ) -> Draw:
        store = self._harness.store
        prompts = self._harness.prompts[cell.workload]
        if at_usual_length:
            prompts = dataclasses.replace(prompts, draws_limits=False)
        draw = store.next_draw(prompts, count, seed)
        return store.saved(self._traffic.assign_to_slots(draw, cell, timed, rounds_done))
