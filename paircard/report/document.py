"""A report as plain blocks, and its renderings as files. Every string stays text in each of them."""

import csv
import functools
import io
import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    import jinja2


class Heading(NamedTuple):
    text: str
    # Markdown folds the section away, to keep a pull request short.
    folded: bool = False


class Paragraph(NamedTuple):
    text: str
    strong: bool = False
    # A page sets it in smaller type.
    small: bool = False


class Bullets(NamedTuple):
    items: list[str]


# A page colours a gain and a price. The words alone must tell them apart too.
Tone = Literal["gain", "price", "neutral"]


class KeyFigure(NamedTuple):
    """It reads as one line, such as "74 ms later first token: on short at 64"."""

    value: str
    label: str
    # Where it was measured, or its interval.
    note: str = ""
    tone: Tone = "neutral"

    @property
    def words(self) -> str:
        """All that follows the value."""
        return f"{self.label}: {self.note}" if self.note else self.label


class KeyFigures(NamedTuple):
    """The few figures that decide. A page shows them large, side by side."""

    figures: list[KeyFigure]


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[str]]
    # How many of the first columns tell the rows apart. They are repeated when a table is shown in parts.
    keys: int = 1

    @classmethod
    def of_filled_columns(cls, rows: Sequence[Mapping[str, str]]) -> "Table":
        """From rows by their columns' headings. A column that is empty in every row is left out."""
        columns = [column for column in rows[0] if any(row[column] for row in rows)]
        return cls(columns, [[row[column] for column in columns] for row in rows])

    def by_column(self) -> list[tuple[str, ...]]:
        """Each column's heading, followed by its cells."""
        return list(zip(self.columns, *self.rows, strict=True))


class Code(NamedTuple):
    text: str


class Chart(NamedTuple):
    title: str
    # The only string that a page takes as markup: it must come from charts/drawing.py.
    svg: str
    alternative: str
    note: str
    # Gives it as a file of its own, from a heading and "svg" or "png".
    as_file: Callable[[str, str], bytes]


class Charts(NamedTuple):
    """Side by side where there is room. Only HTML shows them."""

    charts: list[Chart]


class Tile(NamedTuple):
    verdict: str
    lines: list[str]


class Grid(NamedTuple):
    """Verdicts by workload and load. Only HTML shows it."""

    axis: str
    columns: list[str]
    rows: dict[str, list[Tile | None]]


Block = Heading | Paragraph | Bullets | KeyFigures | Table | Code | Charts | Grid


@dataclass(frozen=True)
class Document:
    title: str
    blocks: list[Block]


def plain(text: str) -> str:
    """The text without control characters, which a terminal would obey."""
    if text.isprintable():  # That is much quicker to tell, and the live view asks at every tick.
        return text
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", " ", text)


def csv_text(text: str) -> str:
    """For a CSV field that holds text: a spreadsheet would run one that starts like a formula."""
    line = plain(text).replace("\n", " ")
    return f"'{line}" if line.lstrip().startswith(("=", "+", "-", "@")) else line


def to_csv(rows: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    safe = ([csv_text(value) if isinstance(value, str) else value for value in row] for row in rows)
    csv.writer(text, lineterminator="\n").writerows(safe)
    return text.getvalue()


def figure(value: float | None, pattern: str = ",.1f") -> str:
    return "unknown" if value is None else format(value, pattern)


def _markdown_text(text: str) -> str:
    # An underscore inside a word is no emphasis, and is left readable.
    marks = r"[\\`*\[\]|~$#!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])"
    escaped = re.sub(marks, r"\\\g<0>", " ".join(plain(text).split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _markdown_line(text: str) -> str:
    """At the start of a line, these would begin a list or a rule."""
    return re.sub(r"^(\d+(?=[.)](?: |$))|(?=[-+]))", r"\1\\", _markdown_text(text))


def markdown_block(block: Block) -> str | None:
    match block:
        case Heading(text, folded):
            title = _markdown_text(text)
            return f"<details><summary>{title}</summary>" if folded else f"## {title}"
        case Paragraph(text, strong, _):
            return f"**{_markdown_text(text)}**" if strong else _markdown_line(text)
        case Bullets(items):
            return "\n".join(f"- {_markdown_line(item)}" for item in items)
        case KeyFigures(figures):
            lines = (f"- **{_markdown_text(key.value)}** {_markdown_text(key.words)}" for key in figures)
            return "\n".join(lines) or None
        case Code(text):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
            return f"{fence}\n{plain(text)}\n{fence}"
        case Table(columns, rows, _):
            all_rows = (columns, ["---"] * len(columns), *rows)
            return "\n".join(f"| {' | '.join(map(_markdown_text, row))} |" for row in all_rows)
    return None


def to_markdown(document: Document) -> str:
    parts: list[str | None] = [f"# {_markdown_text(document.title)}"]
    end_of_section = None
    for block in document.blocks:
        if isinstance(block, Heading):
            parts.append(end_of_section)
            end_of_section = "</details>" if block.folded else None
        parts.append(markdown_block(block))
    parts.append(end_of_section)
    return "\n\n".join(part for part in parts if part is not None) + "\n"


@functools.cache
def page_template() -> "jinja2.Template":
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("report.html")


def to_html(document: Document) -> str:
    blocks = [(type(block).__name__, block) for block in document.blocks]
    widths = sorted({_least_width(block) for block in document.blocks if isinstance(block, Table)})
    return page_template().render(
        title=document.title, blocks=blocks, widths=widths, least_width=_least_width
    )


def _least_width(table: Table) -> int:
    """In em, rounded up. On a narrower page each of the table's rows becomes a block of its own."""
    letters = 0.0
    for column in table.by_column():
        longest_word = max((len(word) for text in column for word in text.split()), default=1)
        # A text of several words may take two lines or more, and a word that is long may break anywhere.
        letters += max(min(longest_word, 28), min(max(map(len, column)) / 2, 22))
    return 8 * math.ceil((0.58 * letters + 0.8 * len(table.columns) + 2) / 8)


def chart_files(blocks: Sequence[Block]) -> dict[str, bytes]:
    """Every chart as SVG and as PNG, by a name made of its number, its section and its title."""
    charts: list[tuple[str, Chart]] = []
    section = ""
    for block in blocks:
        if isinstance(block, Heading):
            section = block.text
        elif isinstance(block, Charts):
            charts += [(f"{section}: {chart.title}", chart) for chart in block.charts]
    files = {}
    for number, (heading, chart) in enumerate(charts, 1):
        words = "-".join(re.findall("[a-z0-9]+", heading.lower()))
        for kind in ("svg", "png"):
            files[f"{number:02}-{words:.80}.{kind}"] = chart.as_file(heading, kind)
    return files
