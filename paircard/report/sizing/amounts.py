"""How rates, replicas and money are written."""

from paircard.figures import Size
from paircard.report.phrases import a_second


def three_digits(value: float) -> str:
    return f"{float(f'{value:.3g}'):,.10g}"


def dollars(amount: float) -> str:
    """Without a sign."""
    return f"${three_digits(abs(amount))}" if abs(amount) >= 100 else f"${abs(amount):.2f}"


def your_demand_takes(demand: float, with_unit: bool = False) -> str:
    amount = f"{demand:,.10g}"
    return f"Your {a_second(amount) if with_unit else amount} take{'s' if demand == 1 else ''}"


def for_demand(demand: float) -> str:
    return f"for {a_second(f'{demand:,.10g}')}"


def rate_text(size: Size) -> str:
    """Such as "21.3 (19.6 to 23)"."""
    if size.rate.value:
        return f"{brief_rate(size)} ({rate_range(size)})"
    return brief_rate(size)


def brief_rate(size: Size) -> str:
    """Such as "21.3" and "at least 19.6"."""
    rate = size.rate
    if rate.value:
        return three_digits(rate.value)
    if rate.low:
        return f"at least {three_digits(rate.low)}"
    if rate.high:
        return f"under {three_digits(rate.high)}"
    return "none" if size.limited_by == "no_load" else "unknown"


def rate_range(size: Size) -> str:
    return f"{three_digits(size.rate.low or 0)} to {three_digits(size.rate.high or 0)}"


def one_replica(size: Size) -> str:
    if not size.gpus_per_replica:
        return "one server"
    return "one GPU" if size.gpus_per_replica == 1 else f"one replica of {size.gpus_per_replica} GPUs"
