"""The map of a workload that has a list of prompt lengths: its speed-up by length and load."""

import itertools
from collections.abc import Iterator

from paircard.figures import Summary, latency_speedup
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
        rows = [list(row) for _, row in itertools.groupby(cells, lambda cell: cell.prompt_tokens)]
        yield Heading(f"{latency_speedup.heading} of {name}, by prompt length and load")
        yield Table(
            ["Prompt", LENGTHS, *(f"At {Cell.of(cell).level}" for cell in rows[0])],
            [
                [_length(row[0]), lengths(figures_of(summary, row[0])), *(_tile(card, cell) for cell in row)]
                for row in rows
            ],
        )
        if courses := list(_courses(card, rows)):
            yield Bullets(courses)


def _length(cell: CellResult) -> str:
    return f"{cell.prompt_tokens:,}"


def _courses(card: Card, rows: list[list[CellResult]]) -> Iterator[str]:
    """Says how the verdict changes down each column of the map, and along each row."""
    for column in zip(*rows, strict=True):
        if len(column) > 1:
            course = _course(card, {_length(cell): cell for cell in column}, unit=" tokens")
            yield f"At {Cell.of(column[0]).level}: {course}."
    for row in rows:
        for axis, by_rate in (("concurrency", False), ("rate", True)):
            levels = {Cell.of(cell).level: cell for cell in row if bool(cell.rate) == by_rate}
            if len(levels) > 1:
                yield f"With {_length(row[0])} tokens, by {axis}: {_course(card, levels, unit='')}."


def _order(cell: CellResult) -> tuple[int, bool, float]:
    return cell.prompt_tokens or 0, bool(cell.rate), Cell.of(cell).size


def _tile(card: Card, cell: CellResult) -> str:
    speedup = "in doubt" if failed_gates(card, cell) else figure(cell.latency_speedup.value, ".2f")
    return f"{speedup}, {cell.verdict}"


def _course(card: Card, cells: dict[str, CellResult], unit: str) -> str:
    """`cells` are by their place on one axis. A cell that failed a gate says nothing about the gain."""

    def verdict_at(place: str) -> str:
        return "inconclusive" if failed_gates(card, cells[place]) else cells[place].verdict

    clauses = []
    has_won = False
    has_lost_since = False
    for verdict, places in itertools.groupby(cells, verdict_at):
        first, *others = places
        where = f"from {first} to {others[-1]}{unit}" if others else f"at {first}{unit}"
        if verdict == "accept":
            clauses.append(f"the gain {'returns' if has_won and has_lost_since else 'holds'} {where}")
            has_won = True
            has_lost_since = False
        elif verdict == "reject":
            has_ended = has_won and not has_lost_since
            clauses.append(f"it has ended by {first}{unit}" if has_ended else f"there is no gain {where}")
            has_lost_since = True
        else:
            clauses.append(f"it is undecided {where}")
    return "; ".join(clauses)
