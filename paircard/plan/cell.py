"""A cell: one workload under one load."""

from typing import NamedTuple, Protocol, Self


class Located(Protocol):
    @property
    def workload(self) -> str | None: ...
    @property
    def concurrency(self) -> int | None: ...
    @property
    def rate(self) -> float | None: ...


class Cell(NamedTuple):
    workload: str
    # Under a rate, its cap if it has one.
    concurrency: int | None
    rate: float | None = None

    @classmethod
    def of(cls, found: Located) -> Self:
        return cls(found.workload or "", found.concurrency, found.rate)

    @property
    def size(self) -> float:
        """Its place on its axis, which is the rate if it has one."""
        return self.rate or self.concurrency or 0

    @property
    def level(self) -> str:
        if self.rate is None:
            return str(self.concurrency)
        return f"{self.rate:g}/s" + (f" capped at {self.concurrency}" if self.concurrency else "")

    def __str__(self) -> str:
        return f"{self.workload} at {self.level}"
