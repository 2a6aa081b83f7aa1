"""The rows of a Parquet file, measured before they are unpacked."""

import contextlib
import gzip
import shutil
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.fields import SOURCES, field
from paircard_workloads.files.notes import Notes, quoted

_BATCH = 256


def parquet_rows(stream: IO[bytes], notes: Notes) -> Iterator[tuple[str, Any]]:
    with contextlib.ExitStack() as stack:
        if isinstance(stream, gzip.GzipFile):
            # Parquet is read from its end, and gzip can only seek by starting again.
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(stream, copy)
            stream = copy
        try:
            file = pq.ParquetFile(stream, pre_buffer=False)
            columns = _columns(file.schema_arrow.names, notes)
            _measure(stream, file, columns)
            rows = (row for batch in _batches(file, columns) for row in batch.to_pylist())
            for number, row in enumerate(rows, 1):
                yield f"row {number}", {name: _without_nulls(value) for name, value in row.items()}
        except (pa.ArrowException, OSError, ValueError, LookupError, OverflowError, RecursionError) as error:
            cause = ascii(str(error).partition("\n")[0][:200])
            raise InputError(f"this Parquet file is damaged: {cause}. Download or export it again.") from None


def _columns(names: list[str], notes: Notes) -> list[str]:
    columns = [name for name in names if field(name)]
    if not any(field(name) in (*SOURCES, "body") for name in columns):
        listed = ", ".join(map(quoted, names[:8]))
        raise InputError(f"no column holds prompts (it has {listed}). Name one 'prompt' or 'messages'.")
    for name in names:
        if not field(name):
            notes.ignore(name)
        elif columns.count(name) > 1:
            raise InputError(f"it has the column {quoted(name)} twice. Remove one.")
    return columns


def _batches(file: Any, columns: list[str]) -> Iterator[Any]:
    # Nested dictionaries cannot be read across row groups.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(_BATCH, [group], columns, use_threads=False)


def _measure(stream: IO[bytes], file: Any, columns: list[str]) -> None:
    metadata = file.metadata
    limits.check_count(metadata.num_rows, limits.ROWS, "rows")
    groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
    limits.check_bytes(sum(group.total_byte_size for group in groups))
    # pyarrow aborts the process when asked to describe a damaged column, but raises when asked to scan it.
    file.scan_contents(columns, _BATCH)
    leaves = [at for at, path in enumerate(file.reader.column_paths) if path[0] in columns]
    values = sum(group.column(at).num_values for at in leaves for group in groups)
    limits.check_count(values, limits.VALUES, "values")
    # The stated sizes count a repeated text once. Left in its dictionary, it is counted without being copied.
    repeated = [at for at in leaves if any(group.column(at).has_dictionary_page for group in groups)]
    file = pq.ParquetFile(stream, metadata=metadata, read_dictionary=repeated, pre_buffer=False)
    size = 0
    for batch in _batches(file, columns):
        size += sum(map(_bytes, batch.columns))
        limits.check_bytes(size)


def _bytes(array: Any) -> int:
    if pa.types.is_dictionary(array.type) and not pa.types.is_primitive(array.type.value_type):
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_bytes, array.flatten()))
    if pa.types.is_nested(array.type):
        return _bytes(array.values)
    return int(array.nbytes)


def _without_nulls(value: Any) -> Any:
    """Parquet gives each object the keys of all the others in its column, as nulls."""
    if isinstance(value, dict):
        return {key: _without_nulls(member) for key, member in value.items() if member is not None}
    return [_without_nulls(member) for member in value] if isinstance(value, list) else value
