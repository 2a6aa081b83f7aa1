"""What counts as a win. A default rejects only what nearly any operator would refuse."""

from collections.abc import Container, Iterator, Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from paircard.plan.workload import Positive
from paircard_loadgen import SettingError

Fraction = Annotated[float, Meta(ge=0, le=1)]
AnswersMode = Literal["same", "close"]
# The widest spread of any cell in "How launches differ" in benchmarks/README.md, rounded up.
DEFAULT_LAUNCH_ALLOWANCE = 0.03
_DEFAULT_TTFT_RATIO = 1.25
# Given the allowance for launches, one launch cannot show equal servers to lie much closer than this.
DEFAULT_TOLERANCE = 0.10
# Under the goal "no-worse" these follow from the tolerance.
_SET_BY_TOLERANCE = ("min_latency_speedup", "min_throughput_ratio")
# Under the goal "capacity", the limits in [goodput] take the place of these.
_ON_SPEED = (
    *_SET_BY_TOLERANCE, "min_part_speedup", "max_ttft_ratio", "ttft_slack_ms", "max_p99_latency_ms",
    "max_p99_ttft_ms",
)  # fmt: skip


class Criteria(msgspec.Struct, frozen=True):
    min_latency_speedup: Positive = 1.05
    # None: TTFT is not held against the baseline's.
    max_ttft_ratio: Positive | None = _DEFAULT_TTFT_RATIO
    # The mean latency already holds the TTFT, so a smaller rise is a price and no fault.
    # None: TTFT may rise up to the plan's goodput.ttft_ms.
    ttft_slack_ms: Annotated[float, Meta(ge=0)] | None = 250.0
    min_throughput_ratio: Positive = 0.95
    max_error_rate: Fraction = 0.0
    max_length_difference: Fraction = 0.05
    min_kv_capacity_ratio: Positive | None = None
    max_extra_gpu_gib: Annotated[float, Meta(ge=0)] | None = None
    max_p99_latency_ms: Positive | None = None
    max_p99_ttft_ms: Positive | None = None
    launch_allowance: Fraction = DEFAULT_LAUNCH_ALLOWANCE
    # Of each part of a mix, and of each kind in any other workload.
    min_part_speedup: Positive | None = None
    goal: Literal["faster", "no-worse", "capacity"] = "faster"
    # Under "no-worse": by what share latency and TTFT may rise, and throughput may fall.
    tolerance: Annotated[float, Meta(gt=0, lt=1)] | None = None
    # None: "same" if both arms have the same weights, number formats, engine and version.
    answers: AnswersMode | None = None
    # Under "close": the most drift beyond the control's, in nats a token. None: the measured default.
    max_answer_drift: Positive | None = None


def goal_problems(criteria: Criteria, stated: Container[str]) -> Iterator[SettingError]:
    """`stated` are the keys that the user wrote."""
    if criteria.goal != "no-worse" and "tolerance" in stated:
        yield SettingError(
            "criteria.tolerance", ' counts only with goal = "no-worse". Set that, or remove it.'
        )
    if criteria.answers == "same" and "max_answer_drift" in stated and criteria.max_answer_drift:
        yield SettingError(
            "criteria.max_answer_drift", ' counts only with answers = "close". Set that, or remove it.'
        )
    for key in _SET_BY_TOLERANCE:
        if criteria.goal == "no-worse" and key in stated:
            yield SettingError(
                f"criteria.{key}", ' cannot go with goal = "no-worse". Set criteria.tolerance in its place.'
            )
    for key in _ON_SPEED:
        if criteria.goal == "capacity" and key in stated:
            yield SettingError(
                f"criteria.{key}", ' cannot go with goal = "capacity". State limits in [goodput].'
            )


def criteria_from(stated: Mapping[str, Any], has_goodput_ttft: bool) -> Criteria:
    """The stated criteria, and the defaults for the rest. A stated limit on TTFT replaces the default one."""
    replaced: dict[str, float | None] = {}
    if (stated.get("max_ttft_ratio") or _DEFAULT_TTFT_RATIO) < _DEFAULT_TTFT_RATIO:
        replaced = {"ttft_slack_ms": 0.0}  # The default slack would let through what this ratio forbids.
    elif stated.get("max_p99_ttft_ms") and not stated.keys() & {"max_ttft_ratio", "ttft_slack_ms"}:
        replaced = {"max_ttft_ratio": None, "ttft_slack_ms": None}
    elif has_goodput_ttft:
        replaced = {"ttft_slack_ms": None}
    if stated.get("goal") != "no-worse":
        return msgspec.convert({**replaced, **stated, "tolerance": None}, Criteria)
    tolerance = stated.get("tolerance") or DEFAULT_TOLERANCE
    limits = {
        "tolerance": tolerance,
        "min_latency_speedup": round(1 / (1 + tolerance), 6),
        "min_throughput_ratio": round(1 - tolerance, 6),
    }
    return msgspec.convert(
        {"max_ttft_ratio": round(1 + tolerance, 6), **replaced, **stated, **limits}, Criteria
    )
