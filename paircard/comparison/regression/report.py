"""The gate's outcome and its reasons, in a report."""

from collections.abc import Iterator, Sequence

from paircard.comparison.data import Mark
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.gate import RegressionGate, Shift
from paircard.comparison.regression.watched import WATCHED
from paircard.comparison.wording import some_of
from paircard.report import Block, Bullets, Heading, KeyFigure, Paragraph, Point, Tone

_MOST_LISTED = 20
_MOST_FIGURES = 4
_OUTCOMES = {"pass": "No regression shown", "regression": "REGRESSION", "cannot tell": "Cannot tell"}


def first_few(items: list[str]) -> Bullets:
    if len(items) <= _MOST_LISTED:
        return Bullets(items)
    return Bullets([*items[:_MOST_LISTED], f"And {len(items) - _MOST_LISTED} more, in compare.json."])


def _outcome(gate: RegressionGate) -> Paragraph:
    return Paragraph(
        f"{_OUTCOMES[gate.outcome]}, with a tolerance of {gate.tolerance * 100:g}%.", strong=True
    )


def gate_points(gate: RegressionGate | None) -> Iterator[Point]:
    """For a first screen. The key figures tell the figures that regressed."""
    if not gate:
        return
    tolerance = f"the tolerance of {gate.tolerance * 100:g}%"
    yield from (Point(1, text) for text in gate.regressions[: min(1, gate.other_regressions)])
    if count := len(gate.shifts):
        figures = "one figure" if count == 1 else f"{count} figures"
        yield Point(0, f"The gate finds {figures} worse by more than {tolerance}, and beyond the noise.")
    elif gate.outcome == "cannot tell":
        yield from (Point(1, text) for text in gate.obstacles[:1])
    elif gate.outcome == "pass" and gate.doubts:
        yield Point(1, f"Some figures are worse by more than {tolerance}, but within the noise.")
    elif gate.outcome == "pass":
        yield Point(1, f"No figure is shown to be worse by more than {tolerance}.")


def regressed_figures(gate: RegressionGate | None, name_results: bool) -> list[KeyFigure]:
    return change_figures(gate.shifts, name_results) if gate else []


def change_figures(shifts: Sequence[Shift], name_results: bool) -> list[KeyFigure]:
    """Each figure where it moved most. The main ones come first, and the largest move is never left out."""

    def size(shift: Shift) -> float:
        return max(shift.ratio, 1 / shift.ratio)

    largest = {
        watched: max(of_figure, key=size)
        for watched in WATCHED
        if (of_figure := [shift for shift in shifts if shift.figure == watched.key and shift.ratio > 0])
    }
    if not largest:
        return []
    shown = list(largest)[:_MOST_FIGURES]
    if (most := max(largest, key=lambda watched: size(largest[watched]))) not in shown:
        shown[-1] = most
    figures = []
    for watched in shown:
        shift = largest[watched]
        label = f"{'higher' if shift.ratio > 1 else 'lower'} {watched.name}"
        note = f"{some_of([shift.result])} on {shift.load}" if name_results else f"on {shift.load}"
        tone: Tone = "price" if watched.worse_by(shift.ratio) > 0 else "gain"
        figures.append(KeyFigure(f"{abs(shift.ratio - 1):.0%}", label, note, tone))
    return figures


def gate_blocks(gate: RegressionGate, results: Sequence[Compared]) -> Iterator[Block]:
    yield Heading("Regression gate")
    yield _outcome(gate)
    if gate.regressions:
        yield first_few(gate.regressions)
    if gate.obstacles:
        yield Paragraph("Not judged:")
        yield first_few(gate.obstacles)
        # compare.json does not say whether it was a rehearsal, but only a rehearsal leaves out this mark.
        is_held_back = any(Mark.SIMULATED in obstacle for obstacle in gate.obstacles)
        if is_held_back and all(result.setup.simulated for result in results):
            yield Paragraph("To try the gate on simulated results, add --rehearse.")
    if gate.doubts:
        yield Paragraph("Worse than the tolerance but within the noise; more requests or rounds may tell:")
        yield first_few(gate.doubts)
    if gate.notes:
        yield Paragraph("Worth knowing:")
        yield first_few(gate.notes)
    if gate.watched:
        yield Paragraph(f"Figures judged: {', '.join(gate.watched)}.")


def gate_in_brief(gate: RegressionGate | None) -> tuple[list[Paragraph], list[str]]:
    """For a summary: its outcome, and its reasons as one list."""
    if not gate:
        return [], []
    reasons = [*gate.regressions, *(f"Not judged: {text}" for text in gate.obstacles), *gate.notes]
    return [_outcome(gate)], [*reasons, *(f"Within the noise: {text}" for text in gate.doubts)]
