"""A single load cut into consecutive blocks, whose spread gives its figures their intervals."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import stdev
from typing import TYPE_CHECKING

import msgspec

from paircard.evidence import joined, ordered, succeeded
from paircard.figures.flow import Output, peak_in_flight, tokens_between
from paircard.figures.measures import JUDGED, Measure
from paircard.figures.sample import Sample
from paircard.figures.spread import Spread
from paircard.figures.tokens import total_tokens
from paircard_loadgen import Record

FEWEST_BLOCKS = 3
_MOST_BLOCKS = 6
# Student's t by degrees of freedom. Importing SciPy for these four would slow a short bench.
_T_975 = {2: 4.3027, 3: 3.1824, 4: 2.7764, 5: 2.5706}


class Bounds(msgspec.Struct, frozen=True):
    low: float
    high: float


# It has a field for each judged measure, named by its `main_key`. It is no dict, since `verify` passes over
# the fields that a struct has gained since a result was saved.
if TYPE_CHECKING:
    Intervals = msgspec.Struct
else:
    _FIELDS = [(measure.main_key, Bounds | None, None) for measure in JUDGED]
    Intervals = msgspec.defstruct("Intervals", _FIELDS, module=__name__, frozen=True, omit_defaults=True)


def judged_values(
    records: Sequence[Record], output: Output, measures: Sequence[Measure] = JUDGED
) -> dict[Measure, Spread | float | None]:
    """Times count from the due time, so a queue in the client is part of them."""
    sample = Sample(succeeded(records), output, from_due=True)
    return {measure: measure.formula(sample) for measure in measures}


def main_figures(values: Mapping[Measure, Spread | float | None]) -> dict[str, float | None]:
    """By their `main_key`."""
    return {measure.main_key: measure.main(value) for measure, value in values.items()}


def judged_figures(records: Sequence[Record], output: Output) -> dict[str, float | None]:
    return main_figures(judged_values(records, output))


def blocks(
    records: Sequence[Record],
    padding: Sequence[Record] = (),
    figures_of: Callable[[Sequence[Record], Output], dict[str, float | None]] = judged_figures,
) -> Iterator[dict[str, float | None]]:
    """The figures of each block. `padding` is a steady load's lead-in and tail.

    A block has at least as many requests as can share a batch.
    """
    count = min(_MOST_BLOCKS, len(records) // max(2, peak_in_flight(records)))
    if not count:
        return
    cuts = [len(records) * number // count for number in range(count + 1)]
    parts = [slice(start, stop) for start, stop in itertools.pairwise(cuts)]
    # Times go by the order of sending, since the order of ending would put the quick requests first.
    by_send = ordered(records, lambda record: record.sent_s)
    tokens: Sequence[float | None]
    if padding and total_tokens(succeeded(records)) is not None:
        edges = [*(by_send[part][0].sent_s for part in parts), by_send[-1].sent_s]
        tokens = tokens_between(succeeded(joined([records, padding])), edges)
    else:
        by_end = ordered(records, lambda record: record.ended_s)
        edges = [by_send[0].sent_s, *(by_end[part][-1].ended_s for part in parts)]
        tokens = [total_tokens(succeeded(by_end[part])) for part in parts]
    for part, part_tokens, (start, end) in zip(parts, tokens, itertools.pairwise(edges), strict=True):
        yield figures_of(by_send[part], Output(part_tokens, end - start))


def bounds_of(
    whole: Mapping[str, float | None], parts: Sequence[Mapping[str, float | None]]
) -> dict[str, Bounds]:
    """Two-sided 95% t intervals on the logarithms, for the figures that every block has."""
    bounds = {}
    for key, value in whole.items():
        logs = [math.log(figure) for part in parts if (figure := part[key]) and figure > 0]
        if value and len(logs) == len(parts) >= FEWEST_BLOCKS:
            margin = _T_975[len(logs) - 1] * stdev(logs) / math.sqrt(len(logs))
            bounds[key] = Bounds(value * math.exp(-margin), value * math.exp(margin))
    return bounds
