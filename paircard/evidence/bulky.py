"""Requests and records whose prompts and replies are read from their file each time that they are used.

So code may hold all the records of a pair in a list, however long their text is.
"""

import functools
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from paircard.evidence.lines import JsonLines
from paircard.evidence.upgrades import upgraded_request
from paircard_loadgen import Record, Request

# The text of a line up to this long takes little more memory than its other fields, so it is kept.
_SHORT_LINE_BYTES = 1024
_BULKY_IN_REQUEST = ("prompt", "messages", "extra")
_BULKY_IN_RECORD = ("text", "gaps_us", "token_ids", "logprobs", "tool_calls")
_decode_request = msgspec.json.Decoder(Request).decode
_decode_record = msgspec.json.Decoder(Record).decode
_split_into_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class _InFile(NamedTuple):
    """Takes the place of a bulky field's value, and names the line that holds it."""

    lines: JsonLines
    offset: int
    size: int


@functools.lru_cache(maxsize=4)  # A comparison of two replies asks for the same few fields again and again.
def _read_field(source: _InFile, name: str, decoder: msgspec.json.Decoder[Any]) -> Any:
    return decoder.decode(_split_into_fields(source.lines.bytes_at(source.offset, source.size))[name])


def _read_on_use(row_type: type[msgspec.Struct], name: str) -> Any:
    """A property that stands in front of the field, and follows an `_InFile` to the value."""
    slot = getattr(row_type, name)
    decoder = msgspec.json.Decoder(row_type.__annotations__[name])

    def get(row: msgspec.Struct) -> Any:
        value = slot.__get__(row)
        return _read_field(value, name, decoder) if isinstance(value, _InFile) else value

    return property(get)


class _BulkyRequest(Request, frozen=True):
    prompt, messages, extra = (_read_on_use(Request, name) for name in _BULKY_IN_REQUEST)
    line_bytes: int = 0


class _BulkyRecord(Record):
    text, gaps_us, token_ids, logprobs, tool_calls = (_read_on_use(Record, name) for name in _BULKY_IN_RECORD)
    line_bytes: int = 0
    gap_count: int = 0

    @property
    def later_chunks(self) -> int:
        return self.gap_count


def request_at(lines: JsonLines, offset: int) -> Request:
    line = lines.line_at(offset)
    if len(line) <= _SHORT_LINE_BYTES:
        return upgraded_request(_decode_request(line), line)
    request = upgraded_request(msgspec.json.decode(line, type=_BulkyRequest), line)
    source = _InFile(lines, offset, len(line))
    in_file = {name: source for name in _BULKY_IN_REQUEST if getattr(request, name)}
    return replace(request, line_bytes=len(line), **in_file)


def record_at(lines: JsonLines, offset: int) -> Record:
    line = lines.line_at(offset)
    if len(line) <= _SHORT_LINE_BYTES:
        return _decode_record(line)
    record = msgspec.json.decode(line, type=_BulkyRecord)
    source = _InFile(lines, offset, len(line))
    in_file = {name: source for name in _BULKY_IN_RECORD if getattr(record, name)}
    return replace(record, line_bytes=len(line), gap_count=len(record.gaps_us), **in_file)


def bytes_on_disk(row: Request | Record) -> int:
    """The length of its line if its text stayed there, and else 0."""
    return row.line_bytes if isinstance(row, _BulkyRequest | _BulkyRecord) else 0
