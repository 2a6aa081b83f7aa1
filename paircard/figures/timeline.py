"""How one load went over time: as the client saw it, and as the server showed it."""

import itertools
from typing import NamedTuple, Self

import numpy as np

from paircard.evidence import CountedLoad, succeeded
from paircard.figures.flow import tokens_between
from paircard.figures.tokens import total_tokens
from paircard.plan import Cell
from paircard_servers import ServerState

_SPANS = 40


class Timeline(NamedTuple):
    cell: Cell
    # The ends of equal spans, in seconds from the load's start. The next two lists hold each span's mean.
    edges: list[float]
    in_flight: list[float]
    # None if the server did not count its tokens.
    tokens_per_s: list[float] | None
    server: list[ServerState]
    # From the first judged request's send to the last one's end, if a lead-in or a tail lies outside them.
    judged: tuple[float, float] | None

    @classmethod
    def of(cls, load: CountedLoad) -> Self:
        records = load.all_records
        sent, ended = np.fromiter(((record.sent_s, record.ended_s) for record in records), (float, 2)).T
        edges = np.linspace(0, max(ended.max(), 1e-6), _SPANS + 1)
        busy_s = [(ended.clip(max=edge) - sent.clip(max=edge)).sum() for edge in edges]
        counted = total_tokens(succeeded(load.records)) is not None
        judged = None
        if load.padding and load.records:
            judged = (
                min(record.sent_s for record in load.records),
                max(record.ended_s for record in load.records),
            )
        return cls(
            cell=load.place.cell,
            edges=edges.tolist(),
            in_flight=(np.diff(busy_s) / edges[1]).tolist(),
            tokens_per_s=np.divide(tokens_between(records, edges.tolist()), edges[1]).tolist()
            if counted
            else None,
            server=load.played.server if load.played else [],
            judged=judged,
        )

    @property
    def preemptions(self) -> list[tuple[float, float]]:
        """The time of each reading, and how many there had been in this load by then."""
        counts = [(state.at_s, state.preemptions) for state in self.server if state.preemptions is not None]
        rises = (max(0, later - earlier) for (_, earlier), (_, later) in itertools.pairwise(counts))
        return list(
            zip((seconds for seconds, _ in counts), itertools.accumulate(rises, initial=0.0), strict=False)
        )
