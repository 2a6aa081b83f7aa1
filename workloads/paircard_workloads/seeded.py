"""Random choices that follow from a key alone, so that every process and every release makes the same ones.

They rest on SHA-256, since `random` does not promise the same draws in every Python.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

_Option = TypeVar("_Option")
_FEISTEL_ROUNDS = 4


def uniform(key: str) -> float:
    """A number that is uniformly distributed between 0 and 1."""
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:4]) / 2**32


def varied_length(mean: int, spread: float, key: str) -> int:
    """A length that is uniformly distributed between mean * (1 - spread) and mean * (1 + spread)."""
    offset = 2 * uniform(key) - 1 if spread else 0
    return max(1, round(mean * (1 + spread * offset)))


def pick(options: Sequence[_Option], *key: object) -> _Option:
    digest = hashlib.sha256("/".join(map(str, key)).encode()).digest()
    return options[int.from_bytes(digest[:4]) % len(options)]


def permutation(key: str, size: int) -> Callable[[int], int]:
    """A shuffle of range(size) that needs no table: a Feistel network with cycle walking."""
    side = math.isqrt(size - 1) + 1

    def shuffle(number: int) -> int:
        while True:
            left, right = divmod(number, side)
            for feistel_round in range(_FEISTEL_ROUNDS):
                digest = hashlib.sha256(f"{key}/{feistel_round}/{right}".encode()).digest()
                left, right = right, (left + int.from_bytes(digest[:8])) % side
            number = left * side + right
            if number < size:
                return number

    return shuffle
