"""The rows of CSV and TSV: finding the header and the separator, then holding every row to them."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.fields import SOURCES, field
from paircard_workloads.files.notes import Notes, quoted
from paircard_workloads.files.text import lines

_SEPARATORS = ",\t;|"
# One column is saved with its commas bare wherever the separator would be a semicolon or a tab.
_NO_SEPARATOR = "\x1f"
_DECLARED = re.compile(r'"?sep=([^\w"\n ])"?[,;\t ]*\n?', re.IGNORECASE)
_NAME = re.compile(r"([\w#.:()/%-]+( |$)){0,3}")
_QUOTE = 'Put a cell that holds a separator, a quote or a line break in quotes, and write " in it as "".'


@dataclass(frozen=True)
class TableHeader:
    line: int
    separator: str
    names: list[str]
    padded: bool
    title: int | None

    @property
    def width(self) -> int:
        return sum(map(bool, self.names))

    @property
    def known(self) -> int:
        return sum(bool(field(name)) for name in self.names)

    @property
    def certain(self) -> bool:
        """Words such as `text` and `question` may just as well be a title or a cell."""
        return any(field(name) in ("prompt", "messages") for name in self.names)

    @property
    def plain(self) -> bool:
        return all(len(name) < 60 and _NAME.fullmatch(name) for name in self.names)


def find_header(head: list[tuple[int, str]], expected: bool) -> TableHeader | None:
    """Among a file's first lines. It takes more evidence where the extension does not promise a table."""
    separators = _SEPARATORS
    if head and (declared := _DECLARED.fullmatch(head[0][1])):
        separators, head, expected = declared[1], head[1:], True
    head = [(number, line) for number, line in head if line.strip(f'{_SEPARATORS}" \n')]
    found = []
    for number, line in head:
        header = _as_header(number, line, separators, head[0][0] if number > head[0][0] else None)
        if header is None:
            continue
        if expected:
            likely = header.certain or (header.plain and (header.width > 1 or not header.title))
        elif header.width == 1:
            likely = header.certain and not header.title
        else:
            alike = all(header.separator in below for at, below in head if at == number + 1)
            likely = header.plain and (header.certain or (alike and not header.title and not header.padded))
        if likely:
            found.append(header)
    # A title may have a column's name among its words.
    if len(found) > 1 and found[1].plain:
        title, below = found[:2]
        better = (below.certain, below.width) > (title.certain, title.width)
        if below.known > title.known or (title.width == 1 and below.certain and better):
            return below
    return found[0] if found else None


def _as_header(number: int, line: str, separators: str, title: int | None) -> TableHeader | None:
    if len(line) > 100_000:
        return None
    readings = []
    for separator in separators:
        names = [
            name.strip() for name in next(csv.reader([line], delimiter=separator, skipinitialspace=True))
        ]
        if any(field(name) in SOURCES for name in names):
            used = separator if len(names) > 1 or len(separators) == 1 else _NO_SEPARATOR
            padded = line.count(f"{separator} ") == len(names) - 1 > 0
            readings.append(TableHeader(number, used, names, padded, title))
    return max(readings, key=lambda header: len(header.names), default=None)


def table_rows(text: TextIO, header: TableHeader, notes: Notes) -> Iterator[tuple[str, dict[str, str]]]:
    names = header.names[: max(at for at, name in enumerate(header.names) if name) + 1]
    seen = set()
    for name in filter(None, names):
        if (meant := field(name)) and meant in seen:
            raise InputError(f"line {header.line} has the column {quoted(name)} twice. Remove one.")
        seen.add(meant)
    if header.title:
        notes.add("Text above the header was skipped as a title", f"line {header.title}")
    for place, cells in _records(text, header, notes):
        bare = [cell.strip() for cell in cells]
        if not any(bare):
            continue
        if len(cells) < len(names) or any(bare[len(names) :]):
            raise InputError(
                f"{place} does not fit the header on line {header.line}: its cells number {len(cells)} "
                f"and the columns {len(names)}. Give each row a cell for each column. {_QUOTE}"
            )
        if bare[: len(names)] == names:
            notes.add("A repeated header was skipped", place)
            continue
        if bare[0].lower().removesuffix(":") in ("total", "grand total"):
            notes.add("A row that looks like a spreadsheet's total is read as any other", place)
        cells = [cell if cell.strip(" ") else "" for cell in cells]
        yield place, {name or "unnamed column": cell for name, cell in zip(names, cells, strict=False)}


def _records(text: TextIO, header: TableHeader, notes: Notes) -> Iterator[tuple[str, list[str]]]:
    start, size = header.line + 1, 0

    def below_header() -> Iterator[str]:
        nonlocal size
        for number, line in lines(text):
            if number <= header.line:
                continue
            size += len(line)
            limits.check_row(size, f"line {start}")
            if header.separator == _NO_SEPARATOR and number == start and re.match(r'(?!").*[,;\t]', line):
                notes.add(
                    "There is one column, so separators were read as part of the prompt", f"line {start}"
                )
            yield line

    reader = csv.reader(
        below_header(), delimiter=header.separator, skipinitialspace=header.padded, strict=True
    )
    # The module has one limit for the whole process, and its default is shorter than a long prompt.
    csv.field_size_limit(max(csv.field_size_limit(), limits.ROW_CHARACTERS))
    try:
        for cells in reader:
            yield f"line {start}", cells
            start, size = header.line + reader.line_num + 1, 0
    except csv.Error:
        raise InputError(f"line {start} has a quote that does not enclose a whole cell. {_QUOTE}") from None
