"""The rows of a Parquet file. Its size is checked before it is unpacked."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.formats.text import open_bytes

_BATCH_ROWS = 256


def parquet_rows(path: Path, select: Callable[[list[str]], list[str]]) -> Iterator[tuple[str, Any]]:
    """`select` picks from the names of the columns those that are read."""
    # Parquet is read out of order, which a gzip stream does not allow.
    with open_bytes(path) as stream:
        data = stream.read()
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        columns = select(file.schema_arrow.names)
        _check_limits(data, file, columns)
        rows = (row for batch in _batches(file, columns) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"row {number}", {name: _without_nulls(value) for name, value in row.items()}
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, RecursionError) as error:
        cause = f"this Parquet file is damaged or too deeply nested: {str(error)[:200]!a}"
        raise InputError(f"{cause}. Export it again.") from None


def _batches(file: Any, columns: list[str]) -> Iterator[Any]:
    # Nested dictionaries cannot be read across row groups.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(_BATCH_ROWS, row_groups=[group], columns=columns, use_threads=False)


def _check_limits(data: bytes, file: Any, columns: list[str]) -> None:
    limits.check(file.metadata.num_rows, limits.ROWS, "rows")
    groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
    limits.check(sum(group.total_byte_size for group in groups), limits.FILE_BYTES, "bytes")
    # pyarrow aborts the process when asked to describe a damaged column, but raises when asked to scan it.
    file.scan_contents(columns, _BATCH_ROWS)
    leaves = [leaf for leaf, path in enumerate(file.reader.column_paths) if path[0] in columns]
    values = sum(group.column(leaf).num_values for leaf in leaves for group in groups)
    limits.check(values, limits.VALUES, "values")
    # The stated sizes count a repeated text once. Left in its dictionary, it is counted without being copied.
    encoded = [leaf for leaf in leaves if any(group.column(leaf).has_dictionary_page for group in groups)]
    size = 0
    for batch in _batches(pq.ParquetFile(pa.BufferReader(data), read_dictionary=encoded), columns):
        size += sum(map(_unpacked_bytes, batch.columns))
        limits.check(size, limits.FILE_BYTES, "bytes")


def _unpacked_bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_unpacked_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _unpacked_bytes(array.values)
    return int(array.nbytes)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others in its column, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    if isinstance(value, list):
        return [_without_nulls(member) for member in value]
    return value
