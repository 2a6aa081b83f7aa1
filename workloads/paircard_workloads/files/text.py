"""From a path to bytes, and from bytes to lines of text."""

import gzip
import json
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from paircard_loadgen import InputError
from paircard_workloads.files import rules

# `json.detect_encoding` needs a byte-order mark or an ASCII character, and prose may begin with neither.
# It is shown the first UTF-16 space or line end, unless the file has a mark or is UTF-8 with a stray NUL.
_UTF8 = rb"(?:[\n\r -~]|[\xc2-\xf4][\x80-\xbf]++)"
_MARK_OR_UTF8 = rb"\xff\xfe|\xfe\xff|%s{12}|%s*\0%s*\Z" % (_UTF8, _UTF8, _UTF8)
_UTF16_SPACE = re.compile(rb"(?s)(?!%s)(?:..)*?(\0[\n\r ]|[\n\r ]\0)" % _MARK_OR_UTF8)


def unpacked_bytes(path: Path) -> bytes:
    try:
        if path.exists() and not path.is_file():
            raise InputError("this is a folder, a pipe or a device. Name one prompt file.")
        rules.check_limit(path.stat().st_size, rules.FILE_BYTES, "bytes")
        if not (data := path.read_bytes()).startswith(b"\x1f\x8b"):
            return data
        with gzip.open(path) as packed:
            # Seeking unpacks without keeping anything, and stops at the end of the data.
            rules.check_limit(size := packed.seek(rules.FILE_BYTES + 1), rules.FILE_BYTES, "bytes")
            packed.rewind()
            return packed.read(size)
    except (OSError, zlib.error, EOFError) as error:
        cause = getattr(error, "strerror", None) or "The gzip file is damaged or cut off"
        raise InputError(f"cannot read it: {cause}. Check the path, or get the file again.") from None


def decoded_text(data: bytes) -> str:
    """With line feeds for all line ends, and without the byte-order marks that joined files keep."""
    space = _UTF16_SPACE.match(data, 0, 2**16)
    encoding = json.detect_encoding(space[1] if space else data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # A NUL takes the place of the fault, so that both are refused below with their line.
        text = error.object[: error.start].decode(encoding, "ignore") + "\0"
    text = text.replace("\r\n", "\n").replace("\r", "\n").lstrip("\ufeff").replace("\n\ufeff", "\n")
    if (fault := 0 if re.match(".?[\1-\x08]", text) else text.find("\0")) >= 0:
        line = text.count("\n", 0, fault) + 1
        remedy = "Save the file as UTF-8 or a workbook as CSV UTF-8, or unpack an archive."
        raise InputError(f"line {line} is not UTF-8 or UTF-16 text, or holds a NUL byte. {remedy}")
    rules.check_limit(text.count("\n") + 1, rules.LINES, "lines")
    return text


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    """Without their ends. `str.splitlines` would also split at a form feed, which belongs to a prompt."""
    for number, line in enumerate(re.finditer("(?m)^.*", text), 1):
        rules.check_limit(line.end() - line.start(), rules.ROW_CHARACTERS, "characters", f"line {number}")
        yield number, line[0]
