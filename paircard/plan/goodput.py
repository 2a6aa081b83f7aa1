"""Limits on a request's times, and which requests kept to them."""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec

from paircard.plan.notation import flag
from paircard_loadgen import Record

Axis = Literal["concurrency", "rate"]
_Ms = Annotated[float, msgspec.Meta(gt=0)]


class Limits(msgspec.Struct, frozen=True):
    ttft_ms: _Ms | None = None
    tpot_ms: _Ms | None = None
    latency_ms: _Ms | None = None
    # A load meets the limits when this share of its requests does.
    attainment: Annotated[float, msgspec.Meta(gt=0, le=1), flag("The share that must keep to --goodput.")] = (
        0.95
    )
    # Along which the highest load that meets them is sought, and how far.
    search: Literal[Axis, "none"] = "concurrency"
    search_max: Annotated[float, msgspec.Meta(ge=1, le=10**6), flag("The highest load to try.")] = 1024

    def __str__(self) -> str:
        named = {"TTFT": self.ttft_ms, "TPOT": self.tpot_ms, "latency": self.latency_ms}
        return ", ".join(f"{name} {limit:g} ms" for name, limit in named.items() if limit)

    def can_judge(self, records: Sequence[Record]) -> bool:
        """Not if TPOT has a limit and cannot be told."""
        if not self.tpot_ms or not any(map(_answered, records)):
            return True
        counted = all(record.output_tokens is not None for record in filter(_answered, records))
        return counted and any(record.has_pace for record in filter(_answered, records))

    def kept_by(self, record: Record) -> bool:
        """TTFT and latency count from the due time. A limit on which it was not measured is not kept."""
        shortened = "prompt_cut" in record.flaws or (self.latency_ms and "ended_early" in record.flaws)
        if shortened or not _answered(record) or (self.tpot_ms and not record.has_pace):
            return False
        times = (
            (self.ttft_ms, record.from_due(record.ttft_ms) or 0),
            (self.latency_ms, record.from_due(record.latency_ms) or 0),
            (self.tpot_ms, record.tpot_ms or 0),  # A reply of one chunk has no pace to miss.
        )
        return all(limit is None or taken <= limit for limit, taken in times)


def _answered(record: Record) -> bool:
    return record.error is None and record.ttft_ms is not None
