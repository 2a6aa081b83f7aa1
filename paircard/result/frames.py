"""A result's records as a pandas frame. The text of a large one stays on disk."""

import itertools
import mmap
import tempfile
from collections import UserList
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from paircard.evidence import Evidence, Place, bytes_on_disk
from paircard_loadgen import Record, Request

if TYPE_CHECKING:
    import pandas as pd

# With up to so many bytes of long prompts and replies, the frame holds plain strings and lists.
_MOST_PLAIN_BYTES = 32 * 2**20
_REQUEST_COLUMNS = ("kind", "turn", "prompt", "messages")
_RECORD_COLUMNS = (*Record.__struct_fields__, "tpot_ms")
_TEXT_COLUMNS = ("prompt", "text")
_LIST_COLUMNS = ("messages", "gaps_us", "token_ids", "logprobs", "tool_calls")
_TEXTS_IN_A_BATCH = 32


def records_frame(evidence: Evidence) -> "pd.DataFrame":
    """One row for each record, with its place and its request."""
    import pandas as pd

    places = [place for place, records in evidence.records.items() for _ in range(len(records))]
    if not places:
        return pd.DataFrame()
    records = list(itertools.chain.from_iterable(evidence.records.values()))
    requests = [evidence.requests[record.request] for record in records]
    counted_places = {load.place for load in evidence.counted_loads()}
    is_large = sum(map(bytes_on_disk, records)) + sum(map(bytes_on_disk, requests)) > _MOST_PLAIN_BYTES

    columns = {
        name: pd.Series([getattr(place, name) for place in places]) for name in Place.__struct_fields__
    }
    columns["counted"] = pd.Series([place in counted_places for place in places])
    columns |= {name: pd.Series(_column(requests, name, is_large)) for name in _REQUEST_COLUMNS}
    columns |= {name: pd.Series(_column(records, name, is_large)) for name in _RECORD_COLUMNS}
    return pd.DataFrame(columns, copy=False)


def _column(rows: Sequence[Request | Record], name: str, is_large: bool) -> Any:
    if is_large and name in _TEXT_COLUMNS:
        return _mapped_strings(getattr(row, name) for row in rows)
    if is_large and name in _LIST_COLUMNS:
        return [getattr(row, name) and _FieldView(row, name) for row in rows]
    return [getattr(row, name) for row in rows]


class _FieldView(UserList[Any]):
    """A row's list, which is asked of the row each time that it is used."""

    def __init__(self, row: Any, name: str | None = None) -> None:
        """Without a name, `row` is the list itself. That is how UserList makes its slices and sums."""
        self._row = row
        self._name = name

    @property
    def data(self) -> Any:  # type: ignore[override]
        return getattr(self._row, self._name) if self._name else self._row


def _mapped_strings(texts: Iterable[str]) -> Any:
    """An Arrow column in a temporary file, of which the system keeps in memory only what is in use."""
    import pandas as pd
    import pyarrow as pa

    schema = pa.schema({"text": pa.large_string()})
    remaining = iter(texts)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, schema) as writer:
            while batch := list(itertools.islice(remaining, _TEXTS_IN_A_BATCH)):
                writer.write_batch(pa.record_batch([batch], schema=schema))
        file.flush()
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    column = pa.ipc.open_stream(pa.py_buffer(mapped)).read_all().column(0)
    mapped.madvise(mmap.MADV_DONTNEED)
    return pd.arrays.ArrowExtensionArray(column)
