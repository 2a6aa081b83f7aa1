"""What a check or a gate found, and how findings add up to a verdict."""

from collections.abc import Iterable
from typing import Any, Literal

import msgspec

Verdict = Literal["accept", "reject", "inconclusive"]
# A note is shown and decides nothing.
Status = Literal["pass", "note", "inconclusive", "reject"]


class Finding(msgspec.Struct, frozen=True):
    status: Status
    # Stable: programs may match on it. verdict/reasons.py lists them all.
    code: str
    # What was seen, as plain JSON values. Where one code covers several situations, `case` tells which.
    facts: dict[str, Any] = {}
    # The facts in words. They are empty until report/wording.py fills them in.
    message: str = ""
    remedy: str | None = None
    # The cell, for a finding about one.
    workload: str | None = None
    concurrency: int | None = None
    rate: float | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("reject", "inconclusive")


def finding_of(status: Status, code: str, **facts: Any) -> Finding:
    return Finding(status, code, facts)


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    statuses = {finding.status for finding in findings}
    return "reject" if "reject" in statuses else "inconclusive" if "inconclusive" in statuses else "accept"
