"""What an engine's check of a plan found. paircard saves it as a finding."""

from abc import abstractmethod
from typing import Any, ClassVar, Literal, NamedTuple

import msgspec

Severity = Literal["pass", "note", "reject"]


class Observation(NamedTuple):
    status: Severity
    code: str
    facts: dict[str, Any]
    message: str
    remedy: str | None


class CheckFacts(msgspec.Struct, kw_only=True):
    """What a check saw in one situation, and how to say it.

    A subclass's fields are saved as the finding's `facts`, so their names are stable. Where one code covers
    several situations, a field named `case` tells which.
    """

    code: ClassVar[str]

    @abstractmethod
    def wording(self, status: Severity) -> tuple[str, str | None]:
        """The message, and its remedy if it has one."""

    def observation(self, status: Severity) -> Observation:
        message, remedy = self.wording(status)
        return Observation(status, self.code, msgspec.to_builtins(self), message, remedy)
