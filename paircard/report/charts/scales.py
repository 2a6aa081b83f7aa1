"""A chart's axes: their ranges, their ticks and their labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

# An axis is logarithmic if its values lie further apart than this factor.
_WIDEST_LINEAR = 12
_MOST_DECADES = 7
# About as many characters as fit below an axis.
_CHARACTERS = 36


class Scale(NamedTuple):
    label: str
    low: float
    high: float
    # The text of each tick, by its value.
    ticks: dict[float, str]
    log: bool = False
    grid: bool = True

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


def _tick_text(value: float) -> str:
    if value >= 1e4:
        return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k"
    return f"{value:,g}"


def _linear_ticks(high: float, most_steps: int, least_step: float = 0) -> dict[float, str]:
    """From zero, in steps of 1, 2 or 5 times a power of ten."""
    decade = 10 ** math.floor(math.log10(high / most_steps))
    step = min(factor * decade for factor in (1, 2, 5, 10, 20) if factor * decade >= high / most_steps)
    step = max(step, least_step)
    return {number * step: _tick_text(number * step) for number in range(int(high / step) + 1)}


def _log_ticks(low: float, high: float) -> dict[float, str]:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    factors = (1, 3) if high < 1000 * low else (1,)
    ticks = [factor * 10.0**power for power in powers for factor in factors]
    ticks = [tick for tick in ticks if low <= tick <= high]
    return {tick: _tick_text(tick) for tick in ticks[:: math.ceil(len(ticks) / _MOST_DECADES)]}


def scale(name: str, unit: str, values: Sequence[float]) -> Scale:
    """From zero, or logarithmic where that would squeeze the small values together."""
    least = min(values)
    most = max(values) or 1
    if least > 0 and most > _WIDEST_LINEAR * least:
        margin = (most / least) ** 0.08
        low = least / margin
        high = most * margin
        return Scale(f"{name} ({unit}, log scale)", low, high, _log_ticks(low, high), log=True)
    high = most * 1.12
    return Scale(f"{name} ({unit})", 0, high, _linear_ticks(high, most_steps=6))


def scale_with_bounds(name: str, unit: str, values: Sequence[float], bounds: Sequence[float]) -> Scale:
    """Bounds widen it at most twofold, since those of two rounds could flatten every point."""
    lowest = min(values) / 2
    highest = max(values) * 2
    return scale(name, unit, [*values, *(min(max(bound, lowest), highest) for bound in bounds)])


def from_zero(label: str, most: float, most_steps: int = 3) -> Scale:
    """Its ticks are whole numbers, unless it ends below 1."""
    high = (most or 1) * 1.06
    return Scale(label, 0, high, _linear_ticks(high, most_steps, least_step=1 if high >= 1 else 0))


def steps(label: str, names: Sequence[str]) -> Scale:
    """Evenly spaced places 0, 1, 2..., with as many names as fit."""
    stride = math.ceil(len(names) * (max(map(len, names)) + 1) / _CHARACTERS)
    ticks: dict[float, str] = {place: names[place] for place in range(0, len(names), stride)}
    return Scale(label, -0.5, len(names) - 0.5, ticks, grid=False)
