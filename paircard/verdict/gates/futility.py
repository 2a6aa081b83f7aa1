"""A cell that is too near a limit for its noise ends early: further rounds would decide nothing."""

from collections.abc import Iterator

from paircard.evidence import Facts, Finding, Status, Wording
from paircard.figures import CellData
from paircard.verdict.analyses import analyses_of
from paircard.verdict.speed import Judge


class TooNear(Facts):
    code = "too_near"
    left: int

    def wording(self, status: Status) -> Wording:
        return Wording(
            f"It ended early: the {self.left} further rounds which the plan allows are unlikely to decide it."
        )


def futility_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    analyses = analyses_of(data.evidence)
    if judge.is_too_near(data.rounds, analyses):
        yield TooNear(left=analyses.maximum - len(data.rounds)).finding("note")
