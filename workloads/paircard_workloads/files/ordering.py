"""Which rows of a file belong to one conversation, and in what order."""

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

from paircard_loadgen import InputError
from paircard_workloads.files import fields, numbers
from paircard_workloads.files.notes import Notes, quoted

# A row's place in the file, and the row.
PlacedRow = tuple[str, dict[str, Any]]


def group_by_conversation(rows: Iterator[PlacedRow], notes: Notes) -> Iterator[list[PlacedRow]]:
    """Yields the rows that share an id in order, without their ids and ordering fields.

    A row with no id is a conversation by itself.
    """
    groups: dict[str | int, list[PlacedRow]] = {}
    for place, row in rows:
        ids = [_identifier(place, name, row.pop(name)) for name in fields.CONVERSATION_IDS if name in row]
        if not ids and "role" in row:
            raise InputError(f"{place}: it is one message, of no conversation. Add a conversation_id.")
        group_key = ids[0] if ids else len(groups)
        groups.setdefault(group_key, []).append((place, row))
    for group in groups.values():
        ordered = _in_order(group)
        for place, row in ordered:
            if "timestamp" in row:
                notes.add("'timestamp' does not set when a turn is sent; 'delay' does", place)
            for name in fields.ORDERING:
                row.pop(name, None)
        yield ordered


def _identifier(place: str, name: str, value: Any) -> str:
    try:
        return numbers.parse_identifier(value)
    except ValueError:
        raise InputError(
            f"{place}: '{name}' is {quoted(value)}, which has lost digits, so conversations would run "
            "together. Save the ids as text."
        ) from None


def _in_order(rows: list[PlacedRow]) -> list[PlacedRow]:
    """Sorts by the first ordering field that any row has. Rows with equal values keep the file's order."""
    name = next((name for name in fields.ORDERING if any(name in row for _, row in rows)), None)
    if name is None or len(rows) == 1:
        return rows
    stated = [(place, row[name]) for place, row in rows if name in row]
    sort_keys = [_sort_key(place, name, value) for place, value in stated]
    _refuse_possible_thousands(stated, name)
    if sort_keys == sorted(sort_keys):
        return rows
    if missing := [place for place, row in rows if name not in row]:
        raise InputError(
            f"{missing[0]}: it has no '{name}', and the other rows of its conversation are not in order. "
            "Give each row one."
        )
    return [rows[index] for index in sorted(range(len(rows)), key=sort_keys.__getitem__)]


def _sort_key(place: str, name: str, value: Any) -> Decimal:
    try:
        if numbers.is_date(value):
            return Decimal(numbers.epoch_seconds(value))
        return numbers.parse_decimal(value)
    except (ValueError, OverflowError):
        raise InputError(
            f"{place}: '{name}' is {quoted(value)}, by which the rows cannot be ordered. Write a number or "
            "YYYY-MM-DD hh:mm:ss, or remove the field to keep the file's order."
        ) from None


def _refuse_possible_thousands(stated: Sequence[tuple[str, Any]], name: str) -> None:
    """1,000 may come before 999 or after it. Where every value has decimals, the mark is a decimal one."""
    doubtful = [(place, value) for place, value in stated if numbers.may_be_thousands(value)]
    if doubtful and any(str(value).strip().lstrip("0").isdigit() for _, value in stated):
        place, value = doubtful[0]
        raise InputError(f"{place}: '{name}' is {quoted(value)}, which may be thousands. Write plain digits.")
