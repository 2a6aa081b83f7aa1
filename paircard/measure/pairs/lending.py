"""Small cells play prompts that their workload's heavy cell plays too, which shows how lucky each one is."""

from collections import defaultdict
from collections.abc import Mapping

from paircard.plan import Cell
from paircard_workloads import Draw


class Lending:
    """A heavy round has the prompts for several small ones, so they last after its own cell has ended."""

    def __init__(self) -> None:
        # Stretches of the heavy draws, the newest last.
        self._stock = defaultdict[Cell, list[Draw]](list)

    def share_out(self, heavy: Draw, requests_per_round: Mapping[Cell, int], rounds_done: int) -> None:
        """Each small cell gets one unbroken stretch of the draw, so its kinds keep their turns."""
        # None begins where the draw does, since a draw's padding is numbered after its first request.
        rounds = (heavy.count - 1) // sum(requests_per_round.values())
        offset = heavy.count - rounds * sum(requests_per_round.values())
        for cell, count in requests_per_round.items():
            # Every heavy draw has its kinds in the same places, so each round begins further in.
            skipped = rounds_done % max(rounds, 1) * count
            self._stock[cell].append(_stretch(heavy, offset + skipped, rounds * count - skipped))
            offset += rounds * count

    def take(self, cell: Cell, count: int) -> Draw | None:
        """From the newest heavy round, so that the small cell is held against as many of those as it can."""
        stock = self._stock[cell]
        while stock:
            newest = stock.pop()
            if newest.count >= count:
                stock.append(_stretch(newest, count, newest.count - count))
                return _stretch(newest, 0, count)
        return None


def _stretch(draw: Draw, offset: int, count: int) -> Draw:
    return Draw(draw.prompts, draw.first_index + offset, draw.first_id + offset, count)
