"""Shares that hold in every stretch of a sequence: of a mix's parts, and of the kinds in a file."""

import functools
from collections.abc import Sequence

_LONGEST_CYCLE = 1000
# A share is rounded by at most one percentage point, and by at most a tenth of itself. So 50% may become 49%
# to 51%, and 2% may become 1.8% to 2.2%.
_ABSOLUTE_ROUNDING = 0.01
_RELATIVE_ROUNDING = 0.1


@functools.cache
def weighted_cycle(weights: tuple[float, ...]) -> list[int]:
    """The shortest sequence of part numbers that has the weights' shares, or nearly. Empty if none has."""
    shares = [weight / sum(weights) for weight in weights]
    for length in range(len(shares), _LONGEST_CYCLE + 1):
        counts = [round(share * length) for share in shares]
        if sum(counts) != length or 0 in counts:
            continue
        if all(_is_near(count / length, share) for count, share in zip(counts, shares, strict=True)):
            return [part for part, _ in interleaved(counts, offsets=[0.5] * len(counts))]
    return []


def _is_near(rounded: float, share: float) -> bool:
    return abs(rounded - share) <= min(_ABSOLUTE_ROUNDING, _RELATIVE_ROUNDING * share)


def interleaved(counts: Sequence[int], offsets: Sequence[float]) -> list[tuple[int, int]]:
    """Orders the members of several groups so that each group is spread evenly.

    A member is its group's number and its rank in that group. A group's offset lies between 0 and 1, and
    shifts its members by that part of the distance between two of them.
    """

    def position(member: tuple[int, int]) -> float:
        group, rank = member
        return (rank + offsets[group]) / counts[group]

    members = ((group, rank) for group, count in enumerate(counts) for rank in range(count))
    return sorted(members, key=position)
