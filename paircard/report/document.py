"""A report as plain blocks, and its renderings as files. Every string stays text in each of them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple


class Heading(NamedTuple):
    text: str
    # Markdown folds the section away, to keep a pull request short.
    folded: bool = False


class Paragraph(NamedTuple):
    text: str
    strong: bool = False


class Bullets(NamedTuple):
    items: list[str]


class Table(NamedTuple):
    columns: list[str]
    rows: list[list[str]]
    # How many of the first columns tell the rows apart. They are repeated when a table is shown in parts.
    keys: int = 1

    def longest_words(self) -> list[int]:
        """Of each column: the least width at which nothing in it is split."""
        columns = zip(self.columns, *self.rows, strict=True)
        return [max((len(word) for text in column for word in text.split()), default=1) for column in columns]


class Code(NamedTuple):
    text: str


class Chart(NamedTuple):
    title: str
    # The only string that a page takes as markup: it must come from charts/canvas.py.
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


Block = Heading | Paragraph | Bullets | Table | Code | Charts | Grid


@dataclass(frozen=True)
class Document:
    title: str
    blocks: list[Block]


def plain(text: str) -> str:
    """Without control characters, which a terminal would obey."""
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


def to_markdown(document: Document) -> str:
    parts, folded = [f"# {_markdown_text(document.title)}"], False
    for block in document.blocks:
        match block:
            case Heading(text, fold):
                parts += ["</details>"] if folded else []
                title, folded = _markdown_text(text), fold
                parts.append(f"<details><summary>{title}</summary>" if fold else f"## {title}")
            case Paragraph(text, strong):
                parts.append(f"**{_markdown_text(text)}**" if strong else _markdown_line(text))
            case Bullets(items):
                parts.append("\n".join(f"- {_markdown_line(item)}" for item in items))
            case Code(text):
                fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
                parts.append(f"{fence}\n{plain(text)}\n{fence}")
            case Table(columns, rows, _):
                lines = (columns, ["---"] * len(columns), *rows)
                parts.append("\n".join(f"| {' | '.join(map(_markdown_text, line))} |" for line in lines))
    return "\n\n".join([*parts, *(["</details>"] if folded else [])]) + "\n"


def to_html(document: Document) -> str:
    import jinja2
    from markupsafe import Markup

    numbers = itertools.count()

    def inline(svg: str) -> Markup:
        """Charts share the page's ids, so each gets a prefix."""
        prefixed = rf"\g<0>c{next(numbers)}"
        return Markup(re.sub("<[^>]*>", lambda tag: re.sub(r' id="|href="#|url\(#', prefixed, tag[0]), svg))

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    blocks = [(type(block).__name__, block) for block in document.blocks]
    widths = sorted({_least_width(block) for block in document.blocks if isinstance(block, Table)})
    return environment.get_template("report.html").render(
        title=document.title, blocks=blocks, inline=inline, widths=widths, least_width=_least_width
    )


def _least_width(table: Table) -> int:
    """In em, rounded up. On a narrower page each of the table's rows becomes a block of its own."""
    cells = [max(map(len, column)) for column in zip(table.columns, *table.rows, strict=True)]
    # A text of several words may take two lines or more, and one that is long may break anywhere.
    words = [min(word, 28) for word in table.longest_words()]
    letters = sum(max(word, min(cell / 2, 22)) for word, cell in zip(words, cells, strict=True))
    return 8 * math.ceil((0.58 * letters + 0.8 * len(cells) + 2) / 8)


def chart_files(blocks: Sequence[Block]) -> dict[str, bytes]:
    """Every chart as SVG and as PNG, by a name made of its number, its section and its title."""
    files, section = dict[str, bytes](), ""
    for block in blocks:
        section = block.text if isinstance(block, Heading) else section
        for chart in block.charts if isinstance(block, Charts) else ():
            heading = f"{section}: {chart.title}"
            name = f"{len(files) // 2 + 1:02}-{'-'.join(re.findall('[a-z0-9]+', heading.lower())):.80}"
            files |= {f"{name}.{kind}": chart.as_file(heading, kind) for kind in ("svg", "png")}
    return files
