"""Limits on a request's times, and which requests kept to them."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Literal, NamedTuple

import msgspec

from paircard.plan.notation import PERCENTILE, flag
from paircard_loadgen import Record, SettingError

Axis = Literal["concurrency", "rate"]
_Ms = Annotated[float, msgspec.Meta(gt=0)]
_Amount = Annotated[float, msgspec.Meta(ge=1e-6, le=1e12)]
# One limit, or one for each of some percentiles, as in {"p50": 200, "p99": 1000}.
_Limit = _Ms | dict[str, _Ms] | None
TIME_NAMES = {"ttft_ms": "TTFT", "tpot_ms": "TPOT", "latency_ms": "latency"}
_DEFAULT_ATTAINMENT = 0.95


class Objective(NamedTuple):
    """A service-level objective: this share of a load's requests must keep to all of these limits."""

    share: float
    ttft_ms: float | None = None
    tpot_ms: float | None = None
    latency_ms: float | None = None

    @property
    def times(self) -> str:
        """Such as "TTFT 200 ms, TPOT 20 ms"."""
        limits = {name: getattr(self, key) for key, name in TIME_NAMES.items()}
        return ", ".join(f"{name} {limit:g} ms" for name, limit in limits.items() if limit)

    def strain(self, record: Record) -> float:
        """The highest of its times over that time's limit. TTFT and latency count from the due time.

        It is infinite if the request failed, or if it is not known to keep a limit.
        """
        shortened = "prompt_cut" in record.flaws or (self.latency_ms and "ended_early" in record.flaws)
        if shortened or not _answered(record) or self.leaves_tpot_open(record):
            return math.inf
        tpot_ms = record.tpot_ms if record.has_pace else record.most_tpot_ms
        times = (
            (self.ttft_ms, record.from_due(record.ttft_ms) or 0),
            (self.latency_ms, record.from_due(record.latency_ms) or 0),
            (self.tpot_ms, tpot_ms or 0),  # A reply of one chunk has no pace to miss.
        )
        return max((taken / limit for limit, taken in times if limit), default=0)

    def leaves_tpot_open(self, record: Record) -> bool:
        """Whether its TPOT was not measured, and may lie on either side of the limit."""
        return bool(self.tpot_ms and not record.has_pace and (record.most_tpot_ms or math.inf) > self.tpot_ms)

    def kept_by(self, record: Record) -> bool:
        return self.strain(record) <= 1

    def may_be_kept_by(self, record: Record) -> bool:
        return (self._replace(tpot_ms=None) if self.leaves_tpot_open(record) else self).kept_by(record)


class Limits(msgspec.Struct, frozen=True):
    ttft_ms: _Limit = None
    tpot_ms: _Limit = None
    latency_ms: _Limit = None
    # This share of a load's requests must keep to all the limits that name no percentile.
    attainment: Annotated[
        float, msgspec.Meta(gt=0, le=1), flag("The share of requests that must keep to --goodput.")
    ] = _DEFAULT_ATTAINMENT
    # Along which the highest load that meets them is sought, and how far.
    search: Literal[Axis, "none"] = "concurrency"
    search_max: Annotated[
        float, msgspec.Meta(ge=1, le=10**6), flag("The highest load that a search tries.")
    ] = 1024
    search_seconds: Annotated[
        float, msgspec.Meta(gt=0, le=1e7), flag("About how long a search by rate may take.", "SECONDS")
    ] = 300
    precision: Annotated[
        float,
        msgspec.Meta(ge=0.02, le=1),
        flag("A search by rate ends once its bounds are within this share.", "SHARE"),
    ] = 0.1
    demand: Annotated[_Amount | None, flag("Count the GPUs for this many requests a second.")] = None
    gpu_price: Annotated[_Amount | None, flag("The price of one GPU for an hour.", "PRICE")] = None

    def __str__(self) -> str:
        """Such as "TTFT 200 ms, p99 TPOT 20 ms"."""
        plain = Objective(self.attainment, **self._plain()).times
        ranked = (f"p{each.share * 100:g} {each.times}" for each in self._by_percentile())
        return ", ".join(filter(None, [plain, *ranked]))

    @property
    def goal(self) -> str:
        """Such as "95% of requests within TTFT 200 ms, and 99% within TPOT 20 ms"."""
        first, *others = self.objectives
        further = "".join(f", and {each.share * 100:g}% within {each.times}" for each in others)
        return f"{first.share * 100:g}% of requests within {first.times}{further}"

    def _plain(self) -> dict[str, float]:
        return {key: limit for key in TIME_NAMES if isinstance(limit := getattr(self, key), int | float)}

    def _tables(self) -> dict[str, dict[str, float]]:
        return {key: limit for key in TIME_NAMES if isinstance(limit := getattr(self, key), dict)}

    def _by_percentile(self) -> Iterator[Objective]:
        for key, table in self._tables().items():
            shares = {round(float(percentile[1:]) / 100, 9): limit for percentile, limit in table.items()}
            yield from (Objective(share, **{key: shares[share]}) for share in sorted(shares))

    @property
    def objectives(self) -> list[Objective]:
        """A load meets the limits when it meets each of these."""
        plain = self._plain()
        return [*([Objective(self.attainment, **plain)] if plain else []), *self._by_percentile()]

    @property
    def loosest(self) -> Objective:
        """The limits within which a single request is good: of each time, the longest that is allowed."""
        longest = {key: max(table.values()) for key, table in self._tables().items()}
        return Objective(self.attainment, **self._plain(), **longest)

    @property
    def median_ttft_ms(self) -> float | None:
        """The longest median TTFT that the limits allow, if they bound it."""
        if not isinstance(self.ttft_ms, dict):
            return self.ttft_ms
        bounds = (each.ttft_ms for each in self._by_percentile() if each.share >= 0.5)
        return min(filter(None, bounds), default=None)

    def shares(self, records: Sequence[Record]) -> list[float]:
        """For each objective, the share of the records that are known to have kept to it."""
        return [_share(objective.kept_by, records) for objective in self.objectives]

    def met_by(self, shares: Sequence[float]) -> bool:
        """`shares` has, for each objective, the share of a load's requests that kept to it."""
        return all(share >= each.share for share, each in zip(shares, self.objectives, strict=True))

    def can_judge(self, records: Sequence[Record]) -> bool:
        """Not if TPOT has a limit and cannot be told, or if the replies without one would decide."""
        if not self.tpot_ms or not any(map(_answered, records)):
            return True
        counted = all(record.output_tokens is not None for record in filter(_answered, records))
        if not (counted and any(record.has_pace for record in filter(_answered, records))):
            return False
        if all(record.has_pace for record in records):
            return True
        at_best = [_share(objective.may_be_kept_by, records) for objective in self.objectives]
        return not self.met_by(at_best) or self.met_by(self.shares(records))

    def problems(self) -> Iterator[SettingError]:
        """Only limits that have none of these can be used."""
        for key, table in self._tables().items():
            if not table or not all(re.fullmatch(PERCENTILE, name) for name in table):
                yield SettingError(
                    f"goodput.{key}",
                    ': write percentiles from p1 to p99.999, as in { p50 = 200, "p99.9" = 900 }.',
                )
                return
        if self.demand and not self.objectives:
            yield SettingError(
                "goodput.demand",
                " needs limits, on which a GPU's capacity depends. Give one for TTFT, TPOT or latency.",
            )
        elif not self.objectives:
            yield SettingError("goodput", " sets no limit. Give one for TTFT, TPOT or latency.")
        elif not self._plain() and self.attainment != _DEFAULT_ATTAINMENT:
            yield SettingError(
                "goodput.attainment", " is for limits with no percentile, and each has one. Leave it out."
            )


def _share(holds: Callable[[Record], bool], records: Sequence[Record]) -> float:
    return sum(map(holds, records)) / len(records)


def _answered(record: Record) -> bool:
    return record.error is None and record.ttft_ms is not None
