"""A card's facts in words: its findings, each cell's diagnosis, and where speculation pays."""

import itertools
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from paircard.evidence import Finding
from paircard.plan import Cell
from paircard.report.advice import is_clearly_faster
from paircard.report.phrasebook import Phrasebook
from paircard.verdict import Card, CellResult, is_about_speed, is_ending
from paircard.verdict import interval_text as interval_text
from paircard_servers import EngineFacts

PHRASES = Phrasebook(Path(__file__).with_name("sentences"))


def in_words(finding: Finding, engine: EngineFacts | None = None) -> Finding:
    """The engine may have a remedy in its own terms."""
    worded = finding if finding.message else PHRASES.worded(finding)
    return worded.with_remedy_from(engine.remedies) if engine else worded


def worded_card(card: Card, engine: EngineFacts) -> Card:
    def word(finding: Finding) -> Finding:
        return finding if finding.message else in_words(finding, engine)

    cells = [
        replace(cell, findings=list(map(word, cell.findings)), diagnosis=_diagnosis(cell))
        for cell in card.cells
    ]
    card = replace(
        card, cells=cells, findings=list(map(word, card.findings)), reasons=list(map(word, card.reasons))
    )
    if not cells or any(reason.blocks and is_ending(reason) for reason in card.reasons):
        return replace(
            card, headline=PHRASES.text("headline", {"case": "unfinished" if cells else "refused"})
        )
    grouped = itertools.groupby(cells, lambda cell: cell.workload + (" by rate" if cell.rate else ""))
    sweeps = {name: sorted(members, key=lambda cell: Cell.of(cell).size) for name, members in grouped}
    phrases = {
        name: [PHRASES.text("headline", _phrase(card, cell)) for cell in own] for name, own in sweeps.items()
    }
    return replace(
        card,
        headline="; ".join(f"{name}: {', '.join(own)}" for name, own in phrases.items()) + ".",
        gain={name: PHRASES.text("gain", _gain(card, own)) for name, own in sweeps.items()},
    )


def _diagnosis(cell: CellResult) -> str:
    if cell.step is None or cell.latency_speedup.value is None:
        return PHRASES.text("diagnosis", {"case": "nothing"})
    facts, split = msgspec.structs.asdict(cell), cell.mode_split
    entries = [
        ("diagnosis", "step"),
        ("diagnosis", "no_break_even" if cell.step.break_even_acceptance is None else "break_even"),
    ]
    entries += [("cause", cell.cause)] if cell.cause else []
    entries += [] if cell.step.drafting is None else [("diagnosis", "drafting")]
    if split:
        facts |= msgspec.structs.asdict(split)
        entries.append(("diagnosis", "mode" if split.mode_matched else "other_mode"))
    return " ".join(PHRASES.text(code, facts | {"case": case}) for code, case in entries)


def _failed_gate(card: Card, cell: CellResult) -> str | None:
    """A gate that keeps the cell's speed from meaning anything."""
    findings = (*card.findings, *cell.findings)
    return next((f.code for f in findings if f.status == cell.verdict and not is_about_speed(f)), None)


def _phrase(card: Card, cell: CellResult) -> dict[str, Any]:
    speedup, at = cell.latency_speedup, {"level": Cell.of(cell).level}
    if gate := _failed_gate(card, cell):
        return at | {"case": cell.verdict, "gate": gate}
    if any(finding.code == "overloaded" for finding in cell.findings):
        return at | {"case": f"overloaded_{cell.verdict}"}
    if cell.verdict == "inconclusive" or not (speedup.value and speedup.low and speedup.high):
        return at | {
            "case": "clear" if is_clearly_faster(card, cell) else "undecided",
            "speedup": speedup.value,
        }
    if speedup.high < 1:
        return at | {"case": "slower", "slowdown": 1 / speedup.value}
    failed = [finding.code for finding in cell.findings if finding.status == "reject"]
    if "latency" in failed:
        return at | {"case": "no_gain"}
    gain = at | {"case": "faster" if speedup.low > 1 else "no_change", "speedup": speedup.value}
    names = [PHRASES.text("criteria", {"case": code}) for code in failed]
    return {"case": "fails", "phrase": gain, "criteria": names} if failed else gain


def _gain(card: Card, cells: list[CellResult]) -> dict[str, Any]:
    winners = [Cell.of(cell) for cell in cells if cell.verdict == "accept"]
    losers = [Cell.of(cell) for cell in cells if cell.verdict == "reject" and not _failed_gate(card, cell)]
    if not winners:
        clear = [Cell.of(cell).level for cell in cells if is_clearly_faster(card, cell)]
        return {
            "case": "none" if len(losers) == len(cells) else "clear" if clear else "not_shown",
            "levels": clear,
            "axis": "rate" if cells[0].rate else "concurrency",
        }
    loser = next((cell.level for cell in losers if cell.size > winners[-1].size), None)
    levels = [cell.level for cell in winners]
    return {"case": "ends" if loser else "goes_on", "levels": levels, "last": levels[-1], "loser": loser}
