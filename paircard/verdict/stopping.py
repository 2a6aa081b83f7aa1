"""Which cells need another round, found at a cost that does not grow with the rounds played."""

from dataclasses import replace

from paircard.evidence import Evidence, Played, RoundDone
from paircard.figures import CellData, Paired, latency_speedup, pooled
from paircard.plan import Cell
from paircard.verdict.card import Standing
from paircard.verdict.speed import Judge

# A cell's timed loads, by the number of their round.
_LoadsByRound = dict[int, list[Played]]
# An accepted cell plays a few more rounds, to bring its speed-up within this factor.
_SHARP = 1.1


def cells_to_play(standing: Standing) -> list[Cell]:
    """The open cells, and those that have won by an amount that is still vague."""
    most_rounds = standing.analyses.last_sharpening_round
    wanted = set(standing.open_cells)
    for cell in standing.cells:
        speedup = cell.latency_speedup
        is_vague = speedup.value and speedup.high and speedup.high > _SHARP * speedup.value
        if cell.verdict == "accept" and is_vague and cell.rounds < most_rounds:
            wanted.add(Cell.of(cell))
    return [cell for cell in map(Cell.of, standing.cells) if cell in wanted]


class StoppingRule:
    """The gates read all the evidence, and an undecided cell goes on unless one of them finds a fault.

    So they run when a cell may have been decided, and otherwise only as often as its rounds double.
    """

    def __init__(self, evidence: Evidence) -> None:
        # The figures of each cell's rounds, by the round's number. Each is computed once.
        self._paired: dict[tuple[Cell, int], list[Paired]] = {}
        self._run_gates(evidence)

    def _run_gates(self, evidence: Evidence) -> None:
        # Where the study stood when the gates last ran.
        self.standing = Standing.of(evidence)
        # How many rounds count in each cell.
        self.rounds = {Cell.of(cell): cell.rounds for cell in self.standing.cells}
        self.open_cells = cells_to_play(self.standing)
        self._rounds_at_gates = dict(self.rounds)

    def update(self, evidence: Evidence) -> None:
        loads_by_cell: dict[Cell, _LoadsByRound] = {cell: {} for cell in self.open_cells}
        for played in evidence.completed_loads("timed"):
            if played.place.cell in loads_by_cell:
                loads_by_cell[played.place.cell].setdefault(played.place.round, []).append(played)
        for cell, loads in loads_by_cell.items():
            self.rounds[cell] = len(loads)
            self._pair_new_rounds(evidence, cell, loads)
        if any(self._may_end(evidence, cell, loads) for cell, loads in loads_by_cell.items()):
            self._run_gates(evidence)

    def may_play(self, rounds_done: int) -> list[Cell]:
        """The open cells that may play on after so many rounds. One that has won stops early."""
        if rounds_done < self.standing.analyses.last_sharpening_round:
            return self.open_cells
        return self.standing.open_cells

    def running_speedup(self, cell: Cell) -> float | None:
        """The cell's latency speed-up so far. Until the gates run again, its rounds count as played."""
        judged = next(result for result in self.standing.cells if Cell.of(result) == cell)
        if judged.rounds == self.rounds[cell]:
            return judged.latency_speedup.value
        rounds = [paired for (of, _), of_round in self._paired.items() if of == cell for paired in of_round]
        if not rounds:
            return None
        baseline = pooled([paired.baseline for paired in rounds])
        return latency_speedup(baseline, pooled([paired.candidate for paired in rounds]))

    def _pair_new_rounds(self, evidence: Evidence, cell: Cell, loads: _LoadsByRound) -> None:
        for number, loads_of_round in loads.items():
            if (cell, number) not in self._paired:
                one_round = replace(evidence, journal=[*loads_of_round, RoundDone(number)])
                self._paired[cell, number] = CellData(one_round, cell).rounds

    def _may_end(self, evidence: Evidence, cell: Cell, loads: _LoadsByRound) -> bool:
        analyses = self.standing.analyses
        count = len(loads)
        if count <= 1 or any(played.timing.overloaded for played in loads[max(loads)]):
            return True
        if cell not in self.standing.open_cells:
            return True  # It has won, and any round may make its speed-up sharp enough.
        if not analyses.may_stop(count):
            return False
        count_at_gates = self._rounds_at_gates[cell]
        if count >= min(analyses.maximum, 2 * count_at_gates) or count_at_gates < analyses.minimum:
            return True
        data = CellData(evidence, cell)
        rounds = [paired for number in loads for paired in self._paired[cell, number]]
        if data.reference:  # A small cell's figures move with the heavy one's.
            rounds = data.rounds
        judge = Judge.of(data, analyses, list(loads))
        return judge.verdict(rounds) != "inconclusive" or judge.is_too_near(rounds, analyses)
