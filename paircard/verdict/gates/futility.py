"""A cell that is too near a limit for its noise ends early: further rounds would decide nothing."""

from collections.abc import Iterator

from paircard.evidence import Finding, finding_of
from paircard.figures import CellData
from paircard.verdict.speed import Judge
from paircard.verdict.statistics import Looks


def futility_gate(data: CellData, judge: Judge) -> Iterator[Finding]:
    looks = Looks.of(data.evidence)
    if judge.is_too_near(data.rounds, looks):
        yield finding_of("note", "too_near", left=looks.maximum - len(data.rounds))
