"""Which cells need another round, found at a cost that does not grow with the rounds played."""

from dataclasses import replace

from paircard.evidence import Evidence, Played, RoundDone
from paircard.figures import CellData, Paired
from paircard.plan import Cell
from paircard.verdict.card import Standing
from paircard.verdict.speed import Judge


class Lookout:
    """The gates read all the evidence, and an undecided cell goes on unless one of them finds a fault.

    So they run when a cell may have been decided, and otherwise only as often as its rounds double.
    """

    def __init__(self, evidence: Evidence) -> None:
        self._paired = dict[tuple[Cell, int], list[Paired]]()
        self._judge_whole(evidence)

    def _judge_whole(self, evidence: Evidence) -> None:
        # As it was when the gates last ran.
        self.standing = Standing.of(evidence)
        self._judged_at = {Cell.of(cell): cell.rounds for cell in self.standing.cells}
        # The rounds that count in every cell, and the cells that need more.
        self.rounds, self.open_cells = dict(self._judged_at), self.standing.open_cells

    def update(self, evidence: Evidence) -> None:
        plays = {cell: dict[int, list[Played]]() for cell in self.open_cells}
        for played in evidence.completed_loads("timed"):
            if (own := plays.get(played.place.cell)) is not None:
                own.setdefault(played.place.round, []).append(played)
        self.rounds |= {cell: len(own) for cell, own in plays.items()}
        if any([self._may_end(evidence, cell, own) for cell, own in plays.items()]):  # noqa: C419
            self._judge_whole(evidence)

    def _may_end(self, evidence: Evidence, cell: Cell, plays: dict[int, list[Played]]) -> bool:
        for number, own in plays.items():
            if (cell, number) not in self._paired:
                alone = replace(evidence, journal=[*own, RoundDone(number)])
                self._paired[cell, number] = CellData(alone, cell).rounds
        looks, count, before = self.standing.looks, len(plays), self._judged_at[cell]
        if count <= 1 or any(played.timing.overloaded for played in plays[max(plays)]):
            return True
        if not looks.may_stop(count):
            return False
        if count >= min(looks.maximum, 2 * before) or before < looks.minimum:
            return True
        rounds = [paired for number in plays for paired in self._paired[cell, number]]
        judge = Judge.of(CellData(evidence, cell), looks, list(plays))
        return judge.verdict(rounds) != "inconclusive" or judge.is_too_near(rounds, looks)
