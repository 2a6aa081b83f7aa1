"""Which rows of a file belong to one conversation, and in what order."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import numbers
from paircard_workloads.files.notes import Notes, quoted

IDS = ("session_id", "conversation_id")
_TURN_NUMBERS = ("turn", "turn_index", "turn_idx", "turn_number")
ORDERS = (*_TURN_NUMBERS, "timestamp")
# A row, after its place in the file.
Placed = tuple[str, dict[str, Any]]


def by_conversation(found: Iterator[Placed], notes: Notes) -> Iterator[list[Placed]]:
    """Rows that share an id, without the fields that are read here. Any other row stands alone."""
    groups: dict[str | int, list[Placed]] = {}
    for place, row in found:
        ids = [_identifier(place, name, row.pop(name)) for name in IDS if name in row]
        if not ids and "role" in row:
            raise InputError(f"{place}: it is one message, of no conversation. Add a conversation_id.")
        groups.setdefault(ids[0] if ids else len(groups), []).append((place, row))
    for rows in groups.values():
        name = next((name for name in ORDERS if any(name in row for _, row in rows)), None)
        if name and len(rows) > 1:
            rows = _ordered(rows, name)
        for place, row in rows:
            if "timestamp" in row:
                notes.add("'timestamp' does not set when a turn is sent; 'delay' does", place)
        yield [(place, {key: row[key] for key in row if key not in ORDERS}) for place, row in rows]


def _identifier(place: str, name: str, value: Any) -> str:
    try:
        return numbers.identifier(value)
    except ValueError:
        raise InputError(
            f"{place}: '{name}' is {quoted(value)}, which has lost digits, so conversations would run "
            "together. Save the ids as text."
        ) from None


def _ordered(rows: list[Placed], name: str) -> list[Placed]:
    """Rows with equal values keep the file's order."""
    stated = [(place, row[name]) for place, row in rows if name in row]
    ranks = [_rank(place, name, value) for place, value in stated]
    _require_one_decimal_mark(stated, name)
    if ranks == sorted(ranks):
        return rows
    if missing := [place for place, row in rows if name not in row]:
        raise InputError(
            f"{missing[0]}: it has no '{name}', and the other rows of its conversation are not in order. "
            "Give each row one."
        )
    return [rows[at] for at in sorted(range(len(rows)), key=ranks.__getitem__)]


def _rank(place: str, name: str, value: Any) -> Decimal:
    try:
        return Decimal(numbers.epoch_seconds(value)) if numbers.is_date(value) else numbers.decimal(value)
    except (ValueError, OverflowError):
        raise InputError(
            f"{place}: '{name}' is {quoted(value)}, by which the rows cannot be ordered. Write a number or "
            "YYYY-MM-DD hh:mm:ss, or remove the field to keep the file's order."
        ) from None


def _require_one_decimal_mark(stated: Sequence[tuple[str, Any]], name: str) -> None:
    """1,000 may come before 999 or after it. Where every value has decimals, the mark is a decimal one."""
    doubtful = [(place, value) for place, value in stated if numbers.may_be_thousands(value)]
    if doubtful and any(str(value).strip().lstrip("0").isdigit() for _, value in stated):
        place, value = doubtful[0]
        raise InputError(f"{place}: '{name}' is {quoted(value)}, which may be thousands. Write plain digits.")
