"""Results and loads in sentences that must stay short."""

from collections.abc import Sequence

from paircard.comparison.ratios import Compared
from paircard.report import listed

_MOST_NAMED = 3
_LONGEST_NAME = 48
_SPECULATING_ARMS = {"baseline": "without speculation", "candidate": "with speculation"}


def some_of(names: Sequence[str], among: int = 0) -> str:
    """Such as "a and b", or "5 of 7 results". `among` is how many there are in all."""
    if len(names) > _MOST_NAMED:
        return f"{len(names)} of {among} results" if among > len(names) else f"{len(names)} results"
    half = _LONGEST_NAME // 2
    return listed([name if len(name) <= _LONGEST_NAME else f"{name[:half]}…{name[-half:]}" for name in names])


def subject(names: Sequence[str], singular: str, plural: str, among: int = 0) -> str:
    """The results with their verb, such as "a and b are"."""
    return f"{some_of(names, among)} {singular if len(names) == 1 else plural}"


def some_loads(names: Sequence[str], total: int) -> str:
    if len(names) == total > 1:
        return "both loads" if total == 2 else f"all {total} loads"
    return " and ".join(names) if len(names) <= 2 else f"{len(names)} of {total} loads"


def ratio_span(ratios: Sequence[float]) -> str:
    """Such as "1.31 to 1.40", or one number if the ends look alike."""
    return " to ".join(dict.fromkeys(f"{ratio:.2f}" for ratio in (min(ratios), max(ratios))))


def all_switch_speculation_on(results: Sequence[Compared]) -> bool:
    return all(result.setup.switches_speculation_on for result in results if result.setup.kind == "pair")


def in_arm(arm: str, results: Sequence[Compared]) -> str:
    """Such as "with speculation", where that is all that sets each pair's arms apart."""
    names = _SPECULATING_ARMS if all_switch_speculation_on(results) else {}
    return names.get(arm, f"in the {arm}")


def prices_in_words(results: Sequence[Compared], note: str | None) -> str:
    """Every cost rests on these, and they are no measurement. Empty if there are none."""
    prices = [
        f"{price:g} for {result.name}"
        for result in results
        if (price := result.price_per_hour or result.gpu_price_per_hour)
    ]
    machine = "server" if any(result.price_per_hour for result in results) else "GPU"
    return f"Prices of a {machine} for an hour ({note or 'as given'}): {', '.join(prices)}." if prices else ""


def with_mark(title: str, simulated: bool) -> str:
    return f"SIMULATED. {title}" if simulated else title
