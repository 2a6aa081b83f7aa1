"""The gate's outcome and its reasons, in a report."""

from collections.abc import Iterator, Sequence

from paircard.comparison.data import Mark
from paircard.comparison.ratios import Compared
from paircard.comparison.regression.gate import RegressionGate
from paircard.report import Block, Bullets, Heading, Paragraph

_MOST_LISTED = 20
_OUTCOMES = {"pass": "No regression shown", "regression": "REGRESSION", "cannot tell": "Cannot tell"}


def first_few(items: list[str]) -> Bullets:
    if len(items) <= _MOST_LISTED:
        return Bullets(items)
    return Bullets([*items[:_MOST_LISTED], f"And {len(items) - _MOST_LISTED} more, in compare.json."])


def _outcome(gate: RegressionGate) -> Paragraph:
    return Paragraph(
        f"{_OUTCOMES[gate.outcome]}, with a tolerance of {gate.tolerance * 100:g}%.", strong=True
    )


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
