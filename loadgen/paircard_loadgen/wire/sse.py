"""Server-sent events without I/O: bytes in, the data of whole events out."""

import re
from itertools import repeat

# Above the largest real event: a million prompt token ids echoed in one chunk take about 7 MB.
MAX_EVENT_BYTES = 16 * 1024 * 1024
_BOM = b"\xef\xbb\xbf"
_OPENING = re.compile(
    rb'data: \{(?:"(?:id|object|created|model|system_fingerprint)": ?(?:"[^"\\]*"|\d+), ?)*'
)
# A mark stands before the data of an event of its type. No line can hold a carriage return.
ERROR_MARK = b"\rerror"
_HEARTBEAT_MARK = b"\rheartbeat"
_HEARTBEAT_TYPES = (b"ping", b"heartbeat", b"keepalive", b"keep-alive")
_MARKS = {b"error": ERROR_MARK} | dict.fromkeys(_HEARTBEAT_TYPES, _HEARTBEAT_MARK)


class StreamError(Exception):
    """The bytes are not a usable event stream."""


class EventParser:
    """Yields the same events wherever the bytes are cut."""

    __slots__ = ("_after_cr", "_data", "_line", "_size", "_started")

    def __init__(self) -> None:
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False
        self._started = False

    def feed(self, chunk: bytes) -> list[bytes]:
        # Nearly every read is exactly one single-line event. Byte 10 is LF, and byte 13 is CR.
        if (
            chunk.startswith(b"data: ")
            and chunk.find(b"\n") == len(chunk) - 2
            and chunk[-1] == 10
            and not (self._line or self._data or 13 in chunk)
        ):
            self._started = True
            self._after_cr = False
            return [chunk[6:-2]]
        return self._feed_lines(chunk) if chunk else []

    @property
    def between_events(self) -> bool:
        """Whether it holds no part of an event, so that whole events may be read without it."""
        return not (self._line or self._data or self._after_cr)

    def close(self) -> list[bytes]:
        """The last event of a stream that ended without its blank line."""
        return self._feed_lines(b"\n\n\n")

    def _feed_lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr:
            chunk = chunk.removeprefix(b"\n")
        self._after_cr = chunk.endswith(b"\r")
        *lines, rest = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        if lines:
            lines[0] = bytes(self._line) + lines[0]
            self._line.clear()
            if not self._started:
                lines[0] = lines[0].removeprefix(_BOM)
                self._started = True
        self._line += rest
        events = []
        for line in lines:
            if line.startswith(b"data:") or line == b"data":
                self._data.append(line[5:].removeprefix(b" "))
                self._size += len(line)
            elif not line and self._data:
                if self._data[0] != _HEARTBEAT_MARK:
                    events.append(b"\n".join(self._data))
                self._data = []
                self._size = 0
            elif line.startswith(b"event:"):
                self._mark(_MARKS.get(line[6:].strip()))
            elif line.startswith(b"error:"):  # This is no standard field, but llama.cpp has sent it.
                self._mark(ERROR_MARK)
                self._data.append(line[6:])
                self._size += len(line)
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise StreamError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def _mark(self, mark: bytes | None) -> None:
        """An event's last type stands."""
        if self._data and self._data[0] in (ERROR_MARK, _HEARTBEAT_MARK):
            del self._data[0]
        if mark:
            self._data.insert(0, mark)


def as_json_array(pieces: list[bytes]) -> bytes | None:
    """The events' JSON objects as one array, or None unless each piece is an event of one such line.

    Members with which they all begin, such as the reply's id, are left in the first one only.
    """
    first, *others = pieces
    opening = _OPENING.match(first)
    if not opening:
        return None
    for shared in (opening[0], b"data: {"):
        rests = list(map(bytes.removeprefix, others, repeat(shared)))
        if sum(map(len, others)) - sum(map(len, rests)) == len(others) * len(shared):
            array = b",{".join([b"[" + first[6:], *rests]) + b"]"
            all_ended = all(map(bytes.endswith, pieces, repeat(b"\n\n")))
            single_lines = array.count(10) == 2 * len(pieces) and 13 not in array
            return array if all_ended and single_lines else None
    return None
