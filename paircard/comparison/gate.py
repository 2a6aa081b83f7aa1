"""`--fail-on-regression`: whether any result is worse than the reference, beyond the noise."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import Contender, Mark
from paircard.comparison.matching import CellMatch
from paircard.comparison.ratios import matches_with_reference, ratio_of
from paircard.comparison.replies import ReplyCheck
from paircard.figures import JUDGED
from paircard.plan import ENDPOINT
from paircard.verdict import ALPHA, fisher_test

_Kind = Literal["regression", "obstacle", "doubt"]


class RegressionGate(msgspec.Struct, frozen=True):
    outcome: Literal["pass", "regression", "cannot tell"]
    tolerance: float
    regressions: list[str]
    obstacles: list[str]
    # Figures that are worse by more than the tolerance, but within the noise.
    doubts: list[str]


def regression_gate(
    entries: Sequence[Contender], replies: Sequence[ReplyCheck], tolerance: float, rehearsal: bool
) -> RegressionGate:
    """Only a rehearsal judges simulated cells."""
    gated = [(entry, match) for entry, match in matches_with_reference(entries) if match.gated]
    # Bonferroni's correction, over every test: each cell's figures, and its failures.
    alpha = ALPHA / max(1, len(gated) * (len(JUDGED) + 1))
    sentences: dict[_Kind, list[str]] = {
        "regression": [],
        "obstacle": list(_missing_cells(entries, gated)),
        "doubt": [],
    }
    for entry, check in zip(entries[1:], replies, strict=True):
        if not rehearsal and (entry.source.setup.simulated or entries[0].source.setup.simulated):
            continue
        if check.garbage:
            sentences["regression"].append(f"{entry.name}: its replies are garbage: {check.garbage[0]}.")
        elif check.agreement and check.agreement.suspect:
            sentences["obstacle"].append(
                f"{entry.name}: most of its replies have next to nothing in common with the reference's."
            )
    for entry, match in gated:
        for kind, text in _judge(match, tolerance, alpha, rehearsal):
            sentences[kind].append(f"{entry.name}, {match.reference.load}, {match.other.arm}: {text}.")
    return RegressionGate(
        outcome="regression"
        if sentences["regression"]
        else "cannot tell"
        if sentences["obstacle"]
        else "pass",
        tolerance=tolerance,
        regressions=sentences["regression"],
        obstacles=sentences["obstacle"],
        doubts=sentences["doubt"],
    )


def _judge(match: CellMatch, tolerance: float, alpha: float, rehearsal: bool) -> Iterator[tuple[_Kind, str]]:
    reference, other = match
    marks = [mark for mark in match.marks if not (rehearsal and mark == Mark.SIMULATED)]
    if marks == [Mark.OVERLOADED] and Mark.OVERLOADED not in reference.marks:
        yield "regression", "its queue kept growing, at a rate that the reference holds"
        return
    if marks:
        yield "obstacle", ", ".join(marks)
        return
    if _fails_more(match, alpha):
        failures = f"{other.failed} of {other.requests} requests failed ({', '.join(other.errors)})"
        yield "regression", f"{failures}; in the reference {reference.failed} of {reference.requests}"
    unbounded = []
    for measure in JUDGED:
        ratio = ratio_of(match, measure, alpha)
        if ratio.value is None or ratio.low is None or ratio.high is None:
            unbounded.append(measure.main_name)
            continue
        worse_by = ratio.value - 1 if measure.lower_is_better else 1 - ratio.value
        is_clear = ratio.low > 1 if measure.lower_is_better else ratio.high < 1
        if worse_by > tolerance:
            interval = f"corrected interval {ratio.low:.2f} to {ratio.high:.2f}"
            text = f"{measure.main_name} is {ratio.value:.2f}x the reference's ({interval})"
            yield "regression" if is_clear else "doubt", text
    if unbounded:
        yield "obstacle", f"no interval for {', '.join(unbounded)}"


def _missing_cells(
    entries: Sequence[Contender], gated: Sequence[tuple[Contender, CellMatch]]
) -> Iterator[str]:
    reference, *others = entries
    if not others:
        yield "There is only the reference. Name a result to hold against it."
    for entry in others:
        covered = {(match.reference.cell, match.reference.arm) for owner, match in gated if owner is entry}
        arms = {"baseline", ENDPOINT}
        if entry.source.setup.kind == "pair":
            arms.add("candidate")
        missing = [
            measured.load
            for measured in reference.source.cells
            if measured.arm in arms and (measured.cell, measured.arm) not in covered
        ]
        if not covered:
            yield f"{entry.name} has no cell in common with the reference."
        elif missing:
            yield f"{entry.name} lacks {', '.join(dict.fromkeys(missing))}."


def _fails_more(match: CellMatch, alpha: float) -> bool:
    """Whether it has a kind of error that the reference lacks, or more errors than chance explains."""
    reference, other = match
    if not other.failed:
        return False
    if other.errors.keys() - reference.errors.keys():
        return True
    return fisher_test(other.failed, other.requests, reference.failed, reference.requests) < alpha
