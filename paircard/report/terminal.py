"""A document on a terminal of any width. Lines break between words."""

import importlib
import itertools
import re
import shutil
import sys
import textwrap
from typing import TextIO

import click

from paircard.report.document import (
    Bullets,
    Code,
    Document,
    Heading,
    KeyFigure,
    KeyFigures,
    Paragraph,
    Table,
    page_template,
    plain,
)

_WIDTH_OF_A_FILE = 200
_NARROWEST = 20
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


def _write_key_figures(figures: list[KeyFigure], width: int) -> None:
    """Each value in bold, with its words beside it. They go below it where the values take much room."""
    column = max((len(key.value) for key in figures), default=0) + 4
    click.echo()
    for key in figures:
        value = plain(key.value).replace("\n", " ")
        if column <= width // 3:
            first, *others = _lines(key.words, width - column)
            click.echo(f"  {click.style(value, bold=True)}{' ' * (column - 2 - len(value))}{first}")
            indent = column
        else:
            click.secho("\n".join(_lines(value, width)), bold=True)
            others = _lines(key.words, width - 2)
            indent = 2
        for line in others:
            click.echo(" " * indent + line)


def to_terminal(document: Document) -> None:
    from paircard.report.terminal_tables import write_table  # It loads rich.

    width = max(_NARROWEST, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _WIDTH_OF_A_FILE

    def write(text: str, strong: bool = False, indent: str = "") -> None:
        click.secho("\n".join(_lines(text, width, indent)), bold=strong or None)

    write(document.title, strong=True)
    for before, block in itertools.pairwise([None, *document.blocks]):
        stands_apart = isinstance(before, Table | KeyFigures) or (
            isinstance(before, Paragraph) and before.small
        )
        if stands_apart and isinstance(block, Paragraph | Bullets | Code):
            click.echo()
        match block:
            case Heading(text, _):
                write(f"\n{text}", strong=True)
            case Paragraph(text, strong, _):
                write(text, strong)
            case Bullets(items):
                for item in items:
                    write(f"- {item}", indent="  ")
            case KeyFigures(figures) if figures:
                _write_key_figures(figures, width)
            case Code(text):
                for line in plain(text).split("\n"):
                    click.echo(_command(line, width) if sys.stdout.isatty() else line)
            case Table():
                write_table(block, width)


def load_renderers() -> None:
    """Loads now what a result's page and terminal tables will need, which takes some tens of milliseconds."""
    importlib.import_module("paircard.report.terminal_tables")
    page_template()
