"""Selecting records without holding them all in memory.

A bench may have millions. Code that can meet them uses the functions here and builds no list of its own.
Each function takes plain lists too.
"""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from paircard_loadgen import Record

_Group = TypeVar("_Group")


@dataclass(frozen=True)
class SavedRecords(Sequence[Record]):
    """Some lines of one file of records. A change to a record may not be kept."""

    record_at: Callable[[int], Record]
    offsets: NDArray[np.int64]
    # The offsets of all the file's failures, which saves decoding every record to find them.
    failure_offsets: "array[int]"

    @overload
    def __getitem__(self, position: int) -> Record: ...
    @overload
    def __getitem__(self, position: slice) -> Sequence[Record]: ...
    def __getitem__(self, position: int | slice) -> Record | Sequence[Record]:
        if isinstance(position, slice):
            return replace(self, offsets=self.offsets[position])
        return self.record_at(int(self.offsets[position]))

    def __iter__(self) -> Iterator[Record]:
        return map(self.record_at, self.offsets.data)

    def __len__(self) -> int:
        return len(self.offsets)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def succeeded(records: Iterable[Record]) -> Sequence[Record]:
    if isinstance(records, SavedRecords):
        if not records.failure_offsets:
            return records
        failed = np.isin(records.offsets, records.failure_offsets)
        return replace(records, offsets=records.offsets[~failed])
    return [record for record in records if record.error is None]


def where(records: Sequence[Record], holds: Callable[[Record], object]) -> Sequence[Record]:
    positions = (position for position, record in enumerate(records) if holds(record))
    return _taken(records, np.fromiter(positions, np.intp))


def ordered(records: Sequence[Record], key: Callable[[Record], float]) -> Sequence[Record]:
    return _taken(records, np.fromiter(map(key, records), float).argsort(kind="stable"))


def grouped(
    records: Sequence[Record], group_of: Callable[[Record], _Group]
) -> dict[_Group, Sequence[Record]]:
    groups = defaultdict[_Group, "array[int]"](lambda: array("q"))
    for position, record in enumerate(records):
        groups[group_of(record)].append(position)
    return {group: _taken(records, np.asarray(positions)) for group, positions in groups.items()}


def joined(parts: Iterable[Sequence[Record]]) -> Sequence[Record]:
    """The parts in turn. Those of one file stay on disk."""
    filled = [part for part in parts if part]
    if len(filled) == 1:
        return filled[0]
    saved = [part for part in filled if isinstance(part, SavedRecords)]
    if len(saved) == len(filled) and len({part.record_at for part in saved}) == 1:
        return replace(saved[0], offsets=np.concatenate([part.offsets for part in saved]))
    return [record for part in filled for record in part]


def _taken(records: Sequence[Record], positions: NDArray[np.intp]) -> Sequence[Record]:
    if isinstance(records, SavedRecords):
        return replace(records, offsets=records.offsets[positions])
    return [records[position] for position in positions.tolist()]
