"""A plan's [speculation] table, as far as it means the same to every engine."""

from collections.abc import Mapping
from typing import Any

Speculation = Mapping[str, Any]
# The key of the number of tokens that are drafted in one step.
DRAFT_LENGTH = "num_speculative_tokens"
# The key that sets that number by batch size, as ranges [first batch size, last batch size, draft length].
SCHEDULE = "num_speculative_tokens_per_batch_size"
# These methods draft by looking up earlier text, and have no weights.
LOOKUP_METHODS = ("ngram", "ngram_gpu", "suffix")


def without_lengths(speculation: Speculation) -> dict[str, Any]:
    """What stays the same when only the number of draft tokens changes."""
    return {key: value for key, value in speculation.items() if key not in (DRAFT_LENGTH, SCHEDULE)}


def draft_length(speculation: Speculation, batch_size: int) -> int | None:
    """The tokens drafted in a step of so many requests. None if the table does not say.

    A schedule's range holds until the next one begins.
    """
    longest = speculation.get(DRAFT_LENGTH)
    schedule = sorted(speculation.get(SCHEDULE) or [])
    lengths = [length for first, _, length in schedule if first <= batch_size]
    if not lengths:
        return longest
    return int(min(lengths[-1], longest or lengths[-1]))
