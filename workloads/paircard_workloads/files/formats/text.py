"""Opening a file, and streaming its text. The readers of prompts and of traces share this."""

import codecs
import contextlib
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

from paircard_loadgen import InputError
from paircard_workloads.files import limits

_GZIP_MAGIC = b"\x1f\x8b"
_BYTE_ORDER_MARK = "\ufeff"
_BLOCK_CHARACTERS = 2**17
# A format and a table's header must show within this many lines that are not blank.
_HEAD_LINES = 20
# An archive or a workbook has a control character at its start.
_BINARY_START = re.compile(".?[\1-\x08]")
# A line end or a space becomes one of these if UTF-16 is read in the wrong byte order.
_BYTE_SWAPPED = "\u0a00\u0d00\u2000"

# Bytes that cannot be decoded become a NUL, so that they too are refused with the number of their line.
_ERRORS_AS_NUL = "paircard.nul"
codecs.register_error(_ERRORS_AS_NUL, lambda error: ("\0", cast(UnicodeDecodeError, error).end))


@contextlib.contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A file that is packed with gzip is unpacked as it is read."""
    try:
        if path.exists() and not path.is_file():
            raise InputError("this is a folder, a pipe or a device. Name one file.")
        with path.open("rb") as file:
            if file.peek().startswith(_GZIP_MAGIC):
                with gzip.open(file) as unpacked:
                    yield cast(IO[bytes], unpacked)
            else:
                yield file
    except (OSError, zlib.error, EOFError) as error:
        cause = getattr(error, "strerror", None) or "The gzip file is damaged or cut off"
        raise InputError(f"cannot read it: {cause}. Check the path, or get the file again.") from None


@contextlib.contextmanager
def _open_text(path: Path) -> Iterator[io.TextIOWrapper]:
    """Every line end is read as a line feed."""
    with open_bytes(path) as file:
        encoding = json.detect_encoding(file.read(4))
        file.seek(0)
        with io.TextIOWrapper(file, encoding, errors=_ERRORS_AS_NUL) as stream:
            yield stream


def _cleaned(text: str, first_line: int, encoding: str) -> str:
    """Refuses what is not text, and removes the byte-order marks that joined files keep."""
    has_no_mark = encoding in ("utf-16-le", "utf-16-be")
    signs = "\0" + _BYTE_SWAPPED if has_no_mark else "\0"
    faults = [text.index(sign) for sign in signs if sign in text]
    if first_line == 1 and _BINARY_START.match(text):
        faults.append(0)
    if faults:
        line = first_line + text.count("\n", 0, min(faults))
        raise InputError(
            f"line {line} is not UTF-8 or UTF-16 with a byte-order mark, or holds a NUL byte. Save the file "
            "as UTF-8 or a workbook as CSV UTF-8, or unpack an archive."
        )
    return text.lstrip(_BYTE_ORDER_MARK).replace(f"\n{_BYTE_ORDER_MARK}", "\n")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yields each line without its line end."""
    with _open_text(path) as stream:
        first_line = 1
        while block := stream.read(_BLOCK_CHARACTERS):
            block += stream.readline(limits.ROW_CHARACTERS + 1)
            # `str.splitlines` would also split at a form feed, which belongs to a prompt.
            lines = _cleaned(block, first_line, stream.encoding).removesuffix("\n").split("\n")
            for number, line in enumerate(lines, first_line):
                if len(line) > limits.ROW_CHARACTERS:
                    limits.check(len(line), limits.ROW_CHARACTERS, "characters", f"line {number}")
                yield number, line
            first_line += len(lines)


def line_rows(path: Path) -> Iterator[tuple[str, str]]:
    """Yields each line that is not blank as a row."""
    return ((f"line {number}", line) for number, line in numbered_lines(path) if line.strip())


def head_lines(path: Path) -> dict[int, str]:
    """The first lines that are not blank, by their numbers.

    A long line loses its middle, since a JSON list may have a whole file on one line.
    """
    head: dict[int, str] = {}
    with _open_text(path) as stream:
        for number in itertools.count(1):
            start = stream.readline(_BLOCK_CHARACTERS)
            if not start or len(head) == _HEAD_LINES:
                break
            piece = start
            end = ""
            while piece and not piece.endswith("\n"):
                piece = stream.readline(_BLOCK_CHARACTERS)
                end = (end + piece)[-_BLOCK_CHARACTERS:]
            line = _cleaned(start + end, number, stream.encoding).removesuffix("\n")
            if line.strip():
                head[number] = line
    return head


def whole_text(path: Path) -> str:
    with _open_text(path) as stream:
        return _cleaned(stream.read(), first_line=1, encoding=stream.encoding)


def count_lines(path: Path) -> int:
    with _open_text(path) as stream:
        blocks = iter(lambda: stream.read(_BLOCK_CHARACTERS), "")
        return 1 + sum(block.count("\n") for block in blocks)
