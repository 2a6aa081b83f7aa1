"""The requests that kept to the limits on their times."""

from collections.abc import Sequence

import msgspec

from paircard.evidence import where
from paircard.figures.tokens import throughput_of
from paircard.plan import Limits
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
    if not (records and limits.can_judge(records)):
        return None
    return [sum(map(objective.kept_by, records)) / len(records) for objective in limits.objectives]


def goodput_of(limits: Limits, records: Sequence[Record], seconds: float) -> Goodput | None:
    kept = kept_to(limits, records)
    if kept is None or seconds <= 0:
        return None
    return Goodput(
        share=len(kept) / len(records),
        requests_per_s=len(kept) / seconds,
        output_tokens_per_s=throughput_of(kept, seconds),
        by_objective=(shares_kept(limits, records) or []) if len(limits.objectives) > 1 else [],
    )
