"""Numbers, times and ids, as JSON, pandas and spreadsheets write them. Anything else is a ValueError."""

import re
from datetime import UTC, datetime
from decimal import Context, Decimal
from typing import Any

# With no traps, a text that is no number becomes NaN, and a vast number becomes infinity.
_DECIMALS = Context(prec=80, Emax=140, traps=[])
_THOUSANDS = re.compile(r"[+-]?(?!0)\d{1,3}[.,]\d{3}")
# A column of whole numbers that was taken for floats is saved as 7.0, 7,00 or 7.00E+00.
_INTEGER_AS_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)[.,]0+|-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{1,2}")
# From these sizes on, a spreadsheet and a float keep only the first digits of a number.
_ROUNDED_BY_SPREADSHEETS = 10**11
_ROUNDED_BY_FLOATS = 2**53


def parse_decimal(value: Any) -> Decimal:
    """A comma is read as a decimal mark."""
    number = _DECIMALS.create_decimal(str(value).strip().replace(",", "."))
    if not number.is_finite():
        raise ValueError
    return number


def may_be_thousands(value: Any) -> bool:
    """The texts 1.500 and 1,500 are one and a half in some countries, and fifteen hundred in others."""
    return isinstance(value, str) and bool(_THOUSANDS.fullmatch(value.strip()))


def parse_integer(value: Any) -> int:
    """Takes 64, 64.0 and 6.4E+01, but not 1.000."""
    if type(value) is int:
        return value
    number = parse_decimal(value)
    if may_be_thousands(value) or number != int(number):
        raise ValueError
    return int(number)


def is_date(value: Any) -> bool:
    return isinstance(value, datetime) or (isinstance(value, str) and ":" in value)


def epoch_seconds(date: Any) -> float:
    """A date with no time zone is taken as UTC."""
    text = str(date).strip()
    if "/" in text:  # The Common Log Format of nginx and Apache, such as 02/Mar/2026:09:00:00 +0000.
        return datetime.strptime(text.strip("[]"), "%d/%b/%Y:%H:%M:%S %z").timestamp()
    moment = datetime.fromisoformat(text)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def parse_identifier(value: Any) -> str:
    """Gives one id for 7, "7" and 7.0, and another for "007".

    An id that has lost digits is refused, since it may stand for several.
    """
    text = str(value).strip()
    if not _INTEGER_AS_FLOAT.fullmatch(text):
        return text
    number = parse_decimal(text)
    digits = str(int(number))
    is_shortened = len(number.as_tuple().digits) < len(digits.lstrip("-"))
    if abs(number) >= (_ROUNDED_BY_SPREADSHEETS if is_shortened else _ROUNDED_BY_FLOATS):
        raise ValueError
    return digits if number == int(number) else text
