"""The built-in workloads: endless seeded sequences of prompts that cycle through kinds of task."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from paircard_loadgen import Request
from paircard_workloads.builtin.tasks import DOCUMENT, LONG, SHORT, Task


@dataclass(frozen=True)
class Synthetic:
    name: str
    max_tokens: int
    tasks: Sequence[Task]
    # For checking context lengths: the longest prompt in SmolLM2 tokens, with its template and some room.
    longest_tokens: int
    turns_each = 1

    @property
    def distinct(self) -> int:
        return len(self.tasks) * min(task.size for task in self.tasks)

    @property
    def kinds_cycle(self) -> int:
        return len(self.tasks)

    def request(self, seed: int, index: int) -> Request:
        turn, which = divmod(index, len(self.tasks))
        task = self.tasks[which]
        number = permutation(f"{seed}/{task.kind}", task.size)(turn % task.size)
        return Request(0, "", task.kind, task.prompt(number), 0)


def permutation(key: str, size: int) -> Callable[[int], int]:
    """A keyed shuffle of range(size) with no table: a Feistel network, walked until it lands in range.

    It rests on SHA-256 alone, since `random` does not promise the same draws in every Python.
    """
    side = math.isqrt(size - 1) + 1

    def shuffle(number: int) -> int:
        while True:
            left, right = divmod(number, side)
            for turn in range(4):
                digest = hashlib.sha256(f"{key}/{turn}/{right}".encode()).digest()
                left, right = right, (left + int.from_bytes(digest[:8])) % side
            number = left * side + right
            if number < size:
                return number

    return shuffle


WORKLOADS = {
    workload.name: workload
    for workload in (
        Synthetic("short", 48, SHORT, 130),
        Synthetic("long", 256, LONG, 100),
        Synthetic("document", 256, DOCUMENT, 950),
    )
}
