"""`--summary`: the beginning of a report, as Markdown that is short enough for a pull request."""

import re
from collections.abc import Iterator

from paircard.report.document import (
    Block,
    Bullets,
    Code,
    Document,
    KeyFigures,
    Paragraph,
    Table,
    markdown_block,
)

MOST_LINES = 20
_TITLE_MARK = "### "
_FOOTER = "Measured with paircard."
# GitHub would notify the user after an @, and link the issue after a #. This space has no width.
_INERT = "&#8203;"


def digest(document: Document, report: str | None = None) -> str:
    """The document's opening, its first table and its first list. `report` names the file with the rest."""
    blocks = [*_opening(document), *_first_of_each_kind(document)]
    footer = Paragraph(f"{_FOOTER} The whole report is {report}." if report else _FOOTER)
    title = _TITLE_MARK + _markdown(Paragraph(document.title))
    # The table and the list give way first, the longer one before the other. Then the opening loses its end.
    for rows in range(MOST_LINES, 0, -1):
        parts = _parts([_shortened(block, rows) for block in blocks])
        if _line_count(parts) <= MOST_LINES - 3:
            break
    while _line_count(parts) > MOST_LINES - 3:
        parts.pop()
    return "\n\n".join([title, *parts, _markdown(footer)]) + "\n"


def is_digest(text: str) -> bool:
    """Whether it is one summary, and nothing else."""
    *lines, last = text.splitlines() or [""]
    return text.startswith(_TITLE_MARK) and last.startswith(_FOOTER) and _FOOTER not in "".join(lines)


def _opening(document: Document) -> Iterator[Block]:
    for block in document.blocks:
        if isinstance(block, Table | Bullets):
            return
        if isinstance(block, Paragraph | KeyFigures | Code):
            yield block


def _first_of_each_kind(document: Document) -> list[Block]:
    firsts: dict[type, Block] = {}
    for block in document.blocks:
        if isinstance(block, Table | Bullets):
            firsts.setdefault(type(block), block)
    return list(firsts.values())


def _shortened(block: Block, rows: int) -> Block:
    """It keeps so many rows or items, and counts the others if they are more than one."""
    if isinstance(block, Table) and len(block.rows) > rows + 1:
        rest = [f"And {len(block.rows) - rows} more", *[""] * (len(block.columns) - 1)]
        return block._replace(rows=[*block.rows[:rows], rest])
    if isinstance(block, Bullets) and len(block.items) > rows + 1:
        return Bullets([*block.items[:rows], f"And {len(block.items) - rows} more."])
    return block


def _parts(blocks: list[Block]) -> list[str]:
    """Paragraphs and key figures that follow each other become one line."""
    parts: list[str] = []
    for before, block in zip([None, *blocks], blocks, strict=False):
        if isinstance(before, Paragraph) and isinstance(block, Paragraph) and before.small == block.small:
            parts[-1] += f" {_markdown(block)}"
        elif isinstance(before, Paragraph | KeyFigures) and isinstance(block, Paragraph | KeyFigures):
            parts[-1] += f"<br>{_markdown(block)}"
        else:
            parts.append(_markdown(block))
    return parts


def _line_count(parts: list[str]) -> int:
    """Each part follows an empty line."""
    return sum(len(part.splitlines()) + 1 for part in parts)


def _markdown(block: Block) -> str:
    """No text becomes a link or a mention, as it would in a comment."""
    text = markdown_block(block) or ""
    if isinstance(block, Code):
        return text
    if isinstance(block, KeyFigures):  # They take one line of the few.
        text = "<br>".join(line.removeprefix("- ") for line in text.splitlines())
    text = re.sub(r"(@|#(?=\d))", rf"\1{_INERT}", text)
    return re.sub(r"(?i):(?=//)|(?<=www)\.", r"\\\g<0>", text)
