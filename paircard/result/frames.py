"""A result's records as a pandas frame. The text of a large one stays on disk."""

import functools
import itertools
import mmap
import tempfile
from collections import UserList
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from msgspec.structs import asdict

from paircard.evidence import Evidence, bytes_on_disk
from paircard_loadgen import Record

if TYPE_CHECKING:
    import pandas as pd

# Up to so many bytes of text, the frame holds plain strings and lists.
_SMALL_BYTES = 32 << 20
_TEXTS, _LISTS = ("prompt", "text"), ("messages", "gaps_us", "token_ids", "logprobs", "tool_calls")
_ROWS_AT_ONCE = 32


class _ListOnDisk(UserList[Any]):
    """It is read each time that it is used."""

    def __init__(self, source: Callable[[], list[Any]] | list[Any]) -> None:
        self._source = source

    @property
    def data(self) -> list[Any]:  # type: ignore[override]
        return self._source if isinstance(self._source, list) else self._source()


def _mapped(texts: Iterable[str]) -> Any:
    """A column of strings in a temporary file, of which the system keeps in memory only what is in use."""
    import pandas as pd
    import pyarrow as pa

    kind, waiting = pa.large_string(), iter(texts)
    with tempfile.TemporaryFile() as file:
        with pa.ipc.new_stream(file, pa.schema({"text": kind})) as writer:
            while some := list(itertools.islice(waiting, _ROWS_AT_ONCE)):
                writer.write_batch(pa.record_batch([pa.array(some, kind)], ["text"]))
        file.flush()
        view = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    column = pa.ipc.open_stream(pa.py_buffer(view)).read_all().column(0)
    view.madvise(mmap.MADV_DONTNEED)
    return pd.arrays.ArrowExtensionArray(column)


def records_frame(evidence: Evidence) -> "pd.DataFrame":
    import pandas as pd

    counted = {load.place for load in evidence.counted_loads()}
    placed = [(place, record) for place, records in evidence.records.items() for record in records]
    if not placed:
        return pd.DataFrame()
    records, places = [record for _, record in placed], [asdict(place) for place, _ in placed]
    requests = [evidence.requests[record.request] for record in records]
    large = sum(map(bytes_on_disk, records)) + sum(map(bytes_on_disk, requests)) > _SMALL_BYTES

    def column(owners: list[Any], name: str) -> Any:
        values = (getattr(owner, name) for owner in owners)
        if large and name in _TEXTS:
            return _mapped(values)
        if large and name in _LISTS:
            lazy = (_ListOnDisk(functools.partial(getattr, owner, name)) for owner in owners)
            return pd.Series(
                [value and later for value, later in zip(values, lazy, strict=True)], dtype=object
            )
        return list(values)

    columns: dict[str, Any] = {name: [place[name] for place in places] for name in places[0]}
    columns["counted"] = [place in counted for place, _ in placed]
    columns |= {name: column(requests, name) for name in ("kind", "turn", "prompt", "messages")}
    columns |= {name: column(records, name) for name in (*Record.__struct_fields__, "tpot_ms")}
    return pd.DataFrame(columns, copy=False)
