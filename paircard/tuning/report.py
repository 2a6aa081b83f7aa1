"""A tuning in words: what was tried, what was confirmed, and last the answer."""

from collections.abc import Iterator

from paircard.evidence import CONFIRM
from paircard.plan import NO_SPECULATION, Cell
from paircard.report import (
    SIMULATED,
    TO_DEPLOY,
    Block,
    Bullets,
    Code,
    Document,
    Heading,
    Paragraph,
    Table,
    figure,
)
from paircard.tuning.answer import Tuning
from paircard.tuning.model import Outlook
from paircard.tuning.setting import Setting, describe
from paircard.verdict import Interval, interval_text


def tuning_document(tuning: Tuning) -> Document:
    kind = "SIMULATED tuning" if tuning.simulated else "Tuning"
    sections = (_opening, _search, _lengths_by_load, _confirmation, _answer)
    return Document(f"{kind} of {tuning.model}", [block for section in sections for block in section(tuning)])


def tuning_summary(tuning: Tuning) -> Document:
    """It leaves out the search, whose figures prove nothing."""
    blocks = [*_opening(tuning), *_answer(tuning), *_confirmation(tuning)]
    return Document(tuning_document(tuning).title, blocks)


def _opening(tuning: Tuning) -> Iterator[Block]:
    if tuning.simulated:
        yield Paragraph(SIMULATED, strong=True)
    gpus = tuning.hardware.gpus
    machine = f"{len(gpus)} x {gpus[0]}" if gpus else tuning.hardware.cpu or "hardware that was not observed"
    against = f", against {describe(tuning.baseline)}" if tuning.baseline else ""
    yield Paragraph(
        f"On {machine}{against}. This holds for the tested workloads, settings and hardware only."
    )


def _search(tuning: Tuning) -> Iterator[Block]:
    yield Heading("Search")
    yield Paragraph(
        "Latency speed-ups from two rounds against one shared baseline. They choose a winner and prove "
        "nothing. 'Up to' is predicted from other draft lengths. A load adds to the score only if every "
        f"workload gains at it. With the confirmation, {tuning.requests:,} requests were sent. The "
        f"plan's least rounds on every setting would take about {tuning.grid_requests:,}."
    )
    cells = max((outlook.cells for outlook in tuning.settings), key=len)
    yield Table(
        ["Setting", "Status", "Score", *(str(Cell.of(cell)) for cell in cells)],
        [_search_row(outlook, len(cells)) for outlook in tuning.settings],
    )
    failed = [outlook for outlook in tuning.settings if outlook.failure]
    if failed:
        yield Bullets([f"{describe(outlook.speculation)}: {outlook.failure}" for outlook in failed])
    untried = sum(outlook.status == "not_tried" for outlook in tuning.settings)
    if untried:
        yield Paragraph(f"{untried} settings that might be better were not tried. Go on with --resume.")


def _search_row(outlook: Outlook, cell_count: int) -> list[str]:
    prefix = "" if outlook.status == "measured" else "up to "
    speedups = [f"{prefix}{cell.latency_speedup:.2f}" for cell in outlook.cells] or [""] * cell_count
    score = "" if outlook.score is None else prefix + figure(outlook.score, ".2f")
    return [describe(outlook.speculation), outlook.status.replace("_", " "), score, *speedups]


def _lengths_by_load(tuning: Tuning) -> Iterator[Block]:
    if len(tuning.by_load) < 2:
        return
    rows = [
        [
            Cell("", load.concurrency, load.rate).level,
            str(load.num_speculative_tokens or "off")
            if load.latency_speedup or not tuning.baseline
            else "as it is",
            figure(load.latency_speedup or 1.0, ".2f"),
        ]
        for load in tuning.by_load
    ]
    yield Heading("Draft length by load")
    yield Paragraph("The best that the search measured, for the winner's method and draft.")
    yield Table(["Load", "Draft tokens", "Latency speed-up"], rows)


def _confirmation(tuning: Tuning) -> Iterator[Block]:
    if not tuning.confirmation:
        return
    rows = [
        [str(Cell.of(cell)), cell.verdict, interval_text(Interval(*cell.latency_speedup))]
        for cell in tuning.confirmation
    ]
    yield Heading("Confirmation")
    yield Paragraph(f"A whole pair run on prompts that the search did not use. Its card is in {CONFIRM}/.")
    yield Table(["Cell", "Verdict", "Latency speed-up"], rows)


def _answer(tuning: Tuning) -> Iterator[Block]:
    yield Heading("Answer")
    yield Paragraph(_advice(tuning), strong=True)
    if tuning.command:
        yield Paragraph(TO_DEPLOY)
        yield Code(tuning.command)


def _advice(tuning: Tuning) -> str:
    if tuning.outcome == "deploy" and tuning.winner:
        return _advice_to_deploy(tuning, tuning.winner)
    keep = "Keep what you have" if tuning.baseline or tuning.other_changes else "Leave speculation off"
    if tuning.outcome == "off":
        why = "the winner's gain was not there on fresh prompts" if tuning.winner else "no setting pays"
        return f"{keep}: {why}."
    if tuning.winner:
        unproven = f"{describe(tuning.winner)} was not confirmed"
        return f"{keep} for now: {unproven}. {CONFIRM}/card.md says what would decide it."
    return f"{keep} for now: the search ended before it found a setting that pays."


def _advice_to_deploy(tuning: Tuning, winner: Setting) -> str:
    loads = ", ".join(tuning.holds_at)
    if "/s" not in loads:  # A rate has its unit.
        loads = f"concurrency {loads}"
    action = "Turn speculation off" if winner["method"] == NO_SPECULATION else f"Deploy {describe(winner)}"
    if tuning.other_changes:
        action += (
            f", with the plan's change of {', '.join(change.setting for change in tuning.other_changes)}"
        )
    advice = f"{action}. It holds at {loads}"
    if all(cell.verdict == "accept" for cell in tuning.confirmation if cell.decisive):
        return f"{advice}."
    if tuning.command:
        condition = "with the schedule below, which drafts as the baseline does above"
    else:
        condition = "on servers that stay there"
    return f"{advice}, and not at heavier loads. So deploy it only {condition}."
