"""What a load shows to the search for a capacity."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np

from paircard.evidence import CountedLoad, joined, succeeded
from paircard.figures.capacity.wander import Stretch, stretches_of
from paircard.figures.client import client_load
from paircard.figures.goodput import judged_of, shares_kept, single_limits, strain_of
from paircard.figures.measures import latency_of
from paircard.plan import Cell, Limits
from paircard_loadgen import Record

# Lengths vary at least this much, as a squared coefficient of variation: the steps of a batch blur them.
LEAST_VARIABILITY = 0.1


class LoadTrial(NamedTuple):
    """What one arm's loads in one cell show of the limits."""

    cell: Cell
    requests: int
    # For each objective, the share of the requests that kept to it.
    shares: list[float]
    overloaded: bool
    # False if the client was the limit, someone else used the server, or TPOT is unknown.
    usable: bool
    latency_s: float
    # For each single limit, its time's percentile over it. At 1 that limit is just met.
    strains: list[float]
    # The squared coefficient of variation of its requests' lengths.
    variability: float
    stretches: list[Stretch]
    # The seconds of the search's time that it took.
    spent_s: float

    @classmethod
    def of(cls, limits: Limits, loads: Sequence[CountedLoad], disturbed: bool = False) -> Self:
        judged_by_load = [judged_of(load) for load in loads]
        all_by_load = [load.all_records for load in loads]
        records = joined(judged_by_load)
        everything = joined(all_by_load)
        timings = [load.played.timing for load in loads if load.played]
        client = client_load(timings, everything)
        shares = shares_kept(limits, records) or []
        overloaded = any(load.overloaded for load in loads)
        return cls(
            cell=loads[0].place.cell,
            requests=len(records) or len(everything),
            shares=shares,
            overloaded=overloaded,
            usable=bool(client and client.kept_up and not disturbed and (shares or overloaded)),
            latency_s=(latency_of(records).mean or 0) / 1e3,
            strains=[strain_of(objective, records) for _, objective in single_limits(limits)],
            variability=_variability(succeeded(records)),
            stretches=list(itertools.chain(*map(stretches_of, judged_by_load, all_by_load))),
            spent_s=sum(timing.wall_s for timing in timings) if loads[0].place.phase == "search" else 0.0,
        )

    def meets(self, limits: Limits) -> bool:
        return not self.overloaded and limits.met_by(self.shares)

    @property
    def strain(self) -> float:
        return max(self.strains)

    @property
    def served_per_s(self) -> float:
        """A closed loop's is by Little's law."""
        return self.cell.rate or self.cell.size / self.latency_s


def _variability(replies: Sequence[Record]) -> float:
    """Of the answers or of the prompts, whichever vary more: either may be most of the server's work."""

    def of(counts: Iterable[int | None]) -> float:
        lengths = np.fromiter(filter(None, counts), float)
        return float(lengths.var() / lengths.mean() ** 2) if lengths.size else 0.0

    answers = of(record.output_tokens or record.later_chunks for record in replies)
    return max(LEAST_VARIABILITY, answers, of(record.prompt_tokens for record in replies))
