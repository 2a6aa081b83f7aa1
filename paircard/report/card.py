"""A card in words and tables: the answer first, then why, then the evidence."""

import json
import shlex
from collections.abc import Iterable, Iterator

import msgspec

from paircard.evidence import METHOD, Finding
from paircard.figures import LATENCY, TTFT, Summary, latency_speedup, throughput_ratio, ttft_ratio
from paircard.plan import NO_SPECULATION, Cell
from paircard.report.advice import load_in_words
from paircard.report.bench import SIMULATED, capacity_blocks, machine
from paircard.report.charts.data import Boxes
from paircard.report.charts.load import Doubts, load_charts
from paircard.report.charts.pair import acceptance_charts, pair_doubts, speedup_charts, verdict_grids
from paircard.report.command import run_command
from paircard.report.document import Block, Bullets, Code, Document, Heading, Paragraph, Table, figure
from paircard.report.groups import (
    LENGTHS,
    figures_of,
    kinds_table,
    lengths,
    p99_note,
    part_blocks,
    turn_blocks,
)
from paircard.report.length_map import map_blocks
from paircard.report.tables import figures_table, load_tables
from paircard.report.wording import PHRASES, interval_text
from paircard.verdict import Card, CellResult, Divergence
from paircard_loadgen import without_secrets
from paircard_servers import Pin, scrub_arguments

TO_DEPLOY = "Add this to your own serving command, in place of any speculation that it has:"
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
_IN_SIGHT = (
    "acceptance_decays", "acceptance_untrusted", "acceptance_zero", "answers_not_tested", "context_reduced",
    "few_requests", "misses_counted", "overloaded_rounds", "remembered", "replies_unusable", "round_replayed",
    "fields_omitted", "reply_flaws", "silent_replies", "speculation_off", "stalls", "cache_hits_lost",
    "text_supplied", "markers_shown", "not_recorded",
)  # fmt: skip


def card_document(card: Card, summary: Summary, brief: bool, boxes: Boxes | None = None) -> Document:
    """With `boxes`, it has the grid and the charts."""
    doubts = pair_doubts(card)
    cells = [cell for cell in card.cells if cell.rounds]
    blocks: list[Block] = [Paragraph(SIMULATED, strong=True)] if card.simulated else []
    blocks.append(Paragraph(card.advice, strong=True))
    blocks += [Paragraph(TO_DEPLOY), Code(card.deploy_command)] if card.deploy_command else []
    if card.method != METHOD:
        blocks.append(
            Paragraph(
                f"This card is shown as method {card.method} judged it. `paircard rejudge` judges it "
                f"by today's method {METHOD}."
            )
        )
    blocks += [Paragraph(card.headline)] if cells else []
    blocks.append(Paragraph(_subject(card, summary)))
    if boxes is not None:
        blocks += [*verdict_grids(card), *speedup_charts(card, doubts)]
    blocks += [_verdicts(cells, summary, doubts)] if cells else []
    blocks += [*part_blocks(cells, summary), *map_blocks(card, summary), *turn_blocks(summary)]
    blocks += [Heading("Why"), Bullets(_reasons(card.reasons))]
    blocks += [Heading("Worth knowing"), Bullets(notes)] if (notes := _worth_knowing(card)) else []
    if cells and card.speculation["method"] != NO_SPECULATION:
        blocks += [Heading("Diagnosis"), _diagnosis(cells)]
    blocks += _context(card, cells) if cells and not brief else []
    blocks += capacity_blocks(summary)
    if boxes is not None:
        blocks += [*load_charts(summary, boxes, doubts), *acceptance_charts(card, doubts)]
    if not brief:
        blocks += [*_resources(card), *_details(card, cells, summary)] if cells else []
        blocks += [*_gates(card), *_setup(card, summary)]
    title = f"{'SIMULATED pair' if card.simulated else 'Pair'} card: {card.verdict}"
    if card.pays_up_to:
        title += f" as planned; it pays up to {load_in_words(card.pays_up_to)}"
    return Document(title, blocks)


def _name(cell: CellResult) -> str:
    return str(Cell.of(cell))


def _subject(card: Card, summary: Summary) -> str:
    method, tokens = card.speculation["method"], card.speculation.get("num_speculative_tokens")
    how = "against itself" if method == NO_SPECULATION else f"with {method}"
    how += f" ({card.draft.model})" if card.draft else ""
    how += f", {tokens} draft tokens" if tokens else ""
    return (
        f"{card.target.model} {how}, on {machine(summary)}, engine {card.engine_version or 'unknown'}. "
        "This holds for the tested workloads, settings and hardware only."
    )


def _verdicts(cells: list[CellResult], summary: Summary, doubts: Doubts) -> Table:
    columns = [
        "Cell",
        "Verdict",
        latency_speedup.heading,
        f"{LATENCY.heading}, {LATENCY.unit}",
        ttft_ratio.heading,
        f"{TTFT.heading}, {TTFT.unit}",
        throughput_ratio.heading,
        "Rounds",
        LENGTHS,
    ]
    rows = [
        [
            _name(cell),
            cell.verdict
            + (f" ({', '.join(gates)})" if (gates := doubts[Cell.of(cell)]) else "")
            + ("" if cell.decisive else " (not decisive)"),
            interval_text(cell.latency_speedup),
            _change(cell.latency_ms),
            interval_text(cell.ttft_ratio),
            _change(cell.ttft_ms),
            interval_text(cell.throughput_ratio),
            str(cell.rounds),
            lengths(figures_of(summary, cell)),
        ]
        for cell in cells
    ]
    return Table(columns, rows)


def _change(by_arm: dict[str, float]) -> str:
    return " to ".join(f"{ms:,.0f}" for ms in by_arm.values()) or "unknown"


def _diagnosis(cells: list[CellResult]) -> Table:
    """A column that is empty for every cell is left out."""

    def row(cell: CellResult) -> dict[str, str]:
        step, split = cell.step, cell.mode_split
        matched = split and split.mode_matched
        return {
            "Cell": _name(cell),
            "Accepted": figure(cell.acceptance_rate, ".0%"),
            "To break even": "out of reach"
            if step and step.break_even_acceptance is None
            else figure(step.break_even_acceptance if step else None, ".0%"),
            "Tokens a step": figure(cell.tokens_per_step, ".2f"),
            "Cost of a step": figure(step.cost if step else None, ".2f"),
            "Of which drafting": f"{step.drafting:.2f}" if step and step.drafting is not None else "",
            "Change of mode": interval_text(split.engine_mode)
            if split and matched
            else "not matched"
            if split
            else "",
            "Speculation in that mode": interval_text(split.speculation) if split and matched else "",
            "Why it misses": PHRASES.text("cause", msgspec.structs.asdict(cell) | {"case": cell.cause})
            if cell.cause
            else "",
        }

    rows = list(map(row, cells))
    columns = [column for column in rows[0] if any(own[column] for own in rows)]
    return Table(columns, [[own[column] for column in columns] for own in rows])


def _worth_knowing(card: Card) -> list[str]:
    """What decides nothing, and should still be seen before deploying."""
    findings = (*card.findings, *(finding for cell in card.cells for finding in cell.findings))
    notes = [
        f"{', '.join(places)}: {finding.message}" if 0 < len(places) < len(card.cells) else finding.message
        for finding, places in _grouped(f for f in findings if f.status == "note" and f.code in _IN_SIGHT)
    ]
    return [*(f"Only the candidate warned: {text}" for text in card.warnings.get("candidate", [])), *notes]


def _grouped(findings: Iterable[Finding]) -> Iterator[tuple[Finding, list[str]]]:
    """Findings that say the same, with the cells that they say it of."""
    groups: dict[tuple[object, ...], tuple[Finding, list[str]]] = {}
    for finding in findings:
        _, places = groups.setdefault(
            (finding.status, finding.code, finding.message, finding.remedy), (finding, [])
        )
        places += [str(Cell.of(finding))] if finding.workload else []
    return iter(groups.values())


def _reasons(reasons: list[Finding]) -> list[str]:
    """One item for each cell, and each remedy once."""
    said: dict[str, list[str]] = {}
    remedies: set[str | None] = {None}
    for finding, places in _grouped(reasons):
        sentences = said.setdefault(", ".join(places) or finding.code, [])
        sentences += [finding.message, *([] if finding.remedy in remedies else [str(finding.remedy)])]
        remedies.add(finding.remedy)
    return [f"{where}: {' '.join(sentences)}" for where, sentences in said.items()]


def _context(card: Card, cells: list[CellResult]) -> Iterator[Block]:
    if card.speculation["method"] == NO_SPECULATION:
        return
    if card.gain:
        yield Paragraph(" ".join(f"{workload}: {text}" for workload, text in card.gain.items()))
    if missable := [
        f"{cell.missable_stall_share:.1%} on {_name(cell)}" for cell in cells if cell.missable_stall_share
    ]:
        yield Paragraph(f"A stall may have been missed if it hits fewer requests than {', '.join(missable)}.")
    if not any(cell.step and cell.step.drafting is not None for cell in cells):
        yield Paragraph("Drafting and verification are not separated in a step's cost.")
    if any(d.setting in ("model runner", "scheduler.async_scheduling") for d in card.differences):
        advice = (
            "" if any(cell.mode_split for cell in cells) else " Set diagnosis.control to tell them apart."
        )
        yield Paragraph(
            f"Speculation also changed the engine's mode, and a step's cost includes that.{advice}"
        )
    elif any(cell.mode_split for cell in cells):
        yield Paragraph("The engine's mode did not change, so the control was a copy of the baseline.")


def _resources(card: Card) -> Iterator[Block]:
    arms = card.resources
    rows = [
        [label, *("none" if key.startswith("draft") and v is None else figure(v, pattern) for v in values)]
        for key, (label, pattern) in _RESOURCES.items()
        if any(values := [getattr(arm, key) for arm in arms.values()])
    ]
    if any(arm.gpus for arm in arms.values()):
        rows.append(["GPU numbers", *(", ".join(arm.gpus or ["unknown"]) for arm in arms.values())])
    yield Heading("Cost of the draft")
    if not rows:
        yield Paragraph("Memory, KV capacity and energy were not observed.")
        return
    yield Table(["", *arms], rows)
    baseline, candidate = arms["baseline"], arms["candidate"]
    notes = [f"Placement: {card.placement}."]
    before, after = baseline.kv_tokens_in_service, candidate.kv_tokens_in_service
    if before and after and (lost := before - after) > 0:
        notes.append(f"The candidate has {lost:,} tokens ({lost / before:.0%}) less KV capacity")
        full = (baseline.kv_full_requests or 0) - (candidate.kv_full_requests or 0)
        notes[-1] += f", which is {full:,.0f} requests of full context." if full > 0 else "."
    if baseline.joules_per_token:
        notes.append("Energy is the whole GPU's during the timed loads, idle power included.")
    yield Paragraph(" ".join(notes))


def _agreement(seen: Divergence) -> str:
    text = f"{seen.identical} of {seen.compared} identical"
    if seen.median_first_difference_chars is not None:
        text += f"; the others part at character {seen.median_first_difference_chars:.0f} (median)"
    return text + ("" if seen.largest_gap_nats is None else f", by at most {seen.largest_gap_nats:.2f} nats")


def _details(card: Card, cells: list[CellResult], summary: Summary) -> Iterator[Block]:
    yield Heading("Speed by kind of task, and acceptance by position", folded=True)
    yield Paragraph("Above concurrency 1 the kinds share their batches, so their speeds are not independent.")
    yield from [kinds_table(others, summary)] if (others := [c for c in cells if not c.mixed]) else []
    yield Table(
        ["Cell", "Drafts accepted up to each position", "Steps with a draft", "Tokens per step"],
        [
            [
                _name(cell),
                ", ".join(f"{share:.0%}" for share in cell.acceptance_by_position or []) or "unknown",
                figure(cell.drafting_step_share, ".0%"),
                figure(cell.tokens_per_step, ".2f"),
            ]
            for cell in cells
        ],
    )
    yield Heading("Each arm's figures, in ms", folded=True)
    yield figures_table(summary.cells, with_arm=True)
    yield from load_tables(summary, with_arm=True)
    yield from p99_note(summary)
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
        rows = [[d.setting, _setting(d.baseline), _setting(d.candidate)] for d in card.differences]
        yield Table(["Setting", "Baseline", "Candidate"], rows)
        if warnings := [f"Only the baseline warned: {text}" for text in card.warnings.get("baseline", [])]:
            yield Bullets(warnings)


def _setting(value: object) -> str:
    if isinstance(value, list) and len(value) > 6:
        return f"{len(value)} values, {value[0]} to {value[-1]}"
    return value if isinstance(value, str) else json.dumps(value)


def _gates(card: Card) -> Iterator[Block]:
    findings = [*card.findings, *(finding for cell in card.cells for finding in cell.findings)]
    order = ["reject", "inconclusive", "note", "pass"]
    rows = [
        [
            finding.status,
            finding.code,
            "all" if len(places) in (0, len(card.cells)) else ", ".join(places),
            f"{finding.message} {finding.remedy or ''}",
        ]
        for finding, places in _grouped(sorted(findings, key=lambda finding: order.index(finding.status)))
    ]
    yield Heading("Checks, gates and criteria", folded=True)
    yield Table(["Result", "Code", "Cells", "Evidence"], rows, keys=2)


def _pin(pin: Pin) -> str:
    return (
        f"{pin.model} at {pin.revision}"
        if pin.revision
        else f"{pin.model} ({'a folder' if pin.files else 'as declared'})"
    )


def _setup(card: Card, summary: Summary) -> Iterator[Block]:
    hardware = card.hardware
    host = f", driver {hardware.driver}, host {hardware.cpu}" if hardware.driver else ""
    criteria = {key: v for key, v in msgspec.structs.asdict(card.criteria).items() if v is not None}
    levels = sorted({f"{cell.confidence:.1%}" for cell in card.cells})
    items = [f"Target: {_pin(card.target)}", *([f"Draft: {_pin(card.draft)}"] if card.draft else [])]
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
