"""Requests and records too many to hold. Only where each one's line begins is kept in memory.

Code that may meet them selects records with the functions here, which take lists too, and builds no list.
"""

from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from paircard_loadgen import Record, Request

_Group = TypeVar("_Group")
_Numbers = NDArray[np.int64]


class LineIndex:
    """The offsets of lines in one file, by the id of their request."""

    def __init__(self) -> None:
        self._ids, self._offsets = array("q"), array("q")

    def add(self, request: int, offset: int) -> None:
        self._ids.append(request)
        self._offsets.append(offset)

    def in_order(self) -> tuple[_Numbers, _Numbers]:
        order = np.argsort(self._ids, kind="stable")
        return np.take(self._ids, order), np.take(self._offsets, order)


class IndexedRequests(Mapping[int, Request]):
    def __init__(self, fetch: Callable[[int], Request], index: LineIndex) -> None:
        self._fetch, (self._ids, self._offsets) = fetch, (numbers.data for numbers in index.in_order())

    def __contains__(self, request: object) -> bool:
        return isinstance(request, int) and self._offset(request) is not None

    def __getitem__(self, request: int) -> Request:
        if (offset := self._offset(request)) is None:
            raise KeyError(request)
        return self._fetch(offset)

    def _offset(self, request: int) -> int | None:
        at = bisect_right(self._ids, request) - 1
        return self._offsets[at] if at >= 0 and self._ids[at] == request else None

    def __iter__(self) -> Iterator[int]:
        return iter(self._ids)

    def __len__(self) -> int:
        return len(self._ids)


@dataclass(frozen=True, eq=False)
class IndexedRecords(Sequence[Record]):
    """Each is read anew whenever it is asked for, so a change to one is not kept."""

    fetch: Callable[[int], Record]
    offsets: _Numbers
    # The offsets of all the file's failures, which saves reading it to find them.
    failures: _Numbers

    @overload
    def __getitem__(self, at: int) -> Record: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[Record]: ...
    def __getitem__(self, at: int | slice) -> Record | Sequence[Record]:
        if isinstance(at, slice):
            return replace(self, offsets=self.offsets[at])
        return self.fetch(int(self.offsets[at]))

    def __iter__(self) -> Iterator[Record]:
        return map(self.fetch, self.offsets.data)

    def __len__(self) -> int:
        return len(self.offsets)


def succeeded(records: Iterable[Record]) -> Sequence[Record]:
    if isinstance(records, IndexedRecords):
        return replace(records, offsets=records.offsets[~np.isin(records.offsets, records.failures)])
    return [record for record in records if record.error is None]


def where(records: Sequence[Record], holds: Callable[[Record], object]) -> Sequence[Record]:
    return _picked(records, np.fromiter((at for at, one in enumerate(records) if holds(one)), np.int64))


def ordered(records: Sequence[Record], key: Callable[[Record], float]) -> Sequence[Record]:
    return _picked(records, np.fromiter(map(key, records), float).argsort(kind="stable"))


def grouped(
    records: Sequence[Record], group_of: Callable[[Record], _Group]
) -> dict[_Group, Sequence[Record]]:
    positions = defaultdict[_Group, "array[int]"](lambda: array("q"))
    for at, record in enumerate(records):
        positions[group_of(record)].append(at)
    return {group: _picked(records, own) for group, own in positions.items()}


def joined(parts: Iterable[Sequence[Record]]) -> Sequence[Record]:
    """Parts of one result."""
    filled = [part for part in parts if part]
    if len(filled) == 1:
        return filled[0]
    indexed = [part for part in filled if isinstance(part, IndexedRecords)]
    if indexed and len(indexed) == len(filled):
        return replace(indexed[0], offsets=np.concatenate([part.offsets for part in indexed]))
    return [record for part in filled for record in part]


def _picked(records: Sequence[Record], positions: ArrayLike) -> Sequence[Record]:
    if isinstance(records, IndexedRecords):
        return replace(records, offsets=records.offsets[np.asarray(positions)])
    return [records[at] for at in np.asarray(positions).tolist()]
