"""A card in words and tables: the answer first, then why, then the evidence."""

import json
import shlex
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from paircard.evidence import METHOD, Finding
from paircard.figures import LATENCY, TTFT, Summary, latency_speedup, throughput_ratio, ttft_ratio
from paircard.plan import Cell
from paircard.report.answers import drift_blocks
from paircard.report.capacity import capacity_blocks
from paircard.report.change import switches_speculation_on
from paircard.report.charts.data import Boxes
from paircard.report.charts.load import Doubts, curve_charts, distribution_charts
from paircard.report.charts.pair import acceptance_charts, pair_doubts, speedup_charts, verdict_grids
from paircard.report.command import run_command
from paircard.report.diagnosis import diagnosis_blocks, positions_table
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, figure
from paircard.report.groups import (
    LENGTHS,
    figures_of,
    kinds_table,
    lengths,
    part_blocks,
    tails_note,
    turn_blocks,
)
from paircard.report.length_map import map_blocks
from paircard.report.opening.advice import advice_on
from paircard.report.opening.grounds import capacities_are_sound
from paircard.report.opening.pair import deploy_blocks, figure_blocks, scope_blocks
from paircard.report.opening.scope import machine, simulated_warning, titled
from paircard.report.phrases import counted
from paircard.report.remarks import remarks
from paircard.report.sweep import sweep_blocks
from paircard.report.tables import figures_table, load_tables
from paircard.verdict import Card, CellResult, Divergence, interval_text, is_worth_knowing
from paircard_loadgen import without_secrets
from paircard_servers import Pin, scrub, scrub_arguments

# The label and the format of each field of an arm's resources.
_RESOURCES = {
    "weights_gib": ("Weights on a GPU, GiB", ".2f"),
    "kv_tokens": ("KV capacity, tokens", ","),
    "kv_tokens_in_service": ("KV capacity in service, tokens (estimated where it differs)", ","),
    "kv_full_requests": ("KV capacity, requests of full context", ",.0f"),
    "kv_workload_requests": ("KV capacity, requests as long as this run's longest", ",.0f"),
    "peak_gpu_gib": ("Peak GPU memory, GiB", ".2f"),
    "gpu_utilisation": ("GPU utilisation", ".0%"),
    "joules_per_token": ("Joules per output token", ".3f"),
    "tensor_parallel": ("Tensor parallel size", "d"),
    "draft_tensor_parallel": ("Draft's tensor parallel size", "d"),
}
# A longer list in a setting is shown by its length and its ends.
_MOST_VALUES = 6


def card_document(card: Card, summary: Summary, brief: bool, boxes: Boxes | None = None) -> Document:
    """With `boxes`, it has the grid and the charts. A brief one leaves out the evidence."""
    advice = advice_on(card)
    blocks: list[Block] = [*simulated_warning(card.simulated), Paragraph(advice.grounds)]
    blocks += first_screen(card, summary, with_grid=boxes is not None)
    opening = " ".join(block.text for block in blocks if isinstance(block, Paragraph))
    blocks += [*_why(card, opening), *_evidence(card, summary, brief, boxes)]
    return Document(titled(card.verdict, advice.decision, card.simulated), blocks)


def first_screen(card: Card, summary: Summary, with_grid: bool) -> Iterator[Block]:
    """What follows the advice. Where no grid can be drawn, a narrow table stands for it."""
    yield from figure_blocks(card, summary)
    yield from scope_blocks(card, summary)
    cells = [cell for cell in card.cells if cell.rounds]
    if with_grid and cells:
        yield from verdict_grids(card)
    yield from deploy_blocks(card)
    if cells and not with_grid:
        yield _verdicts(cells, pair_doubts(card))


def _why(card: Card, opening: str) -> Iterator[Block]:
    yield Heading("Why")
    yield Bullets([*_reasons(card.reasons), *remarks(card)])
    if card.method != METHOD:
        yield Paragraph(f"The advice as it was saved: {card.advice}", small=True)
    if notes := [note for note in _worth_knowing(card) if note not in opening]:
        yield Heading("Worth knowing")
        yield Bullets(notes)


def _evidence(card: Card, summary: Summary, brief: bool, boxes: Boxes | None) -> Iterator[Block]:
    """In the order of a doubter's questions: are the answers sound, and how sure, how many and why?"""
    doubts = pair_doubts(card)
    cells = [cell for cell in card.cells if cell.rounds]
    yield from drift_blocks(card.drift, brief)
    if cells and not brief:
        yield Heading("Each cell")
        yield _intervals(cells, summary)
    if cells:
        yield from sweep_blocks(summary)
    if boxes is not None:
        yield from speedup_charts(card, doubts)
    yield from part_blocks(cells, summary)
    yield from map_blocks(card, summary)
    yield from turn_blocks(summary)
    yield from capacity_blocks(summary, with_sentences=capacities_are_sound(card))
    if cells and not brief:
        yield from _resources(card)
    if not brief or card.verdict != "accept" or any(cell.cause for cell in cells):
        yield from diagnosis_blocks(card, cells, brief)
    if boxes is not None:
        yield from acceptance_charts(card, doubts)
        yield from curve_charts(summary, doubts)
        yield from distribution_charts(summary, boxes, doubts)
    if not brief:
        yield from _details(card, cells, summary) if cells else ()
        yield from _gates(card)
        yield from _setup(card, summary)


def _name(cell: CellResult) -> str:
    return str(Cell.of(cell))


def _verdicts(cells: list[CellResult], doubts: Doubts) -> Table:
    times = (f"{measure.heading}, {measure.unit}" for measure in (LATENCY, TTFT))
    rows = [
        [
            _name(cell),
            _verdict(cell, doubts[Cell.of(cell)]),
            interval_text(cell.latency_speedup),
            _change(cell.latency_ms),
            _change(cell.ttft_ms),
        ]
        for cell in cells
    ]
    return Table(["Cell", "Verdict", latency_speedup.heading, *times], rows)


def _intervals(cells: list[CellResult], summary: Summary) -> Table:
    rows = [
        {
            "Cell": _name(cell),
            latency_speedup.heading: interval_text(cell.latency_speedup),
            f"{LATENCY.heading}, {LATENCY.unit}": _change(cell.latency_ms),
            ttft_ratio.heading: interval_text(cell.ttft_ratio),
            f"{TTFT.heading}, {TTFT.unit}": _change(cell.ttft_ms),
            throughput_ratio.heading: interval_text(cell.throughput_ratio),
            "For each GPU": interval_text(per_gpu) if (per_gpu := cell.throughput_per_gpu_ratio) else "",
            "Rounds": str(cell.rounds),
            LENGTHS: lengths(figures_of(summary, cell)),
        }
        for cell in cells
    ]
    return Table.of_filled_columns(rows)


def _verdict(cell: CellResult, failed_gates: Sequence[str]) -> str:
    text: str = cell.verdict
    if failed_gates:
        text += f" ({', '.join(failed_gates)})"
    return text if cell.decisive else f"{text} (not decisive)"


def _change(by_arm: dict[str, float]) -> str:
    return " to ".join(f"{ms:,.0f}" for ms in by_arm.values()) or "unknown"


def _all_findings(card: Card) -> list[Finding]:
    return [*card.findings, *(finding for cell in card.cells for finding in cell.findings)]


def _worth_knowing(card: Card) -> list[str]:
    """What decides nothing, and should still be seen before deploying."""
    items = [f"Only the candidate warned: {text}" for text in card.warnings.get("candidate", [])]
    for finding, places in _grouped(filter(is_worth_knowing, _all_findings(card))):
        is_of_some_cells = 0 < len(places) < len(card.cells)
        items.append(f"{', '.join(places)}: {finding.message}" if is_of_some_cells else finding.message)
    return items


def _grouped(findings: Iterable[Finding]) -> list[tuple[Finding, list[str]]]:
    """Findings that say the same, with the cells that they say it of."""
    groups: dict[tuple[object, ...], tuple[Finding, list[str]]] = {}
    for finding in findings:
        content = (finding.status, finding.code, finding.message, finding.remedy)
        _, places = groups.setdefault(content, (finding, []))
        if finding.workload:
            places.append(str(Cell.of(finding)))
    return list(groups.values())


def _reasons(reasons: list[Finding]) -> list[str]:
    """One item for each cell, and each remedy once."""
    sentences_by_subject: dict[str, list[str]] = {}
    remedies_given = set()
    for finding, places in _grouped(reasons):
        sentences = sentences_by_subject.setdefault(
            ", ".join(places) or (finding.code if finding.blocks else ""), []
        )
        sentences.append(finding.message)
        if finding.remedy and finding.remedy not in remedies_given:
            sentences.append(finding.remedy)
            remedies_given.add(finding.remedy)
    texts = {subject: " ".join(sentences) for subject, sentences in sentences_by_subject.items()}
    return [f"{subject}: {text}" if subject else text for subject, text in texts.items()]


def _resources(card: Card) -> Iterator[Block]:
    yield Heading("Cost of the draft" if switches_speculation_on(card) else "Memory and energy")
    rows = list(_resource_rows(card))
    if not rows:
        yield Paragraph("Memory, KV capacity and energy were not observed.")
        return
    yield Table(["", *card.resources], rows)
    baseline = card.resources["baseline"]
    candidate = card.resources["candidate"]
    sentences = [f"Placement: {card.placement}."]
    before = baseline.kv_tokens_in_service
    after = candidate.kv_tokens_in_service
    if before and after and after < before:
        loss = (
            f"The candidate has {before - after:,} tokens ({(before - after) / before:.0%}) less KV capacity"
        )
        requests = (baseline.kv_full_requests or 0) - (candidate.kv_full_requests or 0)
        if round(requests) > 0:
            loss += f", which is {counted(round(requests), 'request')} of full context"
        sentences.append(f"{loss}.")
    if baseline.joules_per_token:
        sentences.append("Energy is the whole GPU's during the timed loads, idle power included.")
    yield Paragraph(" ".join(sentences))


def _resource_rows(card: Card) -> Iterator[list[str]]:
    """A row for each figure that some arm has. An arm with no draft has "none" for a draft's figure."""
    arms = card.resources.values()
    for field, (label, pattern) in _RESOURCES.items():
        values = [getattr(arm, field) for arm in arms]
        if any(values):
            is_of_draft = field.startswith("draft")
            yield [
                label,
                *("none" if is_of_draft and value is None else figure(value, pattern) for value in values),
            ]
    if any(arm.gpus for arm in arms):
        yield ["GPU numbers", *(", ".join(arm.gpus or ["unknown"]) for arm in arms)]


def _agreement(answers: Divergence) -> str:
    text = f"{answers.identical} of {answers.compared} identical"
    if answers.median_first_difference_chars is not None:
        text += f"; the others part at character {answers.median_first_difference_chars:.0f} (median)"
    if answers.largest_gap_nats is not None:
        text += f", by at most {answers.largest_gap_nats:.2f} nats"
    return text


def _details(card: Card, cells: list[CellResult], summary: Summary) -> Iterator[Block]:
    yield Heading("Speed by kind of task, and acceptance by position", folded=True)
    yield Paragraph("Above concurrency 1 the kinds share their batches, so their speeds are not independent.")
    if unmixed := [cell for cell in cells if not cell.mixed]:
        yield kinds_table(unmixed, summary)
    yield from positions_table(card, cells)
    yield Heading("Each arm's figures, in ms", folded=True)
    yield figures_table(summary.cells, with_arm=True)
    yield from load_tables(summary, with_arm=True)
    yield from tails_note(summary)
    if card.answers:
        yield Heading("Same answers", folded=True)
        rows = [
            [
                f"{check.workload} at {check.concurrency}, untimed",
                *map(_agreement, (check.candidate, check.control)),
            ]
            for check in card.answers
        ]
        rows += [[f"{_name(cell)}, timed", _agreement(cell.answers), ""] for cell in cells]
        yield Table(["Load", "Candidate against baseline", "Baseline against itself"], rows)
    if card.differences or card.warnings.get("baseline"):
        yield Heading("Other differences between the arms", folded=True)
        rows = [
            [difference.label, _setting(difference.baseline), _setting(difference.candidate)]
            for difference in card.differences
        ]
        yield Table(["Setting", "Baseline", "Candidate"], rows)
        if warnings := [f"Only the baseline warned: {text}" for text in card.warnings.get("baseline", [])]:
            yield Bullets(warnings)


def _setting(value: object) -> str:
    if isinstance(value, list) and len(value) > _MOST_VALUES:
        return f"{len(value)} values, {value[0]} to {value[-1]}"
    return value if isinstance(value, str) else json.dumps(value)


def _gates(card: Card) -> Iterator[Block]:
    order = ["reject", "inconclusive", "note", "pass"]
    findings = sorted(_all_findings(card), key=lambda finding: order.index(finding.status))
    rows = [
        [
            finding.status,
            finding.code,
            "all" if len(places) in (0, len(card.cells)) else ", ".join(places),
            f"{finding.message} {finding.remedy or ''}",
        ]
        for finding, places in _grouped(findings)
    ]
    yield Heading("Checks, gates and criteria", folded=True)
    yield Table(["Result", "Code", "Cells", "Evidence"], rows, keys=2)


def _pin(pin: Pin) -> str:
    if pin.revision:
        return f"{pin.model} at {pin.revision}"
    return f"{pin.model} ({'a folder' if pin.files else 'as declared'})"


def _setup(card: Card, summary: Summary) -> Iterator[Block]:
    hardware = card.hardware
    host = f", driver {hardware.driver}, host {hardware.cpu}" if hardware.driver else ""
    criteria = {
        key: value for key, value in msgspec.structs.asdict(card.criteria).items() if value is not None
    }
    levels = sorted({f"{cell.confidence:.1%}" for cell in card.cells})
    items = [f"Target: {_pin(card.target)}"]
    if card.draft:
        items.append(f"Draft: {_pin(card.draft)}")
    items += [
        scrub(f"Changed, {change.setting}: from {_setting(change.baseline)} to {_setting(change.candidate)}")
        for change in card.changes
        if not switches_speculation_on(card)
    ]
    items += [
        f"Speculation: {json.dumps(without_secrets(card.speculation))}",
        f"Engine arguments: {shlex.join(scrub_arguments(card.engine_args)) or 'none'}",
        f"Sampling: {json.dumps(msgspec.to_builtins(card.sampling))}",
        f"Criteria: {json.dumps(criteria)}",
        f"Hardware: {machine(summary)}{host}",
        f"Measured: {card.created}, placement {card.placement or 'none'}, method {card.method}",
        f"Plan SHA-256: {card.plan_sha256}",
    ]
    if levels:
        allowance = "For attached servers the claim is about those two running servers."
        if card.placement != "attached":
            allowance = f"They allow {card.criteria.launch_allowance:.1%} for variation between launches."
        items.append(f"Intervals are one-sided bounds at {' or '.join(levels)}. {allowance}")
    yield Heading("Set-up", folded=True)
    yield Bullets(items)
    newest = " A plan that names no revision takes the newest one." if card.target.revision else ""
    yield Paragraph(
        f"These verify the result in its folder DIR, and repeat it. "
        f"Files that the plan names must be in place.{newest}"
    )
    yield Code(f"paircard verify DIR\n{run_command(summary)}")
