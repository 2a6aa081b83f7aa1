"""How much a file may hold. docs/traffic.md gives the main limits."""

from paircard_loadgen import InputError

FILE_BYTES = 2 * 2**30
ROWS = 2_000_000
TRACE_ROWS = 50_000_000
TURNS = 2_000
ROW_CHARACTERS = 32_000_000
# The longest prompt or answer that a row may state as a number.
TOKENS = 10_000_000
# Blank lines, empty lists and nulls compress to nothing, yet each takes time and memory to read.
LINES = 50_000_000
VALUES = 50_000_000
# Python cannot even print or compare a value that is nested far deeper than these levels.
SENT_NESTING = 64
JSON_NESTING = 128
# A few bytes of a file of conversations can ask for any amount of text, and each turn repeats its history.
MADE_UP_TOKENS = 100_000_000
HISTORY_CHARACTERS = 10_000_000_000


def check(count: int, limit: int, unit: str, subject: str = "it") -> None:
    if count > limit:
        raise InputError(f"{subject} has more than {limit:,} {unit}. Reduce it, or use a sample.")
