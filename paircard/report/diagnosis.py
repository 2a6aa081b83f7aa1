"""A card's diagnosis: how each arm's drafts fared, and why a cell misses its speed-up."""

from collections.abc import Iterator

from paircard.plan import NO_SPECULATION, Cell
from paircard.report.change import switches_speculation_on
from paircard.report.document import Block, Heading, Paragraph, Table, figure
from paircard.verdict import Card, Cause, CellResult, interval_text


def diagnosis_blocks(card: Card, cells: list[CellResult], brief: bool) -> Iterator[Block]:
    speculates = card.speculation["method"] != NO_SPECULATION
    if not cells or not (speculates or any(cell.baseline_drafts for cell in cells)):
        return
    yield Heading("Diagnosis")
    yield _diagnosis(cells, speculates)
    if speculates and not brief:
        yield from _caveats(card, cells)


def positions_table(card: Card, cells: list[CellResult]) -> Iterator[Table]:
    """A row for each cell and each arm that speculates."""

    def row(name: str, by_position: list[float] | None, drafting_share: float | None) -> list[str]:
        shares = ", ".join(f"{share:.0%}" for share in by_position or [])
        return [name, shares or "unknown", figure(drafting_share, ".0%")]

    rows = []
    for cell in cells:
        name = str(Cell.of(cell))
        if drafts := cell.baseline_drafts:
            rows.append(row(f"{name}, baseline", drafts.acceptance_by_position, drafts.drafting_step_share))
            name += ", candidate"
        if card.speculation["method"] != NO_SPECULATION:
            rows.append(row(name, cell.acceptance_by_position, cell.drafting_step_share))
    if rows:
        yield Table(["Cell", "Drafts accepted up to each position", "Steps with a draft"], rows)


def _diagnosis(cells: list[CellResult], candidate_speculates: bool) -> Table:
    rows = [_baseline_row(cell) | (_candidate_row(cell) if candidate_speculates else {}) for cell in cells]
    return Table.of_filled_columns(rows)


def _baseline_row(cell: CellResult) -> dict[str, str]:
    drafts = cell.baseline_drafts
    return {
        "Cell": str(Cell.of(cell)),
        "Baseline: accepted": f"{drafts.acceptance_rate:.0%}" if drafts else "",
        "Baseline: tokens a step": f"{drafts.tokens_per_step:.2f}" if drafts else "",
    }


def _candidate_row(cell: CellResult) -> dict[str, str]:
    step = cell.step
    break_even = figure(step.break_even_acceptance if step else None, ".0%")
    if step and step.break_even_acceptance is None:
        break_even = "out of reach"
    from_mode = ""
    from_speculation = ""
    if cell.mode_split and cell.mode_split.mode_matched:
        from_mode = interval_text(cell.mode_split.engine_mode)
        from_speculation = interval_text(cell.mode_split.speculation)
    elif cell.mode_split:
        from_mode = "not matched"
    return {
        "Accepted": figure(cell.acceptance_rate, ".0%"),
        "To break even": break_even,
        "Tokens a step": figure(cell.tokens_per_step, ".2f"),
        "Cost of a step": figure(step.cost if step else None, ".2f"),
        "Of which drafting": f"{step.drafting:.2f}" if step and step.drafting is not None else "",
        "Change of mode": from_mode,
        "Speculation in that mode": from_speculation,
        "Why it misses": cause_in_words(cell.cause, cell.drafting_step_share) if cell.cause else "",
    }


def cause_in_words(cause: Cause, drafting_step_share: float | None) -> str:
    match cause:
        case "cache_hits_lost":
            return "The candidate finds less of each prompt in its prefix cache, and so reads more again."
        case "cost":
            return "The drafts are good; the cause is the cost of drafting and verifying."
        case "cost_and_mode":
            return (
                "The drafts are good; the cause is the cost of drafting and verifying, with the engine's "
                "change of mode."
            )
        case "few_drafts":
            return f"The drafts are good, but only {figure(drafting_step_share, '.0%')} of steps have one."
        case "few_uncounted_drafts":
            return "The drafts are good, but fewer than half of the steps have one."
        case "first_token":
            return "The gain in decoding is lost before the first token."
        case "none_accepted":
            return "No draft is ever accepted, which points to a fault."
        case "no_more_accepted":
            return "Its steps yield no more tokens than the baseline's."
        case "not_worth_more":
            return "Its steps yield more tokens than the baseline's, and too few for what they cost."
        case "poor_and_costly":
            return "A step costs so much that even a draft that is always accepted would not gain."
        case "poor_fit":
            return "The draft fits this task and target too poorly for a clear gain at this load."


def _caveats(card: Card, cells: list[CellResult]) -> Iterator[Block]:
    missable = [
        f"{cell.missable_stall_share:.1%} on {Cell.of(cell)}" for cell in cells if cell.missable_stall_share
    ]
    if missable:
        yield Paragraph(
            f"A stall may have been missed if its share of the requests is under {', '.join(missable)}."
        )
    if not any(cell.step and cell.step.drafting is not None for cell in cells):
        yield Paragraph("Drafting and verification are not separated in a step's cost.")
    has_control = any(cell.mode_split for cell in cells)
    if any(difference.changes_mode for difference in card.differences):
        text = "The engine's mode changed too, and a step's cost includes that."
        yield Paragraph(
            text
            if has_control or not switches_speculation_on(card)
            else f"{text} Set diagnosis.control to tell them apart."
        )
    elif has_control:
        yield Paragraph("The engine's mode did not change, so the control was a copy of the baseline.")
