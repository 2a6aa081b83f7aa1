"""The rows of a trace file as arrivals, in the layout of Mooncake, Bailian, Azure or BurstGPT."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

from paircard_loadgen import InputError
from paircard_workloads.files import limits, numbers
from paircard_workloads.files.formats.json_file import json_rows
from paircard_workloads.files.formats.table import possible_headers, table_rows
from paircard_workloads.files.formats.text import head_lines
from paircard_workloads.files.notes import Notes, quoted

Layout = Literal["mooncake", "bailian", "azure", "burstgpt"]
_Value = TypeVar("_Value")

EXPECTED_FIELDS = (
    "A trace has a timestamp, with input_length and output_length, ContextTokens and GeneratedTokens, or "
    "Request tokens and Response tokens. A log has a time and a request, which fields or --field can map."
)
# The name of the prompt's length tells the name of the answer's length, and the layout.
_LAYOUTS: dict[str, tuple[str, Layout]] = {
    "inputlength": ("outputlength", "mooncake"),
    "contexttokens": ("generatedtokens", "azure"),
    "requesttokens": ("responsetokens", "burstgpt"),
}
# No clock counts this many nanoseconds.
_LATEST_TIME = 1e19
_LARGEST_32_BIT_PRIME = 2**32 - 5


class Arrival(NamedTuple):
    # This is in the file's unit. A date is given in seconds since 1970.
    time: float
    is_date: bool
    prompt_tokens: int
    output_tokens: int
    block_ids: list[int]
    layout: Layout


def read_arrivals(path: Path, notes: Notes) -> Iterator[Arrival]:
    """Streams the file, unless it is one JSON document."""
    previous = None
    for place, row in _rows(path, notes):
        try:
            arrival = _arrival(row, notes)
            if previous and arrival.is_date != previous.is_date:
                raise InputError("its time and the one before it are a date and a number. Write all alike.")
            if previous and arrival.time < previous.time:
                raise InputError("it is earlier than the row before it. Sort the rows by their time.")
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        yield arrival
        previous = arrival


def _rows(path: Path, notes: Notes) -> Iterator[tuple[str, Any]]:
    head = head_lines(path)
    if not head:
        raise InputError("it is empty. Check what wrote it.")
    if head[min(head)].lstrip().startswith(("[", "{")):
        return json_rows(path, head, notes)
    for header in possible_headers(head, lambda column: _letters(column) in _LAYOUTS):
        if header.named_columns > 1 and not head[header.line].lstrip().startswith("{"):
            return table_rows(path, header, header.names, notes)
    raise InputError(
        f"it is neither JSON from its first line on, nor a table with a header. {EXPECTED_FIELDS}"
    )


@functools.lru_cache(maxsize=256)
def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


def has_lengths(row: dict[str, Any]) -> bool:
    return any(_letters(key) in _LAYOUTS for key in row)


def _arrival(row: Any, notes: Notes) -> Arrival:
    values = {_letters(key): value for key, value in row.items()} if isinstance(row, dict) else {}
    prompt_name = next((name for name in _LAYOUTS if name in values), "inputlength")
    output_name, layout = _LAYOUTS[prompt_name]
    required = {prompt_name, output_name, "timestamp"}
    if not required <= values.keys():
        remedy = " Conversations are played with sessions instead." if "sessionid" in values else ""
        raise InputError(f"it has {quoted(*row) if values else quoted(row)}. {EXPECTED_FIELDS}{remedy}")
    if unread := values.keys() - required - {"hashids"}:
        notes.ignored_fields.update(key for key in row if _letters(key) in unread)
    token_range = f"0 to {limits.TOKENS} tokens"
    return Arrival(
        time=_parsed(parse_time, values["timestamp"], expected="a number or YYYY-MM-DD hh:mm:ss"),
        is_date=numbers.is_date(values["timestamp"]),
        prompt_tokens=_parsed(_tokens, values[prompt_name], expected=token_range),
        output_tokens=_parsed(_tokens, values[output_name], expected=token_range),
        block_ids=_parsed(_block_ids, values.get("hashids") or [], expected="a list of whole numbers"),
        layout="bailian" if "parentchatid" in values else layout,
    )


def _parsed(parse: Callable[[Any], _Value], value: Any, expected: str) -> _Value:
    try:
        return parse(value)
    except (ValueError, TypeError, OverflowError, RecursionError):
        raise InputError(f"{quoted(value)} stands where {expected} should. Correct it.") from None


def parse_time(value: Any) -> float:
    if numbers.is_date(value):
        return numbers.epoch_seconds(value)
    # Times in seconds often have three decimals, so only the comma is doubted.
    if numbers.may_be_thousands(value) and "," in value:
        raise ValueError
    time = float(value if type(value) in (int, float) else numbers.parse_decimal(value))
    # NaN fails this comparison too.
    if not abs(time) < _LATEST_TIME:
        raise ValueError
    return time


def _tokens(value: Any) -> int:
    count = numbers.parse_integer(value)
    if not 0 <= count <= limits.TOKENS:
        raise ValueError
    return count


def _block_ids(value: Any) -> list[int]:
    """The ids are folded to 32 bits. Two that collide matter only if all their earlier blocks agree too."""
    ids = json.loads(value) if isinstance(value, str) else value
    if not isinstance(ids, list):
        raise ValueError
    return [numbers.parse_integer(block_id) % _LARGEST_32_BIT_PRIME for block_id in ids]
