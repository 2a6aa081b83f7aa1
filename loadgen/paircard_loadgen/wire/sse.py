"""Server-sent events without I/O: bytes in, the data of whole events out."""

import re
from itertools import repeat

# Above the largest real event: a million prompt token ids echoed in one chunk take about 7 MB.
MAX_EVENT_BYTES = 16 * 1024 * 1024
_BOM = b"\xef\xbb\xbf"
_OPENING = re.compile(
    rb'data: \{(?:"(?:id|object|created|model|system_fingerprint)": ?(?:"[^"\\]*"|\d+), ?)*'
)
# These stand before the data of an event of their type. No line can hold a carriage return.
ERROR_MARK, _HEARTBEAT_MARK = b"\rerror", b"\rheartbeat"
_MARKS = {b"error": ERROR_MARK} | dict.fromkeys(
    (b"ping", b"heartbeat", b"keepalive", b"keep-alive"), _HEARTBEAT_MARK
)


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
        # Nearly every read is exactly one single-line event.
        if (
            chunk.startswith(b"data: ")
            and chunk.find(b"\n") == len(chunk) - 2
            and chunk[-1] == 10
            and not (self._line or self._data or 13 in chunk)
        ):
            self._started, self._after_cr = True, False
            return [chunk[6:-2]]
        return self._feed_lines(chunk) if chunk else []

    def as_array(self, pieces: list[bytes]) -> bytes | None:
        """If each piece is one line with a JSON object: those objects as an array, in place of feeding.

        Members with which they all begin, such as the reply's id, are left in the first one only.
        """
        if self._line or self._data or self._after_cr or not (opening := _OPENING.match(pieces[0])):
            return None
        first, *others = pieces
        for shared in (opening[0], b"data: {"):
            rests = list(map(bytes.removeprefix, others, repeat(shared)))
            if sum(map(len, others)) - sum(map(len, rests)) == len(others) * len(shared):
                array = b",{".join([b"[" + first[6:], *rests]) + b"]"
                ended = all(map(bytes.endswith, pieces, repeat(b"\n\n")))
                return array if ended and array.count(10) == 2 * len(pieces) and 13 not in array else None
        return None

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
                self._data, self._size = [], 0
            elif line.startswith(b"event:"):
                self._mark(_MARKS.get(line[6:].strip()))
            elif line.startswith(b"error:"):  # No standard field, but llama.cpp has sent it.
                self._mark(ERROR_MARK)
                self._data.append(line[6:])
                self._size += len(line)
        if self._size + len(self._line) > MAX_EVENT_BYTES:
            raise StreamError(f"an event is larger than {MAX_EVENT_BYTES >> 20} MiB")
        return events

    def _mark(self, mark: bytes | None) -> None:
        """An event's last type stands."""
        marked = bool(self._data) and self._data[0] in (ERROR_MARK, _HEARTBEAT_MARK)
        self._data[:marked] = [mark] if mark else []
