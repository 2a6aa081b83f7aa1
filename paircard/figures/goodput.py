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


def kept_to(limits: Limits, records: Sequence[Record]) -> Sequence[Record] | None:
    """The records that kept to the limits, or None if that cannot be told."""
    return where(records, limits.kept_by) if limits.can_judge(records) else None


def goodput_of(limits: Limits, records: Sequence[Record], seconds: float) -> Goodput | None:
    kept = kept_to(limits, records)
    if kept is None or seconds <= 0:
        return None
    return Goodput(
        share=len(kept) / len(records),
        requests_per_s=len(kept) / seconds,
        output_tokens_per_s=throughput_of(kept, seconds),
    )
