"""A document on a terminal of any width. Lines break between words, and a wide table comes in parts."""

import itertools
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator
from typing import TextIO

import click

from paircard.report.document import Bullets, Code, Document, Heading, Paragraph, Table, plain

_WIDTH_OF_A_FILE = 200
_GAP = 2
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
    """With backslashes, so that it can still be pasted into a shell."""
    lines = [""]
    for word in _SHELL_WORD.findall(text):
        if lines[-1] and len(lines[-1]) + len(word) + 3 > width:
            lines.append(" ")
        lines[-1] += f" {word}" if lines[-1] else word
    return " \\\n".join(lines)


def _parts(table: Table, width: int) -> Iterator[dict[int, int]]:
    """The columns of each part, with their widths."""
    least = table.longest_words()
    whole = [max(map(len, column)) for column in zip(table.columns, *table.rows, strict=True)]
    cells = [max((len(row[at]) for row in table.rows), default=0) for at in range(len(least))]
    # A short cell stays on one line, and a heading takes about three.
    wanted = [
        max(word, min(cell, width * 3 // 8), min(len(head) // 3 + 2, len(head)))
        for word, cell, head in zip(least, cells, table.columns, strict=True)
    ]
    keys, others = list(range(table.keys)), list(range(table.keys, len(least)))

    def taken(columns: list[int], widths: list[int]) -> int:
        return sum(widths[at] + _GAP for at in columns) - _GAP

    while True:
        fitting = (n for n in range(len(others), 1, -1) if taken(keys + others[:n], wanted) <= width)
        count = next(fitting, 1)
        columns, others, widths = keys + others[:count], others[count:], list(wanted)
        while taken(columns, widths) > width:
            widths[max(columns, key=lambda at: (widths[at] > least[at], widths[at]))] -= 1
        for goal in (cells, whole):
            while taken(columns, widths) < width and (tight := [a for a in columns if widths[a] < goal[a]]):
                widths[min(tight, key=lambda at: goal[at] - widths[at])] += 1
        yield {at: widths[at] for at in columns}
        if not others:
            return


def _row(row: list[str], widths: dict[int, int]) -> str:
    cells = (_lines(row[at], width) for at, width in widths.items())
    return "\n".join(
        (" " * _GAP).join(map(str.ljust, line, widths.values())).rstrip()
        for line in itertools.zip_longest(*cells, fillvalue="")
    )


def to_terminal(document: Document) -> None:
    width = max(20, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _WIDTH_OF_A_FILE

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
            case Table(columns, rows, _):
                for widths in _parts(block, width):
                    click.secho(f"\n{_row(columns, widths)}", bold=True)
                    click.echo("-" * (sum(widths.values()) + _GAP * (len(widths) - 1)))
                    for row in rows:
                        click.echo(_row(row, widths))
