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
        # The ids in ascending order, and the line of each. A dict would take ten times the memory.
        self._ids = np.empty(0, np.int64).data
        self._line_numbers = np.empty(0, np.uint32).data

    def read_new(self) -> None:
        """Indexes the lines that were appended since the last call."""
        first_new = len(self._lines)
        new_requests = (self._lines.decode(number, line, Request) for number, line in self._lines.read_new())
        ids = np.append(self._ids, np.fromiter((request.id for request in new_requests), np.int64))
        line_numbers = np.append(self._line_numbers, np.arange(first_new, len(self._lines), dtype=np.uint32))
        order = ids.argsort(kind="stable")
        self._ids = ids[order].data
        self._line_numbers = line_numbers[order].data

    def _line_number(self, request_id: int) -> int | None:
        position = bisect_right(self._ids, request_id) - 1
        return self._line_numbers[position] if position >= 0 and self._ids[position] == request_id else None

    def __contains__(self, request_id: object) -> bool:
        return isinstance(request_id, int) and self._line_number(request_id) is not None

    def __getitem__(self, request_id: int) -> Request:
        if request_id in self._cache:
            return self._cache[request_id]
        line_number = self._line_number(request_id)
        if line_number is None:
            raise KeyError(request_id)
        request = request_at(self._lines, line_number)
        if len(self._ids) <= _MOST_CACHED_LINES:
            self._cache[request.id] = request
        return request

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


class RecordFile:
    """The records of one arm in one launch, by their line numbers."""

    def __init__(self, lines: JsonLines) -> None:
        self._lines = lines
        self._cache: dict[int, Record] = {}
        # For each line, whether its request failed.
        self._failed = bytearray()
        self._counted_tokens: dict[Place, Mapping[int, int]] = {}

    def read_new(self) -> dict[Place, SavedRecords]:
        """The records that were appended since the last call, by their load."""
        line_numbers = defaultdict[Place, "array[int]"](lambda: array("I"))
        for number, line in self._lines.read_new():
            line_numbers[self._lines.decode(number, line, Place)].append(number)
            self._failed.append(self._lines.decode(number, line, Record).error is not None)
        return {
            place: SavedRecords(self._record, np.asarray(numbers), self._failed)
            for place, numbers in line_numbers.items()
        }

    def use_counted_tokens(self, tokens: Mapping[Place, Mapping[int, int]]) -> None:
        """The records get these output tokens, by load and request, which a tokenizer counted afterwards."""
        if tokens.keys() != self._counted_tokens.keys():
            self._counted_tokens = dict(tokens)
            self._cache.clear()

    def _record(self, number: int) -> Record:
        if number in self._cache:
            return self._cache[number]
        record = record_at(self._lines, number)
        if self._counted_tokens:
            tokens = self._counted_tokens.get(msgspec.json.decode(self._lines.read(number), type=Place), {})
            record.output_tokens = tokens.get(record.request, record.output_tokens)
        if len(self._failed) <= _MOST_CACHED_LINES:
            self._cache[number] = record
        return record
