"""The rows of a Parquet file, measured before they are unpacked."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from paircard_loadgen import InputError
from paircard_workloads.files import rules
from paircard_workloads.files.notes import Notes


def parquet_rows(data: bytes, notes: Notes) -> Iterator[tuple[str, Any]]:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        columns = list(rules.known_fields(file.schema_arrow.names, notes))
        _measure(data, file, columns)
        rows = (row for batch in _batches(file, columns) for row in batch.to_pylist())
        for number, row in enumerate(rows, 1):
            yield f"row {number}", {name: _without_nulls(value) for name, value in row.items()}
    except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, RecursionError) as error:
        cause = f"this Parquet file is damaged or too deeply nested: {str(error)[:200]!a}"
        raise InputError(f"{cause}. Export it again.") from None


def _batches(file: Any, columns: list[str]) -> Iterator[Any]:
    # Nested dictionaries cannot be read across row groups.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(256, [group], columns, use_threads=False)


def _measure(data: bytes, file: Any, columns: list[str]) -> None:
    rules.check_limit(file.metadata.num_rows, rules.ROWS, "rows")
    groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
    rules.check_limit(sum(group.total_byte_size for group in groups), rules.FILE_BYTES, "bytes")
    # pyarrow aborts the process when asked to describe a damaged column, but raises when asked to scan it.
    file.scan_contents(columns, 256)
    leaves = [at for at, path in enumerate(file.reader.column_paths) if path[0] in columns]
    values = sum(group.column(at).num_values for at in leaves for group in groups)
    rules.check_limit(values, rules.VALUES, "values")
    # The stated sizes count a repeated text once. Left in its dictionary, it is counted without being copied.
    repeated = [at for at in leaves if any(group.column(at).has_dictionary_page for group in groups)]
    size = 0
    for batch in _batches(pq.ParquetFile(pa.BufferReader(data), read_dictionary=repeated), columns):
        rules.check_limit(size := size + sum(map(_bytes, batch.columns)), rules.FILE_BYTES, "bytes")


def _bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_nested(array.type):
        return sum(map(_bytes, array.flatten() if pa.types.is_struct(array.type) else [array.values]))
    return int(array.nbytes)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others in its column, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [_without_nulls(member) for member in value] if isinstance(value, list) else value
