"""The requests that kept to the limits on their times."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from paircard.evidence import CountedLoad, ordered, succeeded, where
from paircard.figures.tokens import throughput_of
from paircard.plan import Limits, Objective
from paircard_loadgen import Record


class Goodput(msgspec.Struct, frozen=True):
    share: float
    requests_per_s: float
    output_tokens_per_s: float | None
    # For each of the limits' objectives, the share that kept to it. It is empty if that is just `share`.
    by_objective: list[float] = []

    @property
    def shares(self) -> list[float]:
        return self.by_objective or [self.share]


def kept_to(limits: Limits, records: Sequence[Record]) -> Sequence[Record] | None:
    """The records that kept to the limits, or None if that cannot be told."""
    return where(records, limits.loosest.kept_by) if limits.can_judge(records) else None


def shares_kept(limits: Limits, records: Sequence[Record]) -> list[float] | None:
    """For each objective, the share of the records that kept to it. None if that cannot be told."""
    return limits.shares(records) if records and limits.can_judge(records) else None


def judged_of(load: CountedLoad) -> Sequence[Record]:
    """With no lead-in, a load's first quarter met an empty server all at once, or no queue yet."""
    if load.padding or (load.place.concurrency == 1 and not load.place.rate):
        return load.records
    return ordered(load.records, lambda record: record.request)[len(load.records) // 4 :]


def strain_of(objective: Objective, records: Sequence[Record]) -> float:
    """The objective's percentile of the records' times, over its limit. Above 1 they miss it."""
    strains = np.fromiter(map(objective.strain, records), float)
    return float(np.quantile(strains, objective.share, method="inverted_cdf")) if strains.size else math.inf


def single_limits(limits: Limits) -> list[tuple[str, Objective]]:
    """Each limit on one time as an objective of its own, with that time's key."""
    return [
        (key, Objective(objective.share, **{key: limit}))
        for objective in limits.objectives
        for key, limit in objective._asdict().items()
        if key != "share" and limit
    ]


def times_missed(limits: Limits, records: Sequence[Record]) -> dict[str, float]:
    """By the key of each time whose limit the replies miss: their percentile of it, in ms."""
    missed = {}
    for key, objective in single_limits(limits):
        strain = strain_of(objective, succeeded(records))
        if 1 < strain < math.inf:
            missed[key] = strain * getattr(objective, key)
    return missed


def goodput_of(limits: Limits, records: Sequence[Record], seconds: float) -> Goodput | None:
    kept = kept_to(limits, records)
    if kept is None or seconds <= 0:
        return None
    return Goodput(
        share=len(kept) / len(records),
        requests_per_s=len(kept) / seconds,
        output_tokens_per_s=throughput_of(kept, seconds),
        by_objective=limits.shares(records) if len(limits.objectives) > 1 else [],
    )
