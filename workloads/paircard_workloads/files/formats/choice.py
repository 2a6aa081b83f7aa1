"""Which format a prompt file has. Its content decides, and its extension settles what that leaves open.

Any text is a valid file of plain prompts, so the work is to tell a header or JSON from a prompt that only
resembles one.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.fields import ReadContext, field_of
from paircard_workloads.files.formats.json_file import json_rows
from paircard_workloads.files.formats.table import TableHeader, possible_headers, table_rows
from paircard_workloads.files.formats.text import count_lines, head_lines, line_rows, open_bytes
from paircard_workloads.files.unsent import may_be_unsent

_TABLE_EXTENSIONS = (".csv", ".tsv", ".tab")
# A file with one of these extensions is never plain text either.
_OTHER_EXTENSIONS = (".parquet", ".xlsx", ".xls", ".yaml", ".yml", ".toml", ".xml", ".html")
_PARQUET_MAGIC = re.compile(rb"PAR1[\0-\x1f]")
_NOT_DATA = re.compile(r"(?i)\s*(version https://git-lfs|<!doctype html>?\s*[\n<]|%PDF-|\{\\rtf|```\w*\n)")
_OPENS_JSON = re.compile(
    r"""[\s\[]* (
        \{ \s* ["'}]            # An object begins,
      | \[ \s* "                # or a list of strings does,
      | \[ \s* \] \s* $         # or an empty list is all there is.
    )""",
    re.VERBOSE,
)
_PROMPT_THAT_OPENS_WITH_A_LIST = re.compile(
    r"""\s* \[+ [ ]* (
        " .* [^\s,"\[{] [ ]* \n \s* \S                      # Another line follows the list,
      | ("([^"\\\n]|\\.)*+" [, ]*)++ \]+ [ ,:]* [^\W\d]     # or a word does.
    )""",
    re.VERBOSE,
)
_UP_TO_THREE_WORDS = re.compile(r"([\w#.:()/%-]{1,59}( |$)){0,3}")


def check_file_size(path: Path) -> None:
    with open_bytes(path) as file:
        # In a gzip file, seeking unpacks the data without keeping it.
        file.seek(limits.FILE_BYTES)
        limits.check(limits.FILE_BYTES + len(file.read(1)), limits.FILE_BYTES, "bytes")
    if not is_parquet(path):
        limits.check(count_lines(path), limits.LINES, "lines")


def prompt_rows(path: Path, context: ReadContext) -> Iterator[tuple[str, Any]]:
    if not is_parquet(path):
        return _text_rows(path, context)
    # pyarrow takes longer to import than most files take to read.
    from paircard_workloads.files.formats.parquet import parquet_rows

    return parquet_rows(path, lambda columns: _columns_to_read(columns, context))


def _columns_to_read(columns: list[str], context: ReadContext, subject: str = "it") -> list[str]:
    selected = context.select_fields(columns, subject)
    return [name for name in columns if name in selected or (may_be_unsent(name) and not field_of(name))]


def is_parquet(path: Path) -> bool:
    with open_bytes(path) as file:
        return bool(_PARQUET_MAGIC.match(file.read(5)))


def _text_rows(path: Path, context: ReadContext) -> Iterator[tuple[str, Any]]:
    notes = context.notes
    head = head_lines(path)
    if not head:
        return iter(())
    opening = "\n".join([*head.values(), ""])
    first_place = f"line {min(head)}"
    extension = Path(path.name.lower().removesuffix(".gz")).suffix
    if _NOT_DATA.match(opening):
        raise InputError("it is a Git LFS pointer, HTML, PDF, RTF or a Markdown fence. Save the bare data.")
    if _OPENS_JSON.match(opening) and not _PROMPT_THAT_OPENS_WITH_A_LIST.match(opening):
        return json_rows(path, head, notes)

    if header := _find_header(head, context, named_as_table=extension in _TABLE_EXTENSIONS):
        header_place = f"line {header.line}"
        if extension not in _TABLE_EXTENSIONS:
            notes.add("The file was read as a table, since it has a header", header_place)
        wanted = _columns_to_read(
            [name or "unnamed column" for name in header.columns], context, header_place
        )
        return table_rows(path, header, wanted, notes)

    # JSON Lines with a damaged first line must not pass for plain text.
    mostly_objects = 2 * sum(line.startswith('{"') for line in head.values()) >= len(head)
    if mostly_objects or ("json" in extension and re.match(r'\s*[\[{"]', opening)):
        return json_rows(path, head, notes)
    if extension in (*_TABLE_EXTENSIONS, *_OTHER_EXTENSIONS) or "json" in extension:
        raise InputError(
            f"{first_place} is not a header with a 'prompt' column, nor JSON. "
            "Add a header, or if each line is a prompt, name the file .txt."
        )
    if any(map(_resembles_a_table, head.values())):
        notes.add("This may be a table, but with no header each whole line is a prompt", first_place)
    return line_rows(path)


def _resembles_a_table(line: str) -> bool:
    return "\t" in line or any(map(field_of, re.split("[,;|]", line[:1000])))


def _find_header(head: dict[int, str], context: ReadContext, named_as_table: bool) -> TableHeader | None:
    headers = []
    for header in possible_headers(head, context.holds_prompts):
        if named_as_table or header.is_declared:
            is_header = _is_header_in_a_table(header)
        else:
            is_header = _is_header_in_any_text(header, next_line=head.get(header.line + 1))
        if is_header:
            headers.append(header)
    if len(headers) > 1 and _is_title(headers[0], below=headers[1]):
        return headers[1]
    return headers[0] if headers else None


def _is_header_in_a_table(header: TableHeader) -> bool:
    """A lone word such as `question` below other text is more likely a cell."""
    if _names_prompts_plainly(header):
        return True
    return _has_short_names(header) and (header.named_columns > 1 or not header.title_line)


def _is_header_in_any_text(header: TableHeader, next_line: str | None) -> bool:
    """A lone word, or a list such as "Emails, messages, letters", may be a prompt. So it needs both signs."""
    if not _has_only_column_names(header):
        return False
    is_lone_word = header.named_columns == 1
    is_list_of_words = header.is_padded and "prompt" not in _known_fields(header)
    next_line_fits = is_lone_word or next_line is None or header.separator in next_line
    opens_a_table = not header.title_line and next_line_fits
    if is_lone_word or is_list_of_words:
        return _names_prompts_plainly(header) and opens_a_table
    return _names_prompts_plainly(header) or opens_a_table


def _is_title(above: TableHeader, below: TableHeader) -> bool:
    """A title such as "Prompts" or "Prompt, March" has a column's name among its words."""
    if not _has_only_column_names(below):
        return False
    if len(_known_fields(below)) > len(_known_fields(above)):
        return True
    if above.named_columns > 1 or not _names_prompts_plainly(below):
        return False
    return below.named_columns > 1 or not _names_prompts_plainly(above)


def _known_fields(header: TableHeader) -> list[str]:
    return [name for name in map(field_of, header.names) if name]


def _names_prompts_plainly(header: TableHeader) -> bool:
    """Other names of the prompt, such as `text` and `question`, may just as well be a title or a cell."""
    return not {"prompt", "messages"}.isdisjoint(_known_fields(header))


def _has_short_names(header: TableHeader) -> bool:
    return all(map(_UP_TO_THREE_WORDS.fullmatch, header.names))


def _has_only_column_names(header: TableHeader) -> bool:
    """Unknown phrases with a space after each comma make a sentence."""
    has_phrases = any(" " in name and not field_of(name) for name in header.names)
    return _has_short_names(header) and not (header.is_padded and has_phrases)
