"""The rows of JSON and JSON Lines, read one at a time so that a huge list is never held whole."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, TextIO

from paircard_loadgen import InputError
from paircard_workloads.files import limits
from paircard_workloads.files.fields import KIND, SOURCES, field
from paircard_workloads.files.notes import Notes, quoted

_CHUNK = 2**20
_SPACE = re.compile(r"[\s\ufeff]*")
_WRAPPERS = ("prompts", "data", "rows", "items", "requests", "examples", "samples", "records", "questions")


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(table := dict(pairs)) < len(pairs):
        raise KeyError(Counter(key for key, _ in pairs).most_common(1)[0][0])
    return table


_DECODER = json.JSONDecoder(object_pairs_hook=_unique)


def _refusal(error: Exception, place: str) -> InputError:
    if isinstance(error, RecursionError):
        return limits.too_deep(place)
    if isinstance(error, KeyError):
        return InputError(f"{place} has the key {quoted(error.args[0])} twice. Remove one.")
    cause = error.msg.removesuffix(" at") if isinstance(error, json.JSONDecodeError) else "Number too long"
    return InputError(f"{place} is not valid JSON: {cause.removesuffix(' starting')}. Repair or remove it.")


def parse_cell(text: str, place: str) -> Any:
    try:
        return _DECODER.decode(text)
    except (ValueError, KeyError, RecursionError) as error:
        raise _refusal(error, place) from None


class _Cursor:
    def __init__(self, text: TextIO) -> None:
        text.seek(0)
        self._text, self._held, self._at = text, "", 0
        self.line, self.passed = 1, 0

    def peek(self) -> str:
        """The next character that is not a space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._held, self._at)
            assert space
            self._move(space.end())
            if self._at < len(self._held) or not self._fill():
                return self._held[self._at : self._at + 1]

    def take(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._move(self._at + 1)
        return found

    def value(self) -> Any:
        self.peek()
        place = f"line {self.line}"
        while True:
            try:
                value, end = _DECODER.raw_decode(self._held, self._at)
            except json.JSONDecodeError as error:
                # What is held may end inside a string, an escape or a word such as `false`.
                if error.msg.startswith("Unterminated") or error.pos > len(self._held) - 16:
                    limits.check_row(len(self._held) - self._at, place)
                    if self._fill():
                        continue
                if below := self._held.count("\n", self._at, error.pos):
                    place += f" (up to line {self.line + below})"
                raise _refusal(error, place) from None
            except (ValueError, KeyError, RecursionError) as error:
                raise _refusal(error, place) from None
            limits.check_row(end - self._at, place)
            self._move(end)
            return value

    def items(self) -> Iterator[Any]:
        """The members of a list whose opening bracket has been taken."""
        if self.take("]"):
            return
        yield self.value()
        while self.take(","):
            yield self.value()
        if not self.take("]"):
            raise InputError(f"line {self.line} is not valid JSON: Expecting ',' or ']'. Repair the list.")

    def _move(self, to: int) -> None:
        self.line += self._held.count("\n", self._at, to)
        self.passed += to - self._at
        self._at = to

    def _fill(self) -> bool:
        if more := self._text.read(max(_CHUNK, len(self._held) - self._at)):
            self._held, self._at = self._held[self._at :] + more, 0
        return bool(more)


def json_rows(text: TextIO, notes: Notes) -> Iterator[tuple[str, Any]]:
    cursor, first = _Cursor(text), True
    while cursor.peek():
        place, start = f"line {cursor.line}", cursor.passed
        if first and cursor.take("["):
            turns: list[Any] = []
            number = 0
            for number, item in enumerate(cursor.items(), 1):
                if turns or (number == 1 and _is_turn(item)):
                    limits.check_row(cursor.passed - start, place)
                    turns.append(item)
                else:
                    yield f"item {number}", item
            if turns:
                yield place, turns
            elif number and cursor.peek():
                raise InputError(
                    f"line {cursor.line} follows the end of the list. Write one list, or one object a line."
                )
        else:
            value = cursor.value()
            if first and not cursor.peek() and (rows := _unwrapped(value, place, notes)) is not None:
                yield from ((f"item {number}", row) for number, row in enumerate(rows, 1))
            else:
                yield place, value
        first = False


def _is_turn(item: Any) -> bool:
    return isinstance(item, dict) and ({"role", "content"} <= item.keys() or {"from", "value"} <= item.keys())


def _unwrapped(value: Any, place: str, notes: Notes) -> list[Any] | None:
    """The rows of an object such as {"data": [...]}, or None if it is a row itself."""
    if not isinstance(value, dict):
        return None
    lists = [
        key
        for key, member in value.items()
        if isinstance(member, list)
        and (key.lower() in _WRAPPERS or (not field(key) and (len(value) == 1 or _holds_rows(member))))
    ]
    others = [key for key in value if key not in lists]
    if not lists or any(field(key) in (*SOURCES, "body") for key in others):
        return None
    if len(lists) > 1:
        raise InputError(f"{place}: {quoted(lists[0])} and {quoted(lists[1])} both hold rows. Keep one.")
    for key in others:
        if field(key) not in (None, "url", *KIND):
            raise InputError(f"{place}: {quoted(key)} stands beside the list of rows. Put it in each row.")
        notes.ignore(key)
    rows: list[Any] = value[lists[0]]
    return [rows] if rows and _is_turn(rows[0]) else rows


def _holds_rows(items: list[Any]) -> bool:
    return bool(items) and isinstance(items[0], dict) and any(field(key) in SOURCES for key in items[0])
