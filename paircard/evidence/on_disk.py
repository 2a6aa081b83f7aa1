"""Requests and records whose bulky fields stay in their file, and are read whenever they are asked for."""

import functools
import os
import weakref
from typing import IO, Any, TypeVar, cast

import msgspec

from paircard_loadgen import Record, Request

# A line up to this long is kept whole.
_SMALL_BYTES = 1024
_BULKY = {
    Request: ("prompt", "messages", "extra"),
    Record: ("text", "gaps_us", "token_ids", "logprobs", "tool_calls"),
}
_Saved = TypeVar("_Saved", Request, Record)


class OpenFile:
    """It stays open as long as anything refers to it."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file
        weakref.finalize(self, file.close)


# Where each field lies: its offset and its size.
_Spans = dict[str, tuple[int, int]]


@functools.lru_cache(maxsize=4)
def _read(source: OpenFile, offset: int, size: int, decoder: msgspec.json.Decoder[Any]) -> Any:
    return decoder.decode(os.pread(source.file.fileno(), size, offset))


class _RequestOnDisk(Request, frozen=True, kw_only=True):
    source: OpenFile
    spans: _Spans


class _RecordOnDisk(Record, kw_only=True):
    source: OpenFile
    spans: _Spans
    gaps: int

    @property
    def later_chunks(self) -> int:
        return self.gaps


def _fetching(kind: type[msgspec.Struct], field: msgspec.structs.FieldInfo) -> property:
    in_memory, decoder = getattr(kind, field.name), msgspec.json.Decoder(field.type)

    def fetch(saved: _RequestOnDisk | _RecordOnDisk) -> Any:
        span = saved.spans.get(field.name)
        return _read(saved.source, *span, decoder) if span else in_memory.__get__(saved)

    return property(fetch)


for _kind, _lazy in ((Request, _RequestOnDisk), (Record, _RecordOnDisk)):
    for _field in msgspec.structs.fields(_kind):
        if _field.name in _BULKY[_kind]:
            setattr(_lazy, _field.name, _fetching(_kind, _field))
_undecoded = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def left_on_disk(whole: _Saved, line: bytes, source: OpenFile, offset: int) -> _Saved:
    """`whole` was decoded from that line, which begins at that offset."""
    if len(line) <= _SMALL_BYTES:
        return whole
    fields, texts, spans = msgspec.structs.asdict(whole), _undecoded(line), _Spans()
    for name in _BULKY[type(whole)]:
        if fields[name]:
            text, fields[name] = bytes(texts[name]), None
            spans[name] = offset + line.index(text), len(text)
    fields |= {"source": source, "spans": spans}
    lazy = (
        _RecordOnDisk(**fields, gaps=len(whole.gaps_us))
        if isinstance(whole, Record)
        else _RequestOnDisk(**fields)
    )
    return cast(_Saved, lazy)


def bytes_on_disk(saved: Request | Record) -> int:
    return (
        sum(size for _, size in saved.spans.values())
        if isinstance(saved, _RequestOnDisk | _RecordOnDisk)
        else 0
    )
