"""From a path to bytes, and from bytes to lines, however the file was packed and encoded."""

import codecs
import contextlib
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TextIO, cast

from paircard_loadgen import InputError
from paircard_workloads.files import limits

_CHUNK = 2**20
_GZIP = b"\x1f\x8b"
_FOREIGN = {
    rb"PK\x03\x04|\xd0\xcf\x11\xe0": "an Excel workbook, a document or a zip archive. Save it as CSV UTF-8",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|\x1f\x8b": "packed other than by one gzip. Unpack it",
    rb"(?s).{257}ustar[\0 ]": "a tar archive. Unpack it",
    rb"%PDF-|\{\\rtf": "a formatted document. Save it as plain text",
    rb"```\w*[\r\n]": "wrapped in a Markdown fence. Remove the lines that begin with ```",
    rb"ARROW1|\xff{4}": "an Arrow file. Save it as Parquet",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the file with `git lfs pull`",
    rb"(?i)\s*<!doctype html>?\s*[\r\n<]": "a web page. Download the raw file",
}
# UTF-32's mark begins with UTF-16's, so it comes first.
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
}
_RESAVE = "Save the file as UTF-8."


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[IO[bytes]]:
    if path.is_dir():
        raise InputError("this is a folder. Name one prompt file in it.")
    if path.exists() and not path.is_file():
        raise InputError("this is a pipe or a device, which cannot be read twice. Save it to a file.")
    with path.open("rb") as raw:
        limits.check_bytes(path.stat().st_size)
        if peek(raw, 2) != _GZIP:
            yield raw
            return
        with gzip.GzipFile(fileobj=raw) as stream:
            while stream.read(_CHUNK):
                limits.check_bytes(stream.tell())
            yield cast(IO[bytes], stream)


def peek(stream: IO[bytes], count: int) -> bytes:
    stream.seek(0)
    head = stream.read(count)
    stream.seek(0)
    return head


def decoded(stream: IO[bytes]) -> TextIO:
    """Text that is known to be whole, with every line end turned into a line feed."""
    head = peek(stream, 2**16)
    for pattern, problem in _FOREIGN.items():
        if re.match(pattern, head):
            raise InputError(f"this is {problem}.")
    encoding = _encoding(head)
    # Bad bytes are let through as surrogates, so that their line can be named.
    errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
    text = io.TextIOWrapper(stream, encoding, errors)
    line = 1
    try:
        while chunk := text.read(_CHUNK):
            if (bad := _first_bad(chunk)) is not None:
                line += chunk.count("\n", 0, bad)
                if chunk[bad] == "\0":
                    raise InputError(f"line {line} holds a NUL byte. Remove it, or save the file as UTF-8.")
                raise InputError(f"line {line} is not UTF-8 or UTF-16 text. {_RESAVE}")
            line += chunk.count("\n")
            limits.check_count(line, limits.LINES, "lines")
    except UnicodeError:
        line = _broken_line(stream, encoding)
        raise InputError(f"line {line} is cut off or is not {encoding.upper()} text. {_RESAVE}") from None
    text.seek(0)
    return text


def lines(text: TextIO) -> Iterator[tuple[int, str]]:
    text.seek(0)
    for number, line in enumerate(iter(lambda: text.readline(limits.ROW_CHARACTERS + 2), ""), 1):
        if len(line) > limits.ROW_CHARACTERS:
            limits.check_row(len(line.removesuffix("\n")), f"line {number}")
        # Files that were joined keep their byte-order marks.
        yield number, line.lstrip("\ufeff")


def _first_bad(chunk: str) -> int | None:
    try:
        chunk.encode()
    except UnicodeEncodeError as error:
        return error.start
    return chunk.index("\0") if "\0" in chunk else None


def _broken_line(stream: IO[bytes], encoding: str) -> int:
    stream.seek(0)
    decoder, line = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("replace"), True), 1
    while True:
        chunk = stream.read(_CHUNK)
        good, bad, _ = decoder.decode(chunk, final=not chunk).partition("\ufffd")
        line += good.count("\n")
        if bad or not chunk:
            return line


def _encoding(head: bytes) -> str:
    for encoding, marks in _MARKS.items():
        if head.startswith(marks):
            return encoding
    controls = len(re.findall(rb"[\0-\x08]", head))
    mostly_utf8 = head.decode(errors="replace").count("\ufffd") * 50 <= len(head)
    if not controls or (controls * 5 < len(head) and mostly_utf8):
        return "utf-8-sig"
    # The wrong byte order turns line ends and ASCII into other characters.
    readings = {encoding: head.decode(encoding, "replace") for encoding in ("utf-16-le", "utf-16-be")}
    ends = [encoding for encoding, text in readings.items() if "\n" in text or "\r" in text]
    latin = [name for name, text in readings.items() if len(text.encode("ascii", "ignore")) * 2 > len(text)]
    if len(likely := ends or latin) != 1:
        raise InputError(f"line 1 is not text in a known encoding. {_RESAVE}")
    return likely[0]
