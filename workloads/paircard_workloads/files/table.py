"""The rows of CSV and TSV: finding the header and the separator, then holding every row to them."""

import csv
import itertools
import re
from collections.abc import Iterator

from paircard_loadgen import InputError
from paircard_workloads.files import rules
from paircard_workloads.files.notes import Notes
from paircard_workloads.files.text import numbered_lines

# One column is saved with its commas bare wherever the separator would be a semicolon or a tab.
_NO_SEPARATOR = "\x1f"
_QUOTE = 'Give each column a cell. Quote any with a separator, quote or line break, and write " as "".'


class TableHeader:
    """A line read as a header. It has no names unless a separator leaves a column of prompts.

    `sources` is a pattern of further names that such a column may have.
    """

    def __init__(self, number: int, line: str, separators: str, title: int | None, sources: str) -> None:
        self.line, self.title, self.separator, self.names = number, title, "", list[str]()
        for separator in separators:
            cells = next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True))
            if len(cells) > len(self.names) and any(_holds_prompts(cell, sources) for cell in cells):
                self.separator = separator if cells[1:] or len(separators) == 1 else _NO_SEPARATOR
                self.names = [cell.strip() for cell in cells]
        self.width, self.known = sum(map(bool, self.names)), [*filter(None, map(rules.field, self.names))]
        # Words such as `text` and `question` may just as well be a title or a cell.
        self.certain = "prompt" in self.known or "messages" in self.known
        self.padded = line.count(f"{self.separator} ") == len(self.names) - 1 > 0
        self.short = all(re.fullmatch(r"([\w#.:()/%-]{1,59}( |$)){0,3}", name) for name in self.names)
        phrases = self.padded and any(" " in name and not rules.field(name) for name in self.names)
        self.only_names = self.short and not phrases

    def is_likely(self, expected: bool, head: dict[int, str]) -> bool:
        """It takes more signs where no table is `expected`, and most for a lone word or a list of words."""
        if expected:
            return self.certain or (self.short and (self.width > 1 or not self.title))
        next_line = head.get(self.line + 1, self.separator)
        fits = not self.title and (self.width == 1 or self.separator in next_line)
        needs_both = self.width == 1 or (self.padded and "prompt" not in self.known)
        return self.only_names and ((self.certain and fits) if needs_both else (self.certain or fits))


def _holds_prompts(name: str, sources: str) -> bool:
    is_further = bool(sources and re.fullmatch(sources, rules.plain_name(name)))
    return is_further or rules.field(name) in rules.SOURCES


def find_header(head: dict[int, str], expected: bool, sources: str) -> TableHeader | None:
    """Among a file's first lines, which are given by their numbers."""
    filled = [number for number, line in head.items() if line.strip(',\t;|" ')]
    declared = re.fullmatch(r'(?i)"?sep=([^\w" ])"?[,;\t ]*', head[filled[0]]) if filled else None
    separators, filled = (declared[1], filled[1:]) if declared else (",\t;|", filled)
    lines = (
        TableHeader(at, head[at], separators, filled[0] if at > filled[0] else None, sources) for at in filled
    )
    found = [line for line in lines if line.names and line.is_likely(expected or bool(declared), head)]
    # A title may have a column's name among its words.
    if len(found) > 1 and found[1].only_names:
        above, below = found[:2]
        surer = above.width == 1 and below.certain and (below.width > 1 or not above.certain)
        return below if surer or len(below.known) > len(above.known) else above
    return found[0] if found else None


def table_rows(text: str, header: TableHeader, notes: Notes) -> Iterator[tuple[str, dict[str, str]]]:
    names = header.names[: max(at for at, name in enumerate(header.names) if name) + 1]
    known = rules.known_fields([name or "unnamed column" for name in names], notes, f"line {header.line}")
    columns = {name: at for at, name in enumerate(names) if name in known}
    if header.title:
        notes.add("Text above the header was skipped as a title", f"line {header.title}")
    place, size = f"line {header.line + 1}", 0

    def below_header() -> Iterator[str]:
        nonlocal size
        for _, line in itertools.islice(numbered_lines(text), header.line, None):
            if header.separator == _NO_SEPARATOR and not size and re.match(r'(?!").*[,;\t]', line):
                notes.add("There is one column, so separators were read as part of the prompt", place)
            rules.check_limit((size := size + len(line) + 1) - 1, rules.ROW_CHARACTERS, "characters", place)
            yield f"{line}\n"

    # The module has one limit for the whole process, and its default is shorter than a long prompt.
    csv.field_size_limit(max(csv.field_size_limit(), rules.ROW_CHARACTERS))
    rows = csv.reader(below_header(), delimiter=header.separator, skipinitialspace=header.padded, strict=True)
    try:
        for cells in rows:
            bare = [cell.strip() for cell in cells]
            if any(bare) and (len(cells) < len(names) or any(bare[len(names) :])):
                raise InputError(f"{place} has {len(cells)} cell(s), the header {len(names)}. {_QUOTE}")
            if bare[: len(names)] == names:
                notes.add("A repeated header was skipped", place)
            elif any(bare):
                if bare[0].lower().removesuffix(":") in ("total", "grand total"):
                    notes.add("A row that looks like a spreadsheet's total is read as any other", place)
                yield place, {name: cells[at] if cells[at].strip(" ") else "" for name, at in columns.items()}
            place, size = f"line {header.line + rows.line_num + 1}", 0
    except csv.Error:
        raise InputError(f"{place} has a quote that does not enclose a whole cell. {_QUOTE}") from None
