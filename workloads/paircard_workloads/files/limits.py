"""How large a prompt file may be."""

from paircard_loadgen import InputError

FILE_BYTES = 2 * 2**30
ROWS = 2_000_000
ROW_CHARACTERS = 32_000_000
# Blank lines and Parquet's nulls compress to nothing, yet each takes time to read.
LINES = VALUES = 50_000_000
NESTING = 64


def check_bytes(count: int) -> None:
    if count > FILE_BYTES:
        raise InputError(f"it holds more than {FILE_BYTES / 2**30:g} GiB of data. Use a sample of its rows.")


def check_count(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise InputError(f"it has more than {limit:,} {what}. Use a sample of its rows.")


def check_row(characters: int, place: str) -> None:
    if characters > ROW_CHARACTERS:
        raise InputError(f"{place} is longer than {ROW_CHARACTERS:,} characters. Shorten or remove it.")


def too_deep(place: str) -> InputError:
    return InputError(f"{place} is nested more than {NESTING} levels deep. Flatten or remove it.")
