"""When a series of numbers moved: change points by stepwise regression. docs/compare.md has the error rates.

The series is a level, plus a few terms and noise. A term is a step, a steady drift, or a single outlier.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

# The noise is taken from the series itself. One with fewer degrees of freedom borrows the rest.
_WANTED_DF = 6
# A series that has nothing to borrow needs this many of its own.
_LEAST_DF = 3
# So many values show a step with no word on their noise.
FEWEST_ALONE = _LEAST_DF + 2
_MOST_TERMS = 8
_VALUES_PER_TERM = 3
# A drift spans at least so many intervals, and begins and ends at one of so many places.
_SHORTEST_DRIFT = 3
_DRIFT_PLACES = 16
# A drift has one parameter more than a step, for which Akaike's criterion charges two variances.
_DRIFT_CHARGE = 2
# Within so many variances of the best fit, a change point is in its 95% confidence set (Siegmund's 7.35).
_AS_GOOD = 7.35
_Numbers = NDArray[np.float64]


class Term(NamedTuple):
    """The series leaves its level after `start`, and has reached the next one at `end`.

    An outlier is the one value at `end`.
    """

    kind: Literal["step", "drift", "outlier"]
    start: int
    end: int


class Scatter(NamedTuple):
    """Standard deviations of one value."""

    # What the values say of themselves, if they do.
    expected: float | None
    # A series that scatters less than this is taken to be lucky.
    least: float


@dataclass(frozen=True, eq=False)
class Fit:
    values: _Numbers
    terms: list[Term]
    scatter: Scatter
    # The one-sided error rate of each test.
    alpha: float

    @functools.cached_property
    def _design(self) -> _Numbers:
        count = len(self.values)
        return np.column_stack([np.ones(count), *(_shape(term, count) for term in self.terms)])

    @functools.cached_property
    def _covariance(self) -> _Numbers:
        """Of the coefficients, for noise of variance 1."""
        return np.asarray(np.linalg.inv(self._design.T @ self._design), float)

    @functools.cached_property
    def _coefficients(self) -> _Numbers:
        return np.asarray(self._covariance @ self._design.T @ self.values, float)

    @functools.cached_property
    def _level_design(self) -> _Numbers:
        is_level = [True, *(term.kind != "outlier" for term in self.terms)]
        return np.where(is_level, self._design, 0.0)

    @functools.cached_property
    def levels(self) -> _Numbers:
        """The series without its noise and its outliers."""
        return self._level_design @ self._coefficients

    @functools.cached_property
    def _squares_left(self) -> float:
        return float(np.sum((self.values - self._design @ self._coefficients) ** 2))

    @functools.cached_property
    def margin(self) -> float:
        """How far beyond zero a difference must lie, if its error is that of one value.

        margin = max(t * deviation, z * least deviation)
        """
        from scipy import special

        df: float = len(self.values) - 1 - len(self.terms)
        variance = self._squares_left / df if df else 0.0
        lent = max(0, _WANTED_DF - (len(self.values) - 2))
        if lent and self.scatter.expected:
            # A series that scatters more than expected keeps its own variance, and is lent less.
            expected = self.scatter.expected**2
            agreement = min(1.0, expected / variance) if variance else 1.0
            variance = max(variance, (df * variance + lent * expected) / (df + lent))
            df += lent * agreement
        elif df < _LEAST_DF:
            return math.inf
        by_scatter = -special.stdtrit(df, self.alpha) * math.sqrt(variance)
        return float(max(by_scatter, -special.ndtri(self.alpha) * self.scatter.least))

    def size_of(self, term: Term) -> float:
        return float(self._coefficients[1 + self.terms.index(term)])

    def margin_between(self, earlier: int, later: int) -> float:
        """The margin of the difference of two levels."""
        contrast = self._level_design[later] - self._level_design[earlier]
        return self.margin * math.sqrt(contrast @ self._covariance @ contrast)

    def pruned(self) -> "Fit":
        """Drops the weakest term until all are significant."""
        strengths = (np.abs(self._coefficients) / np.sqrt(np.diag(self._covariance)))[1:]
        if not self.terms or strengths.min() > self.margin:
            return self
        weakest = self.terms[int(strengths.argmin())]
        return replace(self, terms=[term for term in self.terms if term != weakest]).pruned()

    def improves_on(self, other: "Fit") -> bool:
        """A further term must explain a significant part of what the other fit has left."""
        gain = other._squares_left - self._squares_left
        return gain > (self.margin**2 if len(self.terms) > len(other.terms) else 0)

    def preferring(self, favourites: Sequence[Term]) -> "Fit":
        """Each step or drift becomes the first of these that stands in for it about as well."""
        df = max(1, len(self.values) - 1 - len(self.terms))
        most_left = self._squares_left + _AS_GOOD * max(self._squares_left / df, self.scatter.least**2)
        fit = self
        for term in (term for term in self.terms if term in favourites):
            others = [other for other in fit.terms if other != term]
            for favourite in favourites[: favourites.index(term)]:
                swapped = replace(fit, terms=sorted([*others, favourite], key=lambda term: term.end))
                is_solvable = np.linalg.matrix_rank(swapped._design) > len(swapped.terms)
                if is_solvable and swapped._squares_left <= most_left and swapped.pruned() is swapped:
                    fit = swapped
                    break
        return fit


def dated_together(fits: Sequence[Fit]) -> list[Fit]:
    """One cause moves many series of the same results, and noise would give each a date of its own."""
    votes = Counter(term for fit in fits for term in fit.terms if term.kind != "outlier")
    favourites = [term for term, _ in votes.most_common()]
    return [fit.preferring(favourites) for fit in fits]


def fit_moves(values: Sequence[float], scatter: Scatter, alpha: float) -> Fit:
    """The best fit whose terms are all significant.

    `alpha` is the chance of a false rise anywhere in the series, and likewise of a false fall. Bonferroni's
    correction shares it among the places where the series can move.
    """
    series = np.array(values, float)
    places = max(1, len(series) - 1)
    best = Fit(series, [], scatter, alpha / places)
    for terms in _growing_models(series, scatter.least, best.alpha):
        fit = replace(best, terms=sorted(terms, key=lambda term: term.end)).pruned()
        if len(fit.terms) > len(best.terms) + 1:
            # Terms that stand only together were chosen among many more models, and must be clearer.
            strict = replace(fit, alpha=best.alpha / places**2).pruned()
            fit = replace(fit, terms=strict.terms)
        if fit.improves_on(best):
            best = fit
    return best


def _growing_models(series: _Numbers, least: float, alpha: float) -> Iterator[list[Term]]:
    """It goes on past a term that is not significant, since a second move can hide the first in its noise."""
    from scipy import special

    count = len(series)
    least_gain = (special.ndtri(alpha) * least) ** 2
    terms: list[Term] = []
    left = float(np.var(series)) * count
    while left > least_gain and len(terms) < min(_MOST_TERMS, max(1, count // _VALUES_PER_TERM)):
        term, left = _best_addition(series, terms, least)
        terms = [*terms, term]
        # Each earlier term was chosen without the new one, so it is chosen again.
        for _ in range(len(terms) if len(terms) > 1 else 0):
            term, left = _best_addition(series, terms[1:], least)
            terms = [*terms[1:], term]
        yield terms


def _best_addition(series: _Numbers, terms: list[Term], least: float) -> tuple[Term, float]:
    """The term that explains most beside these, and the sum of squares that is then left."""
    count = len(series)
    candidates, shapes, is_drift = _candidates(count)
    basis, _ = np.linalg.qr(np.column_stack([np.ones(count), *(_shape(term, count) for term in terms)]))
    residuals = series - basis @ (basis.T @ series)
    # The squared length of what each candidate has that the terms lack.
    novelty = (shapes**2).sum(axis=1) - ((shapes @ basis) ** 2).sum(axis=1)
    is_new = novelty > 1e-6
    # Two outliers in a row are a level of their own.
    for term in terms:
        if term.kind == "outlier":
            neighbours = (Term("outlier", end - 1, end) for end in (term.end - 1, term.end + 1))
            is_new[[candidates.index(each) for each in neighbours if each in candidates]] = False
    left = residuals @ residuals - (shapes @ residuals) ** 2 / np.where(is_new, novelty, np.inf)
    variance = max(least**2, left.min() / max(1, count - 2 - len(terms)))
    best = int(np.argmin(np.where(is_new, left + _DRIFT_CHARGE * variance * is_drift, np.inf)))
    return candidates[best], float(left[best])


@functools.lru_cache(maxsize=4)
def _candidates(count: int) -> tuple[list[Term], _Numbers, NDArray[np.bool_]]:
    """At either end of a series, an outlier cannot be told from a step."""
    places = sorted({round(place) for place in np.linspace(0, count - 1, _DRIFT_PLACES)})
    spans = [
        (start, end) for start, end in itertools.combinations(places, 2) if end - start >= _SHORTEST_DRIFT
    ]
    terms = [
        *(Term("step", end - 1, end) for end in range(1, count)),
        *(Term("outlier", end - 1, end) for end in range(1, count - 1)),
        *(Term("drift", *span) for span in spans),
    ]
    shapes = np.array([_shape(term, count) for term in terms])
    return terms, shapes, np.array([term.kind == "drift" for term in terms])


def _shape(term: Term, count: int) -> _Numbers:
    places = np.arange(count, dtype=float)
    if term.kind == "outlier":
        return np.where(places == term.end, 1.0, 0.0)
    return np.clip((places - term.start) / (term.end - term.start), 0, 1)


class Rise(NamedTuple):
    """How far the last level lies above the one at `since`."""

    since: int
    size: float
    margin: float


def clearest_rise(fit: Fit) -> Rise | None:
    """From the earlier level that the last one exceeds by most beyond the margin. None if it exceeds none."""
    last = len(fit.values) - 1
    rises = [
        Rise(
            term.start, float(fit.levels[last] - fit.levels[term.start]), fit.margin_between(term.start, last)
        )
        for term in fit.terms
        if term.kind != "outlier"
    ]
    clear = [rise for rise in rises if rise.size > rise.margin]
    return max(clear, key=lambda rise: rise.size - rise.margin, default=None)
