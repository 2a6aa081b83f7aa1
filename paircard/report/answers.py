"""A card's section on the scored answers: their drift beside the control's, and where the worst go wrong."""

from collections.abc import Iterator

from paircard.plan import Cell
from paircard.report.document import Block, Heading, Paragraph, Table
from paircard.verdict import AnswerDrift, WorstAnswer, why_unscored

_PARTIAL = {
    "grammar": "only up to where the arms part, since a grammar may force what follows",
    "too_long": "only as far as the baseline can safely score",
}


def drift_blocks(drift: AnswerDrift | None, brief: bool) -> Iterator[Block]:
    """A brief card has the section only if the answers failed."""
    if drift is None or (brief and not drift.worst):
        return
    yield Heading("Answers")
    yield Paragraph(" ".join(_sentences(drift)))
    if not brief:
        rows = [
            [
                f"{Cell.of(cell)}{'' if cell.timed else ', untimed'}",
                str(cell.answers),
                f"{cell.tokens:,}",
                f"{cell.candidate:.4f}",
                f"{cell.control:.4f}",
            ]
            for cell in drift.cells
        ]
        yield Table(["Load", "Answers", "Tokens", "Candidate's drift", "Control's drift"], rows)
    if drift.worst:
        yield _worst_table(drift.worst)


def _sentences(drift: AnswerDrift) -> Iterator[str]:
    whose = f"On {drift.place}, which takes most of its margin, their" if drift.place else "Their"
    yield (
        f"The baseline scored {drift.answers} of the candidate's greedy answers, and its own as the control. "
        f"{whose} tokens lie {drift.candidate:.4f} and {drift.control:.4f} nats below its best choices on "
        "average."
    )
    bound = "has no bound yet" if drift.excess.high is None else f"is at most {drift.excess.high:z.4f}"
    yield f"The drift beyond the control's {bound}, and '{drift.mode}' allows {drift.margin:.4f}."
    for partial, count in drift.partial.items():
        yield f"{count} were scored {_PARTIAL[partial]}."
    for cause, count in drift.left_out.items():
        yield f"{count} more were left out: {why_unscored(cause)}."


def _worst_table(answers: list[WorstAnswer]) -> Table:
    columns = ["Worst answers", "Goes wrong at token", "Nats below"]
    has_text = any(answer.passage for answer in answers)
    if has_text:
        columns += ["After", "The candidate wrote", "The baseline's choice"]
    rows = []
    for answer in answers:
        place = f"{answer.token} of {answer.tokens}"
        if answer.end == "overrun":
            place = f"{answer.token}, after its end token"
        elif answer.end == "missing" and answer.token == answer.tokens:
            place = f"{answer.token}, where it stops with no end token"
        row = [
            f"{Cell.of(answer)}, request {answer.request}",
            place,
            "" if answer.nats is None else f"{answer.nats:.1f}",
        ]
        if passage := answer.passage:
            row += [
                repr(text) if text else "" for text in (passage.before, passage.written, passage.expected)
            ]
        rows.append(row + [""] * (len(columns) - len(row)))
    return Table(columns, rows)
