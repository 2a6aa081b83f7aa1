"""Numbers, times and ids, as JSON, pandas and spreadsheets write them. Anything else is a ValueError."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

_NUMBER = re.compile(r"[+-]?([0-9]{1,40}([.,][0-9]{0,40})?|[.,][0-9]{1,40})([eE][+-]?[0-9]{1,2})?")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# What a column of whole numbers becomes when it is taken for floats: 7.0, 7,00 or 7.00E+00.
_FLOATED = re.compile(r"-?(0|[1-9][0-9]*)[.,]0+|-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{1,2}")
# From this size on, a spreadsheet saves only the first digits of a number.
_ROUNDED_BY_SPREADSHEETS = 10**11
_ROUNDED_BY_FLOATS = 2**53


def decimal(value: Any) -> Decimal:
    """A comma is a decimal mark."""
    if not _NUMBER.fullmatch(text := str(value).strip()):
        raise ValueError
    return Decimal(text.replace(",", "."))


def may_be_thousands(value: Any) -> bool:
    """The texts 1.500 and 1,500 are one and a half in some countries, and fifteen hundred in others."""
    return isinstance(value, str) and bool(_THOUSANDS.fullmatch(value.strip()))


def whole(value: Any) -> int:
    """64, 64.0 or 6.4E+01, but not 1.000."""
    if type(value) is int:
        return value
    number = decimal(value)
    if may_be_thousands(value) or number != int(number):
        raise ValueError
    return int(number)


def is_date(value: Any) -> bool:
    return isinstance(value, datetime) or (isinstance(value, str) and ":" in value)


def epoch_seconds(date: Any) -> float:
    """A date with no time zone is taken as UTC."""
    moment = datetime.fromisoformat(str(date).strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def identifier(value: Any) -> str:
    """The same for 7, "7" and 7.0, while "007" stays apart. One that lost digits may stand for several."""
    text = str(value).strip()
    if not _FLOATED.fullmatch(text):
        return text
    number = decimal(text)
    digits = str(int(number))
    shortened = len(number.as_tuple().digits) < len(digits.lstrip("-"))
    if abs(number) >= (_ROUNDED_BY_SPREADSHEETS if shortened else _ROUNDED_BY_FLOATS):
        raise ValueError
    return digits if number == int(number) else text
