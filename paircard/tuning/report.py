"""A tuning in words: the answer, then what confirmed it, then what was tried."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from paircard.evidence import CONFIRM, RunHeader
from paircard.figures import Summary
from paircard.plan import NO_SPECULATION, Cell
from paircard.report import (
    Block,
    Bullets,
    Document,
    Heading,
    KeyFigure,
    KeyFigures,
    Paragraph,
    Point,
    Table,
    briefly,
    counted,
    figure,
    first_screen,
    gain_and_price,
    listed,
    load_in_words,
    sampling_sentence,
    simulated_warning,
    stand_in_sentences,
    titled,
    traffic_sentences,
)
from paircard.tuning.answer import Tuning
from paircard.tuning.model import Outlook
from paircard.tuning.setting import Setting, describe
from paircard.verdict import Card
from paircard_servers import DRAFT_LENGTH, SCHEDULE


class Confirmation(NamedTuple):
    """The winner's own pair run."""

    card: Card
    summary: Summary


def tuning_document(
    tuning: Tuning, search: RunHeader, confirmation: Confirmation | None, with_grid: bool
) -> Document:
    opening = tuning_summary(tuning, search, confirmation, with_grid)
    return Document(opening.title, [*opening.blocks, *_search(tuning), *_lengths_by_load(tuning)])


def tuning_summary(
    tuning: Tuning, search: RunHeader, confirmation: Confirmation | None, with_grid: bool = False
) -> Document:
    """The first screen. It leaves out the search, whose figures prove nothing."""
    decision, points = _advice(tuning, confirmation.card if confirmation else None)
    blocks: list[Block] = [*simulated_warning(tuning.simulated), Paragraph(briefly(points))]
    if confirmation:
        card = replace(confirmation.card, deploy_command=tuning.command)
        blocks += first_screen(card, confirmation.summary, with_grid)
        source = f"These figures are of a whole pair run on fresh prompts. Its card is in {CONFIRM}/."
        blocks.append(Paragraph(source, small=True))
    else:
        blocks += [*_best_of_search(tuning), *_scope(tuning, search)]
    return Document(titled("tuning", decision, tuning.simulated), blocks)


def _advice(tuning: Tuning, card: Card | None) -> tuple[str, list[Point]]:
    """The decision, and its grounds."""
    if tuning.outcome == "deploy" and tuning.winner and card:
        return _advice_to_deploy(tuning, tuning.winner, card)
    keep = "Keep what you have" if tuning.baseline or tuning.other_changes else "Leave speculation off"
    if tuning.outcome == "off" and tuning.winner:
        return keep, [Point(0, "The search's winner was rejected on fresh prompts."), _see_card("why")]
    if tuning.outcome == "off":
        return keep, [Point(0, "No setting pays.")]
    if card:
        points = [Point(0, "The search's winner was not confirmed."), _see_card("what would decide it")]
    elif tuning.winner:
        points = [
            Point(0, "The search's winner has not been measured on fresh prompts. Go on with --resume.")
        ]
    else:
        points = [Point(0, "The search ended before it found a setting that pays.")]
    return f"{keep} for now", points


def _see_card(subject: str) -> Point:
    return Point(1, f"{CONFIRM}/card.md says {subject}.")


def _advice_to_deploy(tuning: Tuning, winner: Setting, card: Card) -> tuple[str, list[Point]]:
    decision = "Turn speculation off" if winner["method"] == NO_SPECULATION else f"Deploy {_in_brief(winner)}"
    loads = listed(tuning.holds_at)
    cells = map(Cell.of, tuning.confirmation)
    if any(cell.level in tuning.holds_at and not cell.rate for cell in cells):  # A rate has its unit.
        loads = f"concurrency {loads}"
    points = [Point(0, f"It won the search, and holds on fresh prompts at {loads}.", "It won the search.")]
    if card.pays_up_to or card.verdict != "accept":
        decision += f" up to {load_in_words(card.pays_up_to)}" if card.pays_up_to else " at light loads"
        condition = "with the schedule below" if tuning.command else "on servers that stay there"
        points.append(Point(1, f"It does not hold at heavier loads, so deploy it only {condition}."))
    if tuning.other_changes:
        settings = listed([change.setting for change in tuning.other_changes])
        points.append(Point(1, f"That is with the plan's change of {settings}."))
    return decision, [*points, *gain_and_price(card)]


def _in_brief(setting: Setting) -> str:
    """The line that names the change has the rest."""
    if SCHEDULE in setting:
        return f"{setting['method']} with a draft length for each load"
    length = setting.get(DRAFT_LENGTH)
    return f"{setting['method']} with {counted(length, 'draft token')}" if length else str(setting["method"])


def _best_of_search(tuning: Tuning) -> Iterator[Block]:
    """A gain is left to the search's table: it is not confirmed, and its price is not known."""
    measured = [outlook for outlook in tuning.settings if outlook.status == "measured" and outlook.cells]
    figures = [KeyFigure(f"{len(measured)} of {len(tuning.settings)}", "settings measured")]
    cells = [(cell, outlook.speculation) for outlook in measured for cell in outlook.cells]
    if cells:
        cell, setting = max(cells, key=lambda pair: pair[0].latency_speedup)
        if cell.latency_speedup <= 1:
            note = f"{describe(setting)}, on {Cell.of(cell)}"
            figures.append(KeyFigure(f"{cell.latency_speedup:.2f}x", "as fast at best", note, "price"))
    yield KeyFigures(figures)


def _scope(tuning: Tuning, search: RunHeader) -> Iterator[Block]:
    if cautions := [*stand_in_sentences(tuning.model), *traffic_sentences(search.checks)]:
        yield Paragraph(" ".join(cautions))
    gpus = tuning.hardware.gpus
    machine = f"{len(gpus)} x {gpus[0]}" if gpus else tuning.hardware.cpu or "hardware that was not observed"
    against = f", against {describe(tuning.baseline)}" if tuning.baseline else ""
    yield Paragraph(
        f"Measured with {tuning.model} on {machine}{against}. "
        f"{sampling_sentence(search.traffic.sampling, search.sampling_from)} "
        "This holds for the tested workloads, settings and hardware only.",
        small=True,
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
