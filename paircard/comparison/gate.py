"""`--fail-on-regression`: whether any result is worse than the reference, beyond the noise."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec

from paircard.comparison.data import JUDGED, SIMULATED_MARK, Contender, Measured
from paircard.comparison.matching import CellMatch, cell_matches
from paircard.comparison.ratios import marks_of, ratio_of
from paircard.plan import ENDPOINT
from paircard.verdict import ALPHA, fisher_test


class RegressionGate(msgspec.Struct, frozen=True):
    outcome: Literal["pass", "regression", "cannot tell"]
    tolerance: float
    regressions: list[str]
    obstacles: list[str]
    # Worse by more than the tolerance, but within the noise.
    doubts: list[str]


def regression_gate(entries: Sequence[Contender], tolerance: float, rehearsal: bool) -> RegressionGate:
    """Only a rehearsal judges simulated cells."""
    found = ((entry, m) for entry in entries[1:] for m in cell_matches(entries[0].source, entry.source))
    gated = [(entry, match) for entry, match in found if match.gated]
    # Bonferroni over every test: each cell's figures, and its failures.
    alpha = ALPHA / max(1, len(gated) * (len(JUDGED) + 1))
    regressions, doubts = list[str](), list[str]()
    obstacles = list(_gaps(entries, gated))
    for entry, match in gated:
        where = f"{entry.name}, {match.reference.load}, {match.other.arm}"
        marks = [mark for mark in marks_of(match) if not (rehearsal and mark == SIMULATED_MARK)]
        if marks == ["overloaded"] and not match.reference.marked("overloaded"):
            regressions.append(f"{where}: its queue kept growing, at a rate that the reference holds.")
            continue
        if marks:
            obstacles.append(f"{where}: {', '.join(marks)}.")
            continue
        if _new_errors(*match, alpha):
            ours, theirs = (f"{side.failed} of {side.requests}" for side in match)
            kinds = ", ".join(match.other.errors)
            regressions.append(f"{where}: {theirs} requests failed ({kinds}); in the reference {ours}.")
        unbounded = []
        for name, title in JUDGED.items():
            ratio = ratio_of(match, name, alpha)
            if ratio.value is None or ratio.low is None or ratio.high is None:
                unbounded.append(title)
                continue
            more_is_better = name == "tokens_per_s"
            if (1 - ratio.value if more_is_better else ratio.value - 1) > tolerance:
                clear = ratio.high < 1 if more_is_better else ratio.low > 1
                (regressions if clear else doubts).append(
                    f"{where}: {title} is {ratio.value:.2f}x the reference's "
                    f"(corrected interval {ratio.low:.2f} to {ratio.high:.2f})."
                )
        if unbounded:
            obstacles.append(f"{where}: no interval for {', '.join(unbounded)}.")
    if regressions:
        return RegressionGate("regression", tolerance, regressions, obstacles, doubts)
    return RegressionGate("cannot tell" if obstacles else "pass", tolerance, [], obstacles, doubts)


def _gaps(entries: Sequence[Contender], gated: Sequence[tuple[Contender, CellMatch]]) -> Iterator[str]:
    first, *others = entries
    if not others:
        yield "There is only the reference. Name a result to hold against it."
    for entry in others:
        covered = {(match.reference.cell, match.reference.arm) for own, match in gated if own is entry}
        arms = ("baseline", ENDPOINT, *(["candidate"] if entry.source.setup.kind == "pair" else []))
        missing = [m.load for m in first.source.cells if m.arm in arms and (m.cell, m.arm) not in covered]
        if not covered:
            yield f"{entry.name} has no cell in common with the reference."
        elif missing:
            yield f"{entry.name} lacks {', '.join(dict.fromkeys(missing))}."


def _new_errors(ours: Measured, theirs: Measured, alpha: float) -> bool:
    if not theirs.failed:
        return False
    if theirs.errors.keys() - ours.errors.keys():
        return True
    return fisher_test(theirs.failed, theirs.requests, ours.failed, ours.requests) < alpha
