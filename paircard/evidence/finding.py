"""What a check or a gate found, and how findings add up to a verdict."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Literal, NamedTuple, Self

import msgspec

Verdict = Literal["accept", "reject", "inconclusive"]
# A note is shown and decides nothing.
Status = Literal["pass", "note", "inconclusive", "reject"]
Category = Literal[
    "gate",  # A check before the launch, or a gate on the measurement.
    "ending",  # Why a run stopped while cells were still open.
    "curable",  # A gate that more rounds can clear up.
    "disturbance",  # A gate that tells of someone else's load, which also spoils a comparison of results.
    "speed",  # A criterion of the plan.
]

# The category of each reason code, and the codes whose notes a card shows under "Worth knowing". Each
# subclass of `Facts` enters its own code.
REASONS: dict[str, Category] = {}
WORTH_KNOWING: set[str] = set()


class Finding(msgspec.Struct, frozen=True):
    """A finding as it is saved. `Facts.finding` makes one."""

    status: Status
    # Programs may match on the code, so it is stable. docs/card.md explains each.
    code: str
    # What was seen, as plain JSON values.
    facts: dict[str, Any] = {}
    message: str = ""
    remedy: str | None = None
    # These name the cell, if the finding is about one.
    workload: str | None = None
    concurrency: int | None = None
    rate: float | None = None

    @property
    def blocks(self) -> bool:
        return self.status in ("reject", "inconclusive")

    def with_remedy_from(self, remedies: Mapping[str, str]) -> Self:
        """An engine may have a remedy in its own terms for this code, which replaces the general one."""
        if self.remedy and self.code in remedies:
            return msgspec.structs.replace(self, remedy=remedies[self.code])
        return self


class Wording(NamedTuple):
    message: str
    remedy: str | None = None


class Facts(msgspec.Struct, kw_only=True):
    """What was seen in one situation, and how to say it.

    A subclass's fields are saved as the finding's `facts`, so their names are stable. Where one code covers
    several situations, a field named `case` tells which.
    """

    code: ClassVar[str]
    category: ClassVar[Category] = "gate"
    worth_knowing: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "code"):
            return  # This is a base that several codes share.
        if REASONS.setdefault(cls.code, cls.category) != cls.category:
            raise TypeError(f"The code {cls.code} already has the category {REASONS[cls.code]}.")
        if cls.worth_knowing:
            WORTH_KNOWING.add(cls.code)

    @abstractmethod
    def wording(self, status: Status) -> Wording: ...

    def finding(self, status: Status) -> Finding:
        message, remedy = self.wording(status)
        return Finding(status, self.code, msgspec.to_builtins(self), message, remedy)

    @classmethod
    def of(cls, finding: Finding) -> Self | None:
        """The finding's facts, or None if it is about another situation."""
        if finding.code != cls.code:
            return None
        try:
            facts = msgspec.convert(finding.facts, cls)
        except msgspec.ValidationError:
            return None
        return facts if getattr(facts, "case", None) == finding.facts.get("case") else None

    @classmethod
    def among(cls, findings: Iterable[Finding]) -> list[Self]:
        """The facts of those findings that are about this situation."""
        return [facts for facts in map(cls.of, findings) if facts is not None]


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    return verdict_of_statuses(finding.status for finding in findings)


def verdict_of_statuses(statuses: Iterable[Status]) -> Verdict:
    present = set(statuses)
    if "reject" in present:
        return "reject"
    return "inconclusive" if "inconclusive" in present else "accept"
