"""A table on a terminal of any width. A wide one comes in parts."""

import io
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click
import rich.table
from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from paircard.report.document import Table, plain

_GAP = 2
# Only a rule of hyphens below the headings, which any encoding can show.
_RULE_BELOW_HEADINGS = Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)


class _Column(NamedTuple):
    heading: str
    cells: list[str]
    # The width at which nothing in it is wrapped.
    full_width: int
    # The least width at which it reads well.
    needed_width: int
    # Whether its cells are wrapped at that width.
    is_prose: bool


def _columns(table: Table, width: int) -> Iterator[_Column]:
    """No word is split, a short cell stays on one line, and a heading takes about three."""
    longest_unwrapped = min(width * 3 // 8, width // (table.keys + 1) - _GAP)
    for texts in table.by_column():
        heading, *cells = map(plain, texts)
        longest_word = max((cell_len(word) for text in (heading, *cells) for word in text.split()), default=1)
        longest_cell = max(map(cell_len, cells), default=0)
        needed = max(
            longest_word, min(longest_cell, longest_unwrapped), min(len(heading) // 3 + 2, len(heading))
        )
        full = max(longest_cell, cell_len(heading))
        yield _Column(heading, cells, full, needed, is_prose=needed < longest_cell)


def _fit(widths: Iterable[int], width: int) -> bool:
    return sum(column + _GAP for column in widths) - 1 <= width


def _parts(table: Table, width: int) -> Iterator[list[_Column]]:
    """Each part has the columns that tell the rows apart, and as many others as fit."""
    columns = list(_columns(table, width))
    keys = columns[: table.keys]
    part = list(keys)
    for column in columns[table.keys :]:
        if len(part) > len(keys) and not _fit((member.needed_width for member in (*part, column)), width):
            yield part
            part = list(keys)
        part.append(column)
    yield part


def _write_part(columns: list[_Column], width: int) -> None:
    table = rich.table.Table(box=_RULE_BELOW_HEADINGS, show_edge=False, padding=(0, 1, 0, 0))
    # rich narrows the widest columns first, and would split their words while others still have room.
    is_tight = not _fit((column.full_width for column in columns), width)
    is_possible = _fit((column.needed_width for column in columns), width)
    widest_prose = max((column.needed_width for column in columns if column.is_prose), default=None)
    for column in columns:
        takes_the_rest = column.is_prose and column.needed_width == widest_prose
        is_fixed = is_tight and is_possible and not takes_the_rest
        # rich takes no markup or emoji codes from a Text.
        table.add_column(
            Text(column.heading), width=column.needed_width if is_fixed else None, overflow="fold"
        )
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*map(Text, row))
    console = Console(file=io.StringIO())
    click.echo()
    for line in console.render_lines(table, console.options.update_width(width), pad=False):
        is_heading = any(segment.style and segment.style.bold for segment in line)
        click.secho("".join(segment.text for segment in line).rstrip(), bold=is_heading or None)


def write_table(table: Table, width: int) -> None:
    for part in _parts(table, width):
        _write_part(part, width)
