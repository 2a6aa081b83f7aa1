"""Shares that hold in every stretch of a sequence: of a mix's parts, and of the kinds in a file."""

import functools
import hashlib
from collections.abc import Sequence

_LONGEST_CYCLE = 1000
# How far a share may be rounded: by so much, and by no more than this part of itself.
_ROUNDING, _RELATIVE_ROUNDING = 0.01, 0.1


@functools.cache
def cycle_of(weights: tuple[float, ...]) -> list[int]:
    """The shortest order of parts whose repeats give the weights, or nearly. Empty if none does."""
    shares = [weight / sum(weights) for weight in weights]
    for length in range(len(shares), _LONGEST_CYCLE + 1):
        counts = [round(share * length) for share in shares]
        if sum(counts) == length and all(
            abs(count / length - share) <= min(_ROUNDING, _RELATIVE_ROUNDING * share) and count
            for count, share in zip(counts, shares, strict=True)
        ):
            return [part for part, _ in interleaved(counts, [0.5] * len(counts))]
    return []


def interleaved(counts: Sequence[int], offsets: Sequence[float]) -> list[tuple[int, int]]:
    """Each group's number with each of its members' numbers, with every group spread evenly."""
    members = ((group, rank) for group, count in enumerate(counts) for rank in range(count))
    return sorted(members, key=lambda member: (member[1] + offsets[member[0]]) / counts[member[0]])


def fraction(key: str) -> float:
    """Evenly between 0 and 1, and the same for the same key."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) / 2**32
