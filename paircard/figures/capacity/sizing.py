"""How many replicas and GPUs a demand takes at a capacity, and what those cost."""

import math
from typing import Self

import msgspec

from paircard.evidence import Evidence
from paircard.figures.capacity.of_arms import Capacity
from paircard.figures.capacity.rate_search import Ending
from paircard.figures.cell_data import ARMS

# A twelfth of a year.
HOURS_A_MONTH = 730
# A wander from this size on is more than the chance of a few loads on a quiet host.
_NOISY = 0.03


class Rate(msgspec.Struct, frozen=True):
    """Requests a second, with a 95% interval. The value is unknown unless both bounds are known."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class Size(msgspec.Struct, frozen=True):
    """One arm, if all the demand were of this workload and spread evenly over the replicas."""

    workload: str
    arm: str
    # The capacity of one replica.
    rate: Rate
    gpus: int | None
    cost_per_month: float | None
    replicas: int | None
    # At the capacity's upper bound, and at its lower one.
    fewest_replicas: int | None
    most_replicas: int | None
    gpus_per_replica: int | None
    replica_cost_per_month: float | None
    # These are as in the summary's capacity.
    limited_by: Ending
    missed_alone: dict[str, float]
    wander: float = 0.0
    sensitivity: float = 1.0

    @property
    def has_noisy_host(self) -> bool:
        return self.wander >= _NOISY

    @classmethod
    def of(
        cls,
        capacity: Capacity,
        demand: float | None,
        gpus_per_replica: int | None,
        replica_price: float | None,
    ) -> Self:
        """`replica_price` is that of an hour."""

        def replicas_at(rate: float | None) -> int | None:
            # 2.1 / 0.7 is a little above 3 in floating point.
            return max(1, math.ceil(round(demand / rate, 9))) if demand and rate else None

        rate = Rate(capacity.level if capacity.high else None, capacity.low, capacity.high)
        replicas = replicas_at(rate.value)
        if replicas_at(rate.low) == 1:
            replicas = 1
        replica_cost = replica_price and round(replica_price * HOURS_A_MONTH, 2)
        return cls(
            workload=capacity.workload,
            arm=capacity.arm,
            rate=rate,
            gpus=replicas * gpus_per_replica if replicas and gpus_per_replica else None,
            cost_per_month=round(replicas * replica_cost, 2) if replicas and replica_cost else None,
            replicas=replicas,
            fewest_replicas=replicas_at(rate.high),
            most_replicas=replicas_at(rate.low),
            gpus_per_replica=gpus_per_replica,
            replica_cost_per_month=replica_cost,
            limited_by=capacity.limited_by,
            missed_alone=capacity.missed_alone,
            wander=capacity.wander,
            sensitivity=capacity.sensitivity,
        )


def gpus_per_replica(evidence: Evidence, arm: str) -> int | None:
    """What the user declares holds, unless the arms show different numbers."""
    shown = {name: evidence.gpus_of(name) for name in ARMS}
    declared = evidence.header.declared.gpus
    if declared and len(set(shown.values())) == 1:
        return declared
    if evidence.hardware.cpu and not evidence.hardware.gpus:
        return None
    return shown.get(arm) or evidence.gpu_count


def arm_sizes(evidence: Evidence, capacities: list[Capacity]) -> list[Size]:
    limits = evidence.header.traffic.goodput
    sizes = []
    for capacity in capacities:
        if limits and capacity.axis == "rate":
            gpus = gpus_per_replica(evidence, capacity.arm)
            sizes.append(
                Size.of(capacity, limits.demand, gpus, gpus and limits.gpu_price and gpus * limits.gpu_price)
            )
    return sizes
