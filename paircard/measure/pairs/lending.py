"""Small cells play prompts that their workload's heavy cell plays too, which shows how lucky each one is."""

from collections import defaultdict, deque
from collections.abc import Mapping

from paircard.plan import Cell
from paircard_workloads import Draw


class Lending:
    """A heavy round has the prompts for several small ones, so they last after its own cell has ended."""

    def __init__(self) -> None:
        self._stock = defaultdict[Cell, deque[Draw]](deque)

    def share_out(self, heavy: Draw, requests_per_round: Mapping[Cell, int]) -> None:
        """Each small cell gets one unbroken stretch of the draw, so its kinds keep their turns."""
        # None begins where the draw does, since a draw's padding is numbered after its first request.
        rounds = (heavy.count - 1) // sum(requests_per_round.values())
        offset = heavy.count - rounds * sum(requests_per_round.values())
        for cell, count in requests_per_round.items():
            for _ in range(rounds):
                draw = Draw(heavy.prompts, heavy.first_index + offset, heavy.first_id + offset, count)
                self._stock[cell].append(draw)
                offset += count

    def take(self, cell: Cell) -> Draw | None:
        return self._stock[cell].popleft() if self._stock[cell] else None
