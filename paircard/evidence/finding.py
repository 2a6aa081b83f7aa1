"""What a check or a gate found, and how findings add up to a verdict."""

from collections.abc import Iterable
from typing import Literal

import msgspec

Verdict = Literal["accept", "reject", "inconclusive"]
# A note is shown and decides nothing.
Status = Literal["pass", "note", "inconclusive", "reject"]


class Finding(msgspec.Struct, frozen=True):
    status: Status
    # Stable: programs may match on it.
    code: str
    message: str
    remedy: str | None = None
    workload: str | None = None
    concurrency: int | None = None
    rate: float | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("reject", "inconclusive")


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    statuses = {finding.status for finding in findings}
    return "reject" if "reject" in statuses else "inconclusive" if "inconclusive" in statuses else "accept"
