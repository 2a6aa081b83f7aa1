"""One figure at one load over time, and its moves, as compare.json has them."""

import dataclasses
import math
import statistics
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

import msgspec
import numpy as np

from paircard.comparison.data import MeasuredCell
from paircard.comparison.history.moves import Fit, Scatter, Term, fit_moves
from paircard.comparison.regression.watched import DRAFT_ACCEPTANCE, WATCHED, Watched
from paircard.plan import DEFAULT_LAUNCH_ALLOWANCE
from paircard.verdict import ALPHA

# A new level of at most so many results could be a stall in each, so their blocks must bear it out.
_YOUNG = 2


class Move(msgspec.Struct, frozen=True):
    """It lies between two results, by their places in `results`. An outlier is the one at `end`."""

    kind: Literal["step", "drift", "outlier"]
    start: int
    end: int
    # The level after it over the level before it.
    ratio: float


class Series(msgspec.Struct, frozen=True):
    load: str
    workload: str
    concurrency: int | None
    rate: float | None
    arm: str
    # Its key in a row's `figures`.
    figure: str
    # The places of the results that are part of it, with what each measured, and that without the noise.
    places: list[int]
    values: list[float]
    levels: list[float]
    moves: list[Move]

    @property
    def watched(self) -> Watched:
        return next(watched for watched in WATCHED if watched.key == self.figure)

    @property
    def last_ratio(self) -> float:
        """The last value over the median of those before it."""
        return self.values[-1] / statistics.median(self.values[:-1])


class History(msgspec.Struct, frozen=True):
    series: list[Series]
    # For each result: why all or a part of it was left out, and what is recorded to have changed with it.
    left_out: list[list[str]]
    changes: list[list[str]]

    def fits(self, results: int) -> bool:
        """Whether it can be shown. An edited compare.json can hold anything."""
        return len(self.left_out) == len(self.changes) == results and all(
            series.figure in (watched.key for watched in WATCHED)
            and 1 < len(series.places) == len(series.values) == len(series.levels)
            and all(0 <= place < results for place in series.places)
            and all(0 <= move.start < move.end < results and move.ratio > 0 for move in series.moves)
            and all(1e-100 < value < 1e100 for value in (*series.values, *series.levels))
            for series in self.series
        )


@dataclass(frozen=True, eq=False)
class Track:
    """The cells in which a figure is known, by the places of their results. The last is the last result's."""

    watched: Watched
    cells: Mapping[int, MeasuredCell]

    @classmethod
    def of(cls, watched: Watched, cells: Mapping[int, MeasuredCell]) -> Self | None:
        """None unless the last result and an earlier one have the figure."""
        last = cells[max(cells)]
        known = {
            place: cell
            for place, cell in cells.items()
            if cell.figures.get(watched.key)
            and (watched.key in cell.noise or not watched.percentile)
            and not (watched is DRAFT_ACCEPTANCE and last.drafts_longer_than(cell))
        }
        return cls(watched, known) if max(cells) in known and len(known) > 1 else None

    @property
    def values(self) -> list[float]:
        return [cell.figures[self.watched.key] or 0 for cell in self.cells.values()]

    @property
    def scatter(self) -> Scatter:
        noises = [noise for cell in self.cells.values() if (noise := cell.noise.get(self.watched.key))]
        least = max([DEFAULT_LAUNCH_ALLOWANCE / math.sqrt(2), *(noise.allowance for noise in noises)])
        errors = [math.hypot(noise.deviation / math.sqrt(noise.units), noise.allowance) for noise in noises]
        return Scatter(statistics.median(errors) if len(errors) > 1 else None, least)

    def fit(self, alpha: float) -> Fit:
        """Of its logarithms, turned so that a rise is for the worse."""
        logs = [self.watched.sign * math.log(value) for value in self.values]
        if not self.watched.percentile:
            return fit_moves(logs, self.scatter, alpha)
        # A whole load's percentile leaps as one more request is slow. Its blocks' own must have moved too.
        of_blocks = fit_moves(
            [cell.noise[self.watched.key].mean for cell in self.cells.values()], self.scatter, alpha
        )
        return dataclasses.replace(of_blocks, values=np.array(logs)).pruned()

    def borne_out(self, fit: Fit) -> Fit:
        """A step near the end that the last result's blocks do not bear out becomes outliers."""
        count = len(self.cells)
        steps = [term for term in fit.terms if term.kind == "step" and term.end >= count - _YOUNG]
        if not steps or self._blocks_agree(fit, steps[-1]):
            return fit
        older = [term for term in fit.terms if term.end < steps[-1].end]
        outliers = [Term("outlier", end - 1, end) for end in range(steps[-1].end, count)]
        return dataclasses.replace(fit, terms=[*older, *outliers])

    def _blocks_agree(self, fit: Fit, step: Term) -> bool:
        """Whether the last result's blocks or rounds lie, by a t test, beyond those before the step."""
        from scipy import special

        noises = [cell.noise.get(self.watched.key) for cell in self.cells.values()]
        level = fit.levels[step.start]
        at_level = (noises[index] for index in range(step.end) if math.isclose(fit.levels[index], level))
        before = [noise.mean for noise in at_level if noise]
        last = noises[-1]
        if not (before and last):
            return True
        direction = math.copysign(1, fit.levels[-1] - level) * self.watched.sign
        margin = -special.stdtrit(last.df, ALPHA) * last.deviation / math.sqrt(last.units)
        return bool(direction * (last.mean - statistics.median(before)) > margin)

    def series(self, fit: Fit) -> Series:
        places = list(self.cells)
        last = self.cells[places[-1]]
        values = self.values
        levels = [math.exp(self.watched.sign * level) for level in fit.levels]

        def move(term: Term) -> Move:
            size = math.exp(self.watched.sign * fit.size_of(term))
            return Move(term.kind, places[term.start], places[term.end], size)

        moves = list(map(move, fit.terms))
        return Series(last.load, *last.cell, last.arm, self.watched.key, places, values, levels, moves)
