"""The GPUs that a demand takes, and what a change saves of them."""

import math
from typing import NamedTuple, Self

from paircard.figures import Size
from paircard.report.phrases import counted
from paircard.report.sizing.amounts import dollars


class FleetNeeded(NamedTuple):
    """What a demand takes with one arm. Where its capacity has only one bound, so has the fleet."""

    size: Size
    # "GPU" or "server", and how many of those a replica has.
    unit: str
    each: int

    @classmethod
    def of(cls, size: Size, in_gpus: bool = True) -> Self:
        gpus = size.gpus_per_replica if in_gpus else None
        return cls(size, "GPU" if gpus else "server", gpus or 1)

    @property
    def fewest_replicas(self) -> int:
        return self.size.fewest_replicas or 1

    @property
    def most_replicas(self) -> float:
        return self.size.most_replicas or math.inf

    @property
    def replicas(self) -> int:
        """Their number, or the bound that `qualifier` names."""
        return self.size.replicas or self.size.most_replicas or self.fewest_replicas

    @property
    def qualifier(self) -> str:
        return "" if self.size.replicas else "at most " if self.size.most_replicas else "at least "

    @property
    def replica_cost(self) -> float:
        """A month's, or 0 if it is unknown."""
        return self.size.replica_cost_per_month or 0

    @property
    def has_range(self) -> bool:
        return bool(self.size.fewest_replicas) and self.fewest_replicas < self.most_replicas < math.inf

    def number(self) -> str:
        """Such as "at most 10"."""
        return f"{self.qualifier}{self.replicas * self.each:,}"

    def with_unit(self) -> str:
        """Such as "at most 10 GPUs"."""
        return self.qualifier + counted(self.replicas * self.each, self.unit)

    def cost(self) -> str:
        return self.qualifier + dollars(self.replicas * self.replica_cost)

    def number_range(self) -> str:
        fewest = f"{self.fewest_replicas * self.each:,}"
        return f"{fewest} to {self.most_replicas * self.each:,}" if self.has_range else fewest

    def cost_range(self) -> str:
        ends = (self.fewest_replicas, self.most_replicas)
        return " to ".join(dollars(replicas * self.replica_cost) for replicas in ends)


class Saved(NamedTuple):
    """At the least favourable ends of two intervals, and at the most favourable. A loss is negative."""

    least: float
    most: float

    @property
    def sure(self) -> float:
        """The saving or the loss that all of the range shows, else 0."""
        return max(0, self.least) + min(0, self.most)


class FleetChange(NamedTuple):
    """What a demand takes before a change and after it, in GPUs where both are known."""

    before: FleetNeeded
    after: FleetNeeded

    @classmethod
    def of(cls, before: Size, after: Size) -> Self | None:
        """None unless both fleets have a bound."""
        if not all(size.fewest_replicas or size.most_replicas for size in (before, after)):
            return None
        in_gpus = bool(before.gpus_per_replica and after.gpus_per_replica)
        return cls(FleetNeeded.of(before, in_gpus), FleetNeeded.of(after, in_gpus))

    @property
    def is_estimated(self) -> bool:
        """Whether both capacities have a value. If not, only what is sure is said."""
        return all(fleet.size.rate.value for fleet in self)

    @property
    def units_saved(self) -> Saved:
        return self._saved(self.before.each, self.after.each)

    @property
    def money_saved(self) -> Saved:
        costs = [fleet.replica_cost for fleet in self]
        return self._saved(*costs) if all(costs) else Saved(0, 0)

    def _saved(self, each_before: float, each_after: float) -> Saved:
        before, after = self
        return Saved(
            least=round(before.fewest_replicas * each_before - after.most_replicas * each_after, 2),
            most=round(before.most_replicas * each_before - after.fewest_replicas * each_after, 2),
        )

    @property
    def saving(self) -> float:
        """A month's, or 0 if it is unknown."""
        if not self.is_estimated:
            return self.money_saved.sure
        before, after = (fleet.size.cost_per_month for fleet in self)
        return round(before - after, 2) if before and after else 0

    @property
    def is_worth_saying(self) -> bool:
        return self.is_estimated or bool(self.units_saved.sure or self.saving)

    @property
    def may_be_noise(self) -> bool:
        """Whether the estimates save GPUs that the intervals do not."""
        before, after = (fleet.replicas * fleet.each for fleet in self)
        return self.is_estimated and self.units_saved.least <= 0 < before - after

    def instead(self) -> str:
        is_same = self.before.number() == self.after.number() and not self.after.qualifier
        return "either way" if is_same else f"instead of {self.before.number()}"

    def saving_amount(self) -> str:
        return ("" if self.is_estimated else "at least ") + dollars(self.saving)

    def saving_direction(self) -> str:
        return f"a month {'less' if self.saving > 0 else 'more'}"

    def text(self) -> str:
        """Such as "10 GPUs instead of 16, and $17,500 a month less"."""
        money = f", and {self.saving_amount()} {self.saving_direction()}" if self.saving else ""
        return f"{self.after.with_unit()} {self.instead()}{money}"

    def number_ranges(self) -> str:
        return f"{self.after.number_range()} instead of {self.before.number_range()}"

    def saving_range(self) -> str:
        """Empty if it is unknown, or the intervals leave one amount."""
        least, most = self.money_saved
        if least == most or not self.is_estimated:
            return ""
        if least >= 0:
            return f"{dollars(least)} to {dollars(most)} less"
        if most <= 0:
            return f"{dollars(most)} to {dollars(least)} more"
        return f"from {dollars(least)} more to {dollars(most)} less"
