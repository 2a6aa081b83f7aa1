"""The calls of a log file, in the file's order."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from paircard_loadgen import InputError, Request
from paircard_workloads.files import fields
from paircard_workloads.files.fields import ReadContext
from paircard_workloads.files.formats.choice import check_file_size, is_parquet
from paircard_workloads.files.formats.json_file import is_json_lines, json_rows, parse_json
from paircard_workloads.files.formats.table import TableHeader, possible_headers, table_rows
from paircard_workloads.files.formats.text import head_lines, line_rows
from paircard_workloads.files.logs.bodies import logged_request
from paircard_workloads.files.logs.call import Call, Outcome, Row, by_letters, letters, unplayable
from paircard_workloads.files.logs.gateway import TIMES, WRAPPERS, gateway_call, has_prompt, is_gateway_row
from paircard_workloads.files.logs.langfuse import is_langfuse_row, langfuse_call
from paircard_workloads.files.logs.litellm import is_litellm_row, litellm_call
from paircard_workloads.files.logs.mapping import FieldMap
from paircard_workloads.files.logs.otel import is_otel_row, otel_calls
from paircard_workloads.files.notes import Notes, quoted, refusals_at

# A log's layout must show within this many rows.
_SAMPLE_ROWS = 200
_LOG_COLUMNS = (*WRAPPERS, *TIMES, "attributes", "starttimeunixnano")


class PlacedCall(NamedTuple):
    # The number of its row in the file, and its own among that row's calls. Both count from 0.
    row: int
    within_row: int
    place: str
    call: Call


class LogFile(NamedTuple):
    path: Path
    # The pairs of `workload.fields`.
    field_paths: tuple[tuple[str, str], ...] = ()

    @classmethod
    def at(cls, path: Path, field_paths: Mapping[str, str] | None) -> "LogFile":
        return cls(path, tuple((field_paths or {}).items()))

    def first_rows(self) -> list[Row]:
        """As many as can be read. What is wrong with the rest is told by the reader that they are for."""
        rows = []
        with contextlib.suppress(InputError):
            for _, _, row in itertools.islice(self._rows(Notes()), _SAMPLE_ROWS):
                rows.append(row)
        return [row for row in rows if isinstance(row, dict)]

    def has_known_layout(self, or_any_prompt: bool = False) -> bool:
        """Whether it is a log, and not a plain file of prompts or a trace of lengths."""
        return bool(self.field_paths) or any(
            _is_log_row(row) or (or_any_prompt and has_prompt(row)) for row in self.first_rows()
        )

    def is_an_export(self) -> bool:
        """Whether LiteLLM, Langfuse or OpenTelemetry wrote it, or a gateway that wraps its bodies."""
        return any(
            _is_exported(row) or not (has_prompt(row) or "body" in row)
            for row in self.first_rows()
            if _is_log_row(row)
        )

    def calls(self, notes: Notes, only_rows: Container[int] | None = None) -> Iterator[PlacedCall]:
        field_map = FieldMap(dict(self.field_paths))
        for number, place, row in self._rows(notes, only_rows):
            try:
                if not isinstance(row, dict):
                    raise InputError("it is not an object, as each row of a log is. Remove it.")
                calls = [field_map.applied_to(call, row) for call in _calls_in(row)]
            except InputError as error:
                raise InputError(f"{place}: {error}") from None
            for index, call in enumerate(calls):
                yield PlacedCall(
                    number, index, f"{place}, span {index + 1}" if len(calls) > 1 else place, call
                )
        if only_rows is None:
            field_map.require_all_found()

    def _rows(self, notes: Notes, only: Container[int] | None = None) -> Iterator[tuple[int, str, Any]]:
        path = self.path
        if is_parquet(path):
            # pyarrow takes longer to import than most files take to read.
            from paircard_workloads.files.formats.parquet import parquet_rows

            check_file_size(path)
            rows = parquet_rows(path, self._all_columns)
        elif not (head := head_lines(path)):
            return
        elif not head[min(head)].lstrip().startswith(("{", "[")):
            header = self._header(head)
            rows = table_rows(path, header, header.names, notes)
        elif is_json_lines(head):
            yield from _json_lines(path, notes, only)
            return
        else:
            check_file_size(path)
            rows = json_rows(path, head, notes)
        yield from ((number, *row) for number, row in enumerate(rows) if only is None or number in only)

    def _is_log_column(self, column: str) -> bool:
        name = column.strip()
        is_mapped = any(f"{path}.".startswith(f"{name}.") for _, path in self.field_paths)
        return is_mapped or letters(name) in _LOG_COLUMNS or name.startswith("gen_ai.")

    def _all_columns(self, columns: list[str]) -> list[str]:
        if not any(map(self._is_log_column, columns)):
            raise InputError(f"it has no column of a log among {quoted(*columns)}. Correct its fields.")
        return columns

    def _header(self, head: dict[int, str]) -> TableHeader:
        def known_columns(header: TableHeader) -> int:
            return sum(bool(self._is_log_column(name) or fields.field_of(name)) for name in header.names)

        headers = [
            header
            for header in possible_headers(head, self._is_log_column)
            if not head[header.line].lstrip().startswith("{")
        ]
        if not headers:
            raise InputError(
                "it is neither JSON from its first line on, nor a table whose header has a log's columns. "
                "Remove what stands above its rows, or correct its fields."
            )
        return max(headers, key=known_columns)


def _json_lines(path: Path, notes: Notes, only: Container[int] | None) -> Iterator[tuple[int, str, Any]]:
    """A pass over all lines takes a quick parser. The few that are played get the strict one."""
    lines = line_rows(path)
    for number, (place, line) in enumerate(lines):
        if only is not None:
            if number in only:
                yield number, place, parse_json(line.strip(), place)
            continue
        try:
            row = msgspec.json.decode(line)
        except (ValueError, RecursionError):
            try:
                row = parse_json(line.strip(), place)
            except InputError:
                if line.rstrip().endswith("}") or not line.startswith("{") or next(lines, None):
                    raise
                notes.add("The last line is cut off, and was left out", place)
                return
        yield number, place, row


def _is_log_row(row: Row) -> bool:
    with contextlib.suppress(InputError):
        return _is_exported(row) or is_gateway_row(row)
    return False


def _is_exported(row: Row) -> bool:
    values = by_letters(row)
    return is_litellm_row(values) or is_langfuse_row(values) or is_otel_row(row)


def _calls_in(row: Row) -> Iterator[Call]:
    values = by_letters(row)
    if is_litellm_row(values):
        yield litellm_call(row)
    elif is_langfuse_row(values):
        yield langfuse_call(row)
    elif is_otel_row(row):
        yield from otel_calls(row)
    else:
        yield gateway_call(row)


def request_of(placed: PlacedCall, request_id: int, context: ReadContext) -> Request | None:
    context.notes.place = placed.place
    with refusals_at(placed.place):
        return logged_request(placed.call, request_id, context)


class Repeats:
    """Tells a call that the log holds twice: as a span and as an event, or in exports that overlap."""

    def __init__(self) -> None:
        self._seen: set[int] = set()

    def has_seen(self, call_id: Any, request: Request) -> bool:
        if not fields.is_filled(call_id):
            return False
        key = hash((str(call_id), request.plain_text))
        is_repeat = key in self._seen
        self._seen.add(key)
        return is_repeat


def left_out_sentence(counts: Counter[Outcome]) -> str:
    """It is empty if no row was left out."""
    parts = [f"{counts[outcome]:,} {outcome.phrase}" for outcome in Outcome if outcome and counts[outcome]]
    return f"Rows left out: {'; '.join(parts)}." if parts else ""


def no_requests(log: LogFile, counts: Counter[Outcome]) -> InputError:
    sentences = ["it has no request that can be played.", left_out_sentence(counts)]
    if counts[Outcome.NO_PROMPT] and (rows := log.first_rows()):
        sentences.append(
            f"Its first row has {quoted(*rows[0])}. Have the program log its prompts, or say where they "
            "stand, as in --field messages=call.turns or workload.fields."
        )
    else:
        sentences.append("Export calls to chat, completions or responses that succeeded.")
    return InputError(" ".join(filter(None, sentences)))


def log_requests(log: LogFile, context: ReadContext) -> Iterator[tuple[str, Request]]:
    """All its requests, for a load that has times of its own."""
    counts: Counter[Outcome] = Counter()
    repeats = Repeats()
    for placed in log.calls(context.notes):
        outcome = placed.call.outcome
        if not outcome:
            request = request_of(placed, counts[Outcome.ANSWERED], context)
            if request is None:
                outcome = Outcome.NO_PROMPT
            elif repeats.has_seen(placed.call.id, request):
                outcome = Outcome.REPEATED
            else:
                yield placed.place, request
        counts[outcome] += 1
    if not counts[Outcome.ANSWERED]:
        raise no_requests(log, counts)
    context.notes.say(left_out_sentence(counts))
    context.notes.without_prompt = unplayable(counts)
