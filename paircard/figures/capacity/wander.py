"""How much a server's speed wanders, and how far that moves its capacity.

Both rest on continuous batching: a step takes longer for each request in it, and each prompt that it reads.
"""

import itertools
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from paircard.evidence import succeeded
from paircard.figures.flow import first_output_s
from paircard_loadgen import Record

# Even on a quiet host, a server's speed differs by about this share from one launch to the next.
USUAL_WANDER = 0.01
# A host can stay slow or fast for minutes, so loads that follow one another show only this share of it.
_SEEN_SHARE = 0.5
# Half of all normal values lie within so many standard deviations of their mean.
_MEDIAN_DISTANCE = 0.6745
_STRETCHES = 10
# A lone request that all but misses the limit would give any figure.
_MOST_SENSITIVE = 10.0
# Near a capacity, 1% more load brings about so many percent more misses.
_STEEPNESS = 20


class Stretch(NamedTuple):
    """The mean decoding step of replies that followed one another in a load."""

    step_s: float
    # The requests in that step, and the prompt tokens that the server read in it.
    batch: float
    prompt_tokens: float


def stretches_of(judged: Sequence[Record], everything: Sequence[Record]) -> list[Stretch]:
    """`everything` is all that the server worked on in the load."""
    begins_s, ends_s, _, steps = replies = _decoding(succeeded(judged))
    decoded = (steps > 0) & (ends_s > begins_s)
    if not decoded.any():
        return []
    begins_s, ends_s, _, steps = replies[:, decoded]
    all_begins_s, all_ends_s, prompt_tokens, _ = _decoding(everything)
    # From each time at which a request began or ended to the next: how many were decoding, and for how long.
    times_s = np.concatenate([all_begins_s, all_ends_s])
    order = times_s.argsort()
    times_s = times_s[order]
    batch = np.repeat([1, -1], len(all_begins_s))[order].cumsum()
    request_s = np.concatenate([[0], (batch[:-1] * np.diff(times_s)).cumsum()])
    read = np.concatenate([prompt_tokens, np.zeros_like(prompt_tokens)])[order].cumsum()

    def meanwhile(total: NDArray[np.float64]) -> NDArray[np.float64]:
        before, after = total[times_s.searchsorted([begins_s, ends_s], side="right") - 1]
        return np.asarray(after - before)

    lasted_s = ends_s - begins_s
    sums = np.array([lasted_s, steps * meanwhile(request_s) / lasted_s, meanwhile(read)])
    groups = np.array_split(begins_s.argsort(), min(_STRETCHES, len(steps)))
    return [Stretch(*(sums[:, group].sum(axis=1) / steps[group].sum()).tolist()) for group in groups]


def _decoding(records: Sequence[Record]) -> NDArray[np.float64]:
    """Four rows: when each request had its first token, when it ended, its uncached prompt, and its steps."""
    columns = (
        (first_s, each.ended_s, _uncached(each), each.later_chunks)
        for each in records
        if (first_s := first_output_s(each)) is not None
    )
    return np.fromiter(itertools.chain.from_iterable(columns), float).reshape(-1, 4).T


def _uncached(record: Record) -> int:
    return (record.prompt_tokens or 0) - (record.cached_tokens or 0)


def wander_of(light: Sequence[Stretch], loads: Sequence[Sequence[Stretch]]) -> float:
    """The standard deviation of the server's speed, from how far its loads lie off one fit of their steps.

    A load's luck changes what its steps hold, and the fit follows that. Only another speed moves it off. The
    stretches of a light load tell the fit what an empty step takes. Medians keep one odd load from ruling.
    """
    loads = [load for load in loads if load]
    if len(loads) < 2:
        return USUAL_WANDER
    everything = _over_time(list(itertools.chain(light, *loads)))
    costs_s, *_ = np.linalg.lstsq(everything, np.ones(len(everything)), rcond=None)
    speeds = [float(np.mean(_over_time(load) @ costs_s)) for load in loads]
    usual = median(speeds)
    distances = sorted(abs(speed - usual) for speed in speeds)
    off_the_median = distances[len(distances) % 2 :]  # Of an odd number, one is the median.
    return max(USUAL_WANDER, median(off_the_median) / _MEDIAN_DISTANCE / _SEEN_SHARE)


def _over_time(stretches: Sequence[Stretch]) -> NDArray[np.float64]:
    """What each step holds, over its time. So long and short steps count alike in the fit."""
    return np.array([(1 / step_s, batch / step_s, tokens / step_s) for step_s, batch, tokens in stretches])


def sensitivity_of(light_strain: float, light_share: float) -> float:
    """By how many percent the capacity falls if the server is 1% slower.

    It ends 1% fewer requests, and also has less room below the limit. That counts the more, the less room
    its lightest load had. `light_strain` is that load's time over the limit, and `light_share` its rate over
    the capacity.
    """
    if light_strain >= 1:
        return _MOST_SENSITIVE
    return min(_MOST_SENSITIVE, 1 + max(0, 1 - light_share) * light_strain / (1 - light_strain))


def cost_of_slow_spells(deviation: float) -> float:
    """How far a capacity over hours may lie below that at the usual speed, as a logarithm.

    `deviation` is the wander times the sensitivity. Misses rise so steeply that a slow spell adds more of
    them than a fast one saves, and a search of minutes may meet none. This is the excess of a log-normal's
    mean over its median, which holds only until a slow spell makes every request miss.
    """
    return min(deviation, _STEEPNESS * deviation**2 / 2)
