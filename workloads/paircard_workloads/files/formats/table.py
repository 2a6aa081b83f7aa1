"""The rows of CSV and TSV. The readers of prompts and of traces share this.

The separator is the one that splits a column which the caller knows from the header. `csv.Sniffer` goes by
how often characters occur instead, so the commas in prompts mislead it.
"""

import csv
import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.formats.text import numbered_lines
from paircard_workloads.files.notes import Notes

_SEPARATORS = ",\t;|"
# A spreadsheet whose separator is a semicolon or a tab saves a single column with its commas unquoted.
_NO_SEPARATOR = "\x1f"
# Excel takes the separator from a first line such as `sep=;`.
_DECLARATION = re.compile(r'(?i)"?sep=([^\w" ])"?[,;\t ]*')
_LONGEST_HEADER = 100_000
_REMEDY = 'Give each column a cell. Quote any with a separator, quote or line break, and write " as "".'


@dataclass(frozen=True)
class TableHeader:
    line: int
    # The names have no spaces around them, and any of them may be empty.
    names: list[str]
    separator: str
    # Whether a `sep=` line gave the separator.
    is_declared: bool
    # Whether a space follows every separator.
    is_padded: bool
    # The first line of any text above the header.
    title_line: int | None

    @property
    def named_columns(self) -> int:
        return sum(map(bool, self.names))

    @property
    def columns(self) -> list[str]:
        """The names without the empty ones at the end."""
        last_named = max(index for index, name in enumerate(self.names) if name)
        return self.names[: last_named + 1]


def possible_headers(head: dict[int, str], is_key_column: Callable[[str], bool]) -> Iterator[TableHeader]:
    """Reads as a header each of a file's first lines in which some separator leaves a key column."""
    filled = [number for number, line in head.items() if line.strip(f'{_SEPARATORS}" ')]
    declaration = _DECLARATION.fullmatch(head[filled[0]]) if filled else None
    if declaration:
        del filled[0]
    for number in filled:
        line = head[number]
        splits = {}
        for separator in declaration[1] if declaration else _SEPARATORS:
            cells = next(csv.reader([line[:_LONGEST_HEADER]], delimiter=separator, skipinitialspace=True))
            if any(map(is_key_column, cells)):
                splits[separator] = cells
        if not splits:
            continue
        separator, cells = max(splits.items(), key=lambda split: len(split[1]))
        yield TableHeader(
            line=number,
            names=[cell.strip() for cell in cells],
            separator=separator if declaration or len(cells) > 1 else _NO_SEPARATOR,
            is_declared=bool(declaration),
            is_padded=len(cells) > 1 and line.count(f"{separator} ") == len(cells) - 1,
            title_line=filled[0] if number > filled[0] else None,
        )


def table_rows(
    path: Path, header: TableHeader, wanted: Collection[str], notes: Notes
) -> Iterator[tuple[str, dict[str, str]]]:
    """Yields the cells of the `wanted` columns. A cell that holds only spaces is given as empty."""
    names = header.columns
    indices = {name: index for index, name in enumerate(names) if name in wanted}
    if header.title_line:
        notes.add("Text above the header was skipped as a title", f"line {header.title_line}")
    for place, cells in _records(path, header, notes):
        stripped = [cell.strip() for cell in cells]
        if not any(stripped):
            continue
        if len(cells) < len(names) or any(stripped[len(names) :]):
            raise InputError(f"{place} has {len(cells)} cell(s), the header {len(names)}. {_REMEDY}")
        if stripped[: len(names)] == names:
            notes.add("A repeated header was skipped", place)
            continue
        if stripped[0].lower().removesuffix(":") in ("total", "grand total"):
            notes.add("A row that looks like a spreadsheet's total is read as any other", place)
        yield (
            place,
            {name: cells[index] if cells[index].strip(" ") else "" for name, index in indices.items()},
        )


def _records(path: Path, header: TableHeader, notes: Notes) -> Iterator[tuple[str, list[str]]]:
    """Yields the cells of each record below the header. A quoted cell may span lines."""
    place = f"line {header.line + 1}"
    record_characters = 0

    def lines() -> Iterator[str]:
        nonlocal record_characters
        for _, line in itertools.islice(numbered_lines(path), header.line, None):
            begins_record = not record_characters
            if header.separator == _NO_SEPARATOR and begins_record and re.match(r'(?!").*[,;\t]', line):
                notes.add("There is one column, so separators were read as part of the prompt", place)
            limits.check(record_characters + len(line), limits.ROW_CHARACTERS, "characters", place)
            record_characters += len(line) + 1
            yield f"{line}\n"

    # The module has one limit for the whole process, and its default is shorter than a long prompt.
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    reader = csv.reader(lines(), delimiter=header.separator, skipinitialspace=header.is_padded, strict=True)
    try:
        for cells in reader:
            yield place, cells
            place = f"line {header.line + reader.line_num + 1}"
            record_characters = 0
    except csv.Error:
        raise InputError(f"{place} has a quote that does not enclose a whole cell. {_REMEDY}") from None
