"""The store of requests and records: their own files, with an index of the lines.

A row is decoded when it is asked for, so a million of them take a few bytes each. Arrow's columns cannot
serve here, since merely importing pyarrow takes about as much memory as this index of a million does.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from paircard.evidence.bulky import record_at, request_at
from paircard.evidence.lines import JsonLines
from paircard.evidence.selections import SavedRecords
from paircard.evidence.types import Place
from paircard_loadgen import Record, Request

# The rows of a file up to this long are decoded only once. So many requests and records take about 180 MB.
_MOST_CACHED_LINES = 100_000


class RequestFile(Mapping[int, Request]):
    """The requests of a folder, by their ids."""

    def __init__(self, lines: JsonLines) -> None:
        self._lines = lines
        self._cache: dict[int, Request] = {}
        # The ids in ascending order, and the offsets of their lines. A dict would take far more memory.
        self._ids = np.empty(0, np.int64).data
        self._offsets = np.empty(0, np.int64).data

    def read_new(self) -> None:
        """Indexes the lines that were appended since the last call."""
        ids = array("q", self._ids.tobytes())
        offsets = array("q", self._offsets.tobytes())
        for offset, line in self._lines.read_new():
            ids.append(self._lines.decode_new(line, Request).id)
            offsets.append(offset)
        order = np.argsort(ids, kind="stable")
        self._ids = np.take(ids, order).data
        self._offsets = np.take(offsets, order).data

    def _offset(self, request_id: int) -> int | None:
        position = bisect_right(self._ids, request_id) - 1
        return self._offsets[position] if position >= 0 and self._ids[position] == request_id else None

    def __contains__(self, request_id: object) -> bool:
        return isinstance(request_id, int) and self._offset(request_id) is not None

    def __getitem__(self, request_id: int) -> Request:
        if request_id in self._cache:
            return self._cache[request_id]
        offset = self._offset(request_id)
        if offset is None:
            raise KeyError(request_id)
        request = request_at(self._lines, offset)
        if self._lines.count <= _MOST_CACHED_LINES:
            self._cache[request.id] = request
        return request

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class RecordFile:
    """The records of one arm in one launch, by the offsets of their lines."""

    def __init__(self, lines: JsonLines) -> None:
        self._lines = lines
        self._cache: dict[int, Record] = {}
        self._failure_offsets = array("q")
        self._counted_tokens: dict[Place, Mapping[int, int]] = {}

    def read_new(self) -> dict[Place, SavedRecords]:
        """The records that were appended since the last call, by their load."""
        offsets_by_place = defaultdict[Place, "array[int]"](lambda: array("q"))
        for offset, line in self._lines.read_new():
            offsets_by_place[self._lines.decode_new(line, Place)].append(offset)
            if self._lines.decode_new(line, Record).error is not None:
                self._failure_offsets.append(offset)
        return {
            place: SavedRecords(self._record_at, np.asarray(offsets), self._failure_offsets)
            for place, offsets in offsets_by_place.items()
        }

    def use_counted_tokens(self, tokens: Mapping[Place, Mapping[int, int]]) -> None:
        """The records get these output tokens, by load and request, which a tokenizer counted afterwards."""
        if tokens.keys() != self._counted_tokens.keys():
            self._counted_tokens = dict(tokens)
            self._cache.clear()

    def _record_at(self, offset: int) -> Record:
        if offset in self._cache:
            return self._cache[offset]
        record = record_at(self._lines, offset)
        if self._counted_tokens:
            tokens = self._counted_tokens.get(
                msgspec.json.decode(self._lines.line_at(offset), type=Place), {}
            )
            record.output_tokens = tokens.get(record.request, record.output_tokens)
        if self._lines.count <= _MOST_CACHED_LINES:
            self._cache[offset] = record
        return record
