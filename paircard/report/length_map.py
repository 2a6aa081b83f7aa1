"""The map of a workload that has a list of prompt lengths: its speed-up by length and load."""

import itertools
from collections.abc import Iterator

from paircard.figures import Summary
from paircard.plan import Cell
from paircard.report.charts.data import failed_gates
from paircard.report.document import Block, Bullets, Heading, Table, figure
from paircard.report.groups import LENGTHS, figures_of, lengths
from paircard.verdict import Card, CellResult


def map_blocks(card: Card, summary: Summary) -> Iterator[Block]:
    maps: dict[str, list[CellResult]] = {}
    for cell in sorted((cell for cell in card.cells if cell.prompt_tokens), key=_order):
        maps.setdefault(cell.workload.rpartition("-")[0], []).append(cell)
    for name, cells in maps.items():
        if not any(cell.rounds for cell in cells):
            continue
        rows = {tokens: list(own) for tokens, own in itertools.groupby(cells, lambda c: c.prompt_tokens)}
        columns = {Cell.of(own[0]).level: own for own in zip(*rows.values(), strict=True)}
        yield Heading(f"Latency speed-up of {name}, by prompt length and load")
        yield Table(
            ["Prompt", LENGTHS, *(f"At {level}" for level in columns)],
            [
                [f"{tokens:,}", lengths(figures_of(summary, own[0])), *(_tile(card, cell) for cell in own)]
                for tokens, own in rows.items()
            ],
        )
        along_length = (
            f"At {level}: {_course(card, {f'{cell.prompt_tokens:,}': cell for cell in own}, ' tokens')}."
            for level, own in columns.items()
            if own[1:]
        )
        along_load = (
            f"With {tokens:,} tokens, by {axis}: {_course(card, levels, '')}."
            for tokens, own in rows.items()
            for axis, paced in (("concurrency", False), ("rate", True))
            if len(levels := {Cell.of(cell).level: cell for cell in own if bool(cell.rate) == paced}) > 1
        )
        yield from [Bullets(said)] if (said := [*along_length, *along_load]) else []


def _order(cell: CellResult) -> tuple[int, bool, float]:
    return cell.prompt_tokens or 0, bool(cell.rate), Cell.of(cell).size


def _tile(card: Card, cell: CellResult) -> str:
    speedup = "in doubt" if failed_gates(card, cell) else figure(cell.latency_speedup.value, ".2f")
    return f"{speedup}, {cell.verdict}"


def _course(card: Card, cells: dict[str, CellResult], unit: str) -> str:
    """A cell that failed a gate says nothing about the gain."""

    def verdict(place: str) -> str:
        return "inconclusive" if failed_gates(card, cells[place]) else cells[place].verdict

    clauses, won, lost_since = [], False, False
    for found, group in itertools.groupby(cells, verdict):
        first, *others = group
        where = (f"from {first} to {others[-1]}" if others else f"at {first}") + unit
        if found == "accept":
            clauses.append(f"the gain {'returns' if won and lost_since else 'holds'} {where}")
            won, lost_since = True, False
        elif found == "reject":
            clauses.append(
                f"it has ended by {first}{unit}" if won and not lost_since else f"there is no gain {where}"
            )
            lost_since = True
        else:
            clauses.append(f"it is undecided {where}")
    return "; ".join(clauses)
