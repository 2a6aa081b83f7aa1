"""A document on a terminal of any width. Lines break between words, and a wide table comes in parts."""

import io
import itertools
import re
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TextIO

import click
import rich.table
from rich.box import Box
from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from paircard.report.document import Bullets, Code, Document, Heading, Paragraph, Table, plain

_WIDTH_OF_A_FILE = 200
_NARROWEST = 20
_GAP = 2
# Only a rule of hyphens below the headings, which any encoding can show.
_RULE_BELOW_HEADINGS = Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
_SHELL_WORD = re.compile(r"""(?:[^\s'"]|'[^']*'|"[^"]*")+""")


def _lines(text: str, width: int, indent: str = "") -> list[str]:
    """Only a word that is wider than the whole line is split."""
    wrapper = textwrap.TextWrapper(width, subsequent_indent=indent, break_on_hyphens=False)
    wrapper.break_long_words = max(map(len, text.split()), default=0) > width
    return [part for line in plain(text).split("\n") for part in wrapper.wrap(line) or [""]]


def fitted(text: str, stream: TextIO | None) -> str:
    """A message as the stream should get it. Paths stay whole, and a file gets each line unbroken."""
    if not (stream and stream.isatty()):
        return plain(text)
    width = shutil.get_terminal_size().columns
    wrapper = textwrap.TextWrapper(width, break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, plain(text).split("\n")))


def _command(text: str, width: int) -> str:
    """Wraps it with backslashes, so that it can still be pasted into a shell."""
    lines = [""]
    for word in _SHELL_WORD.findall(text):
        if lines[-1] and len(lines[-1]) + len(word) + 3 > width:
            lines.append(" ")
        lines[-1] += f" {word}" if lines[-1] else word
    return " \\\n".join(lines)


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


def _write_table(columns: list[_Column], width: int) -> None:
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


def to_terminal(document: Document) -> None:
    width = max(_NARROWEST, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _WIDTH_OF_A_FILE

    def write(text: str, strong: bool = False, indent: str = "") -> None:
        click.secho("\n".join(_lines(text, width, indent)), bold=strong or None)

    write(document.title, strong=True)
    for before, block in itertools.pairwise([None, *document.blocks]):
        if isinstance(before, Table) and isinstance(block, Paragraph | Bullets | Code):
            click.echo()
        match block:
            case Heading(text, _):
                write(f"\n{text}", strong=True)
            case Paragraph(text, strong):
                write(text, strong)
            case Bullets(items):
                for item in items:
                    write(f"- {item}", indent="  ")
            case Code(text):
                for line in plain(text).split("\n"):
                    click.echo(_command(line, width) if sys.stdout.isatty() else line)
            case Table():
                for part in _parts(block, width):
                    _write_table(part, width)
